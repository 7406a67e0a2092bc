import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

import brierlab
from brierlab.record.book import open_book
from support.paper_loop import VENUES, ladder, open_bets
from support.venues import Reply


def cash(loop):
    return loop.status().accounts[0]["cash_usd"]


def test_with_nothing_promoted_a_tick_locks_snapshots_and_bets_nothing(loop, venues):
    for venue in VENUES:
        venues.add(venue, comments=["I think so"])
    result = loop.tick()
    snapshots = {seen["snapshot"]["venue"]: seen["snapshot"] for seen in loop.entries("snapshot")}
    assert (result.tick.forecasts, result.placed, result.problems) == (3, [], [])
    assert all(s["book"]["asks"] and s["rules"] and s["category"] for s in snapshots.values())
    assert snapshots["polymarket"]["earlier_price"] == 0.4
    assert snapshots["manifold"]["evidence"][0]["text"] == "I think so"


def test_a_fill_walks_the_book_and_pays_the_venues_rounded_fee(loop, venues):
    loop.promote(ladder("hint"))
    book = {"bids": [(0.5, 100)], "asks": [(0.99, 1000), (0.55, 10), (0.52, 10)]}
    for venue in ("polymarket", "kalshi"):
        venues.add(venue, 0.51, rules="hint=0.9", **book)
    bets = {bet.venue: bet for bet in loop.tick().placed}
    # $5.20 buys the ten at 0.52, and $4.80 buys 8.7273 at 0.55.
    assert bets["kalshi"].shares == pytest.approx(18.727273)
    assert bets["polymarket"].fee_usd == pytest.approx(0.1248 + 0.108)
    assert bets["kalshi"].fee_usd == pytest.approx(0.1748 + 0.1512)  # 0.17472 is rounded up
    assert cash(loop) == pytest.approx(1000 - 20 - 0.2328 - 0.326)


def test_a_fill_never_overdraws(loop, venues):
    loop.write("config/limits.toml", {"max_daily_usd": 5.0})
    loop.promote(ladder("hint"))
    venues.add("kalshi", 0.2, rules="hint=0.9", bids=[(0.19, 9)], asks=[(0.2, 25), (0.6, 100)])
    (bet,) = loop.tick().placed
    assert 4.95 < bet.stake_usd + bet.fee_usd <= 5.0


@pytest.mark.parametrize(("payout", "paid"), [(1.0, 50.0), (0.0, 0.0), (0.5, 25.0)])
def test_a_bet_settles_once_at_the_payout(loop, venues, payout, paid):
    loop.promote(ladder("hint"))
    market = venues.add(price=0.19, rules="hint=0.6", fee_rate=0.0)
    loop.tick()
    venues.resolve(market, payout)
    assert [loop.tick().tick.settled for _ in range(2)] == [1, 0]
    assert cash(loop) == pytest.approx(990 + paid)
    scored = brierlab.live.score(workspace=loop.workspace).views["genome"].iloc[0]
    assert (scored["scored"], scored["net_usd"]) == (payout != 0.5, pytest.approx(paid - 10))


def test_a_void_market_returns_the_stake(loop, venues):
    loop.promote(ladder("hint"))
    market = venues.add("manifold", rules="hint=0.9")
    assert loop.tick().placed
    venues.resolve(market, None)
    loop.tick()
    assert cash(loop) == 1000


def test_a_price_is_never_a_label(loop, venues):
    loop.promote(ladder("hint"))
    market = venues.add(rules="hint=0.1")
    loop.tick()
    venues.move(market, 0.0005)
    venues.halt(market)
    assert loop.tick().tick.settled == 0
    assert loop.status().accounts[0]["open"] == 1


@pytest.mark.parametrize(
    ("labels", "bought"), [(("Spurs", "Hawks"), "Hawks"), (("No", "Yes"), "No")]
)
def test_a_side_is_bound_to_its_label(loop, venues, labels, bought):
    loop.promote(ladder("hint"))
    market = venues.add(rules="hint=0.1", labels=labels)
    (bet,) = loop.tick().placed
    venues.resolve(market, 0.0)
    loop.tick()
    assert (bet.label, bet.ask) == (bought, pytest.approx(0.61))
    assert loop.entries("settle")[0]["net_usd"] > 0


