"""The venues by name. Whatever else depends on a venue asks here."""

from datetime import datetime

from brierlab.venues.client import Client
from brierlab.venues.kalshi import Kalshi
from brierlab.venues.manifold import Manifold
from brierlab.venues.polymarket import Polymarket
from brierlab.venues.settings import VenueSettings
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError, did_you_mean
from brierlab_strategy.rule import fee_per_share
from brierlab_strategy.schema import with_tables

VENUES: dict[str, type[Client]] = {
    "polymarket": Polymarket,
    "kalshi": Kalshi,
    "manifold": Manifold,
}


def venue_settings(workspace: Workspace) -> VenueSettings:
    tables = {name: venue.settings_model for name, venue in VENUES.items()}
    return workspace.config("venues", with_tables(VenueSettings, **tables))


def known_venue(name: str) -> str:
    if name not in VENUES:
        raise InputError(
            f"{name!r} is not a venue. Use one of {', '.join(VENUES)}.{did_you_mean(name, VENUES)}"
        )
    return name


def open_venue(workspace: Workspace, name: str) -> Client:
    """A client for one tick or harvest. It makes no request until it is asked something."""
    return VENUES[known_venue(name)](venue_settings(workspace))


def venue_domains() -> list[str]:
    return [domain for venue in VENUES.values() for domain in venue.domains]


def scheduled_rate(venue: str, category: str, on: datetime) -> float:
    return _terms(venue).scheduled_rate(category.lower(), on)


def charged_fee(venue: str, shares: float, price: float, rate: float) -> float:
    """One fill's fee, rounded as the venue rounds it."""
    return _terms(venue).rounded_fee(shares * fee_per_share(price, rate))


def currency(venue: str) -> str:
    return _terms(venue).currency


def _terms(venue: str) -> type[Client]:
    """Imported rows may name any venue, which then has the default terms."""
    return VENUES.get(venue.lower(), Client)
