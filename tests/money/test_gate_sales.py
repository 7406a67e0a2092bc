"""The real-money gate when positions close early."""

import math
import random
from datetime import timedelta

import pytest

import moving_prices
import real_gate
from brierlab.gates.edge_test import EVENT_ROOM, FRACTIONS, mixed
from brierlab.gates.real_money import Gate, gate_status
from brierlab.journal.paper import Sold, line
from brierlab_live.positions import ended
from support.real_trader import START, corrected, opened, paper_bet, settled


def only(workspace):
    [standing] = gate_status(workspace=workspace).standings
    return standing


def round_trips(workspace, proceeds, market=lambda number: "one"):
    for number, usd in enumerate(proceeds):
        bet = paper_bet(market(number), at=START + timedelta(hours=number))
        closed = ended(bet, Sold(1.0, usd, 0.0), "sold", 0.0, bet.decided_at)
        workspace.journal("live").extend([*opened(bet), line(closed)], bet.decided_at)


def wealth(net, times=1):
    return sum((1 + fraction * net) ** times for fraction in FRACTIONS) / len(FRACTIONS)


def test_winning_round_trips_are_one_event_on_one_market_and_many_on_many(workspace):
    round_trips(workspace, [20.0] * 25)
    assert (only(workspace).events, only(workspace).state) == (1, "locked")
    assert only(workspace).evidence == pytest.approx(wealth(25 * 0.5))
    round_trips(workspace, [20.0] * 25, str)
    assert (only(workspace).events, only(workspace).state) == (26, "unlocked")


def test_losing_round_trips_all_count_however_far_past_the_cap(workspace):
    round_trips(workspace, [2.0] * 10)
    assert only(workspace).evidence == pytest.approx(wealth(-0.8, times=5))


def test_a_correction_cannot_take_an_event_past_its_room(workspace):
    round_trips(workspace, [1.0])
    bets = [paper_bet(f"m{number}", event_id="one") for number in range(9)]
    live = workspace.journal("live")
    live.extend([row for bet in bets[:2] for row in opened(bet)] + settled(bets[0], 1.0))
    live.extend([row for bet in bets[2:] for row in opened(bet)] + corrected(bets[0]))
    assert only(workspace).evidence == pytest.approx(wealth(-EVENT_ROOM))


@pytest.mark.parametrize("strategy", ["take profit", "stop loss", "flip", "longshots"])
def test_on_fair_prices_that_move_evidence_reaches_five_in_under_a_fifth_of_runs(strategy):
    highest = [real_gate.closing_early(seed, strategy, 30, 0.0, 3)[0] for seed in range(40)]
    assert sum(own >= 5 for own in highest) <= 8 and 1.5 < max(highest) < 220


def test_profits_that_are_taken_first_are_outweighed_by_what_is_still_open():
    gate = Gate()
    for entry in moving_prices.record(random.Random(0), "take profit", 0.0, 150, 150):
        if entry.at < moving_prices.NOW + timedelta(days=moving_prices.DAYS):
            gate.apply(entry)
    (standing,) = gate.standings()
    (trial,) = gate.trials.values()
    assert standing.state == "locked" and standing.evidence < 5 < 220 < math.exp(
        mixed(trial.settled)
    )


def test_an_edge_that_is_taken_early_unlocks_stays_and_is_benched_once_it_has_gone():
    for seed in range(3):
        assert real_gate.closing_early(seed, "take profit", 400, 0.1)[1] is not None
        assert real_gate.closing_early_to_bench(seed, "quick exit", 0.05, 0.05, 300) is None
        assert real_gate.closing_early_to_bench(seed, "quick exit", 0.05, 0.0, 400) is not None
