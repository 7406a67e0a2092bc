"""The slow world is what it claims, checked against its own outcomes."""

import math

import numpy as np
import pytest

from brierlab import simulate
from brierlab_strategy.errors import InputError

STRONG = {"politics": 1.0}


def snapshots(**settings):
    world = simulate.slow_world(8000, seed=1, forecasters=simulate.LADDER[-1:], **settings)
    table = world.table.assign(truth=world.truth.to_numpy())
    return table.assign(number=table.groupby("market_id").cumcount())


def z(values):
    return values.mean() / values.std() * math.sqrt(len(values))


@pytest.mark.parametrize("learning_days", [4.0, math.inf])
def test_prices_and_true_chances_are_martingales(learning_days):
    table = snapshots(edge=STRONG, learning_days=learning_days, days_open=(10, 20))
    table["moved"] = table.groupby("market_id")["price"].diff()
    table["earlier_gap"] = (table.probability - table.price).groupby(table.market_id).shift()
    later = table[table.number == 2]
    for public in (1.0, later.price - 0.5, later.moved):
        assert abs(z((later.outcome - later.price) * public)) < 3
    for known in (1.0, later.truth - 0.5, later.truth - later.price, later.earlier_gap):
        assert abs(z((later.outcome - later.truth) * known)) < 3
    first = table[table.number == 0]
    assert z((first.outcome - first.price) * (first.probability - first.price)) > 10
    left = (later.truth - later.price).std() / (first.truth - first.price).std()
    assert left < 0.5 if learning_days == 4 else left > 0.9


def test_with_no_edge_the_moving_price_is_the_truth():
    table = snapshots(edge=simulate.NO_EDGE, siblings=2, days_open=(5, 10))
    assert np.allclose(table.truth, table.price, atol=1e-4)
    assert table.groupby("market_id")["price"].diff().std() > 0.05


def test_an_edge_can_be_confined():
    table = snapshots(edge=STRONG, edge_prices=(0.3, 0.7), edge_days=6, days_open=(3, 12))
    first = table[table.number == 0]
    inside = first.price.between(0.3, 0.7) & ((first.deadline - first.decided_at).dt.days < 6)
    assert (((first.truth - first.price).abs() > 1e-4) == inside).mean() > 0.995


@pytest.mark.parametrize("bad", [{"events": 0}, {"days_apart": 0}, {"news": 1}, {"events": 10**7}])
def test_bad_settings_are_refused(bad):
    with pytest.raises(InputError):
        simulate.slow_world(**bad)
