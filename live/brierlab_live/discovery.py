"""``strategy/discovery.toml``, and the cheap filters that come before any model call."""

import re
from datetime import datetime, timedelta
from typing import Annotated

from pydantic import AfterValidator, Field, field_validator

from brierlab.core.files import read_toml
from brierlab.journal.paper import split_key
from brierlab.venues.registry import known_venue
from brierlab.venues.types import Listing, Query
from brierlab.workspace import Workspace
from brierlab_strategy.schema import Model, parse


class Filters(Model):
    min_volume_usd: float = Field(1000.0, ge=0)
    min_traders: int = Field(10, ge=0)
    max_spread: float = Field(0.10, ge=0, le=1)
    min_hours: float = Field(1.0, ge=0, le=24 * 365)
    max_days: float = Field(30.0, gt=0, le=36_500)
    banned: tuple[re.Pattern[str], ...] = (re.compile("up[ -]or[ -]down"),)

    def drops(self, listing: Listing, now: datetime) -> str | None:
        """The first filter that a listing fails."""
        texts = (listing.question, listing.market_id, *listing.tags)
        if any(re.search(ban.pattern, text, re.I) for ban in self.banned for text in texts):
            return "banned"
        if listing.volume_usd is not None and listing.volume_usd < self.min_volume_usd:
            return "volume"
        if listing.traders is not None and listing.traders < self.min_traders:
            return "traders"
        if listing.spread is not None and listing.spread > self.max_spread:
            return "spread"
        soonest, latest = timedelta(hours=self.min_hours), timedelta(days=self.max_days)
        if listing.deadline is None or not soonest <= listing.deadline - now <= latest:
            return "horizon"
        return None


class VenueQuery(Query):
    """A venue's query, kept to ``categories`` of the taxonomy if any are given."""

    venue: Annotated[str, AfterValidator(known_venue)]
    categories: tuple[str, ...] = ()
    priority: int = 0


class Watch(Model):
    market: str = Field(pattern="^[^:]+:.+")

    @field_validator("market")
    @classmethod
    def _on_a_venue(cls, market: str) -> str:
        known_venue(split_key(market)[0])
        return market


class Discovery(Model):
    filters: Filters = Filters()
    query: tuple[VenueQuery, ...] = ()
    watch: tuple[Watch, ...] = ()


def load_discovery(workspace: Workspace) -> Discovery:
    path = workspace.file("strategy/discovery.toml")
    return parse(Discovery, read_toml(path), str(path))
