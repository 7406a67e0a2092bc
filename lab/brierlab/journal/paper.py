"""What the paper loop writes to the ``live`` stream. docs/formats.md lists every kind of entry."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from brierlab.core.display import usd
from brierlab_strategy.records import Side, Snapshot

Role = Literal["champion", "challenger"]
Mode = Literal["full", "light", "early"]
Line = tuple[str, dict[str, Any]]


def market_key(venue: str, market_id: str) -> str:
    return f"{venue}:{market_id}"


def split_key(key: str) -> tuple[str, str]:
    venue, _, market_id = key.partition(":")
    return venue, market_id


@dataclass(frozen=True, kw_only=True)
class OfMarket:
    venue: str
    market_id: str

    @property
    def key(self) -> str:
        return market_key(self.venue, self.market_id)


@dataclass(frozen=True, kw_only=True)
class RecordedRollout:
    """One forecaster's rollout. No probability means that it abstained, or else failed."""

    forecaster: str
    probability: float | None
    cost_usd: float
    recorded_at: datetime
    recipe: dict[str, Any] = field(default_factory=dict)
    closer_look: bool = False
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    saw_price: bool | None = None
    memo: str = ""
    abstain: str = ""
    guess: float | None = None


@dataclass(frozen=True, kw_only=True)
class RecordedSnapshot:
    """``why`` is scan, moved, held, watched or retry; one ``explored`` was researched at random.

    ``joined_events`` are the venues' own ids that the snapshot's event id stands for from now on.
    One that is ``unanswered`` got no reply that the champion needed, and is due again at once.
    """

    snapshot: Snapshot
    rollouts: tuple[RecordedRollout, ...] = ()
    why: str = "scan"
    explored: bool = False
    joined_events: tuple[str, ...] = ()
    volume_usd: float | None = None
    unanswered: bool = False

    def answers(self, bought: Iterable[str]) -> list[RecordedRollout]:
        """The champion's: where two genomes' recipes share a name, its own was asked first."""
        by_name = {rollout.forecaster: rollout for rollout in reversed(self.rollouts)}
        return [by_name[name] for name in bought if name in by_name]

    def made_with(self, recipes: Mapping[str, Any]) -> dict[str, RecordedRollout]:
        """By name, the rollouts of a genome that runs with these stored recipes."""
        return {r.forecaster: r for r in self.rollouts if recipes.get(r.forecaster) == r.recipe}


@dataclass(frozen=True, kw_only=True)
class View(OfMarket):
    """One genome's ``probability`` of YES at a ``price``, and what its research cost."""

    decided_at: datetime
    genome: str
    role: Role
    category: str
    event_id: str
    question: str
    price: float
    probability: float
    research_usd: float


@dataclass(frozen=True, kw_only=True)
class Abstention:
    """Why rungs abstained, and the genome's ``probability`` had their guesses been its answers.

    Abstaining gains ``if_yes_usd`` or ``if_no_usd`` in bets, with cash and positions to spare.
    Without a guess, there are no figures.
    """

    reasons: dict[str, str]
    probability: float | None = None
    if_yes_usd: float | None = None
    if_no_usd: float | None = None


@dataclass(frozen=True, kw_only=True)
class PaperForecast(View):
    """``skipped`` is why no bet followed, whether or not a sale did.

    It is one of `rule.BOUNDS`, no_edge, out_of_scope, held or no_fresh_book.
    """

    bought: tuple[str, ...]
    skipped: str | None
    abstention: Abstention | None = None


@dataclass(frozen=True, kw_only=True)
class PaperBet(View):
    """A paper fill. ``ask`` is the average price paid for ``side``, whose name is ``label``.

    ``overhead_usd`` is the cost of the genome's forecasts in this venue and category that led to
    no bet since its last one there. ``max_event_usd`` is the limit that was in force.
    The real-money gate keeps its evidence by ``lineage``, which is the genome's id if empty.
    """

    id: str
    side: Side
    label: str
    ask: float
    edge: float
    stake_usd: float
    shares: float
    fee_usd: float
    fee_rate: float
    overhead_usd: float
    max_event_usd: float
    bound: str
    deadline: datetime | None = None
    volume_usd: float | None = None
    lineage: str = ""
    has_broker: bool = True

    @property
    def line(self) -> str:
        return self.lineage or self.genome


