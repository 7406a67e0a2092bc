"""Exits, horizons and bands, judged by the true chances of simulated slow markets."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from brierlab import simulate
from brierlab.replay.engine import replay
from brierlab.replay.settled import Settled
from brierlab.search import tune as tuning
from brierlab.search.assessor_proposals import Proposal, edited_genome
from brierlab.search.beliefs import beliefs_of
from brierlab.search.fit import fit_reference
from brierlab.search.forward import forward_books
from brierlab.search.objective import steadied
from brierlab.search.scopes import NO_TERMS, Terms
from brierlab.search.study import SearchSettings
from brierlab.search.tune import EVERY, Search
from brierlab_strategy.errors import InputError
from brierlab_strategy.genome import MARKET, OPTIONAL_GENES, Genes, Genome, Rung
from brierlab_strategy.schema import parse
from worlds import LIMITS, frames

ONE = {"edge": {"weather": 1.1}, "forecasters": simulate.LADDER[1:2]}
QUICK = SearchSettings(trials=2)
WORLDS = {
    "drifts": {"days_open": (40, 120), "days_apart": 8, "lasting_noise": 0},
    "never learns": {"learning_days": math.inf, "lasting_noise": 0},
    "short markets": {"edge_days": 14},
    "middle prices": {"edge_prices": (0.3, 0.7), "days_open": (1, 3), "events": 4000},
}


@cache
def world(name, seed=0):
    settings = {"events": 800, **ONE, **WORLDS[name]}
    return frames(simulate.slow_world(seed=seed, **settings), "all")[0]


def searched(frame, start=MARKET, held_out=None):
    search = Search(frame, held_out, start, LIMITS, QUICK, certified=True)
    list(search.generations())
    return search


def true_net(name, genome):
    frame, truth = world(name, seed=1)
    return replay(frame.with_payout(truth), genome, LIMITS).net_usd.sum()


def test_a_noisy_second_opinion_is_no_reason_to_sell():
    frame, truth = world("never learns")
    fit = fit_reference(frame)
    genes = Genes(exit_edge=0.0, ladder=(Rung(forecaster="middle"),))
    ledger = replay(frame, Genome(default=genes), LIMITS)

    def gain_a_share_sold(chance):
        return (ledger.decisions["sold"] * (frame.price - chance)).sum() / ledger.closed.sum()

    true = gain_a_share_sold(truth)
    assert gain_a_share_sold(fit.probability) > true + 0.03
    assert gain_a_share_sold(beliefs_of(frame, fit).fit.probability) == pytest.approx(
        true, abs=0.01
    )


def test_unsettled_outcomes_change_no_belief():
    frame, _ = world("never learns")
    settled = frame.event % 2 == 0
    flipped = frame.with_payout(np.where(settled, frame.payout, 1 - frame.payout))
    fit = fit_reference(frame, settled=settled)
    one, other = (beliefs_of(own, fit, settled).fit.probability for own in (frame, flipped))
    assert np.array_equal(one, other) and not np.array_equal(one, fit.probability)


@pytest.mark.parametrize(
    ("name", "gene", "times"),
    [
        ("drifts", "exit_edge", 1.3),
        ("never learns", "max_days", 1.3),
        ("short markets", "max_days", 1.5),
        ("middle prices", "max_price", 1.03),
    ],
)
def test_a_gene_is_set_where_it_pays(name, gene, times, monkeypatch):
    frame, _ = world(name)
    found = searched(frame).champion(certified=True)
    monkeypatch.setattr("brierlab.search.scopes.may_gain", lambda *_: False)
    without = searched(frame).champion(certified=True)
    assert getattr(found.genes("weather"), gene) is not None
    assert true_net(name, found) > times * true_net(name, without) > 0


def test_none_is_set_where_slots_are_free_and_a_harmful_one_is_dropped():
    ((frame, _),) = frames(simulate.world(1500, **ONE), "all")
    genome = searched(frame).champion()
    assert genome.trades and all(Terms.of(genes) == NO_TERMS for genes in genome.tables)
    narrow = genome.with_genes({"max_price": 0.3})
    assert searched(frame, narrow).champion().genes("weather") == genome.genes("weather")


def test_held_out_can_veto_terms_and_they_get_no_second_try(monkeypatch):
    frame, _ = world("never learns")
    start = searched(frame).incumbent.with_genes(dict.fromkeys(OPTIONAL_GENES))
    monkeypatch.setattr(tuning, "veto", lambda *_: "vetoed")
    search = searched(frame, start, held_out=world("never learns", seed=1)[0])
    offered = [s for s in search.steps if Terms.of(s.genome.genes("weather")) != NO_TERMS]
    assert search.incumbent == start
    assert [step.category for step in offered] == ["weather", EVERY]


def test_a_scope_too_narrow_for_the_participation_floor_is_widened():
    frame, _ = world("never learns")
    search = searched(frame)
    search.incumbent = search.incumbent.with_genes({"max_days": 1})
    assert search.champion(certified=True) == search.incumbent
    genes = search.champion().genes("weather")
    assert genes.trades and genes.max_days is None


def test_the_forward_test_holds_its_bets_while_the_operators_book_sells():
    frame, truth = world("drifts")
    every = np.ones(len(frame), bool)
    books = forward_books(Settled(frame, every, every, every, 0.0), 0, None, LIMITS.caps())
    assert not books.tested.closed.any()
    assert np.bincount(frame.event, books.tested.stake_usd).max() <= LIMITS.max_event_usd + 1e-6
    assert any(genes.exit_edge is not None for genes in books.limited.genes)
    paid = replace(books.limited, frame=books.limited.frame.with_payout(truth))
    assert books.limited.closed.any() and paid.net_usd.sum() > 0


def test_a_short_frame_is_listed_again_as_separate_markets():
    frame, _ = world("drifts")
    longer = steadied(frame, 3 * len(frame))
    assert (len(longer), longer.events) == (3 * len(frame), 3 * frame.events)
    assert len(np.unique(longer.position)) == 3 * len(np.unique(frame.position))
    assert (np.diff(longer.decided_at) >= 0).all()
    waits = [np.sort(own.settles_at - own.decided_at) for own in (longer, frame)]
    assert np.array_equal(waits[0], waits[1].repeat(3))


def test_the_assessor_can_switch_off_only_the_optional_genes():
    search = searched(world("never learns")[0])

    def edited(**fields):
        proposal = parse(Proposal, {"hypothesis": "A hunch.", **fields}, "")
        return edited_genome(proposal, search).genes("weather")

    search.incumbent = search.incumbent.with_genes({"max_days": 5})
    assert edited(genes=[{"name": "max_days", "value": None}]).max_days is None
    assert edited(ladder=["middle"], genes=[{"name": "kelly", "value": 0.3}]).max_days == 5
    with pytest.raises(InputError, match="can be switched off"):
        edited(genes=[{"name": "kelly", "value": None}])
