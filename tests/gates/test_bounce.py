"""Last trades that bounce between a hidden bid and ask are no edge. The data is simulated."""

import numpy as np
import pytest

import brierlab
from brierlab import simulate
from brierlab.gates.doubts import bad_prices
from brierlab.replay.settled import settled_of


def doubts(workspace, half_spread, seed, **options):
    """The forecaster knows only the fair mid."""
    table = simulate.slow_world(
        500, seed=seed, edge={"all": 0.0}, forecasters=(simulate.Forecaster("mid", 0.0, 0.05),)
    ).table.drop(columns=["bid", "ask"])
    half = np.minimum(half_spread, (0.5 - abs(table["price"] - 0.5)) / 2)
    table["price"] += np.random.default_rng(seed).choice([-1, 1], len(table)) * half
    pack = brierlab.import_pack(table, f"p{seed}", simulated=True, workspace=workspace, **options)
    return " ".join(bad_prices(settled_of(pack, {"mid": pack.replies("mid")})))


def test_a_bounce_beyond_the_assumed_spread_is_named_with_its_size(workspace):
    assert "spread of about 8¢" in doubts(workspace, 0.04, 0)


@pytest.mark.parametrize(("half_spread", "spread"), [(0.0, 0.02), (0.01, 0.02), (0.04, 0.08)])
def test_fair_prices_and_a_spread_that_was_allowed_for_are_not(workspace, half_spread, spread):
    assert not any("bounce" in doubts(workspace, half_spread, n, spread=spread) for n in range(3))
