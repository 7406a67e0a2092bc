"""Models are paid only where an order could follow, and what goes unanswered is asked again."""

import random
from collections import Counter
from datetime import timedelta

import pytest

import brierlab
from brierlab.record.book import paper_state
from brierlab.record.lineup import lineup
from brierlab.research.ask import Researcher
from brierlab_strategy.genome import MARKET, Genes, Genome
from support.models import ModelServer, error
from support.paper_loop import ladder


def busy_days(loop, days, daily, edgy_share):
    """Markets run for ten days, so the default limits are soon full."""
    venues, rng = loop.venues, random.Random(0)
    for _ in range(days):
        for market in venues.markets.values():
            if not market.resolved and market.deadline <= venues.now:
                venues.resolve(market, float(rng.random() < 0.6))
        for _ in range(daily):
            hint = 0.6 if rng.random() < edgy_share else 0.4
            ends = venues.now + timedelta(days=rng.uniform(1, 10))
            venues.add(rules=f"hint={hint} deep={hint}", deadline=ends)
        loop.tick(12), loop.tick(12)


@pytest.mark.parametrize(("rungs", "edgy_share"), [(["paid"], 0.7), (["paid", "slow"], 0.25)])
@pytest.mark.slow
def test_on_a_busy_category_next_to_nothing_is_spent_where_a_limit_blocks(loop, rungs, edgy_share):
    loop.settings(daily_model_usd=100.0)
    loop.write("config/limits.toml", {"max_open": 20})
    loop.promote(ladder(*rungs))
    busy_days(loop, 8, 40, edgy_share)
    spent = Counter()
    for forecast in loop.entries("forecast"):
        spent[forecast["skipped"]] += forecast["research_usd"]
    assert spent.total() == pytest.approx(sum(tick["spent_usd"] for tick in loop.entries("tick")))
    assert spent["max_open"] + spent["max_new_per_tick"] < 0.05 * spent.total()
    bets = [bet["market_id"] for bet in loop.entries("bet")]
    assert len(set(bets)) > 25
    assert loop.status().accounts[0]["open_markets"] == 20  # and no position was left idle
    limits = sum(map(Counter, paper_state(loop.workspace).turned_away.values()), Counter())
    assert limits.most_common(1)[0][0] == "max_open"


def test_a_full_event_is_not_researched(loop, venues):
    loop.settings(daily_model_usd=100.0)
    loop.promote(ladder("paid"))
    for _ in range(8):
        venues.add(rules="hint=0.9", event="7")
    tick = loop.tick().tick
    assert (tick.bets, tick.spent_usd) == (2, pytest.approx(0.02))
    assert tick.turned_away == {"max_event_usd": 6}


def test_a_free_forecaster_still_sees_every_market_and_the_best_are_bet_on(loop, venues):
    loop.write("config/limits.toml", {"max_open": 1})
    loop.promote(ladder("hint"))
    *_, best = [venues.add(rules=f"hint={hint}") for hint in (0.6, 0.7, 0.9)]
    result = loop.tick()
    assert (result.tick.forecasts, [bet.market_id for bet in result.placed]) == (3, [best.id])


def test_the_scan_is_filled_with_markets_that_have_a_ladder(loop, venues):
    loop.settings(max_markets=5)
    loop.promote(Genome(default=Genes(), categories={"sports": ladder("hint").default}))
    for number in range(25):
        venues.add(tags=("politics" if number < 20 else "sports",), volume=10.0**6 - number)
    tick = loop.tick().tick
    assert (tick.forecasts, tick.funnel["no_ladder"]) == (5, 20)
    assert {forecast["category"] for forecast in loop.entries("forecast")} == {"sports"}


def test_exploration_goes_on_when_the_limits_are_full(loop, venues):
    loop.settings(daily_model_usd=100.0, explore_share=0.25)
    loop.write("config/limits.toml", {"max_open": 0})
    loop.promote(ladder("paid"))
    for _ in range(60):
        venues.add(rules="hint=0.9")
    tick = loop.tick().tick
    assert 6 <= tick.forecasts == tick.funnel["explored"] == round(tick.spent_usd * 100) <= 25


