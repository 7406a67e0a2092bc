"""Regret against the plain baseline, on simulated worlds: python benchmarks/regret.py [SEEDS]

Regret is the best known genome's true net less the champion's, in dollars a snapshot.
"""

import sys

import numpy as np

import plain
from brierlab.search.study import SearchSettings
from brierlab.search.tune import tune
from brierlab_strategy.genome import MARKET, Genome
from worlds import LIMITS, WORLDS, best_possible, frames, true_net


def regrets(name, snapshots, seed):
    world = WORLDS[name](snapshots, seed=seed)
    (opt, _), (held_out, _) = frames(world, "opt", "held-out")
    found = (
        tune(opt, held_out, MARKET, LIMITS, SearchSettings(seed=seed)),
        tune(opt, held_out, MARKET, LIMITS, SearchSettings(seed=seed, lateral=False)),
        Genome(**plain.search(world.table, seed=seed)),
    )
    return [best_possible(name) - true_net(name, genome) for genome in found]


def main(seeds=10):
    print("world              snapshots   best  brierlab  no lateral moves   plain  ratio")
    for name in WORLDS:
        for snapshots in (3_000, 10_000):
            ours, fixed, theirs = np.mean([regrets(name, snapshots, s) for s in range(seeds)], 0)
            print(
                f"{name:18} {snapshots:9,} {best_possible(name):6.3f} {ours:9.3f} {fixed:17.3f} "
                f"{theirs:7.3f} {ours / theirs:6.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
