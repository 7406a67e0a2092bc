"""How often the real-money gate unlocks with no edge, how many events a real edge needs, and
how often it benches an edge that is steady, and how soon one that has died. Then the same for
positions that close early, on the markets of `moving_prices`.

Everything is simulated, and the gate is read after every bet and every settle.
"""

import argparse
import math
import random
import tempfile
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from statistics import quantiles

import moving_prices
from brierlab.core.log import START, JournalEntry
from brierlab.gates.edge_test import mixed
from brierlab.gates.real_money import Gate, gate_status
from brierlab.workspace import open_workspace

NOW = datetime(2026, 1, 1, tzinfo=UTC)
FEE_RATE, STAKE_USD, EVENT_CAP_USD, GENOMES = 0.05, 10.0, 20.0, 5
# The prices that each category buys at: even odds, longshots, and selling longshots.
CATEGORIES = {
    "even": (0.45, 0.55), "wide": (0.1, 0.9), "underdogs": (0.2, 0.4),
    "longshots": (0.03, 0.15), "favourites": (0.7, 0.85), "near-certain": (0.9, 0.95),
}  # fmt: skip


def record(
    rng: random.Random, genome: str, category: str, edge: float, events: int, at_once: int,
    first_event: int = 0, winners_first: bool = True,
) -> Iterator[JournalEntry]:  # fmt: skip
    """Bets whose chance is their cost after fees plus ``edge``, with the winners settled first.

    One event in four has two bets, which win or lose together.
    """
    last = first_event + events
    for first in range(first_event, last, at_once):
        settles = []
        for event in range(first, min(first + at_once, last)):
            price = rng.uniform(*CATEGORIES[category])
            fee = STAKE_USD * FEE_RATE * (1 - price)
            won = rng.random() < price * (1 + fee / STAKE_USD) + edge
            for sibling in range(1 + (rng.random() < 0.25)):
                bet = {
                    "venue": "simulated", "genome": genome, "category": category,
                    "event_id": str(event), "id": f"{event}.{sibling}", "stake_usd": STAKE_USD,
                    "fee_usd": fee, "research_usd": 0.0, "overhead_usd": 0.0,
                    "max_event_usd": EVENT_CAP_USD, "decided_at": None, "resolved_at": None,
                    "shares": STAKE_USD / price, "paid_usd": won * STAKE_USD / price,
                    "role": "champion", "deadline": None,
                }  # fmt: skip
                settles.append(bet)
                yield JournalEntry(NOW, "bet", bet, 0, START)
        for bet in sorted(settles, key=lambda bet: bet["paid_usd"], reverse=winners_first):
            yield JournalEntry(NOW, "settle", bet, 0, START)


def no_edge_run(seed: int, events: int, at_once: int = 10) -> tuple[bool, bool]:
    """Whether any record ever unlocked, and whether one would have with open bets left out."""
    rng, gate, unlocked, naive = random.Random(seed), Gate(), False, False
    for genome in range(GENOMES):
        for category in CATEGORIES:
            for entry in record(rng, str(genome), category, 0.0, events, at_once):
                gate.apply(entry)
                trial = gate.trials[f"simulated:{genome}:{category}"]
                unlocked = unlocked or trial.state == "unlocked"
                naive = naive or (entry.kind == "settle" and mixed(trial.settled) >= trial.bar)
    return unlocked, naive


def events_to_unlock(seed: int, edge: float, rank: int, most: int = 30_000) -> int:
    """For the ``rank``-th record ever started, buying near even odds with ten events open."""
    rng, gate = random.Random(seed), Gate()
    for earlier in range(1, rank):
        gate.apply(next(record(rng, str(earlier), "even", 0.0, 1, 1)))
    for entry in record(rng, "skilled", "even", edge, most, 10):
        gate.apply(entry)
        if gate.state("simulated", "skilled", "even") == "unlocked":
            return gate.trials["simulated:skilled:even"].settled_events
    return most


def events_to_bench(
    seed: int, edge: float, then: float, most: int, category: str = "even", at_once: int = 37,
    winners_first: bool = True,
) -> int | None:  # fmt: skip
    """Once ``edge`` has unlocked a record, it becomes ``then``. None if ``most`` events pass."""
    rng, gate, made = random.Random(seed), Gate(), 0

    def batch(size: float) -> Iterator[str]:
        nonlocal made
        for entry in record(rng, "own", category, size, at_once, at_once, made, winners_first):
            gate.apply(entry)
            yield gate.state("simulated", "own", category)
        made += at_once

    while [*batch(edge)][-1] != "unlocked":
        pass
    (trial,), unlocked_at = gate.trials.values(), made
    while made < unlocked_at + most:
        for state in batch(then):
            if state == "benched":
                events = trial.settled_events - unlocked_at
                return events if events <= most else None
    return None


def print_benching(runs: range) -> None:
    print("Simulated, 37 events open: a steady edge benched within 300 and 2,000 events;", end=" ")
    print("events to bench it once it is gone, and once it loses 5 points: median (quartiles)")
    worlds = [("even", 0.15), ("even", 0.10), ("even", 0.05), ("wide", 0.10)]
    for category, edge in (*worlds, ("longshots", 0.10), ("near-certain", 0.04)):
        steady = [events_to_bench(s, edge, edge, 2000, category, 37, s % 2 > 0) for s in runs]
        shares = (sum((at or 9999) <= n for at in steady) / len(runs) for n in (300, 2000))
        cells = [f"{share:.1%}" for share in shares]
        for then in (0.0, -0.05):
            found = (events_to_bench(s, edge, then, 9999, category) or 9999 for s in runs)
            cells.append(_quartiles(found))
        print(f"  {category}, {edge * 100:.0f} points: {' | '.join(cells)}", flush=True)


