"""True net on simulated slow markets: python benchmarks/positions.py [SEEDS] [WORLD ...]

The search's genome is set beside the same search with no exit, band or horizon, and beside the best
fixed setting on a grid that is told the truth. Figures are dollars an event, under default limits.
"""

import itertools
import math
import sys
from functools import cache, partial
from unittest import mock

import numpy as np

from brierlab import simulate
from brierlab.replay import engine
from brierlab.search import scopes
from brierlab.search.study import SearchSettings
from brierlab.search.tune import tune
from brierlab_strategy.genome import IDLE, MARKET, Genes, Genome, Rung
from worlds import LIMITS, frames

slow = simulate.slow_world
WORLDS = {
    "drifts": slow,
    "drifts slowly": partial(slow, learning_days=15),
    "never learns": partial(slow, learning_days=math.inf),
    "middle prices": partial(slow, edge_prices=(0.3, 0.7)),
    "short markets": partial(slow, edge_days=14),
    "fair, lasting": partial(slow, edge=simulate.NO_EDGE, lasting_noise=1.0),
    "fair, fresh": partial(slow, edge=simulate.NO_EDGE, lasting_noise=0.0),
}
# The search was developed on seeds under 10.
FIRST_SEED, FRESH_EVENTS = 100, 2000
THETAS = (0.0, 0.01, 0.02, 0.03, 0.04, 0.05, 0.065, 0.08, 0.1, 0.13, 0.17)
SIZINGS = list(itertools.product(THETAS, (0.25, 1.0), (math.inf, 0.04, 0.0, -0.02, -0.05)))


@cache
def fresh(name, seed):
    """Unseen snapshots that pay their true chance."""
    ((frame, truth),) = frames(WORLDS[name](FRESH_EVENTS, seed=10**6 + seed), "all")
    return frame.with_payout(truth)


def true_net(name, genome):
    nets = [engine.replay(fresh(name, own), genome, LIMITS).net_usd.sum() for own in range(3)]
    return np.mean(nets) / FRESH_EVENTS


def best_fixed(name):
    """One set of genes for the categories with the most edge, chosen on a fourth fresh pack."""
    frame, caps, best, most = fresh(name, 3), LIMITS.caps(), MARKET, 0.0
    sizings = np.array(SIZINGS).T[:, None, :].repeat(len(frame.categories), axis=1)
    for names, trust, days, (low, high), least in itertools.product(
        (["middle"], ["cheap", "middle"]), (0.25, 0.5), (None, 7, 14, 30, 60),
        ((None, None), (0.25, 0.75)), (0.5, 0.8),
    ):  # fmt: skip
        ladder = [Rung(forecaster=own, weight=trust * (0.6, 1)[own == "middle"]) for own in names]
        genes = Genes(ladder=ladder, max_days=days, min_price=low, max_price=high)
        trading = [own for own in frame.categories if simulate.EDGE[own] > least]
        tables = [genes if own in trading else IDLE for own in frame.categories]
        forecasts = engine.forecast(frame, tables, caps)
        nets = engine.totals(frame, forecasts.offers, sizings, caps)["pnl_usd"]
        if low is not None:  # an exit would need the research that the band saves
            nets[np.isfinite(sizings[2, 0])] = -np.inf
        if (net := nets.max() - forecasts.research_usd.sum()) > most:
            min_edge, kelly, exit_edge = SIZINGS[nets.argmax()]
            sized = {"min_edge": min_edge, "kelly": kelly}
            sized["exit_edge"] = None if math.isinf(exit_edge) else exit_edge
            categories = dict.fromkeys(trading, genes.model_copy(update=sized))
            best, most = Genome(default=IDLE, categories=categories), net
    return true_net(name, best)


def nets(name, events, seed):
    ((frame, _),) = frames(WORLDS[name](events, seed=seed), "all")
    search = partial(tune, frame, None, MARKET, LIMITS, SearchSettings(seed=seed))
    with mock.patch.object(scopes, "may_gain", return_value=False):
        without = search()
    return true_net(name, search()), true_net(name, without)


def main(seeds=6, *names):
    print("world          events  search  error  genes off  best fixed")
    for name in names or WORLDS:
        fixed = best_fixed(name)
        for events in (600, 2000):
            found = np.array([nets(name, events, FIRST_SEED + own) for own in range(int(seeds))])
            (search, without), error = found.mean(0), found[:, 0].std(ddof=1) / len(found) ** 0.5
            print(
                f"{name:14} {events:6,} {search:7.3f} {error:6.3f} {without:10.3f} {fixed:11.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
