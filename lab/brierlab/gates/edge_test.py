"""An anytime-valid test that one record of bets has an edge after all costs.

A gambler who starts with 1 and puts a fixed fraction of their wealth on each event's net cannot
expect to gain when there is no edge, so they ever reach 1/α with probability at most α (Ville's
inequality), however often anyone looks. The test's wealth is the mean over several fractions.

Selling early changes none of that. At fair prices a position's worth is a martingale, which no rule
for when to stop can give a gain, and the wealth that counts open bets as lost is never above it.
"""

import math
from bisect import insort
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from brierlab.gates.fading import Fading
from brierlab.journal.paper import UNSOLD, Sold

FRACTIONS = (0.05, 0.1, 0.2, 0.4, 0.8)
# The most that one event can lose, in event caps: fees come on top of the cap. Any further stake
# on it gets no weight, which is settled before its outcome and so favours neither result. A bet
# that is closed early gives back the room that it fetched, which no correction can take away.
EVENT_ROOM = 1.2
# A benched record starts again, and one with no edge returns at most this often.
RETURN_ALPHA = 0.025
# How long an event that is still open after its deadline holds up the watch for a dead edge.
OVERDUE = timedelta(days=3)

State = Literal["locked", "unlocked", "benched"]


class Wager(NamedTuple):
    """A bet as the test takes it. ``cost_usd`` includes the fee, and ``due`` is its deadline."""

    id: str
    event_id: str
    cost_usd: float
    shares: float
    research_usd: float
    event_cap_usd: float
    due: datetime


@dataclass(slots=True)
class Stake:
    """One bet. ``weight`` turns its dollars into event caps; ``paid_usd`` is None while open.

    ``spread_usd`` is its standard deviation at fair prices, if held to the end. ``paid_usd``
    includes ``fetched_usd``, for the fraction ``sold``. Both are known only once it has ended.
    """

    weight: float
    cost_usd: float
    spread_usd: float
    paid_usd: float | None = None
    sold: float = 0.0
    fetched_usd: float = 0.0

    @property
    def closed_early(self) -> bool:
        return self.sold == 1


