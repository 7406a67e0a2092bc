"""The venues by name. Whatever else depends on a venue asks here."""

import math
from datetime import datetime

from brierlab.venues.client import Client
from brierlab.venues.kalshi import Kalshi
from brierlab.venues.manifold import Manifold
from brierlab.venues.polymarket import Polymarket
from brierlab.venues.settings import VenueSettings
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError, did_you_mean
from brierlab_strategy.rule import fee_per_share
from brierlab_strategy.schema import registry, with_tables

# The guardrails let an order fill at about this many whole-cent prices, each with a rounded fee.
MOST_FILLS = 15

VENUES: dict[str, type[Client]] = registry(
    Polymarket,
    Kalshi,
    Manifold,
    taken=VenueSettings.model_fields,
)


def venue_settings(workspace: Workspace) -> VenueSettings:
    model: type[VenueSettings] = with_tables(VenueSettings, *VENUES.values())
    return workspace.config("venues", model)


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
    terms, fee = _terms(venue), shares * fee_per_share(price, rate)
    if terms.fee_decimals is None:
        return fee
    scale = 10.0**terms.fee_decimals
    units = round(fee * scale, 6)  # or binary noise could tip an exact fee into the next unit
    return (math.ceil(units) if terms.fee_rounds_up else math.floor(units)) / scale


def fee_rounding_usd(venue: str) -> float:
    """The most that rounding can add to an order's fee."""
    terms = _terms(venue)
    if terms.fee_decimals is None or not terms.fee_rounds_up:
        return 0.0
    return MOST_FILLS * 10.0**-terms.fee_decimals


def currency(venue: str) -> str:
    return _terms(venue).currency


def _terms(venue: str) -> type[Client]:
    """Imported rows may name any venue, which then has the default terms."""
    return VENUES.get(venue.lower(), Client)