def test_a_revoked_key_forecasts_nothing_and_the_next_tick_tries_again(loop, venues, monkeypatch):
    loop.research(recipes={"screen": {"stage": "screen", "model": "claude-haiku-5-5"}})
    loop.settings(daily_model_usd=1.0)
    loop.promote("raw:screen")
    brierlab.live.challenge(ladder("paid"), workspace=loop.workspace)
    for _ in range(3):
        venues.add()
    with ModelServer(lambda body: error(401, "invalid x-api-key")) as models:
        models.connect(monkeypatch)
        first, second = loop.tick(), loop.tick()
        assert first.tick.forecasts == second.tick.forecasts == 0
        assert "key" in second.problems[0]["problem"]
        assert (first.tick.spent_usd, second.tick.spent_usd) == (pytest.approx(0.03), 0)
        assert len(loop.entries("snapshot")) == 3
        models.respond = lambda body: {"probability": 0.9}
        assert loop.tick().tick.bets == 3
    assert loop.tick().tick.funnel["recent"] == 3


def test_snapshots_that_were_never_answered_still_reach_the_next_pack(loop, venues):
    loop.promote(ladder("paid"))
    markets = [venues.add() for _ in range(3)]
    assert loop.tick().tick.turned_away == {"daily_model_usd": 3}
    for market in markets:
        venues.resolve(market, 1.0)
    loop.tick()
    assert brierlab.refresh_pack(workspace=loop.workspace).size == 3


def test_a_market_whose_result_is_proposed_is_counted_and_never_bet_on(loop, venues, monkeypatch):
    loop.promote(ladder("hint"))
    proposed = {"umaResolutionStatus": "proposed"}
    _, meanwhile, _ = (venues.add(rules="hint=0.9", raw=dict(raw)) for raw in (proposed, {}, {}))
    ask = Researcher.ask
    monkeypatch.setattr(Researcher, "ask", lambda *own: meanwhile.raw.update(proposed) or ask(*own))
    tick = loop.tick().tick
    assert (tick.funnel["result_proposed"], tick.funnel["no_fresh_book"], tick.bets) == (1, 1, 1)


def earn(loop, genome):
    """Promote it as a verdict would."""
    start = lineup(loop.workspace).champion.id
    verdict = {"champion": genome.id, "start": start, "pack": "gone", "improved": True}
    loop.workspace.journal().append("verdict", verdict)
    assert brierlab.promote(genome, workspace=loop.workspace).data["basis"] == "verdict"


def test_a_new_champion_does_not_repeat_what_its_predecessor_holds(loop, venues):
    loop.promote(ladder("hint"))
    venues.add(rules="hint=0.9")
    assert loop.tick().tick.bets == 1
    earn(loop, ladder("hint", min_edge=0.05))
    fresh = venues.add(rules="hint=0.9")
    assert [bet.market_id for bet in loop.tick(25).placed] == [fresh.id]


def test_a_review_that_stops_all_betting_says_so_and_looks_harder(loop, venues):
    loop.settings(daily_model_usd=100.0, explore_share=0.1)
    loop.promote(ladder("paid"))
    earn(loop, MARKET)
    for _ in range(100):
        venues.add(rules="hint=0.9")
    result = loop.tick()
    assert 35 <= result.tick.funnel["asked paid"] <= 65 and not result.placed
    assert result.health == "degraded" and "places no bets" in repr(result)
    loop.promote(MARKET)
    assert loop.tick(25).health == "running" and loop.tick().tick.spent_usd == 0


def test_scans_that_miss_the_champions_categories_are_a_trouble(loop, venues):
    loop.promote(Genome(default=Genes(), categories={"sports": ladder("hint").default}))
    venues.add(tags=("politics",))
    sports = venues.add(tags=("sports",))
    assert [loop.tick().health for _ in range(4)] == ["running"] * 4
    sports.tags = ()
    assert [loop.tick().health for _ in range(3)] == ["running", "running", "degraded"]
