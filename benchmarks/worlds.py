"""Simulated worlds for the benchmarks, and a genome's true net in them."""

import tempfile
from functools import cache, partial
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import expit

import brierlab
from brierlab import simulate
from brierlab.replay.engine import replay
from brierlab.replay.frame import split_frame
from brierlab.search import objective
from brierlab.search.study import SearchSettings
from brierlab.search.tune import tune
from brierlab.simulate import Forecaster
from brierlab_strategy.genome import MARKET
from brierlab_strategy.limits import Limits

EIGHT = (
    *simulate.LADDER,
    Forecaster("echo", 0.001, 0.05, 0.0),
    Forecaster("noise", 0.01, 1.0, 0.0),
    Forecaster("hunch", 0.01, 0.6, 0.3),
    Forecaster("second", 0.1, 0.8),
    Forecaster("lavish", 1.5, 0.4),
)


def specialists(snapshots, seed, junk=0.0):
    """A world built another way: prices and forecasts are noisy views of one hidden truth.

    Each category has its own best forecaster, and in two of them the price is the truth.
    """
    rng = np.random.default_rng(seed)
    base = simulate.world(snapshots, seed=seed, forecasters=simulate.LADDER[:1], hours_open=40)
    markets = base.table.drop(columns=["forecaster", "probability", "cost_usd"])
    category = markets["category"].map({n: k for k, n in enumerate(simulate.EDGE)}).to_numpy()
    hidden = rng.normal(0, 1.3, snapshots)
    mispricing = np.array([0.0, 0.6, 0.0, 0.5, 0.7, 0.35])[category]
    price = np.clip(expit(hidden + mispricing * rng.normal(size=snapshots)), 0.02, 0.98).round(2)
    truth = np.where(mispricing > 0, expit(hidden), price)
    markets = markets.assign(
        price=price, bid=price - 0.01, ask=price + 0.01, outcome=1 * (rng.random(snapshots) < truth)
    )
    tables = []
    for k, cost in enumerate((0.003, 0.02, 0.06, 0.25)):
        noise = np.where(category % 4 == k, 0.45, 1.3)
        error = rng.standard_t(3, snapshots) * 0.75 if junk else rng.normal(size=snapshots)
        answer = expit(hidden + noise * error)
        if junk:
            answer = np.where(rng.random(snapshots) < junk, rng.random(snapshots), answer)
            answer = (answer * 20).round() / 20
        tables.append(markets.assign(forecaster=f"f{k}", probability=answer, cost_usd=cost))
    return simulate.World(pd.concat(tables), pd.Series(truth, index=markets["market_id"]))


FAINT = {name: edge * 0.7 for name, edge in simulate.EDGE.items()}
WORLDS = {
    "clean": partial(simulate.world, edge=FAINT),
    "rough": partial(simulate.world, rough=True),
    "eight, rough": partial(simulate.world, forecasters=EIGHT, rough=True),
    "crowded": partial(simulate.world, rough=True, hours_open=600),  # the 60 positions are full
    "specialists": specialists,
    "specialists, rough": partial(specialists, junk=0.1),
}
LIMITS = Limits()


def frames(world, *splits):
    """Those splits of a world, imported as a user's table would be, and their true chances."""
    with tempfile.TemporaryDirectory() as folder:
        pack = brierlab.import_pack(world.table, "world", simulated=True, workspace=folder)
        replies = {name: pack.replies(name) for name in pack.forecasters}
        keys = pack.columns("market_id", "decided_at")
        by_snapshot = world.truth.index.nlevels > 1
        at = pd.MultiIndex.from_frame(keys) if by_snapshot else keys["market_id"]
        truth = world.truth[at].to_numpy()
        found = [split_frame(pack, split, replies) for split in splits]
    return [(frame, truth[frame.rows]) for frame in found]


@cache
def fresh(name):
    """Unseen snapshots that pay their true chance, as ten packs' worth of 4,000."""
    ((frame, truth),) = frames(WORLDS[name](40_000, seed=10**6), "all")
    return [frame.with_payout(truth).take(slice(at, at + 4000)) for at in range(0, 40_000, 4000)]


def true_net(name, genome):
    """Expected dollars a snapshot, with every limit applied."""
    return np.mean([replay(part, genome, LIMITS).net_usd.mean() for part in fresh(name)])


@cache
def best_possible(name):
    """The best genome known: a long search, with no caution, told every market's true chance."""
    world = WORLDS[name](120_000, seed=10**6 + 1)
    opt, held_out = (f.with_payout(truth) for f, truth in frames(world, "opt", "held-out"))
    with mock.patch.multiple(objective, HURDLE=0.0, RISK_AVERSION=0.0):
        return true_net(
            name, tune(opt, held_out, MARKET, LIMITS, SearchSettings(breadth=40, trials=200))
        )