def test_a_reopened_market_is_corrected_and_can_settle_the_other_way(loop, venues):
    loop.promote(ladder("hint"))
    market = venues.add(price=0.19, rules="hint=0.6", fee_rate=0.0)
    other = venues.add()
    loop.tick()
    venues.now += timedelta(minutes=5)
    venues.resolve(market, 1.0)
    loop.tick()
    old = brierlab.refresh_pack(workspace=loop.workspace)

    venues.reopen(market)
    loop.tick()
    assert (cash(loop), len(open_bets(loop.workspace))) == (990, 1)
    venues.resolve(market, 0.0)
    venues.resolve(other, 1.0)
    loop.tick()

    assert (cash(loop), len(loop.entries("correction"))) == (990, 1)
    with open_book(loop.workspace) as book:
        assert [settle.paid_usd for settle in book.settles()] == [0]
    new = brierlab.refresh_pack(workspace=loop.workspace)
    assert brierlab.load_pack(old.name, workspace=loop.workspace).hash == old.hash
    assert list(old.columns("payout")["payout"]) == [1]
    assert list(new.columns("payout")["payout"]) == [0, 1]


def test_a_market_that_paid_a_bet_is_still_corrected_weeks_later(loop, venues):
    loop.promote(ladder("hint"))
    market = venues.add(rules="hint=0.9")
    loop.tick()
    venues.resolve(market, 1.0)
    loop.tick()
    loop.tick(24 * 28)
    venues.reopen(market)
    loop.tick()
    assert loop.status().accounts[0]["open"] == loop.status().gate.standings[0].open_bets == 1


def test_a_venue_that_is_down_is_an_outage_and_stops_nothing_else(loop, venues):
    loop.promote(ladder("hint"))
    held = venues.add("kalshi", rules="hint=0.9")
    loop.tick()
    venues.resolve(held, 1.0)
    venues.down.add("kalshi")
    venues.add(rules="hint=0.9")
    venues.add(rules="hint=0.9", raw={"outcomes": "{oops"})
    result = loop.tick()
    assert (result.tick.bets, result.tick.settled, result.tick.funnel["malformed"]) == (1, 0, 1)
    assert ("kalshi", "settling") in {(o["venue"], o["during"]) for o in loop.entries("outage")}
    venues.down.clear()
    assert loop.tick().tick.settled == 1


def test_the_funnel_says_what_each_filter_dropped(loop, venues):
    loop.settings(max_markets=2)
    now = venues.now
    venues.add(question="Bitcoin Up or Down - August 1, 3PM ET")
    venues.add(volume=10.0)
    venues.add("manifold", traders=2)
    venues.add(spread=0.2)
    venues.add(deadline=now + timedelta(minutes=90))
    venues.add(starts_at=now - timedelta(minutes=10), tags=("sports",))
    for _ in range(3):
        venues.add()
    dropped = ("banned", "volume", "traders", "spread", "horizon", "started", "over_limit")
    assert loop.tick().tick.funnel == {"listed": 9, **dict.fromkeys(dropped, 1), "screened": 2}


def test_a_market_is_forecast_again_only_after_a_day_or_a_move(loop, venues):
    still, moving = venues.add(), venues.add()
    assert loop.tick().tick.forecasts == 2
    venues.move(moving, 0.47)
    assert loop.tick().tick.forecasts == 0
    venues.move(moving, 0.48)
    assert loop.tick().tick.forecasts == 1
    assert loop.tick(22).tick.forecasts == 1
    last = [(seen["snapshot"]["market_id"], seen["why"]) for seen in loop.entries("snapshot")[2:]]
    assert last == [(moving.id, "moved"), (still.id, "scan")]


def test_a_light_tick_revisits_held_and_watched_markets_and_scans_nothing(loop, venues):
    loop.promote(ladder("hint"))
    held, passed = venues.add(rules="hint=0.9"), venues.add()
    loop.tick()
    watched = venues.add(volume=1.0)
    venues.add()
    loop.discovery(watch=[{"market": f"polymarket:{watched.id}"}])
    loop.settings(pacing=[{"light_hours": [2]}])
    for market in (held, passed):
        venues.move(market, 0.6)
    assert loop.tick().tick.mode == "light"
    revisited = {
        seen["snapshot"]["market_id"]: seen["why"] for seen in loop.entries("snapshot")[2:]
    }
    assert revisited == {held.id: "moved", watched.id: "watched"}
    assert loop.status().positions[0]["mark"] == 0.6


