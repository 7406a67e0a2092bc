"""Sweep 100,000 simulated snapshots × 4,096 sizing genomes, beside a Python loop and vectorbt.

    uv run --with vectorbt benchmarks/sweep.py

The peers are timed on a sample of the genomes and scaled up, and are handed their forecasts and
offers ready made. brierlab's time is the whole call, from opening the pack.
"""

import heapq
import math
import tempfile
import time
from collections import defaultdict

import numpy as np

import brierlab
from brierlab import simulate
from brierlab_strategy.limits import Limits

GRID = {"min_edge": "0:0.2:64", "kelly": "0.01:1:64:log"}
LIMITS = Limits()


def python_loop(rows, min_edge, kelly):
    """The same sizing and limits as a plain loop. Each snapshot here is a tick of its own."""
    cash, staked, net, open_bets, in_event = LIMITS.bankroll_usd, 0.0, 0.0, [], defaultdict(float)
    max_open, max_bet, max_event = LIMITS.max_open, LIMITS.max_bet_usd, LIMITS.max_event_usd
    for now, until, event, ask, edge, fee, fraction, won, research in rows:
        while open_bets and open_bets[0][0] <= now:
            _, settled, stake, pays = heapq.heappop(open_bets)
            cash, staked = cash + pays, staked - stake
            in_event[settled] -= stake
        net -= research
        if edge <= 0 or edge < min_edge or len(open_bets) >= max_open:
            continue
        wanted = kelly * fraction * (cash + staked)
        stake = min(wanted, max_bet, max_event - in_event[event], cash / (1 + fee))
        stake = math.floor(stake * 100 + 1e-6) / 100
        if stake >= 1:
            cash, staked = cash - stake * (1 + fee), staked + stake
            in_event[event] += stake
            net += stake / ask * won - stake * (1 + fee)
            heapq.heappush(open_bets, (until, event, stake, stake / ask * won))
    return net


def vectorbt_run(ask, edge, fee, fraction, won, genomes):
    """Its nearest job: buy on one bar and settle on the next, with cash but no other shared cap."""
    import vectorbt

    stake = np.minimum(np.outer(fraction, genomes["kelly"]) * LIMITS.bankroll_usd, 10.0)
    stake[(edge[:, None] < genomes["min_edge"].to_numpy()) | (stake < 1)] = np.nan
    size = np.full((2 * len(ask), len(genomes)), -np.inf)
    size[::2] = stake / ask[:, None]
    price = np.column_stack([np.nan_to_num(ask, nan=0.5), np.maximum(won, 1e-9)]).reshape(-1, 1)
    fees = np.column_stack([fee, 0 * fee]).reshape(-1, 1)
    portfolio = vectorbt.Portfolio.from_orders(
        price, size, fees=fees, init_cash=LIMITS.bankroll_usd, direction="longonly"
    )
    return portfolio.total_profit()


def timed(job, repeats=3):
    """The result and the best time, after one call to warm up."""
    result, seconds = job(), []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


def main():
    with tempfile.TemporaryDirectory() as folder:
        # Half of a pack is opt, which is what a sweep runs on.
        table = simulate.world(200_000, forecasters=simulate.LADDER[1:2]).table
        brierlab.import_pack(table, "pack", simulated=True, workspace=folder)
        swept, ours = timed(lambda: brierlab.sweep("raw:middle", "pack", GRID, workspace=folder))
        ledger = brierlab.backtest("raw:middle", "pack", "opt", workspace=folder).ledger
    frame, count = ledger.frame, len(swept.results)
    names = ("side", "ask", "edge", "fee_per_usd", "kelly_stake")
    side, ask, edge, fee, fraction = (ledger.forecasts.offers[name] for name in names)
    terms = ask, edge, fee, fraction, np.where(side > 0, frame.payout, 1 - frame.payout)
    columns = frame.decided_at, frame.settles_at, frame.event, *terms, ledger.forecasts.research_usd
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    sample = swept.results.sample(32, random_state=0)
    pairs = sample[["min_edge", "kelly"]].to_numpy().tolist()
    nets, loop = timed(lambda: [python_loop(rows, *pair) for pair in pairs], repeats=1)
    np.testing.assert_allclose(nets, sample["net_usd"], atol=1e-5)

    print(f"{len(frame):,} snapshots × {count:,} genomes: brierlab {ours:.2f} s")
    scale = count / len(sample)
    print(f"Python loop, same nets: {loop * scale:.0f} s, {loop * scale / ours:.0f} times as long")
    _, peer = timed(lambda: vectorbt_run(*terms, sample), repeats=1)
    print(f"vectorbt, fewer limits: {peer * scale:.0f} s, {peer * scale / ours:.0f} times as long")


if __name__ == "__main__":
    main()
