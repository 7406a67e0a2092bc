"""A ceiling on regret, in simulated worlds whose true chances are known."""

import numpy as np
import pytest

from brierlab.search.study import SearchSettings
from brierlab.search.tune import tune
from brierlab_strategy.genome import MARKET
from worlds import LIMITS, WORLDS, frames, true_net


# `best` is `worlds.best_possible`. The search's regrets are 0.139 and 0.177; without the consensus
# they are 0.189 and 0.238, and without shape fitting the first is 0.318.
@pytest.mark.parametrize(
    ("name", "best", "ceiling"),
    [("eight, rough", 1.067, 0.165), ("specialists, rough", 1.178, 0.21)],
)
@pytest.mark.slow
def test_regret_stays_under_its_ceiling(name, best, ceiling):
    regrets = []
    for seed in range(100, 106):
        (opt, _), (held_out, _) = frames(WORLDS[name](3000, seed=seed), "opt", "held-out")
        regrets.append(best - true_net(name, tune(opt, held_out, MARKET, LIMITS, SearchSettings())))
    assert np.mean(regrets) < ceiling
