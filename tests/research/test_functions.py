import sys

import numpy as np
import pytest

import brierlab
from brierlab.research.ask import Researcher
from brierlab.research.lookup import pin_recipes
from brierlab_strategy.genome import raw
from brierlab_strategy.records import Answer
from support.research import configure, pack_of, roll, snapshot


def constant(probability):
    def forecast(snapshot):
        return probability

    return forecast


def test_a_function_from_python_is_backtested_by_its_name(workspace):
    pack = pack_of(workspace, 3)
    for probability in (0.9, 0.7):
        assert roll(workspace, pack, constant(np.float64(probability)), max_usd=0)["made"] == 3
        scored = brierlab.backtest("raw:forecast", pack, split="all", workspace=workspace)
        assert scored.to_dict()["brier"] == pytest.approx((1 - probability) ** 2)
    assert roll(workspace, pack, constant(np.float64(0.9)), max_usd=0)["cached"] == 3


@pytest.mark.parametrize("result", [None, 65.5, float("nan"), "0.5", True, [0.5]])
def test_a_bad_result_is_a_failure(workspace, result):
    job = roll(workspace, pack_of(workspace, 1), constant(result))
    assert (job["failed"], job["missing"]) == (1, 0)


def test_an_exception_is_reported_and_not_cached(workspace):
    def broken(snapshot):
        return 1 / 0

    job = roll(workspace, pack_of(workspace, 2), broken)
    assert (job["failed"], job["missing"]) == (2, 2)
    assert "ZeroDivisionError" in next(iter(job["problems"]))


@pytest.mark.parametrize("declared_usd", [0.1, 0.0])
def test_a_paid_function_keeps_to_the_budget(workspace, declared_usd):
    paid = brierlab.Function(constant(Answer(0.5, 0.1)), max_cost_usd=declared_usd)
    job = roll(workspace, pack_of(workspace, 9), paid, max_usd=0.35)
    assert (job["made"], job["spent_usd"]) == (3, pytest.approx(0.3))


def test_a_genome_pins_a_bound_function_without_naming_code(workspace, monkeypatch):
    module = workspace.root / "house_view.py"
    module.write_text("def view(snapshot):\n    return 0.25\n")
    configure(workspace, bindings={"phil": "house_view:view", "claude": "screen"})
    pinned = pin_recipes(workspace, raw("phil"))
    assert "house_view" not in pinned.model_dump_json()
    with Researcher(workspace, 0) as researcher:
        assert researcher.ask("phil", pinned, [snapshot()])[0].answer == Answer(0.25)
        assert researcher.can_call("claude", raw("claude"))
        assert not researcher.can_call("imported", raw("imported"))
        module.write_text("def view(snapshot):\n    return 0.99 + 0\n")
        del sys.modules["house_view"]
        assert not researcher.can_call("phil", pinned)
    del sys.modules["house_view"]


@pytest.mark.parametrize(
    ("target", "message"), [("absent_module:f", "cannot import"), ("depp", "Did you mean 'deep'")]
)
def test_a_bad_binding_names_its_place(workspace, target, message):
    configure(workspace, bindings={"mine": target})
    with pytest.raises(brierlab.InputError, match=f"research.toml.*{message}"):
        roll(workspace, pack_of(workspace, 1), "mine")


def test_a_lambda_needs_a_name(workspace):
    pack = pack_of(workspace, 1)
    with pytest.raises(brierlab.InputError, match="name="):
        roll(workspace, pack, lambda snapshot: 0.5)
    job = brierlab.rollout(lambda snapshot: 0.5, pack, name="half", max_usd=0, workspace=workspace)
    assert job.tally.made == 1
