"""The selection alone, on simulated prompts whose true worth is known."""

import numpy as np
import pytest

from brierlab.search.evolution import Evolution
from brierlab.search.evolution_score import Family
from prompt_worlds import NO_GAINS, Bench, World, evolved, name_of, phrases_of, true_gain_usd


def family_of(world, prompts, shown=64, costs=None):
    rows = np.arange(world.snapshots)
    opt, held_out = map(world.frame, np.split(rows, 2))
    family = Family(opt, held_out, shown, 10.0)
    for own, prompt in enumerate(prompts):
        family.add(0, None)
        for part in (opt, held_out):
            replies = world.replies(frozenset(prompt), part.rows)
            replies["cost_usd"] = costs[own] if costs else 0.0
            family.answered(own, replies, held_out=part is held_out)
    return family


@pytest.mark.parametrize("kind", ["steadier", "more insight", "new facts", "less bias"])
def test_with_many_outcomes_the_estimated_gain_is_the_true_one(kind):
    prompts = [(), (0, 1, 2), (6, 7, 8), (20,)]
    standing = family_of(World(kind, 60_000, 1), prompts).standing()
    for own, prompt in enumerate(prompts):
        truth = true_gain_usd(kind, frozenset(prompt))
        assert standing.gain_usd(own, 0) == pytest.approx(truth, abs=0.03)


def test_hedging_gains_nothing_and_cost_counts():
    world = World("only hedges", 20_000, 2)
    standing = family_of(world, [(), (0, 1, 2), (20,)], costs=[0.01, 0.01, 0.11]).standing()
    assert standing.gain_usd(1, 0) == pytest.approx(0.0, abs=0.04)
    assert standing.gain_usd(2, 0) == pytest.approx(-0.1, abs=0.03)


def test_a_better_prompt_that_costs_more_than_it_adds_is_not_certified():
    world, prompts = World("more insight", 8_000, 3), [(), (0, 1, 2, 3)]
    assert family_of(world, prompts).held_out_test(1)[1] < 0.001
    assert family_of(world, prompts, costs=[0.0, 1.0]).held_out_test(1)[1] > 0.5


def test_the_outcomes_that_the_writer_reads_are_never_scored():
    world, prompts = World("a mix", 800, 4), [(), (0,), (6,)]
    before = family_of(world, prompts).standing().slope
    world.payout[:64] = 1 - world.payout[:64]
    assert family_of(world, prompts).standing().slope == pytest.approx(before)
    world.payout[64] = 1 - world.payout[64]
    assert family_of(world, prompts).standing().slope != pytest.approx(before)


def test_good_edits_from_two_branches_are_joined():
    class Siblings(Bench):
        def rewrites(self, parent, evolution):
            self.edits = {name_of([own]): ({own}, set()) for own in (0, 1, 6, 20)}
            return [(name, "") for name in self.edits]

    world = World("a mix, same noise", 3_000, 1)
    bench, rows = Siblings(world, 1e6), np.split(np.arange(3_000), 2)
    evolution = Evolution(bench, bench, name_of([]), *map(world.frame, rows), 10.0)
    list(evolution.run(1))
    assert phrases_of(evolution.conclude(lambda name: 1).finalist) == {0, 1}


@pytest.mark.slow
def test_planted_gains_are_found():
    ends = [evolved(World("a mix", 1_600, seed), 8_000) for seed in range(4)]
    gains = [true_gain_usd("a mix", phrases_of(end.finalist or "")) for end in ends]
    assert np.mean(gains) > 0.06


def test_an_insight_that_no_other_prompt_shares_is_not_taken_for_noise():
    class OneIdea(Bench):
        def rewrites(self, parent, evolution):
            return [(name_of([own]), "") for own in (0, 20, 21, 22)]

    for seed in range(5):
        world = World("a new signal", 1_200, seed)
        bench, rows = OneIdea(world, 1e6), np.split(np.arange(1_200), [800])
        evolution = Evolution(bench, bench, name_of([]), *map(world.frame, rows), 10.0)
        bench.graft = lambda donor, onto: None
        list(evolution.run(1))
        assert evolution.conclude(lambda name: 1).finalist == name_of([0])


@pytest.mark.slow
def test_rewrites_without_a_gain_seldom_win():
    ends = [evolved(World(kind, 600, seed), 3_000, 3) for kind in NO_GAINS for seed in range(15)]
    assert sum(end.won for end in ends) <= 4
