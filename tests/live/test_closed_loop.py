"""From a harvest to a second champion with no hand edit, in a simulated world."""

import pytest

import brierlab
from brierlab.record.lineup import lineup, recorded_recipes
from brierlab.workflows.pack_line import pack_to_extend
from closed_loop import SKILLED, open_world


@pytest.fixture
def world(tmp_path):
    with open_world(tmp_path, seed=0, edge=0.25, daily=10, ticks_a_day=1) as world:
        yield world


@pytest.mark.slow
def test_it_finds_an_edge_keeps_its_evidence_and_follows_it_when_it_moves(world):
    world.play(steady_days=3, most_days=70)
    day = {name: step.day for name, step in world.steps.items()}
    assert day["The edge moves"] < day["Sports benched"] < day["Politics unlocked"]
    assert "Politics in place of sports" in day

    first, *later = lineup(world.loop.workspace).champions
    assert later and {(own.basis, own.line) for own in later} == {("verdict", first.line)}
    bets = [bet for bet in world.loop.entries("bet") if bet["category"] == "economics"]
    records = {own.category: own for own in world.loop.status().gate.standings}
    assert len({bet["genome"] for bet in bets}) > 1
    settled = {
        bet["event_id"] for bet in world.loop.entries("settle") if bet["category"] == "economics"
    }
    assert records["economics"].events == len(settled)
    assert (records["economics"].state, records["sports"].state) == ("unlocked", "benched")
    assert not any(review["failed"] for review in world.loop.entries("review"))
    assert not brierlab.validate(workspace=world.loop.workspace).failed


@pytest.mark.slow
def test_a_raced_recipe_survives_a_refresh_and_is_not_bought_again(world):
    home = {"workspace": world.loop.workspace}
    world.loop.settings(daily_model_usd=1.0)
    world.begin()
    world.until(8)
    (name,) = (recipes := lineup(world.loop.workspace).champion.recipes)
    assert pack_to_extend(world.loop.workspace) == "past"
    pack = brierlab.refresh_pack(**home)
    assert pack.size > brierlab.load_pack("past", **home).size
    assert recorded_recipes(world.loop.workspace)[pack.name] == recipes

    asked = len(world.model.requests)
    run = brierlab.optimize(pack, max_usd=5.0, trials=5, **home)
    assert SKILLED not in {request["model"] for request in world.model.requests[asked:]}
    assert run.refit.genome.forecasters == (name,)
    brierlab.promote(run, force=True, reason="a test", **home)
    assert lineup(world.loop.workspace).champion.recipes == recipes
    assert pack_to_extend(world.loop.workspace) == pack.name
    assert brierlab.backtest(run.refit, "past", "opt", **home).to_dict()["bets"]
