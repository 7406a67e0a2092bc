"""Simulated bets on markets whose prices move, closed by simple rules, as the gate would read them.

A price is the chance that a random walk ends above zero, given the steps so far, so it is a
martingale. There is no fee or spread, which leaves a test of no edge no slack at all.
"""

import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from math import inf, sqrt
from statistics import NormalDist
from typing import Any, NamedTuple

from brierlab.core.log import START, JournalEntry

NOW, DAYS, NORMAL = datetime(2026, 1, 1, tzinfo=UTC), 12, NormalDist()
STAKE_USD, EVENT_CAP_USD = 10.0, 20.0


class Strategy(NamedTuple):
    """It sells ``part`` of what it holds once that is ``up`` or ``down`` so far from its entry.

    ``then`` is the side that it buys next: 1 for the same, −1 for the other, 0 for none.
    """

    prices: tuple[float, float] = (0.3, 0.7)
    up: float = inf
    down: float = inf
    then: int = 0
    part: float = 1.0


STRATEGIES = {
    "hold": Strategy(),
    "take profit": Strategy(up=0.05),
    "quick exit": Strategy(up=0.0, down=0.0),
    "stop loss": Strategy(down=0.05),
    "flip": Strategy(down=0.05, then=-1),
    "round trips": Strategy(up=0.02, then=1),
    "half at a time": Strategy(up=0.03, part=0.5),
    "longshots": Strategy((0.03, 0.15), up=0.03),
    "favourites": Strategy((0.85, 0.95), up=0.02, then=1),
}


def record(
    rng: random.Random, strategy: str, edge: float, events: int, at_once: int, first_event: int = 0
) -> Iterator[JournalEntry]:
    """Each market opens ``edge`` below its worth, and is fair from its second day.

    Those that are open together share a deadline, and their winners settle first.
    """
    last = first_event + events
    for first in range(first_event, last, at_once):
        start = NOW + timedelta(days=(DAYS + 1) * first // at_once)
        made = [
            entry
            for event in range(first, min(first + at_once, last))
            for entry in _market(rng, STRATEGIES[strategy], edge, str(event), start)
        ]
        yield from sorted(made, key=lambda entry: (entry.at, _order(entry)))
        yield JournalEntry(start + timedelta(days=DAYS), "tick", {}, 0, START)


def _order(entry: JournalEntry) -> float:
    return inf if entry.kind == "bet" else -entry.data["paid_usd"] - entry.data["proceeds_usd"]


def _prices(rng: random.Random, worth: float) -> Iterator[float]:
    """One for each day after the first. The last is the payout."""
    walk = NORMAL.inv_cdf(worth) * sqrt(DAYS)
    for left in reversed(range(DAYS)):
        walk += rng.gauss()
        yield NORMAL.cdf(walk / sqrt(left)) if left else float(walk > 0)


def _market(
    rng: random.Random, strategy: Strategy, edge: float, event: str, start: datetime
) -> Iterator[JournalEntry]:
    def bought(day: int, price: float) -> dict[str, Any]:
        return {
            "venue": "simulated", "genome": "own", "category": "moving", "role": "champion",
            "event_id": event, "id": f"{event}.{day}", "stake_usd": STAKE_USD, "fee_usd": 0.0,
            "research_usd": 0.0, "overhead_usd": 0.0, "max_event_usd": EVENT_CAP_USD,
            "decided_at": None, "resolved_at": None, "shares": STAKE_USD / price,
            "deadline": (start + timedelta(days=DAYS)).isoformat(),
        }  # fmt: skip

    def entry(day: int, kind: str, **more: float) -> JournalEntry:
        return JournalEntry(start + timedelta(days=day), kind, bet | more, 0, START)

    paid = rng.uniform(*strategy.prices)
    bet, is_yes, held, proceeds = bought(0, paid), True, 1.0, 0.0
    yield entry(0, "bet")
    for day, of_yes in enumerate(_prices(rng, paid + edge), 1):
        price = of_yes if is_yes else 1.0 - of_yes
        if day < DAYS and not -strategy.down < price - paid < strategy.up:
            proceeds += bet["shares"] * held * strategy.part * price
            held *= 1.0 - strategy.part
        if held and day < DAYS:
            continue
        paid_usd = bet["shares"] * held * price
        yield entry(day, "settle", paid_usd=paid_usd, sold=1.0 - held, proceeds_usd=proceeds)
        is_yes = is_yes == (strategy.then > 0)
        paid = of_yes if is_yes else 1.0 - of_yes
        if not (strategy.then and 0.02 <= paid <= 0.95):
            return
        bet, held, proceeds = bought(day, paid), 1.0, 0.0
        yield entry(day, "bet")
