"""The ``real`` stream: everything that spent funds or was stopped from doing so.

Amounts are in the venue's own money. docs/formats.md lists every kind of entry.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from brierlab.journal.paper import OfMarket
from brierlab.venues.registry import fee_rounding_usd
from brierlab_strategy.records import Side

Purpose = Literal["order", "mech", "comment"]
Action = Literal["buy", "sell"]


@dataclass(frozen=True, kw_only=True)
class OfAccount:
    """Whose money it is. Entries from when each venue had one broker name only the venue."""

    venue: str
    broker: str = ""
    account: str = ""
    practice: bool = False

    @property
    def ledger(self) -> str:
        """The name under which one account's positions, cash and audits are kept apart."""
        return f"{self.broker_name}:{self.account}" if self.account else self.broker_name

    @property
    def broker_name(self) -> str:
        return self.broker or ("pearl" if self.venue == "polymarket" else self.venue)

    @property
    def owner(self) -> OfAccount:
        """The account alone, without the rest of the record."""
        return OfAccount(
            venue=self.venue, broker=self.broker_name, account=self.account, practice=self.practice
        )


@dataclass(frozen=True, kw_only=True)
class Order(OfMarket):
    """The twin of the paper bet or sale ``paper_id``. Prices are per share of ``side``.

    ``limit_price`` is before the fee: the most that a purchase pays, or the least that a sale
    takes. ``paper_price`` is after it. A purchase has its ``shares`` once it is previewed. A sale
    has no stake, and draws its ``shares`` pro rata from the purchases named in ``sells``.
    ``attempt`` counts the sales that this account sent before it for the same paper sale.
    """

    paper_id: str
    genome: str
    category: str
    event_id: str
    question: str
    side: Side
    token_id: str | None
    stake_usd: float
    limit_price: float
    paper_price: float
    fee_rate: float
    volume_usd: float | None
    action: Action = "buy"
    shares: float = 0.0
    sells: tuple[str, ...] = ()
    attempt: int = 0

    @property
    def max_cost_usd(self) -> float:
        """The fee is stake × rate × (1 − price), so this holds at any price."""
        if self.action == "sell":
            return 0.0
        most = self.stake_usd * (1.0 + self.fee_rate) + fee_rounding_usd(self.venue)
        return round(most * 1e6) / 1e6


@dataclass(frozen=True, kw_only=True)
class Intent(OfMarket, OfAccount):
    """``before`` is what the broker showed just before; reconciling looks for the difference."""

    id: str
    purpose: Purpose
    max_cost_usd: float
    order: Order | None = None
    text: str = ""
    before: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """``cost_usd`` includes fees. An ``assumed`` cost is the most that it can have been.

    A sale has no cost: it has the ``shares`` sold, and its ``proceeds_usd`` after fees.
    ``reason`` is why the venue refused it, or a remark on a fill. A sale that was ``found`` was
    never sent: reconciling saw that its shares had left the account.
    """

    id: str
    filled: bool
    cost_usd: float = 0.0
    shares: float = 0.0
    source: Literal["broker", "assumed", "operator", "unsent", "found"] = "broker"
    reference: str = ""
    proceeds_usd: float = 0.0
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Refusal(OfMarket):
    """A sale's names its paper sale and its twins. It is ``lasting`` if no wait can cure it."""

    at: datetime
    purpose: Purpose
    question: str
    reason: str
    paper_id: str = ""
    sells: tuple[str, ...] = ()
    lasting: bool = False


@dataclass(frozen=True, kw_only=True)
class Activity(OfMarket, OfAccount):
    """A line of a broker's own record: an order's fills, a holding, a settlement or a comment.

    ``reference`` is the broker's name for it: the outcome's ``reference``, or else the order's
    ``token_id``. What a broker does not say is left empty. Shares that were sold are negative,
    and have ``proceeds_usd`` after fees. A ``settlement`` has what the account was paid for a
    whole market, as ``proceeds_usd``, and a reference of its own. The audit fills in the account.
    ``side`` is needed only where a purchase that nets off the other side is not listed as a sale.
    """

    reference: str
    purpose: Purpose = "order"
    title: str = ""
    event_id: str = ""
    shares: float = 0.0
    cost_usd: float = 0.0
    at: datetime | None = None
    open: bool = False
    by_hand: bool = False
    proceeds_usd: float = 0.0
    settlement: bool = False
    side: Side | None = None


@dataclass(frozen=True, kw_only=True)
class Dispute(OfAccount):
    """Why an account is not accounted for. An empty ``problem`` ends the dispute."""

    problem: str


@dataclass(frozen=True, kw_only=True)
class Audit(OfAccount):
    """How a broker's account stood when it last agreed with the journal.

    Whatever the broker dates before ``since``, by its own clock, or names in ``seen``, is accounted
    for. ``closed`` names adopted positions that have ended.
    """

    cash_usd: float
    since: datetime | None = None
    seen: tuple[str, ...] = ()
    closed: tuple[str, ...] = ()
