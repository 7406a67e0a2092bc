"""Positions net, close early and are added to. Every figure is worked out by hand."""

import json
import shutil
from collections import Counter
from datetime import timedelta

import pytest

import brierlab
from brierlab.journal.paper import Sold
from brierlab.record.book import open_book
from brierlab.record.lineup import lineup
from brierlab.research.ask import Researcher
from brierlab.venues.books import make_book, quote_from_book
from brierlab.workflows.trial import paired
from brierlab_live.trade import settlement
from brierlab_strategy.records import Resolution
from support.paper_loop import ladder, open_bets
from support.real_trader import START, opened, paper_bet

DAY = 24


def account(loop, number=0):
    return loop.status().accounts[number]


def holding(loop, genome=None, venue="polymarket", rules="hint=0.7", **fields):
    """$10 buys 25 YES at 40 cents."""
    loop.promote(genome or ladder("hint", exit_edge=0.0))
    market = loop.venues.add(venue, 0.39, **{"rules": rules, "fee_rate": 0.0, **fields})
    (bet,) = loop.tick().placed
    assert (bet.side, bet.shares) == ("yes", pytest.approx(25))
    return market


def test_a_forecast_that_flips_is_netted_and_frees_the_slot_and_the_event_cap(loop):
    loop.write("config/limits.toml", {"max_open": 1, "max_event_usd": 10.0})
    loop.settings(daily_model_usd=1.0)
    market = holding(loop, ladder("paid"))
    market.rules = "hint=0.1"
    result = loop.tick(DAY)
    (sale,), (bet,) = result.sold, result.placed
    assert (sale.why, sale.fraction, sale.proceeds_usd) == ("netting", 1, pytest.approx(9.5))
    assert (bet.side, bet.stake_usd, list(open_bets(loop.workspace))) == ("no", 10, [bet.id])
    assert account(loop)["cash_usd"] == pytest.approx(1000 - 10 + 9.5 - 10)
    assert "1 paper bet and 1 sale" in repr(result) and "sold all of its Yes" in repr(result)
    assert loop.entries("tick")[-1]["sales"] == 1
    # So that a release which knows no sales refuses this journal, and no other.
    lines = map(json.loads, loop.workspace.journal("live").path.read_text().splitlines())
    assert [line["kind"] for line in lines if line["format"] > 1] == ["sale"]


def test_a_flip_is_a_new_position_and_an_addition_is_not(loop, venues):
    loop.settings(daily_model_usd=1.0)
    added = holding(loop, ladder("paid"))
    flipped = venues.add(rules="hint=0.7")
    loop.tick()
    loop.write("config/limits.toml", {"max_open": 2, "max_new_per_tick": 0})
    flipped.rules = "hint=0.1"
    result = loop.tick(DAY)
    assert [sale.market_id for sale in result.sold] == [flipped.id]
    assert [bet.market_id for bet in result.placed] == [added.id]
    assert "2 open in 1 market, 0 settled, 1 closed early" in repr(loop.status())


def test_a_sale_walks_the_book_pays_the_rounded_fee_and_stops_at_its_least_edge(loop, venues):
    market = holding(loop, venue="kalshi", fee_rate=0.07)
    # On average these beat the forecast of 0.70, but the last one does not.
    venues.move(market, 0.9, [(0.89, 7), (0.81, 11), (0.7, 3), (0.69, 6)], [(0.91, 100)])
    (sale,) = loop.tick().sold
    assert (sale.shares, sale.fraction) == pytest.approx((18, 0.72))
    assert sale.proceeds_usd == pytest.approx(7 * 0.89 + 11 * 0.81)
    assert sale.fee_usd == pytest.approx(0.048 + 0.1186)  # 0.047971 and 0.118503, rounded up


def test_a_flip_buys_only_what_its_sale_left_in_the_book(loop, venues):
    market = holding(loop, ladder("hint"))
    market.rules = "hint=0.3"
    venues.move(market, 0.6, [(0.6, 20), (0.5, 15), (0.32, 50)], [(0.61, 100)])
    loop.write("config/limits.toml", {"max_bet_usd": 20.0})
    result = loop.tick()
    (sale,), (bet,) = result.sold, result.placed
    assert sale.proceeds_usd == pytest.approx(20 * 0.6 + 5 * 0.5)
    assert (bet.side, bet.shares, bet.ask) == ("no", pytest.approx(10), pytest.approx(0.5))


def test_depth_is_the_whole_best_level_so_a_large_position_leaves_at_once(loop, venues):
    quote = quote_from_book(make_book([(0.2, 500), (0.1, 9)], [(0.25, 8), (0.5, 100)]), 10)
    assert (quote.no_depth_usd, quote.yes_depth_usd) == (400, 10)
    market = holding(loop)
    market.rules = "hint=0.17"
    venues.move(market, 0.2)  # $10 of NO is only twelve shares
    assert [sale.fraction for sale in loop.tick().sold] == [1]


