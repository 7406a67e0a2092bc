"""What a simulated exchange gives the contract suite, which every broker must pass.

An exchange trades the markets of a `FakeVenues`, on its loopback port, against `Market.book()`.
The suite lists markets with ``venues.add``, reprices them with ``venues.move`` and ends them with
``venues.resolve``. It writes the paper bets and the rest of config/real.toml. To join, add a line
to `EXCHANGES`.
"""

from dataclasses import dataclass
from typing import Literal, Protocol

import pytest

from brierlab.workspace import Workspace
from support.venues import FakeVenues, Market

# By the broker's name. Each is imported when its tests run, and skipped if its extra is missing.
EXCHANGES = {
    "pearl": "support.broker_exchanges:PearlExchange",
    "polymarket": "support.polymarket_exchange:PolymarketExchange",
    "manifold": "support.broker_exchanges:ManifoldExchange",
    "kalshi": "support.kalshi_exchange:KalshiExchange",
}

# refused: the venue says, in its usual way, that it has not placed the order.
# lost:    the order is placed, and the connection closes unanswered.
# down:    nothing is placed, and a 500 quotes every secret that the request carried.
# partial: about half of the order fills, and the rest is cancelled.
type Fault = Literal["refused", "lost", "down", "partial"]


@dataclass
class Received:
    """An order that arrived, whatever became of it. ``limit`` is per share of ``side``.

    ``side`` is what is bought, or what was held and is sold. ``shares`` is how many traded, and
    ``cash`` what that added to the account, fees included: negative for a purchase.
    """

    market_id: str
    action: Literal["buy", "sell"]
    side: Literal["yes", "no"]
    limit: float | None
    shares: float = 0.0
    cash: float = 0.0


class Exchange(Protocol):
    venue: str
    # The rate that it charges on a market whose ``fee_rate`` is None.
    fee_rate: float
    # Every string that must reach no journal, page, log or error.
    secrets: tuple[str, ...]
    received: list[Received]

    def __init__(self, venues: FakeVenues, monkeypatch: pytest.MonkeyPatch) -> None:
        """Add its routes, and put its keys in the environment. The account has $1,000."""

    def settings(self, workspace: Workspace) -> dict:
        """The broker's table in config/real.toml, switched on, for an account of real money.

        It is called after ``venues.configure``. Any key file goes outside the workspace.
        """

    def cash(self) -> float: ...

    def held(self, market: Market, side: str) -> float: ...

    def set_rules(self, market: Market, tick: float, least_shares: float) -> tuple[float, float]:
        """Publish and enforce these, or the nearest that the venue can have, and return those."""

    def fail_next_order(self, fault: Fault) -> None: ...

    def pay_out(self, market: Market) -> None:
        """Do whatever the venue does by itself once ``venues.resolve`` has ended a market."""

    def buy_by_hand(self, market: Market, shares: float) -> None:
        """Buy YES at the ask, as the account's owner would on the venue's site."""

    def sell_by_hand(self, market: Market, shares: float) -> None:
        """Sell YES at the bid, likewise."""