@dataclass(slots=True)
class Event:
    """``research`` and ``spread`` are in event caps. The watch has ``counted`` that much net.

    ``spread`` is that of the most that it held at once. It is ``sold_out`` if its last bet to end
    was closed early: then its outcome is still to come.
    """

    stakes: dict[str, Stake] = field(default_factory=dict)
    research: float = 0.0
    spread: float = 0.0
    settled_at: datetime | None = None
    is_waiting: bool = True
    counted: float | None = None
    sold_out: bool = False

    @property
    def is_open(self) -> bool:
        return any(stake.paid_usd is None for stake in self.stakes.values())

    def takes(self, wager: Wager) -> bool:
        """Round trips stay one gamble, or a market with a quirk in its prices would pass for many.

        Once they have lost their room they start another, so that further losses count in full.
        """
        needed = wager.cost_usd / wager.event_cap_usd
        return self.is_open or (self.sold_out and self.room() >= needed)

    def room(self) -> float:
        return EVENT_ROOM - sum(
            stake.weight * (stake.cost_usd - stake.closed_early * stake.fetched_usd)
            for stake in self.stakes.values()
        )

    def held_spread(self) -> float:
        return sum(own.weight * own.spread_usd * (1.0 - own.sold) for own in self.stakes.values())

    def borne_variance(self) -> float:
        """At fair prices, a sale's squared net is on average the variance that it bore."""
        stakes = self.stakes.values()
        of_sales = sum(own.weight * (own.fetched_usd - own.sold * own.cost_usd) for own in stakes)
        return self.held_spread() ** 2 + of_sales**2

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

    Only ``worst`` can unlock, because winners may settle first. It must reach ``bar``, and without
    one it cannot. ``events`` go by their first bet, and ``latest`` has that for each event id.

    The watch for a dead edge takes events in the order of their deadlines, for the same reason:
    in the order of settling, losses come in runs. Until then, they are ``waiting``.
    """

    bar: float | None = None
    state: State = "locked"
    was_unlocked: bool = False
    settled_events: int = 0
    benched_at: datetime | None = None
    events_before: int = 0  # settled by then
    open_bets: int = 0
    net_usd: float = 0.0
    worst: list[float] = field(default_factory=lambda: [0.0] * len(FRACTIONS))
    settled: list[float] = field(default_factory=lambda: [0.0] * len(FRACTIONS))
    events: dict[str, Event] = field(default_factory=dict)
    latest: dict[str, str] = field(default_factory=dict)
    waiting: list[tuple[datetime, str]] = field(default_factory=list)
    fading: Fading = field(default_factory=Fading)

    def bet(self, wager: Wager) -> None:
        event = self.events.get(self.latest.get(wager.event_id, ""))
        if event is None or not event.takes(wager):
            # The event's earlier results are known by now, so this is a fresh gamble.
            event = self.events[wager.id] = Event()
            self.latest[wager.event_id] = wager.id
            insort(self.waiting, (wager.due, wager.id), key=lambda waiting: waiting[0])
        elif not event.is_open:
            self.settled_events -= 1
            event.settled_at = None
        before, cost_usd = event.nets(), wager.cost_usd
        weight = min(1.0 / wager.event_cap_usd, max(event.room(), 0.0) / cost_usd)
        charge = wager.research_usd / wager.event_cap_usd
        spread_usd = math.sqrt(cost_usd * max(wager.shares - cost_usd, 0.0))
        event.stakes[wager.id] = Stake(weight, cost_usd, spread_usd)
        event.spread = max(event.spread, event.held_spread())
        event.research += charge
        self.open_bets += 1
        self.net_usd -= wager.research_usd
        self._rescore(before, event, charge)

    def settle(
        self, event_id: str, bet: str, paid_usd: float, at: datetime, sold: Sold = UNSOLD
    ) -> None:
        """``paid_usd`` is for what was still held."""
        if event := self._holding(bet, self.latest.get(event_id, "")):
            before, stake = event.nets(), event.stakes[bet]
            stake.sold, stake.fetched_usd = (
                sold.fraction,
                max(sold.proceeds_usd - sold.fee_usd, 0.0),
            )
            stake.paid_usd = paid_usd + stake.fetched_usd
            self.open_bets -= 1
            self.net_usd += stake.paid_usd - stake.cost_usd
            if not event.is_open:
                event.settled_at, event.sold_out = at, stake.closed_early
                self.settled_events += 1
            self._rescore(before, event)
            if not (event.is_open or event.is_waiting):
                self._count(event, at)
            self.advance(at)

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

    def advance(self, now: datetime) -> None:
        """Show the watch what has come due. An overdue event is counted whenever it settles."""
        while self.waiting:
            due, name = self.waiting[0]
            event = self.events[name]
            if now < due + OVERDUE * event.is_open:
                return
            del self.waiting[0]
            event.is_waiting = False
            if not event.is_open:
                self._count(event, now)

    def forget(self, settled_before: datetime) -> None:
        """Drop events too old to be corrected. Their results stay in the wealth."""
        for name, event in list(self.events.items()):
            if event.settled_at and event.settled_at < settled_before and not event.is_waiting:
                del self.events[name]
        self.latest = {id_: name for id_, name in self.latest.items() if name in self.events}

    def events_to_go(self) -> int | None:
        """How many more events would reach the bar at the pace so far; None if none would."""
        if self.state == "unlocked":
            return 0
        if self.bar is None:
            return None
        alone = self.bar + math.log(len(FRACTIONS))
        return min(
            (
                math.ceil((alone - worst) * (self.settled_events - self.events_before) / settled)
                for worst, settled in zip(self.worst, self.settled, strict=True)
                if settled > 1e-9 and self.settled_events > self.events_before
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
        if self.state != "unlocked" and self.bar is not None and mixed(self.worst) >= self.bar:
            self.state, self.was_unlocked = "unlocked", True

    def _count(self, event: Event, now: datetime) -> None:
        net, earlier = event.nets()[1] - event.research, event.counted
        risk = (event.spread, event.borne_variance()) if earlier is None else (0.0, 0.0)
        event.counted = net
        # The watch outlives a correction, or each one would put off the benching of a decay.
        self.fading.add(net - (earlier or 0.0), *risk, watching=self.was_unlocked)
        if self.fading.gone:
            self._bench(now)

    def _bench(self, now: datetime) -> None:
        """Only later bets can bring it back: those still open may be the slow winners."""
        self.state, self.was_unlocked, self.bar = "benched", False, -math.log(RETURN_ALPHA)
        self.worst, self.settled = [0.0] * len(FRACTIONS), [0.0] * len(FRACTIONS)
        self.fading, self.benched_at, self.events_before = Fading(), now, self.settled_events
        for event in self.events.values():
            event.research = event.spread = event.counted = 0.0
            for stake in event.stakes.values():
                stake.weight = 0.0


def mixed(logs: list[float]) -> float:
    """The logarithm of the mean wealth."""
    top = max(logs)
    return top + math.log(sum([math.exp(value - top) for value in logs]) / len(logs))