@pytest.mark.parametrize(("payout", "paid"), [(1.0, 15.0), (0.0, 0.0)])
def test_a_partly_sold_bet_settles_and_is_corrected_for_the_rest(loop, venues, payout, paid):
    market = holding(loop)
    venues.move(market, 0.8, [(0.8, 10)], [(0.82, 100)])
    loop.tick()
    (position,) = loop.status().positions
    assert (position["shares"], position["stake_usd"]) == pytest.approx((15, 6))
    venues.resolve(market, 0.5)
    loop.tick()
    venues.reopen(market)
    loop.tick()
    assert account(loop)["cash_usd"] == pytest.approx(998)
    venues.resolve(market, payout)
    loop.tick()
    assert account(loop)["cash_usd"] == pytest.approx(998 + paid)
    assert loop.entries("settle")[-1]["net_usd"] == pytest.approx(paid - 2)
    assert loop.status().gate.standings[0].net_usd == pytest.approx(paid - 2)


def test_a_void_market_returns_only_the_stake_that_was_still_held():
    bet, void = paper_bet("m", 0.4, fee_rate=0.05), Resolution("void", None, START)
    settle = settlement(bet, void, START, Sold(0.4, 8.0, 0.08))
    assert (settle.paid_usd, settle.net_usd) == pytest.approx((6, 6 + 8 - 0.08 - 10.3))


def test_a_sold_bet_is_not_paid_again_by_a_resolution_or_reopened_by_a_correction(loop, venues):
    market = holding(loop)
    venues.move(market, 0.71)
    loop.tick()
    for payout in (1.0, 0.0):
        venues.resolve(market, payout)
        loop.tick()
    (settle,) = loop.entries("settle")
    assert (settle["status"], settle["payout"]) == ("sold", None)
    assert account(loop)["cash_usd"] == pytest.approx(990 + 25 * 0.7)


def test_nothing_is_sold_on_a_stale_book(loop, venues, monkeypatch):
    market, ask = holding(loop), Researcher.ask
    venues.move(market, 0.9)
    monkeypatch.setattr(Researcher, "ask", lambda *own: venues.move(market, 0.9, []) or ask(*own))
    result = loop.tick()
    assert (result.sold, result.tick.funnel["no_fresh_book"]) == ([], 1)


def test_nothing_is_sold_on_half_a_climb(loop):
    loop.settings(daily_model_usd=1.0)
    market = holding(loop, ladder("hint", "slow", exit_edge=0.0), rules="hint=0.7 deep=0.7")
    market.rules = "hint=0.1 deep=0.1"
    loop.settings(daily_model_usd=0.0)
    result = loop.tick(DAY)
    assert (result.tick.forecasts, result.sold, result.placed) == (1, [], [])
    loop.settings(daily_model_usd=1.0)
    assert len(loop.tick(DAY).sold) == 1


@pytest.mark.parametrize("exit_edge", [None, 0.0])
def test_with_an_exit_a_held_market_is_revisited_daily_though_no_scan_finds_it(loop, exit_edge):
    loop.settings(daily_model_usd=1.0)
    market = holding(loop, ladder("paid", exit_edge=exit_edge))
    market.volume, market.rules = 1.0, "hint=0.37"
    assert loop.tick(DAY - 1).tick.spent_usd == 0
    assert loop.tick(mode="early").tick.spent_usd == 0
    assert len(loop.tick(0.1, mode="light").sold) == (exit_edge is not None)


def test_a_slot_that_a_sale_frees_is_used_in_the_same_tick_and_no_more_is_researched(loop, venues):
    loop.write("config/limits.toml", {"max_open": 1})
    loop.settings(daily_model_usd=1.0)
    market = holding(loop, ladder("paid", exit_edge=0.0))
    for _ in range(5):
        venues.add(rules="hint=0.7")
    market.rules = "hint=0.41"
    kept = loop.tick(DAY).tick
    assert (kept.sales, kept.bets, kept.spent_usd) == (0, 0, pytest.approx(0.01))
    market.rules = "hint=0.37"
    freed = loop.tick(DAY).tick
    assert (freed.sales, freed.bets, freed.spent_usd) == (1, 1, pytest.approx(0.02))


def test_exits_have_the_budget_first(loop, venues):
    loop.settings(daily_model_usd=1.0)
    market = holding(loop, ladder("paid", "slow", exit_edge=0.0), rules="hint=0.7 deep=0.7")
    for _ in range(5):
        venues.add(rules="hint=0.9 deep=0.9")
    market.rules = "hint=0.3 deep=0.37"
    loop.settings(daily_model_usd=0.115)
    assert len(loop.tick(DAY).sold) == 1


@pytest.mark.parametrize("venue", ["polymarket", "manifold"])
def test_a_market_outside_the_band_or_horizon_takes_no_place_in_a_tick(loop, venues, venue):
    loop.settings(max_markets=1, daily_model_usd=1.0)
    loop.promote(ladder("paid", min_price=0.3, max_price=0.7, max_days=3.0))
    soon = venues.now + timedelta(days=2)
    venues.add(venue, rules="hint=0.9", volume=1e7)
    venues.add(venue, 0.1, rules="hint=0.9", deadline=soon, volume=1e7)
    wanted = venues.add(venue, rules="hint=0.9", deadline=soon)
    result = loop.tick()
    assert [bet.market_id for bet in result.placed] == [wanted.id]
    assert (result.tick.funnel["out_of_scope"], result.tick.spent_usd) == (2, pytest.approx(0.01))


