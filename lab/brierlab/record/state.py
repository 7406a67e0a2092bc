"""What a tick needs from the past: accounts, markets still in play, and each day's model spending.

Its size follows the markets in play, not the length of the journal.
"""

from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from typing import Any, ClassVar

from brierlab.core.checkpoint import decode, derive
from brierlab.core.log import START, Cursor, JournalEntry
from brierlab.journal.paper import PaperBet, Settle, Tick, market_key
from brierlab.workspace import Workspace

# How long a resolution is watched for a correction: longer if bets were paid on it.
DISPUTE_WINDOW, BET_DISPUTE_WINDOW = timedelta(days=7), timedelta(days=30)
# A market with no position is given up when it is still pending this long after its deadline.
PATIENCE = timedelta(days=90)
KEPT_OUTAGES = 20
# Prices are noted this many hours after a forecast; a tick that is a little early still counts.
DRIFT_HOURS = (1, 6, 24)
SLACK = timedelta(minutes=10)
MARK_WINDOW = timedelta(minutes=90)


@dataclass
class Account:
    """One genome's paper bankroll. ``flow_usd`` is cash less the bankroll that it started with."""

    flow_usd: float = 0.0
    open: dict[str, PaperBet] = field(default_factory=dict)
    day: date | None = None
    spent_today_usd: float = 0.0
    forecasts: int = 0
    bets: int = 0
    settled: int = 0
    fees_usd: float = 0.0
    research_usd: float = 0.0
    unbilled_usd: dict[str, float] = field(default_factory=dict)

    @property
    def staked_usd(self) -> float:
        return sum(bet.stake_usd for bet in self.open.values())

    def copy(self) -> "Account":
        return replace(self, open=dict(self.open), unbilled_usd=dict(self.unbilled_usd))

    def spent_on(self, day: date) -> float:
        return self.spent_today_usd if day == self.day else 0.0

    def overhead_usd(self, venue: str, category: str) -> float:
        return self.unbilled_usd.get(f"{venue}:{category}", 0.0)

    def note_forecast(self, forecast: dict[str, Any]) -> None:
        self.forecasts += 1
        self.research_usd += forecast["research_usd"]
        if forecast["skipped"] and forecast["research_usd"]:
            venue, category = forecast["venue"], forecast["category"]
            owed = self.overhead_usd(venue, category) + forecast["research_usd"]
            self.unbilled_usd[f"{venue}:{category}"] = owed

    def note_bet(self, bet: PaperBet) -> None:
        outlay, day = bet.stake_usd + bet.fee_usd, bet.decided_at.date()
        self.spent_today_usd, self.day = self.spent_on(day) + outlay, day
        self.flow_usd -= outlay
        self.fees_usd += bet.fee_usd
        self.bets += 1
        self.open[bet.id] = bet
        self.unbilled_usd.pop(f"{bet.venue}:{bet.category}", None)

    def note_settle(self, settle: Settle) -> None:
        del self.open[settle.id]
        self.flow_usd += settle.paid_usd
        self.settled += 1

    def reopen(self, settle: Settle) -> None:
        self.open[settle.id] = decode(PaperBet, vars(settle))
        self.flow_usd -= settle.paid_usd
        self.settled -= 1


@dataclass
class Tracked:
    """A market since its latest forecast, which was made at ``price``; ``mark`` is newer."""

    forecast_at: datetime
    price: float
    mark: float
    deadline: datetime | None = None
    marks_due: list[datetime] = field(default_factory=list)
    status: str = "pending"
    payout: float | None = None
    settled_at: datetime | None = None
    settles: list[Settle] = field(default_factory=list)

    def wants_mark(self, now: datetime) -> bool:
        return any(due <= now < due + MARK_WINDOW for due in self.marks_due)


