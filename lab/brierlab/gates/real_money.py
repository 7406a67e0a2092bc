"""The real-money gate: which records have earned real twins.

A record is a line of champions on one venue and in one category. The gate reads the ``live`` stream
and nothing else: no replay, pack, setting or flag.
"""

import math
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from typing import Any, ClassVar

from brierlab.core.checkpoint import derive
from brierlab.core.display import Result, counted, data_frame, usd
from brierlab.core.log import START, Cursor, JournalEntry
from brierlab.gates.edge_test import EdgeTest, State, Wager, mixed
from brierlab.journal.paper import Sold
from brierlab.record.layout import OF_SALES
from brierlab.record.lineup import lineup
from brierlab.record.posting import BET_DISPUTE_WINDOW
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace

ALPHA = 0.05
# Half the budget goes to this many first records, and the rest is spread over all later ones.
HALF_BUDGET_RECORDS = 10
# A settled event is kept for as long as the loop could correct it, with a margin.
REMEMBERED = BET_DISPUTE_WINDOW + timedelta(days=3)
# A result that came far ahead of its deadline is not kept from the watch for longer than this.
LONGEST_WAIT = timedelta(days=30)


def alpha_for(rank: int) -> float:
    """The error allowed to the ``rank``-th record ever started, from 1. These sum to ALPHA."""
    return ALPHA * HALF_BUDGET_RECORDS / ((shift := rank + HALF_BUDGET_RECORDS) * (shift - 1))


@dataclass(frozen=True)
class Standing:
    """``evidence`` is the test's wealth with open bets counted as lost; it unlocks at ``needed``.

    ``net_usd`` is after fees and research. ``progress`` runs from 0 to 1 on a log scale.
    ``genome`` is the latest champion of the ``lineage``. Without a broker, nothing is ``needed``.
    """

    venue: str
    genome: str
    category: str
    state: State
    events: int
    open_bets: int
    net_usd: float
    evidence: float
    needed: float | None
    progress: float
    events_to_go: int | None
    lineage: str
    benched_at: datetime | None

    def sentence(self) -> str:
        record = f"{counted(self.events, 'event')} settled, net {usd(self.net_usd, signed=True)}"
        start = f"{self.venue} {self.category} (genome {self.genome}): {self.state}; {record}"
        if self.state == "unlocked":
            return f"{start}."
        if self.needed is None:
            return f"{start}; {self.venue} has no broker."
        pace = "no edge since" if self.state == "benched" else "no edge so far"
        if self.events_to_go is not None:
            pace = f"about {counted(self.events_to_go, 'more event')} at this pace"
        return f"{start}; evidence {_figure(self.evidence)} of {_figure(self.needed)}, {pace}."