def test_a_trial_counts_only_events_that_the_band_lets_it_bet_on(loop, venues):
    loop.promote(ladder("hint", min_price=0.3, max_price=0.7))
    edit = ladder("paid", min_price=0.3, max_price=0.7, exit_edge=0.0)
    brierlab.live.challenge(edit, workspace=loop.workspace)
    loop.settings(explore_share=1.0, daily_model_usd=1.0)
    markets = [venues.add(price=price, rules="hint=0.7") for price in (0.1, 0.4)]
    loop.tick()
    assert Counter(own["skipped"] for own in loop.entries("forecast")) == {
        "out_of_scope": 2,
        None: 2,
    }
    for market in markets:
        venues.resolve(market, 1.0)
    loop.tick(8 * DAY)
    running = lineup(loop.workspace)
    with open_book(loop.workspace) as book:
        both = running.champion, *running.challengers.values()
        pairs, unanswered = paired(book, *both, loop.workspace.limits(), venues.now)
    assert (list(pairs.price), unanswered) == ([0.4], 0)
    assert pairs.champion["yes_shares"] == pairs.challenger["yes_shares"] > 0


def succeed(loop, genome):
    """Promote it as a verdict would."""
    start = lineup(loop.workspace).champion.id
    verdict = {"champion": genome.id, "start": start, "pack": "gone", "improved": True}
    loop.workspace.journal().append("verdict", verdict)
    brierlab.promote(genome, workspace=loop.workspace)


def test_a_champion_sells_what_its_predecessor_left_before_it_takes_the_other_side(loop, venues):
    market = holding(loop, first := ladder("hint"))
    succeed(loop, ladder("hint", min_edge=0.05))
    brierlab.live.challenge(first, workspace=loop.workspace)
    market.rules = "hint=0.1"
    venues.move(market, 0.5, [(0.49, 10)], [(0.51, 100)])
    part = loop.tick()
    assert ([sale.role for sale in part.sold], part.placed) == (["champion"], [])
    venues.move(market, 0.6)
    rest = loop.tick()
    assert [sale.fraction for sale in rest.sold] == [1]
    assert {bet.side for bet in open_bets(loop.workspace).values()} == {"no"}
    assert account(loop, 0)["cash_usd"] == 990
    assert account(loop, 1)["cash_usd"] == pytest.approx(990 + 10 * 0.49 + 15 * 0.59)


def test_a_forced_champion_leaves_another_lines_bets_to_settle(loop, venues):
    market = holding(loop)
    loop.promote(ladder("hint", exit_edge=0.01))
    venues.move(market, 0.72)
    assert loop.tick().sold == []
    venues.resolve(market, 1.0)
    assert loop.tick().tick.settled == 1


def test_both_sides_from_an_earlier_release_take_one_slot_and_are_netted(loop, venues):
    loop.write("config/limits.toml", {"max_open": 2, "max_event_usd": 40.0})
    loop.promote(ladder("hint"))
    market, genome = venues.add(rules="hint=0.7", fee_rate=0.0), lineup(loop.workspace).champion.id
    for hours, side in ((50, "yes"), (40, "no"), (30, "no")):
        at = venues.now - timedelta(hours=hours)
        bet = paper_bet(market.id, 0.5, at=at, genome=genome, side=side)
        loop.workspace.journal("live").extend(opened(bet), at)
    assert (account(loop)["open"], account(loop)["cash_usd"]) == (3, 970)
    venues.add(rules="hint=0.7")
    result = loop.tick()
    assert [(sale.side, sale.shares, len(sale.bets)) for sale in result.sold] == [("no", 40, 2)]
    assert [bet.side for bet in open_bets(loop.workspace).values()] == ["yes"] * 3


def test_after_a_repair_that_loses_a_sale_the_shares_are_held_again(loop, venues, tmp_path):
    market, workspace = holding(loop, ladder("hint", exit_edge=0.0, min_price=0.3)), loop.workspace
    for price, shares in ((0.72, 10), (0.9, 100)):
        venues.move(market, price, [(price, shares)], [(0.96, 100)])
        loop.tick()
    venues.resolve(market, 1.0)
    loop.tick()
    journal = workspace.journal("live")
    entries, lines = list(journal.read()), journal.path.read_bytes().splitlines(True)
    backup, cash = shutil.copytree(workspace.journal_dir, tmp_path / "backup"), []
    for place in (n for n, entry in enumerate(entries) if entry.kind in ("sale", "settle")):
        shutil.rmtree(workspace.journal_dir)
        shutil.copytree(backup, workspace.journal_dir)
        journal.path.write_bytes(b"".join([*lines[:place], b"garbled\n", *lines[place + 1 :]]))
        assert brierlab.repair_journal(accept_loss=True, now=venues.now, workspace=workspace).ok
        loop.tick(0.01)
        cash.append(account(loop)["cash_usd"])
    assert cash == pytest.approx([990 + 25, 990 + 7.2 + 15, 990 + 7.2 + 15])
