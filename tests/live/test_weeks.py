"""The whole loop over HTTP, in a simulated world where the forecaster knows what prices miss."""

import random
from datetime import timedelta
from itertools import compress

import pytest

import brierlab
from brierlab.packs.pack import pack_names
from brierlab.packs.replies import PROSPECTIVE
from brierlab.record.lessons import lessons_for
from brierlab.research.lookup import pin_recipes
from support.paper_loop import ladder


def play(loop, days, rng, daily=20):
    venues = loop.venues
    for _ in range(days):
        chances = {}
        for number in range(daily):
            price = rng.randrange(35, 66) / 100
            chance = round(price + rng.choice((-0.3, 0.3)), 2)
            venue = "polymarket" if number % 4 else "kalshi"
            deadline = venues.now + timedelta(hours=12)
            market = venues.add(venue, price, rules=f"hint={chance}", deadline=deadline)
            chances[market.id] = chance
        loop.tick()
        venues.now += timedelta(hours=11)
        for market_id, chance in chances.items():
            venues.resolve(venues.markets[market_id], float(rng.random() < chance))
        loop.tick(12, mode="light")


def test_scan_bet_settle_refresh_optimize_promote(loop):
    home, rng = {"workspace": loop.workspace}, random.Random(0)
    loop.settings(daily_model_usd=5.0)
    loop.write("config/limits.toml", {"max_new_per_tick": 20})
    timid = ladder("paid", min_edge=0.2, kelly=0.003)
    loop.promote(timid)
    play(loop, 21, rng)

    pack = brierlab.refresh_pack(**home)
    replies = pack.replies("paid")
    assert (pack.size, pack.split_method) == (420, "time")
    assert set(replies["provenance"]) == {PROSPECTIVE} and set(replies["cost_usd"]) == {0.01}
    assert all(snapshot.book for snapshot in pack.snapshots([0, 419]))
    live = brierlab.live.score(**home).views["genome"].iloc[0]
    again = brierlab.backtest(timid, pack, "all", **home).to_dict()
    assert again["bets"] == live["bets"] > 50
    assert again["net_usd"] == pytest.approx(live["net_usd"], abs=0.02)  # fees are rounded live
    opt = pack.columns("question")["question"].iloc[pack.rows("opt")]
    lessons = lessons_for(loop.workspace, pack)
    assert lessons and all(lesson.split("'")[1] in set(opt) for lesson in lessons)

    run = brierlab.optimize(pack, trials=10, **home)
    assert run.improved and run.beats_market
    assert brierlab.promote(run.champion, **home).data["basis"] == "verdict"
    play(loop, 4, rng)
    assert loop.entries("bet")[-1]["genome"] == run.champion.id

    newer = brierlab.refresh_pack(**home)
    splits = newer.columns("split")["split"]
    assert set(splits[420:]) == {"transfer"}
    assert set(splits.iloc[pack.rows("transfer")]) == {"held-out"}
    with pytest.raises(brierlab.InputError, match="Nothing that live-2 lacks"):
        brierlab.refresh_pack(**home)
    grades = brierlab.live.retro(True, now=loop.venues.now, **home).grades
    assert [grade.grade for grade in grades] == ["keep", "keep"]
    assert brierlab.verify_journal(**home).ok


@pytest.mark.slow
def test_the_review_promotes_over_a_pinned_champion_whose_budget_ran_short(loop):
    loop.settings(daily_model_usd=0.36)
    loop.promote(pin_recipes(loop.workspace, ladder("paid", kelly=0.0)))
    play(loop, 7, random.Random(1), daily=40)
    result = brierlab.live.review(clock=loop.venues.clock, workspace=loop.workspace)
    assert result.data["promoted"] == brierlab.promoted(loop.workspace).id, result
    again = brierlab.live.review(clock=loop.venues.clock, workspace=loop.workspace)
    assert again.data["promoted"] is None


@pytest.mark.slow
def test_reviews_of_a_large_record_keep_to_recent_weeks_and_leave_few_packs(loop, monkeypatch):
    monkeypatch.setattr("brierlab.workflows.review_packs.MOST_SNAPSHOTS", 150)
    monkeypatch.setattr("brierlab.workflows.review_packs.RECENT", timedelta(days=8))
    home, rng, promoted = {"workspace": loop.workspace}, random.Random(1), []
    loop.promote(ladder("hint", kelly=0.0))
    for _ in range(4):
        play(loop, 6, rng, daily=30)
        promoted.append(brierlab.live.review(clock=loop.venues.clock, **home).data["promoted"])
    assert promoted[0] and not all(promoted[:3])
    made = [entry.data["pack"] for entry in loop.workspace.journal().read(["refresh"])]
    assert pack_names(loop.workspace) == [*compress(made[:3], promoted), made[3]]
    assert 180 < brierlab.load_pack(made[3], **home).size <= 8 * 30
    assert not brierlab.validate(**home).failed