def closing_early(
    seed: int, strategy: str, events: int, edge: float = 0.0, at_once: int = 30
) -> tuple[float, int | None]:
    """A first record's highest evidence, and the events that it took to unlock, if it did."""
    rng, gate, highest = random.Random(seed), Gate(), 0.0
    for entry in moving_prices.record(rng, strategy, edge, events, at_once):
        gate.apply(entry)
        (trial,) = gate.trials.values()
        highest = max(highest, mixed(trial.worst))
        if trial.state == "unlocked":
            return math.exp(highest), trial.settled_events
    return math.exp(highest), None


def closing_early_to_bench(
    seed: int, strategy: str, edge: float, then: float, most: int
) -> int | None:
    """As `events_to_bench`."""
    rng, gate, made, at_once = random.Random(seed), Gate(), 0, 30
    unlocked_at = None
    while unlocked_at is None or made < unlocked_at + most:
        size = edge if unlocked_at is None else then
        for entry in moving_prices.record(rng, strategy, size, at_once, at_once, made):
            gate.apply(entry)
        made += at_once
        (trial,) = gate.trials.values()
        if unlocked_at is None and trial.state == "unlocked":
            unlocked_at = made
        elif unlocked_at is not None and trial.benched_at:
            return max(trial.events_before - unlocked_at, 1)
    return None


def print_closing_early(runs: range, events: int) -> None:
    print(f"Simulated fair prices that move, no fee or spread, {events} events, {len(runs)} runs:")
    print("runs whose evidence reached 5 (at most 20% may), 20 (5%) and 220, which unlocks")
    for strategy in moving_prices.STRATEGIES:
        for at_once in (1, 30):
            found = [closing_early(seed, strategy, events, 0.0, at_once) for seed in runs]
            counts = [sum(highest >= bar for highest, _ in found) for bar in (5, 20, 220)]
            print(f"  {strategy}, {at_once} open: {' | '.join(map(str, counts))}", flush=True)
    few = runs[:100]
    print(
        f"Simulated edge that the price soon takes in, {len(few)} runs: events to unlock; benched"
    )
    print("within 1,000 events if it lasts; events to bench it once it is gone: median (quartiles)")
    for strategy in ("hold", "take profit", "quick exit", "stop loss"):
        for edge in (0.10, 0.05):
            unlock = [closing_early(seed, strategy, 9999, edge)[1] or 9999 for seed in few]
            steady = [closing_early_to_bench(seed, strategy, edge, edge, 1000) for seed in few]
            dead = [closing_early_to_bench(s, strategy, edge, 0.0, 9999) or 9999 for s in few]
            benched = f"{sum(at is not None for at in steady) / len(few):.0%}"
            cells = _quartiles(unlock), benched, _quartiles(dead)
            print(f"  {strategy}, {edge * 100:.0f} points: {' | '.join(cells)}", flush=True)


def _quartiles(values: Iterable[int]) -> str:
    low, median, high = quantiles(values)
    return f"{median:,.0f} ({low:,.0f} to {high:,.0f})"


def seconds_to_read_a_year() -> list[float]:
    """From the first line, then from the checkpoint. Each record bets on five events a day."""
    rng, seconds = random.Random(0), []
    with tempfile.TemporaryDirectory() as folder:
        journal = open_workspace(folder).journal("live")
        for day in range(365):
            lines = [
                (entry.kind, entry.data | {"id": f"{day} {genome} {name} {entry.data['id']}"})
                for genome in range(GENOMES)
                for name in CATEGORIES
                for entry in record(rng, str(genome), name, 0.0, 5, 5)
            ]
            journal.extend(lines + [("tick", {})] * 24, NOW + timedelta(days=day))
        for _ in range(2):
            began = time.perf_counter()
            gate_status(workspace=folder)
            seconds.append(time.perf_counter() - began)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--events", type=int, default=400, help="for each record, with no edge")
    parser.add_argument("--only-sales", action="store_true", help="only positions that close early")
    options = parser.parse_args()
    runs = range(options.runs)
    print_closing_early(runs, options.events)
    if options.only_sales:
        return
    print_benching(runs)
    whole, resumed = seconds_to_read_a_year()
    print(f"A simulated year of 54,750 events: {whole:.1f} s to fold, {resumed:.3f} s thereafter")
    print(f"Simulated, no edge: {GENOMES} genomes × {len(CATEGORIES)} categories", end=" ")
    print(f"× {options.events} events, {options.runs} runs")
    for at_once in (10, 60):
        gate, naive = zip(*(no_edge_run(s, options.events, at_once) for s in runs), strict=True)
        print(f"  {at_once} events open at once: {sum(gate)} runs unlocked;", end=" ")
        print(f"{sum(naive)} would have, with open bets left out")
    print("Simulated edge after fees at even odds: events to unlock, median (quartiles)")
    for edge in (0.15, 0.10, 0.05, 0.03):
        for rank in (1, 30):
            found = _quartiles(events_to_unlock(seed, edge, rank) for seed in runs)
            print(f"  {edge * 100:2.0f} points, record {rank:2}: {found}")


if __name__ == "__main__":
    main()