@dataclass
class PaperState:
    VERSION: ClassVar[int] = 2
    KINDS: ClassVar[tuple[str, ...]] = (
        "snapshot", "forecast", "bet", "resolution", "settle", "correction",
        "marks", "budget", "outage", "tick", "retro", "review",
    )  # fmt: skip

    cursor: Cursor = START
    accounts: dict[str, Account] = field(default_factory=dict)
    markets: dict[str, Tracked] = field(default_factory=dict)
    # Every day is kept, so that a clock that was once wrong frees no day's budget.
    model_usd: dict[str, float] = field(default_factory=dict)
    ticks: int = 0
    missed_ticks: int = 0
    last_tick: Tick | None = None
    last_scheduled_at: datetime | None = None
    outages: int = 0
    recent_outages: list[dict[str, Any]] = field(default_factory=list)
    chores: dict[str, datetime] = field(default_factory=dict)  # the last day, week and review

    def account(self, genome: str) -> Account:
        return self.accounts.setdefault(genome, Account())

    def held(self) -> set[str]:
        return {bet.key for account in self.accounts.values() for bet in account.open.values()}

    def model_spend_usd(self, day: date) -> float:
        return self.model_usd.get(day.isoformat(), 0.0)

    def slots_since_tick(self, now: datetime, tick_minutes: int) -> int:
        """Ticks fall on multiples of ``tick_minutes``, so hourly ones fall on the hour."""
        if self.last_scheduled_at is None:
            return 1
        seconds = 60 * tick_minutes
        return int(now.timestamp() // seconds - self.last_scheduled_at.timestamp() // seconds)

    def missed_by(self, now: datetime, tick_minutes: int) -> int:
        return max(self.slots_since_tick(now, tick_minutes) - 1, 0)

    def apply(self, entry: JournalEntry) -> None:
        data = entry.data
        match entry.kind:
            case "snapshot":
                self._note_snapshot(data["snapshot"])
            case "forecast":
                self.account(data["genome"]).note_forecast(data)
            case "bet":
                self.account(data["genome"]).note_bet(decode(PaperBet, data))
            case "resolution":
                market = self._market(data)
                market.status, market.payout = data["status"], data["payout"]
                market.settled_at, market.marks_due = entry.at, []
            case "settle":
                settle = decode(Settle, data)
                self.account(settle.genome).note_settle(settle)
                if settle.key in self.markets:  # a replay tracks no markets
                    self.markets[settle.key].settles.append(settle)
            case "correction":
                market = self._market(data)
                for settle in market.settles:
                    self.account(settle.genome).reopen(settle)
                market.status, market.payout, market.settled_at = "pending", None, None
                market.settles = []
            case "marks":
                for key in data["prices"].keys() & self.markets.keys():
                    market = self.markets[key]
                    market.mark = data["prices"][key]
                    market.marks_due = [due for due in market.marks_due if due > entry.at]
            case "budget":
                self.model_usd[data["day"]] = self.model_usd.get(data["day"], 0.0) + data["usd"]
            case "outage":
                self.outages += 1
                self.recent_outages.append({"at": entry.at.isoformat(), **data})
                del self.recent_outages[:-KEPT_OUTAGES]
            case "tick":
                self._note_tick(decode(Tick, data))
            case "retro" | "review":
                self.chores[data.get("period", "review")] = entry.at

    def _market(self, data: dict[str, Any]) -> Tracked:
        return self.markets[market_key(data["venue"], data["market_id"])]

    def _note_snapshot(self, snapshot: dict[str, Any]) -> None:
        at, price = datetime.fromisoformat(snapshot["decided_at"]), snapshot["quote"]["price"]
        key = market_key(snapshot["venue"], snapshot["market_id"])
        market = self.markets.setdefault(key, Tracked(at, price, price))
        market.forecast_at, market.price, market.mark = at, price, price
        market.marks_due += [at + timedelta(hours=hours) - SLACK for hours in DRIFT_HOURS]
        market.deadline = snapshot["deadline"] and datetime.fromisoformat(snapshot["deadline"])

    def _note_tick(self, tick: Tick) -> None:
        self.ticks += 1
        self.missed_ticks += tick.missed
        if self.last_tick and self.last_tick.started_at.date() != tick.started_at.date():
            self._forget(tick.started_at)
        self.last_tick = tick
        if tick.mode != "early":
            self.last_scheduled_at = tick.started_at

    def _forget(self, now: datetime) -> None:
        held = self.held()
        for key, market in list(self.markets.items()):
            if market.settled_at is not None:
                window = BET_DISPUTE_WINDOW if market.settles else DISPUTE_WINDOW
                done = now - market.settled_at > window
            else:
                last = max(market.deadline or market.forecast_at, market.forecast_at)
                done = now - last > PATIENCE and key not in held
            if done:
                del self.markets[key]
            elif market.marks_due:
                market.marks_due = [due for due in market.marks_due if now - due < MARK_WINDOW]


def paper_state(workspace: Workspace) -> PaperState:
    return derive(workspace.journal("live"), PaperState)
