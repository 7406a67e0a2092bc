"""The venues by name."""

from brierlab.venues.client import Client
from brierlab.venues.kalshi import Kalshi
from brierlab.venues.manifold import Manifold
from brierlab.venues.polymarket import Polymarket
from brierlab.venues.settings import VenueSettings
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.schema import did_you_mean

VENUES: dict[str, type[Client]] = {"polymarket": Polymarket, "kalshi": Kalshi, "manifold": Manifold}


def venue_settings(workspace: Workspace) -> VenueSettings:
    return workspace.config("venues", VenueSettings)


def open_venue(workspace: Workspace, name: str) -> Client:
    """A client for one tick or harvest. It makes no request until it is asked something."""
    if name not in VENUES:
        raise InputError(
            f"{name!r} is not a venue. Use one of {', '.join(VENUES)}.{did_you_mean(name, VENUES)}"
        )
    return VENUES[name](venue_settings(workspace))