@dataclass
class Gate:
    """One trial for each record. Those with a broker take ``slots`` in the order of first bets."""

    VERSION: ClassVar[int] = 5
    KINDS: ClassVar[tuple[str, ...]] = ("bet", "settle", "correction", "repair", "tick")

    cursor: Cursor = START
    trials: dict[str, EdgeTest] = field(default_factory=dict)
    genomes: dict[str, str] = field(default_factory=dict)  # the last to bet in each lineage
    slots: int = 0
    pruned_on: date | None = None

    def apply(self, entry: JournalEntry) -> None:
        data = entry.data
        if entry.kind == "bet" and data["role"] == "champion":
            self._bet(data, entry.at)
        elif entry.kind == "settle" and data["role"] == "champion":
            sold = Sold(*(data.get(name, 0.0) for name in OF_SALES))
            paid_usd = _earned_usd(data, sold)
            self._trial(data).settle(data["event_id"], data["id"], paid_usd, entry.at, sold)
        elif entry.kind == "correction":
            for trial in self.trials.values():
                for bet in data["bets"]:
                    trial.reopen(bet)
        elif entry.kind == "repair":
            if data["stranded"] or (data["lost"] and not data["only_torn"]):
                self.trials.clear()  # a record with holes in it may have lost its losses
        elif entry.kind == "tick":
            is_new_day, self.pruned_on = entry.at.date() != self.pruned_on, entry.at.date()
            for trial in self.trials.values():
                trial.advance(entry.at)
                if is_new_day:
                    trial.forget(entry.at - REMEMBERED)

    def state(self, venue: str, lineage: str, category: str) -> State:
        trial = self.trials.get(f"{venue}:{lineage}:{category}")
        return "locked" if trial is None else trial.state

    def standings(self) -> list[Standing]:
        """The nearest to real money first."""
        every = (_standing(key, trial, self.genomes) for key, trial in self.trials.items())
        return sorted(every, key=lambda standing: (-standing.progress, -standing.events))

    def _bet(self, bet: dict[str, Any], at: datetime) -> None:
        trial = self._trial(bet)
        # Bets from before this was recorded had a broker everywhere but on Kalshi.
        if trial.bar is None and bet.get("has_broker", bet["venue"] != "kalshi"):
            self.slots += 1
            trial.bar = -math.log(alpha_for(self.slots))
        self.genomes[_lineage(bet)] = bet["genome"]
        deadline = datetime.fromisoformat(bet["deadline"]) if bet["deadline"] else at
        wager = Wager(
            bet["id"], bet["event_id"], bet["stake_usd"] + bet["fee_usd"], bet["shares"],
            bet["research_usd"] + bet["overhead_usd"], bet["max_event_usd"],
            due=min(deadline, at + LONGEST_WAIT),
        )  # fmt: skip
        trial.bet(wager)

    def _trial(self, bet: dict[str, Any]) -> EdgeTest:
        key = f"{bet['venue']}:{_lineage(bet)}:{bet['category']}"
        if key not in self.trials:
            self.trials[key] = EdgeTest()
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
    """Each record's evidence and its distance from unlocking.

    Give a genome's id for the records of its line of champions.
    """
    workspace = open_workspace(workspace)
    standings, champions = (
        derive(workspace.journal("live"), Gate).standings(),
        lineup(workspace).champions,
    )
    heirs = {champion.line: champion.id for champion in champions}
    standings = [replace(one, genome=heirs.get(one.lineage, one.genome)) for one in standings]
    if line := {champion.id: champion.line for champion in champions}.get(genome or ""):
        return GateStatus([one for one in standings if one.lineage == line])
    return GateStatus([one for one in standings if genome in (None, one.genome)])


def last_benching(workspace: Workspace) -> datetime | None:
    """When an edge of the champion's line was last found to have gone: the markets had changed."""
    if (champion := lineup(workspace).champion) is None:
        return None
    standings = gate_status(champion.id, workspace=workspace).standings
    return max((one.benched_at for one in standings if one.benched_at), default=None)


def _lineage(bet: dict[str, Any]) -> str:
    return str(bet.get("lineage") or bet["genome"])


def _earned_usd(settle: dict[str, Any], sold: Sold) -> float:
    """What a bet paid. One placed after its market had resolved was no forecast, and cannot win."""
    decided, resolved = settle["decided_at"], settle["resolved_at"]
    late = resolved and datetime.fromisoformat(resolved) < datetime.fromisoformat(decided)
    most_usd = settle["stake_usd"] - sold.proceeds_usd if late else math.inf
    return float(min(settle["paid_usd"], max(most_usd, 0.0)))


def _standing(key: str, trial: EdgeTest, genomes: dict[str, str]) -> Standing:
    venue, lineage, category = key.split(":", 2)
    evidence, bar = mixed(trial.worst), trial.bar
    return Standing(
        venue, genomes.get(lineage, lineage), category, trial.state, trial.settled_events,
        trial.open_bets,
        net_usd=round(trial.net_usd, 6),
        evidence=math.exp(min(evidence, 700.0)),
        needed=None if bar is None else math.exp(bar),
        progress=1.0 if trial.state == "unlocked" else max(evidence / (bar or math.inf), 0.0),
        events_to_go=trial.events_to_go(),
        lineage=lineage,
        benched_at=trial.benched_at,
    )  # fmt: skip


def _figure(wealth: float) -> str:
    return f"{wealth:,.0f}" if 10 <= wealth < 1e6 else f"{wealth:.2g}"
