"""An anytime-valid test that one record of bets has an edge after all costs.

A gambler who starts with 1 and puts a fixed fraction of their wealth on each event's net cannot
expect to gain when there is no edge, so they ever reach 1/α with probability at most α (Ville's
inequality), however often anyone looks. The test's wealth is the mean over several fractions.
"""

import math
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

FRACTIONS = (0.05, 0.1, 0.2, 0.4, 0.8)
# The most that one event can lose, in event caps: fees come on top of the cap. Any further stake
# on it gets no weight, which is settled before its outcome and so favours neither result.
EVENT_ROOM = 1.2
BENCH_FALL = math.log(20.0)

State = Literal["locked", "unlocked", "benched"]


@dataclass(slots=True)
class Stake:
    """One bet. ``weight`` turns its dollars into event caps; ``paid_usd`` is None while open."""

    weight: float
    cost_usd: float
    paid_usd: float | None = None


@dataclass(slots=True)
class Event:
    stakes: dict[str, Stake] = field(default_factory=dict)
    settled_at: datetime | None = None

    @property
    def is_open(self) -> bool:
        return any(stake.paid_usd is None for stake in self.stakes.values())

    def nets(self) -> tuple[float, float]:
        """The net in event caps with open bets counted as lost, and with them left out."""
        settled = at_risk = 0.0
        for stake in self.stakes.values():
            if stake.paid_usd is None:
                at_risk += stake.weight * stake.cost_usd
            else:
                settled += stake.weight * (stake.paid_usd - stake.cost_usd)
        return settled - at_risk, settled


@dataclass
class EdgeTest:
    """Wealths are logarithms. ``worst`` counts open bets as lost; ``settled`` leaves them out.

    Only ``worst`` can unlock, because winners may settle first. ``settled`` benches, or each burst
    of new bets would. ``bar`` is what ``worst`` must reach.
    """

    bar: float
    state: State = "locked"
    peak: float = 0.0
    settled_events: int = 0
    open_bets: int = 0
    net_usd: float = 0.0
    worst: list[float] = field(default_factory=lambda: [0.0] * len(FRACTIONS))
    settled: list[float] = field(default_factory=lambda: [0.0] * len(FRACTIONS))
    events: dict[str, Event] = field(default_factory=dict)

    def bet(
        self, event_id: str, bet: str, cost_usd: float, research_usd: float, event_cap_usd: float
    ) -> None:
        event = self.events.get(event_id)
        if event is None or not event.is_open:
            # The event's earlier results are known by now, so this is a fresh gamble.
            if event is not None:
                self.events[f"{event_id} until {bet}"] = event
            event = self.events[event_id] = Event()
        before = event.nets()
        room = EVENT_ROOM - sum(stake.weight * stake.cost_usd for stake in event.stakes.values())
        event.stakes[bet] = Stake(min(1.0 / event_cap_usd, max(room, 0.0) / cost_usd), cost_usd)
        self.open_bets += 1
        self.net_usd -= research_usd
        self._rescore(before, event, charge=research_usd / event_cap_usd)

    def settle(self, event_id: str, bet: str, paid_usd: float, at: datetime) -> None:
        if event := self._holding(bet, event_id):
            before, stake = event.nets(), event.stakes[bet]
            stake.paid_usd = paid_usd
            self.open_bets -= 1
            self.net_usd += paid_usd - stake.cost_usd
            if not event.is_open:
                event.settled_at = at
                self.settled_events += 1
            self._rescore(before, event)

    def reopen(self, bet: str) -> None:
        """Undo a settle. An unlock may have rested on it, so the evidence must stand without it."""
        if event := self._holding(bet):
            before, stake = event.nets(), event.stakes[bet]
            self.settled_events -= not event.is_open
            self.open_bets += 1
            self.net_usd -= (stake.paid_usd or 0.0) - stake.cost_usd
            stake.paid_usd = event.settled_at = None
            if self.state == "unlocked":
                self.state = "locked"
            self._rescore(before, event)

    def forget(self, settled_before: datetime) -> None:
        """Drop events too old to be corrected. Their results stay in the wealth."""
        for name, event in list(self.events.items()):
            if event.settled_at is not None and event.settled_at < settled_before:
                del self.events[name]

    def events_to_go(self) -> int | None:
        """How many more events would reach the bar at the pace so far; None if none would."""
        if self.state == "unlocked":
            return 0
        alone = self.bar + math.log(len(FRACTIONS))
        return min(
            (
                math.ceil((alone - worst) * self.settled_events / settled)
                for worst, settled in zip(self.worst, self.settled, strict=True)
                if settled > 1e-9 and self.settled_events
            ),
            default=None,
        )

    def _holding(self, bet: str, likely: str = "") -> Event | None:
        if likely in self.events and bet in self.events[likely].stakes:
            return self.events[likely]
        return next((event for event in self.events.values() if bet in event.stakes), None)

    def _rescore(self, before: tuple[float, float], event: Event, charge: float = 0.0) -> None:
        # Research has no upper limit, so it is charged as exp(−fraction × cost), which stays
        # positive and, as 1 + x ≤ exp(x), cancels any edge no larger than the cost.
        for logs, old, new in zip((self.worst, self.settled), before, event.nets(), strict=True):
            for index, fraction in enumerate(FRACTIONS):
                logs[index] += math.log((1.0 + fraction * new) / (1.0 + fraction * old))
                logs[index] -= fraction * charge
        if self.state != "unlocked" and mixed(self.worst) < self.bar:
            return
        # The peak outlives a correction, or each one would put off the benching of a decay.
        self.state = "unlocked"
        wealth = mixed(self.settled)
        self.peak = max(self.peak, wealth)
        if wealth <= self.peak - BENCH_FALL:
            self.state, self.bar = "benched", self.peak


def mixed(logs: list[float]) -> float:
    """The logarithm of the mean wealth."""
    top = max(logs)
    return top + math.log(sum([math.exp(value - top) for value in logs]) / len(logs))