@pytest.mark.parametrize(
    ("bids", "skipped"), [([(0.99, 50)], "no_edge"), ([], "no_fresh_book")], ids=["dear", "gone"]
)
def test_the_edge_is_rechecked_on_a_fresh_book(loop, venues, bids, skipped):
    loop.promote(ladder("hint"))
    market = venues.add(price=0.83, rules="hint=0.97")
    # The price path is fetched between the scan's book and the fresh one.
    venues.route("GET", "/data/.*", lambda _: venues.move(market, 0.99, bids, [(0.999, 50)]))
    assert loop.tick().placed == []
    (forecast,) = loop.entries("forecast")
    assert (forecast["probability"], forecast["skipped"]) == (0.97, skipped)


def test_a_market_without_history_is_still_traded(loop, venues):
    loop.promote(ladder("hint"))
    venues.add(rules="hint=0.9")
    venues.route("GET", "/data/.*", lambda _: Reply(500, "no"))
    result = loop.tick()
    assert (result.tick.bets, [problem["during"] for problem in result.problems]) == (
        1,
        ["history"],
    )


def test_challengers_share_the_tick_and_the_answers_but_not_the_bankroll(loop, venues):
    loop.settings(daily_model_usd=1.0)
    loop.promote(ladder("paid"))
    timid = ladder("paid", min_edge=0.3)
    brierlab.live.challenge(timid, workspace=loop.workspace)
    venues.add(rules="hint=0.9")
    venues.add(rules="hint=0.55")
    assert loop.tick().tick.spent_usd == pytest.approx(0.02)
    books = [(a["role"], a["bets"], a["research_usd"]) for a in loop.status().accounts]
    assert books == [("champion", 2, 0.02), ("challenger", 1, 0.02)]

    brierlab.live.challenge(timid, stop=True, workspace=loop.workspace)
    assert loop.tick().tick.challengers == ()


def test_a_halt_stops_ticks(loop, venues):
    venues.add()
    brierlab.live.halt(workspace=loop.workspace)
    assert loop.tick().to_dict()["halted"] and not venues.requests


def test_real_needs_the_switch(loop, venues):
    with pytest.raises(brierlab.InputError, match=r"real\.toml"):
        loop.tick(real=True)


def test_two_ticks_started_at_once_place_each_bet_once(loop, venues):
    venues.now = datetime.now(UTC)
    loop.promote(ladder("hint"))
    for venue in VENUES * 2:
        venues.add(venue, rules="hint=0.9")
    command = [sys.executable, "-m", "brierlab", "live", "tick"]
    ticks = [subprocess.Popen(command, cwd=loop.workspace.root) for _ in range(2)]
    assert [tick.wait() for tick in ticks] == [0, 0]
    assert sorted(bet["market_id"] for bet in loop.entries("bet")) == sorted(venues.markets)


def test_status_imports_nothing_heavy_and_counts_missed_ticks(loop, venues):
    loop.promote(ladder("hint"))
    venues.add(rules="hint=0.9")
    loop.tick()
    loop.tick(4)
    venues.now += timedelta(hours=2)
    assert loop.status().missed_ticks == 3 + 1

    command = [sys.executable, "-X", "importtime", "-m", "brierlab", "live", "status"]
    done = subprocess.run(command, cwd=loop.workspace.root, capture_output=True, text=True)
    imported = {line.rpartition("| ")[2].strip() for line in done.stderr.splitlines()}
    assert "Real-money gate: 0 of 1" in done.stdout
    assert not imported & {"numpy", "pandas", "httpx2", "duckdb"}


def test_a_query_with_priority_fills_the_tick_first_from_its_categories(loop, venues):
    loop.settings(max_markets=1)
    sports = {"venue": "manifold", "categories": ["sports"], "priority": 1}
    loop.discovery(query=[{"venue": "polymarket"}, sports])
    venues.add()
    venues.add("manifold")
    wanted = venues.add("manifold", tags=("sports",))
    assert loop.tick().tick.funnel["category"] == 1
    assert [forecast["market_id"] for forecast in loop.entries("forecast")] == [wanted.id]
