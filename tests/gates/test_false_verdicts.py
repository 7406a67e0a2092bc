"""Quick, seeded versions of benchmarks/verdicts.py, on simulated records."""

from functools import partial

import numpy as np
import pytest

import records
import verdicts


def share(job, packs):
    return np.mean([job(seed) for seed in range(packs)], axis=0)


def test_fair_prices_are_seldom_certified_or_said_to_be_beaten():
    kinds = ("fair, slow", "siblings", "siblings, no ids", "longshots", "three venues")
    beats, informs, *_ = np.mean([share(verdicts.FAIR_RECORDS[kind], 4) for kind in kinds], axis=0)
    assert beats <= 0.05 and informs <= 0.1


@pytest.mark.slow
def test_the_best_of_thirty_pays_for_having_been_picked():
    """Unpaid for, the best of thirty informs more than half the time."""
    beats, informs, *_ = share(verdicts.best_of_thirty, 4)
    assert beats == informs == 0


@pytest.mark.parametrize(
    "case",
    ["empty, 50%", "near even, 50%", "wide, 50%", "one side, 10%", "shrunk, 50%", "ended, 0.8"],
)
def test_bad_prices_and_an_edge_that_ended_are_not_certified(case):
    assert share(verdicts.FAULTY_RECORDS[case], 3)[0] == 0


@pytest.mark.parametrize("slow", [False, True])
def test_a_planted_edge_is_certified_from_1600_events(slow):
    """In half the categories, and worth about $0.75 a snapshot."""
    make = partial(records.year, 1600, edge=0.57, half=True, slow=slow)
    assert share(partial(verdicts.once, make), 5)[0] >= 0.8


@pytest.mark.slow
def test_a_planted_edge_informs_from_600_events():
    make = partial(records.year, 600, edge=0.57, half=True, slow=True)
    assert share(partial(verdicts.informs, make), 10)[1] >= 0.8
