"""Sweep 100,000 simulated snapshots × 4,096 sizing genomes, beside a Python loop and vectorbt.

    uv run --with vectorbt benchmarks/sweep.py

The peers are timed on a sample of the genomes and scaled up, and are handed their forecasts and
offers ready made. brierlab's time is the whole call, from opening the pack.
"""

import heapq
import importlib.util
import math
import tempfile
import time
from collections import defaultdict

import numpy as np

import brierlab
from brierlab import simulate
from brierlab_strategy.limits import Limits

GRID = {"min_edge": "0:0.2:64", "kelly": "0.01:1:64:log"}
EXITS = {"min_edge": "0:0.2:16", "kelly": "0.01:1:16:log", "exit_edge": "-0.08:0.07:16"}
LIMITS = Limits()


def python_loop(steps, min_edge, kelly, exit_edge=math.inf):
    """The same orders and limits as a plain loop. These books have no limit to their depth."""
    cash, staked, net, tick, opened = LIMITS.bankroll_usd, 0.0, 0.0, None, 0
    positions, due, in_event = {}, [], defaultdict(float)
    max_open, max_new = LIMITS.max_open, LIMITS.max_new_per_tick
    max_bet, max_event = LIMITS.max_bet_usd, LIMITS.max_event_usd
    for now, market, side, edge, bids, terms in steps:
        if now != tick:
            tick, opened = now, 0
            while due and due[0][0] <= now:
                if held := positions.pop(heapq.heappop(due)[1], None):
                    _, shares, stake, won, event = held
                    cash, staked = cash + shares * won, staked - stake
                    in_event[event] -= stake
        if bids:
            if held := positions.get(market):
                fetches, gain = bids[held[0]]
                if side != held[0] if side and edge >= min_edge else gain >= exit_edge:
                    _, shares, stake, won, event = positions.pop(market)
                    cash, staked = cash + shares * fetches, staked - stake
                    in_event[event] -= stake
                    net += shares * (fetches - won)
            continue
        if edge < min_edge:
            continue
        held = positions.get(market)
        if not held and (len(positions) >= max_open or opened >= max_new):
            continue
        until, event, ask, fee, fraction, won = terms
        kelly_usd = kelly * fraction * (cash + staked)
        stake = min(kelly_usd, max_bet, max_event - in_event[event], cash / (1 + fee))
        stake = math.floor(stake * 100 + 1e-6) / 100
        if stake < 1:
            continue
        cash, staked = cash - stake * (1 + fee), staked + stake
        in_event[event] += stake
        net += stake / ask * won - stake * (1 + fee)
        if held:
            held[1], held[2] = held[1] + stake / ask, held[2] + stake
        else:
            positions[market], opened = [side, stake / ask, stake, won, event], opened + 1
            heapq.heappush(due, (until, market))
    return net


def offered(ledger):
    """By row: the ask, edge, fee, Kelly fraction and payout of the side with an edge."""
    names, payout = ("ask", "edge", "fee_per_usd", "kelly_stake"), ledger.frame.payout
    offers = ledger.forecasts.offers
    return *(offers[name] for name in names), np.where(offers["side"] > 0, payout, 1 - payout)


def steps_of(ledger):
    """For each tick: the chances to sell, and then those to buy from the largest edge."""
    frame, said = ledger.frame, ledger.forecasts.probability
    (ask, edge, fee, fraction, won), markets = offered(ledger), frame.markets
    idle = (markets["minutes_left"] < LIMITS.min_minutes_left) | (said == frame.price)

    def zipped(*columns):
        return list(zip(*(column.tolist() for column in columns), strict=True))

    def bids(price, chance):
        fetches = price - markets["fee_rate"] * price * (1 - price)
        return zipped(fetches, np.where(idle, -np.inf, fetches - chance))

    both = zip(bids(markets["bid"], said), bids(1 - markets["ask"], 1 - said), strict=True)
    terms = zipped(frame.settles_at, frame.event, ask, fee, fraction, won)
    side = ledger.forecasts.offers["side"].astype(int)
    rows = list(zip(zipped(frame.decided_at, frame.market, side, edge), both, terms, strict=True))
    met_before = frame.position != np.arange(len(frame))
    sales = [(*rows[at][0], (None, *rows[at][1]), None) for at in np.flatnonzero(met_before)]
    buys = [(*head, None, terms) for head, _, terms in rows if head[2]]
    return sorted([*sales, *buys], key=lambda step: (step[0], not step[4], -step[3]))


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


def compare(title, table, grid, with_vectorbt=False):
    with tempfile.TemporaryDirectory() as folder:
        brierlab.import_pack(table, "pack", simulated=True, workspace=folder)
        swept, ours = timed(lambda: brierlab.sweep("raw:middle", "pack", grid, workspace=folder))
        ledger = brierlab.backtest("raw:middle", "pack", "opt", workspace=folder).ledger
    count, steps = len(swept.results), steps_of(ledger)
    sample = swept.results.sample(32, random_state=0)
    genes, scale = sample[list(grid)].to_numpy().tolist(), count / len(sample)
    nets, loop = timed(lambda: [python_loop(steps, *own) for own in genes], repeats=1)
    np.testing.assert_allclose(nets, sample["net_usd"] + sample["research_usd"], atol=1e-5)

    print(f"{title}: {len(ledger.frame):,} snapshots × {count:,} genomes in {ours:.2f} s")
    print(
        f"  Python loop, same nets: {loop * scale:.0f} s, {loop * scale / ours:.0f} times as long"
    )
    if with_vectorbt:
        _, peer = timed(lambda: vectorbt_run(*offered(ledger), sample), repeats=1)
        print(f"  vectorbt: {peer * scale:.0f} s, {peer * scale / ours:.0f} times as long")


def main():
    # About half of a pack is opt, which is what a sweep runs on.
    forecasters = simulate.LADDER[1:2]
    quick = simulate.world(200_000, forecasters=forecasters).table
    compare("One snapshot a market", quick, GRID, bool(importlib.util.find_spec("vectorbt")))
    slow = simulate.slow_world(26_000, forecasters=forecasters).table
    compare("Slow markets, no exits", slow, GRID)
    compare("Slow markets, exits", slow, EXITS)


if __name__ == "__main__":
    main()