@dataclass(frozen=True)
class Sold:
    """The ``fraction`` of a bet's shares that has been sold, for ``proceeds_usd`` before fees."""

    fraction: float = 0.0
    proceeds_usd: float = 0.0
    fee_usd: float = 0.0

    @property
    def held(self) -> float:
        return 1.0 - self.fraction

    def net_usd(self, bet: PaperBet) -> float:
        """What the sales made, after their share of all that the bet cost."""
        cost_usd = bet.stake_usd + bet.fee_usd + bet.research_usd
        return self.proceeds_usd - self.fee_usd - self.fraction * cost_usd


UNSOLD = Sold()


@dataclass(frozen=True, kw_only=True)
class Settle(PaperBet):
    """A bet's end. ``payout`` is per YES share. A void market returns the stake but not the fee.

    ``paid_usd`` is for what was still held: the fraction ``sold`` had fetched ``proceeds_usd``
    already. One whose status is "sold" was closed early, and has no payout.
    ``net_usd`` = ``paid_usd`` + ``proceeds_usd`` − ``sale_fee_usd`` − stake − fee − research.
    """

    status: Literal["resolved", "void", "sold"]
    payout: float | None
    paid_usd: float
    net_usd: float
    resolved_at: datetime | None
    settled_at: datetime
    sold: float = 0.0
    proceeds_usd: float = 0.0
    sale_fee_usd: float = 0.0

    @property
    def sales(self) -> Sold:
        return Sold(self.sold, self.proceeds_usd, self.sale_fee_usd)


@dataclass(frozen=True, kw_only=True)
class PaperSale(OfMarket):
    """``shares`` of ``side`` sold at an average ``bid``, for ``proceeds_usd`` before the fee.

    That is ``fraction`` of what each of ``bets`` still held: 1 closes the position. ``least_edge``
    is the gain over the forecast, a share and after the fee, below which it would not have sold.
    ``genome`` decided on it. The money goes to whichever genomes placed the bets.
    """

    id: str
    decided_at: datetime
    genome: str
    role: Role
    category: str
    event_id: str
    question: str
    probability: float
    side: Side
    label: str
    why: Literal["exit_edge", "netting"]
    bets: tuple[str, ...]
    fraction: float
    shares: float
    bid: float
    edge: float
    least_edge: float
    proceeds_usd: float
    fee_usd: float
    fee_rate: float

    def in_words(self) -> str:
        part = "all" if self.fraction == 1 else f"{self.fraction:.0%}"
        why = "it now favoured the other side" if self.why == "netting" else "the bid met exit_edge"
        return (
            f"sold {part} of its {self.label} on paper at {self.bid:.1%}, for "
            f"{usd(self.proceeds_usd)} less a fee of {usd(self.fee_usd)}: {why}."
        )


@dataclass(frozen=True, kw_only=True)
class Resolved(OfMarket):
    status: Literal["resolved", "void"]
    payout: float | None
    resolved_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class Correction(OfMarket):
    """Undoes a resolution and the settles of ``bets``. A new resolution may follow."""

    was_status: str
    was_payout: float | None
    bets: tuple[str, ...]


@dataclass(frozen=True)
class Trouble:
    """Something that kept a tick from its work. If it ``stops`` the loop, no bet can follow."""

    kind: str
    cause: str
    remedy: str
    stops: bool = False


@dataclass(frozen=True, kw_only=True)
class Tick:
    """``funnel`` counts the markets listed and what each filter dropped, in order.

    ``turned_away`` counts, by limit, the markets that it kept the champion from forecasting or
    from betting on.
    """

    mode: Mode
    started_at: datetime
    seconds: float
    champion: str
    challengers: tuple[str, ...] = ()
    funnel: dict[str, int] = field(default_factory=dict)
    forecasts: int = 0
    bets: int = 0
    sales: int = 0
    settled: int = 0
    outages: int = 0
    spent_usd: float = 0.0
    missed: int = 0
    turned_away: dict[str, int] = field(default_factory=dict)
    troubles: tuple[Trouble, ...] = ()


_KINDS: dict[type, str] = {
    RecordedSnapshot: "snapshot",
    PaperForecast: "forecast",
    PaperBet: "bet",
    PaperSale: "sale",
    Settle: "settle",
    Resolved: "resolution",
    Correction: "correction",
    Tick: "tick",
}


def line(record: Any) -> Line:
    """One of this module's records as the pair that `Journal.extend` takes."""
    return _KINDS[type(record)], vars(record)
