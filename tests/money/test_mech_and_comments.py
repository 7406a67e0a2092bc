import pytest

from brierlab.research.ask import Researcher
from brierlab.research.calls import Halted
from brierlab_live.real.comments import may_answer, post_comment
from brierlab_live.real.halt import halt
from brierlab_live.real.mech import second_opinion
from brierlab_live.real.mode import real_mode
from brierlab_strategy.genome import raw
from brierlab_strategy.records import Answer
from support.real_trader import paper_bet, snapshot_of

BINDING = {"function": "brierlab_live.real.mech:second_opinion", "max_cost_usd": 0.02}


def ask(trader, *markets):
    with real_mode(trader.workspace, trader.venues.clock):
        return [second_opinion(snapshot_of(paper_bet(market))) for market in markets]


def test_a_mech_answers_with_its_cost_and_cannot_charge_more(trader, brokers):
    trader.configure(mech={})
    assert ask(trader, "a") == [Answer(0.7, 0.01)]
    [request] = brokers.mech_requests
    assert (request["max_payment"], request["auto_deposit"]) == (10**16, False)
    assert "Simulated a?" in request["prompt"] and trader.record()["mech_usd"] == 0.01
    with pytest.raises(Halted, match="sent before"):
        ask(trader, "a")
    trader.wait(days=3)
    ask(trader, "b")
    assert trader.record()["mech_usd"] == 0.02


def test_the_lab_cannot_pay_a_mech_even_with_everything_switched_on(trader, brokers):
    trader.configure(mech={})
    trader.write("config/research.toml", {"functions": {"mech": BINDING}})
    with Researcher(trader.workspace, 1.0) as lab:
        assert lab.ask("mech", raw("mech"), [snapshot_of(paper_bet("a"))]) == [None]
    assert "--real" in next(iter(lab.problems)) and not trader.venues.requests


@pytest.mark.parametrize(
    ("settings", "paid", "reason"),
    [
        ({}, 0, "Mechs are off"),
        ({"mech": {"max_request_usd": 0.005}}, 0, "mech.max_request_usd"),
        ({"mech": {"max_daily_usd": 0.03}}, 3, "mech.max_daily_usd"),
        ({"mech": {}, "max_daily_usd": 0.02}, 2, "^max_daily_usd"),
    ],
)
def test_mechs_are_off_by_default_and_capped(trader, brokers, settings, paid, reason):
    trader.configure(**settings)
    with pytest.raises(Halted, match=reason):
        ask(trader, *"abcde")
    assert len(brokers.mech_requests) == paid


def test_a_mech_that_does_not_charge_in_dollars_is_refused(trader, brokers):
    trader.configure(mech={})
    brokers.mech_terms["payment_type"] = "OLAS_TOKEN"
    with pytest.raises(Halted, match="no dollar cap"):
        ask(trader, "a")
    brokers.mech_terms = {"payment_type": "USDC_TOKEN", "max_delivery_rate": "15000"}
    assert ask(trader, "a") == [Answer(0.7, 0.015)]


@pytest.mark.parametrize("answer", [{"p_yes": 65.5}, {"p_yes": True}, {"p_yes": "0.5"}, "no", None])
def test_a_mechs_bad_answer_is_a_failure_that_keeps_its_cost(trader, brokers, answer):
    trader.configure(mech={})
    brokers.mech_answer = answer
    assert ask(trader, "a") == [Answer(None, 0.01)]


def test_a_lost_mech_reply_blocks_spending_and_is_then_taken_as_paid(trader, brokers):
    trader.configure(mech={})
    brokers.faults["mech"] = "lost"
    with pytest.raises(Halted, match="is unknown"):
        ask(trader, "a", "b")
    assert "at most $0.01" in trader.settle() and len(brokers.mech_requests) == 1


@pytest.fixture
def market(trader):
    trader.configure(comments=2)
    return trader.venues.add("manifold").id


def test_a_comment_is_plain_text_answers_once_and_is_capped_by_the_day(trader, brokers, market):
    posted = post_comment(trader.real(), market, "See [this](x)\n\n@you", answers="c2", thread="c1")
    assert posted == ("posted", "ours0") and brokers.comments[0]["replyToCommentId"] == "c1"
    assert brokers.comments[0]["content"]["content"][1]["content"][0]["text"] == "@you"
    assert not may_answer(trader.real(), market, "c2") and may_answer(trader.real(), market, "c3")
    assert post_comment(trader.real(), market, "Other words", answers="c2").status == "refused"
    assert post_comment(trader.real(), market, "Second").status == "posted"
    assert "max_comments_per_day" in post_comment(trader.real(), market, "Third").detail
    trader.wait(days=1)
    assert post_comment(trader.real(), market, "Third").status == "posted"
    assert brokers.mana == 997 and trader.record()["comments"] == 3


def test_comments_are_opt_in_and_obey_the_halt(trader, market):
    assert post_comment(trader.real(), market, " ").status == "refused"
    trader.configure()
    assert "max_comments_per_day is 0" in post_comment(trader.real(), market, "Hello").detail
    trader.configure(comments=2)
    halt(workspace=trader.workspace)
    assert "halted" in post_comment(trader.real(), market, "Hello").detail
    assert not trader.venues.requests


def test_a_comment_whose_reply_is_lost_is_found_and_not_posted_again(trader, brokers, market):
    brokers.faults["comment"] = "lost"
    assert post_comment(trader.real(), market, "Hello", answers="c1").status == "unknown"
    assert "is unknown" in post_comment(trader.real(), market, "Hello", answers="c2").detail
    assert "went through" in trader.settle()
    assert post_comment(trader.real(), market, "Hello", answers="c1").status == "refused"
    assert len(brokers.comments) == 1
