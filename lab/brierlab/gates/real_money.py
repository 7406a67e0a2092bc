"""The real-money gate: which (venue, genome, category) records have earned real twins.

It reads the ``live`` stream and nothing else: no replay, pack, setting or flag.
"""

import math
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any, ClassVar

from brierlab.core.checkpoint import derive
from brierlab.core.display import Result, counted, data_frame, usd
from brierlab.core.log import START, Cursor, JournalEntry
from brierlab.gates.edge_test import EdgeTest, State, mixed
from brierlab.record.posting import BET_DISPUTE_WINDOW
from brierlab.workspace import WorkspaceLike, open_workspace

ALPHA = 0.05
# Half the budget goes to this many first records, and the rest is spread over all later ones.
HALF_BUDGET_RECORDS = 10
# A settled event is kept for as long as the loop could correct it, with a margin.
REMEMBERED = BET_DISPUTE_WINDOW + timedelta(days=3)


def alpha_for(rank: int) -> float:
    """The error allowed to the ``rank``-th record ever started, from 1. These sum to ALPHA."""
    return ALPHA * HALF_BUDGET_RECORDS / ((shift := rank + HALF_BUDGET_RECORDS) * (shift - 1))


@dataclass(frozen=True)
class Standing:
    """``evidence`` is the test's wealth with open bets counted as lost; it unlocks at ``needed``.

    ``net_usd`` is after fees and research. ``progress`` runs from 0 to 1 on a log scale.
    """

    venue: str
    genome: str
    category: str
    state: State
    events: int
    open_bets: int
    net_usd: float
    evidence: float
    needed: float
    progress: float
    events_to_go: int | None

    def sentence(self) -> str:
        record = f"{counted(self.events, 'event')} settled, net {usd(self.net_usd, signed=True)}"
        start = f"{self.venue} {self.category} (genome {self.genome}): {self.state}; {record}"
        if self.state == "unlocked":
            return f"{start}."
        pace = "no edge so far"
        if self.events_to_go is not None:
            pace = f"about {counted(self.events_to_go, 'more event')} at this pace"
        return f"{start}; evidence {_figure(self.evidence)} of {_figure(self.needed)}, {pace}."


@dataclass
class Gate:
    """One trial for each record, in the order of their first bets."""

    VERSION: ClassVar[int] = 2
    KINDS: ClassVar[tuple[str, ...]] = ("bet", "settle", "correction", "tick")

    cursor: Cursor = START
    trials: dict[str, EdgeTest] = field(default_factory=dict)
    pruned_on: date | None = None

    def apply(self, entry: JournalEntry) -> None:
        data = entry.data
        if entry.kind == "bet":
            cost = data["stake_usd"] + data["fee_usd"]
            research = data["research_usd"] + data["overhead_usd"]
            trial = self._trial(data)
            trial.bet(data["event_id"], data["id"], cost, research, data["max_event_usd"])
        elif entry.kind == "settle":
            self._trial(data).settle(data["event_id"], data["id"], _earned_usd(data), entry.at)
        elif entry.kind == "correction":
            for trial in self.trials.values():
                for bet in data["bets"]:
                    trial.reopen(bet)
        elif entry.at.date() != self.pruned_on:
            self.pruned_on = entry.at.date()
            for trial in self.trials.values():
                trial.forget(entry.at - REMEMBERED)

    def state(self, venue: str, genome: str, category: str) -> State:
        trial = self.trials.get(f"{venue}:{genome}:{category}")
        return "locked" if trial is None else trial.state

    def standings(self) -> list[Standing]:
        """The nearest to real money first."""
        every = (_standing(key, trial) for key, trial in self.trials.items())
        return sorted(every, key=lambda standing: (-standing.progress, -standing.events))

    def _trial(self, bet: dict[str, Any]) -> EdgeTest:
        key = f"{bet['venue']}:{bet['genome']}:{bet['category']}"
        if key not in self.trials:
            self.trials[key] = EdgeTest(bar=-math.log(alpha_for(len(self.trials) + 1)))
        return self.trials[key]


class GateStatus(Result):
    standings: list[Standing]

    def to_pandas(self) -> Any:
        return data_frame(self.to_dict()["standings"], columns=list(Standing.__annotations__))

    def sentences(self) -> list[str]:
        if not self.standings:
            return ["Real-money gate: no paper bets yet, so every category is locked."]
        unlocked = sum(standing.state == "unlocked" for standing in self.standings)
        return [
            f"Real-money gate: {unlocked} of {counted(len(self.standings), 'record')} unlocked.",
            *(f"  {standing.sentence()}" for standing in self.standings),
        ]


def gate_status(genome: str | None = None, *, workspace: WorkspaceLike = None) -> GateStatus:
    """Each record's evidence and its distance from unlocking; give a genome's id for its own."""
    standings = derive(open_workspace(workspace).journal("live"), Gate).standings()
    return GateStatus([one for one in standings if genome in (None, one.genome)])


def _earned_usd(settle: dict[str, Any]) -> float:
    """What a bet paid. One placed after its market had resolved was no forecast, and cannot win."""
    decided, resolved = settle["decided_at"], settle["resolved_at"]
    late = resolved and datetime.fromisoformat(resolved) < datetime.fromisoformat(decided)
    return float(min(settle["paid_usd"], settle["stake_usd"]) if late else settle["paid_usd"])


def _standing(key: str, trial: EdgeTest) -> Standing:
    venue, genome, category = key.split(":", 2)
    evidence = mixed(trial.worst)
    return Standing(
        venue, genome, category, trial.state, trial.settled_events, trial.open_bets,
        net_usd=round(trial.net_usd, 6),
        evidence=math.exp(min(evidence, 700.0)),
        needed=math.exp(min(trial.bar, 700.0)),
        progress=1.0 if trial.state == "unlocked" else max(evidence / trial.bar, 0.0),
        events_to_go=trial.events_to_go(),
    )  # fmt: skip


def _figure(wealth: float) -> str:
    return f"{wealth:,.0f}" if 10 <= wealth < 1e6 else f"{wealth:.2g}"
