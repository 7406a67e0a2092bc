"""What the pages show, folded from the journal so that a page load reads only the new lines."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, ClassVar, NamedTuple

from brierlab.core.checkpoint import StateT, catch_up, decode, derive
from brierlab.core.log import START, Cursor, Journal, JournalEntry
from brierlab.gates.real_money import Gate
from brierlab.journal.paper import PaperForecast, market_key
from brierlab.record.ledger import Ledger
from brierlab.record.lineup import Lineup
from brierlab.record.real_book import RealBook
from brierlab.record.state import PaperState
from brierlab.workspace import Workspace

KEPT = 100
KEPT_TURNS = 400
KEPT_SOURCES = 10
# A journal shorter than this is folded faster than it is worth leaving a checkpoint behind for.
CHECKPOINT_LINES = 20_000


class Opinion(NamedTuple):
    forecaster: str
    probability: float | None
    memo: str


@dataclass(frozen=True)
class Memo:
    """The champion's forecast, the answers that it bought, and their (title, URL) sources."""

    forecast: PaperForecast
    opinions: tuple[Opinion, ...]
    sources: tuple[tuple[str, str], ...]
    payout: float | None = None

    @property
    def has_view(self) -> bool:
        return bool(self.opinions) or self.forecast.probability != self.forecast.price

    @property
    def brier_delta(self) -> float:
        own, payout = self.forecast, self.payout or 0.0
        return (own.probability - payout) ** 2 - (own.price - payout) ** 2


class Call(NamedTuple):
    genome: str
    at: datetime
    probability: float
    price: float
    research_usd: float


@dataclass(slots=True)
class Market:
    """Kept for every market ever forecast, so it holds no long text."""

    category: str
    event: str
    calls: list[Call] = field(default_factory=list)
    payout: float | None = None
    resolved_at: datetime | None = None


@dataclass
class Board:
    """The ``live`` stream. ``outcomes`` counts the entries that change the scores."""

    VERSION: ClassVar[int] = 1000 + 100 * PaperState.VERSION + 10 * Gate.VERSION + Ledger.VERSION
    KINDS: ClassVar[tuple[str, ...]] = (*PaperState.KINDS, "research")

    cursor: Cursor = START
    paper: PaperState = field(default_factory=PaperState)
    gate: Gate = field(default_factory=Gate)
    bets: Ledger = field(default_factory=Ledger)
    markets: dict[str, Market] = field(default_factory=dict)
    memos: dict[str, Memo] = field(default_factory=dict)  # markets in play, oldest forecast first
    unlocked: dict[str, Any] = field(default_factory=dict)  # snapshots awaiting their forecast
    mistakes: list[Memo] = field(default_factory=list)
    blocked: list[PaperForecast] = field(default_factory=list)
    turns: list[dict[str, Any]] = field(default_factory=list)
    patterns: list[str] = field(default_factory=list)
    outcomes: int = 0

    def apply(self, entry: JournalEntry) -> None:
        for part in (self.paper, self.gate, self.bets):
            if entry.kind in part.KINDS:
                part.apply(entry)
        data = entry.data
        self.outcomes += entry.kind in ("resolution", "settle", "correction")
        match entry.kind:
            case "snapshot":
                self.unlocked[_key(data["snapshot"])] = data
            case "forecast":
                self._note_forecast(decode(PaperForecast, data))
            case "resolution" | "correction" if _key(data) in self.markets:
                self._note_outcome(entry)
            case "research":
                self.turns.append({**data, "key": _key(data), "at": entry.at.isoformat()})
                del self.turns[:-KEPT_TURNS]
            case "retro":
                self.patterns = data["patterns"]
            case "tick":
                for key in self.memos.keys() - self.paper.markets.keys():
                    del self.memos[key]

    def _note_forecast(self, own: PaperForecast) -> None:
        market = self.markets.setdefault(own.key, Market(own.category, ""))
        market.category, market.event = own.category, f"{own.venue}:{own.event_id}"
        call = Call(own.genome, own.decided_at, own.probability, own.price, own.research_usd)
        market.calls.append(call)
        if own.role != "champion":
            return
        if own.skipped not in (None, "no_edge", "min_edge", "kelly"):
            self.blocked.append(own)
            del self.blocked[:-KEPT]
        seen = self.unlocked.pop(own.key, {"rollouts": [], "snapshot": {"evidence": []}})
        # Where two genomes' recipes share a name, the champion's was asked first.
        answers = {rollout["forecaster"]: rollout for rollout in reversed(seen["rollouts"])}
        bought = (answers[name] for name in own.bought if name in answers)
        evidence = seen["snapshot"]["evidence"][:KEPT_SOURCES]
        self.memos.pop(own.key, None)
        self.memos[own.key] = Memo(
            own,
            tuple(Opinion(one["forecaster"], one["probability"], one["memo"]) for one in bought),
            tuple((item["title"], item["url"]) for item in evidence),
        )

    def _note_outcome(self, entry: JournalEntry) -> None:
        key, stated = _key(entry.data), entry.data.get("resolved_at")
        market, resolved = self.markets[key], entry.kind == "resolution"
        market.payout = entry.data.get("payout")
        market.resolved_at = None
        if resolved:
            market.resolved_at = datetime.fromisoformat(stated) if stated else entry.at
        else:
            self.mistakes = [memo for memo in self.mistakes if memo.forecast.key != key]
        if key in self.memos:
            self.memos[key] = memo = replace(self.memos[key], payout=market.payout)
            if memo.payout in (0, 1) and memo.brier_delta > 0:
                self.mistakes = sorted([*self.mistakes, memo], key=lambda m: -m.brier_delta)[:KEPT]


@dataclass
class Lab:
    """The ``lab`` stream. ``runs`` are ids, oldest first."""

    VERSION: ClassVar[int] = 1000 + Lineup.VERSION
    KINDS: ClassVar[tuple[str, ...]] = (*Lineup.KINDS, "run")

    cursor: Cursor = START
    lineup: Lineup = field(default_factory=Lineup)
    lineage: list[dict[str, Any]] = field(default_factory=list)
    runs: list[str] = field(default_factory=list)

    def apply(self, entry: JournalEntry) -> None:
        if entry.kind == "run":
            self.runs = [*(run for run in self.runs if run != entry.data["run"]), entry.data["run"]]
            return
        self.lineup.apply(entry)
        if entry.kind in ("promotion", "rollback"):
            self.lineage.append({**entry.data, "kind": entry.kind, "at": entry.at.isoformat()})


@dataclass
class Record:
    """All three streams. It takes no lock, and writes no file that anything else reads."""

    workspace: Workspace
    board: Board
    lab: Lab
    real: RealBook

    def refresh(self) -> None:
        for stream, state in (("live", self.board), ("lab", self.lab), ("real", self.real)):
            catch_up(self.workspace.journal(stream), state)


def read_record(workspace: Workspace) -> Record:
    return Record(workspace, _head_start(workspace.journal("live"), Board), Lab(), RealBook())


def _head_start(journal: Journal, kind: type[StateT]) -> StateT:
    return derive(journal, kind) if journal.head().seq >= CHECKPOINT_LINES else kind()


def _key(data: dict[str, Any]) -> str:
    return market_key(data["venue"], data["market_id"])
