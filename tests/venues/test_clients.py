"""One suite for all three clients, over HTTP."""

from datetime import UTC, datetime, timedelta

import pytest

from brierlab import InputError
from brierlab.core.http import Outage
from brierlab.venues.books import quote_from_book
from brierlab.venues.registry import VENUES, open_venue
from brierlab.venues.types import Query
from brierlab_strategy import decide
from brierlab_strategy.genome import Genes
from brierlab_strategy.limits import Limits
from brierlab_strategy.records import Quote, Resolution
from support.venues import HANG_UP, Reply

DAY, HOUR = timedelta(days=1), timedelta(hours=1)


@pytest.fixture(params=list(VENUES))
def client(request, venues, workspace):
    return open_venue(workspace, request.param)


def ids(scan):
    return [listing.market_id for listing in scan.listings]


def listing_of(client, market):
    return client.lookup([market.id])[market.id]


def test_a_listing_has_what_the_filters_need(client, venues):
    market = venues.add(client.name, 0.3, question="Rain?", tags=("weather",), volume=1234)
    assert ids(client.scan(Query(), venues.now)) == [market.id]
    listing = listing_of(client, market)
    assert (listing.question, listing.rules, listing.price) == ("Rain?", market.rules, 0.3)
    assert (listing.created_at, listing.deadline) == (market.created_at, market.deadline)
    assert [tag.lower() for tag in listing.tags] == ["weather"]
    assert listing.volume_usd == 1234 and listing.url.startswith("https://")
    expected = {"polymarket": (0.05, 0.02), "kalshi": (0.07, 0.02), "manifold": (0, 0)}
    assert (listing.fee_rate, listing.spread) == expected[client.name]


def test_every_part_of_a_query_changes_the_scan(client, venues):
    now = venues.now
    big = venues.add(client.name, volume=900, deadline=now + 40 * DAY, question="Fed cuts rates?")
    new = venues.add(client.name, volume=500, created_at=now - HOUR, tags=("crypto",))
    soon = venues.add(client.name, volume=100, deadline=now + DAY)
    venues.resolve(venues.add(client.name), 1.0)

    def found(**query):
        return ids(client.scan(Query(**query), now))

    assert found() == [big.id, new.id, soon.id]
    assert found(order="newest", limit=1) == [new.id]
    assert found(order="closing", limit=1) == [soon.id]
    assert found(min_volume_usd=600) == found(text="rates fed") == [big.id]
    assert found(max_days=10) == [new.id, soon.id]
    assert found(tag=new.series if client.name == "kalshi" else "crypto") == [new.id]


def test_capped_pages_give_all_250_markets(client, venues):
    markets = [venues.add(client.name) for _ in range(250)]
    venues.page_size = 100
    scan = client.scan(Query(), venues.now)
    assert sorted(ids(scan)) == sorted(market.id for market in markets)
    assert scan.incomplete is None
    venues.page_size = 30
    assert len(client.resolutions(ids(scan))) == len(client.books(scan.listings)) == 250


def test_a_repeated_page_is_loudly_incomplete(client, venues):
    for _ in range(250):
        venues.add(client.name)
    venues.page_size, venues.repeat_pages = 100, True
    scan = client.scan(Query(), venues.now)
    assert len(set(ids(scan))) == len(scan.listings) == 100
    assert "incomplete" in scan.incomplete


def test_a_scan_that_runs_out_of_pages_says_so(client, venues, workspace):
    for _ in range(5):
        venues.add(client.name)
    venues.page_size = 2
    venues.configure(workspace, max_pages=2)
    scan = open_venue(workspace, client.name).scan(Query(), venues.now)
    assert len(scan.listings) == 4 and "max_pages" in scan.incomplete


@pytest.mark.parametrize(
    "damage",
    [
        {"endDate": "soon", "close_time": "soon", "closeTime": "soon"},
        {"bestBid": "NaN", "yes_bid_dollars": "NaN", "probability": float("nan")},
        {"outcomes": "[", "event_ticker": None, "question": {"a": 1}},
        {"bestAsk": 55, "yes_ask_dollars": "55", "probability": 55},
    ],
)
def test_a_malformed_market_is_skipped_and_counted(client, venues, damage):
    bad, good = venues.add(client.name, raw=damage), venues.add(client.name)
    scan = client.scan(Query(), venues.now)
    assert (ids(scan), scan.malformed) == ([good.id], 1)
    assert list(client.resolutions([bad.id, good.id, "unknown"])) == [good.id]


def test_half_an_emoji_in_a_title_can_still_be_stored(client, venues):
    market = venues.add(client.name, question="Rain \ud83c")
    assert listing_of(client, market).question.encode() == b"Rain ?"


@pytest.mark.parametrize(
    "reply", [Reply(503, "down"), Reply(200, "<html>"), Reply(403, "blocked"), {}, HANG_UP]
)
def test_a_venue_that_is_down_is_an_outage_and_never_nothing(client, venues, reply):
    markets = [venues.add(client.name) for _ in range(2)]
    listings = client.scan(Query(), venues.now).listings
    for method in ("GET", "POST"):
        venues.route(method, ".*", lambda request: reply)
    for call in (
        lambda: client.scan(Query(), venues.now),
        lambda: client.resolutions(market.id for market in markets),
        lambda: client.books(listings),
        lambda: client.history(listings[0], venues.now - DAY, venues.now),
    ):
        with pytest.raises(Outage):
            call()


def test_books_are_fresh_and_a_resolved_market_has_no_quote(client, venues):
    moved, resolved = venues.add(client.name, 0.83), venues.add(client.name)
    listings = client.scan(Query(), venues.now).listings
    venues.move(moved, 0.97)
    venues.resolve(resolved, 0.0)
    quotes = {key: quote_from_book(book, 10) for key, book in client.books(listings).items()}
    assert quotes[moved.id].price == pytest.approx(0.97, abs=1e-6)
    assert quotes[moved.id].bid < 0.97 < quotes[moved.id].ask
    assert quotes.get(resolved.id) is None


@pytest.mark.parametrize("payout", [0.0, 0.5, 1.0])
def test_a_resolution_is_reported_and_withdrawn_when_reopened(client, venues, payout):
    market = venues.add(client.name)
    venues.resolve(market, payout)
    assert client.resolutions([market.id]) == {
        market.id: Resolution("resolved", payout, venues.now)
    }
    venues.reopen(market)
    assert client.resolutions([market.id]) == {market.id: Resolution("pending")}


def test_a_price_is_never_a_label(client, venues):
    market = venues.add(client.name, 0.0005)
    venues.halt(market)
    assert client.resolutions([market.id]) == {market.id: Resolution("pending")}


def test_history_stops_at_the_decision_and_never_holds_the_payout(client, venues):
    decision = datetime(2026, 8, 2, tzinfo=UTC)
    history = [(decision - 20 * DAY, 0.3), (decision - 20 * HOUR, 0.4), (decision + 4 * HOUR, 0.95)]
    market = venues.add(client.name, history=history)
    venues.resolve(market, 1.0, decision + DAY)
    path = client.history(listing_of(client, market), decision - 30 * DAY, decision)
    assert [point.price for point in path] == [0.3, 0.4]
    assert 18 * HOUR <= decision - path[-1].at <= 20 * HOUR


def test_a_price_from_a_period_that_ends_after_the_cut_is_not_known_yet(client, venues):
    cut = venues.now + timedelta(minutes=30)
    history = [(venues.now - DAY, 0.4), (cut + timedelta(minutes=10), 0.95)]
    listing = listing_of(client, venues.add(client.name, history=history))
    assert [point.price for point in client.history(listing, cut - 2 * DAY, cut)] == [0.4]


@pytest.mark.parametrize("name", ["polymarket", "kalshi"])
def test_a_game_under_way_is_not_traded(venues, workspace, name):
    game = venues.add(name, starts_at=venues.now - HOUR, tags=("sports",))
    listing = listing_of(open_venue(workspace, name), game)
    assert (listing.starts_at, listing.deadline) == (venues.now - HOUR, venues.now + 7 * DAY)
    for now, side in ((venues.now, 0), (venues.now - 2 * HOUR, 1)):
        snapshot = listing.snapshot(now, Quote(0.4, 0.39, 0.41), "sports")
        assert decide.offer(Genes(), snapshot, 0.9, Limits()).side == side


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize(
    ("labels", "expected"), [(("No", "Yes"), ("Yes", "No")), (("Spurs", "Hawks"),) * 2]
)
def test_polymarket_binds_everything_to_the_label(venues, workspace, version, labels, expected):
    client = open_venue(workspace, "polymarket")
    market = venues.add("polymarket", 0.2, labels=labels, version=version)
    (listing,) = client.scan(Query(), venues.now).listings
    assert (listing.labels, listing.asset_ids) == (expected, market.assets)
    assert (listing.bid, listing.price, listing.ask) == (0.19, 0.2, 0.21)
    assert quote_from_book(client.books([listing])[market.id], 10).price == 0.2
    assert client.history(listing, venues.now - 3 * DAY, venues.now)[-1].price == 0.2
    venues.resolve(market, 1.0)
    assert client.resolutions([market.id])[market.id].payout == 1.0


@pytest.mark.parametrize(
    ("raw", "rate"),
    [
        ({"feesEnabled": False, "feeSchedule": None}, 0.0),
        ({"feesEnabled": True, "feeSchedule": None}, 0.05),
        ({"feesEnabled": None, "feeSchedule": None, "takerBaseFee": 1000}, 0.05),
        ({"feeSchedule": {"rate": 0.25, "exponent": 2}}, 0.0625),
    ],
)
def test_polymarket_is_free_only_when_it_says_so(venues, workspace, raw, rate):
    market = venues.add("polymarket", raw=raw)
    assert listing_of(open_venue(workspace, "polymarket"), market).fee_rate == rate


def test_kalshi_reads_the_archive_and_the_series_fee(venues, workspace):
    client = open_venue(workspace, "kalshi")
    market = venues.add("kalshi", archived=True, fee_rate=0.035)
    venues.resolve(market, 0.0)
    listing = listing_of(client, market)
    assert listing.fee_rate == 0.035
    assert client.resolutions([market.id])[market.id].payout == 0.0
    assert client.history(listing, venues.now - 3 * DAY, venues.now)[-1].price == 0.4


def test_kalshi_waits_for_a_determined_market_to_be_final(venues, workspace):
    market = venues.add("kalshi", raw={"status": "determined", "result": "yes"})
    assert open_venue(workspace, "kalshi").resolutions([market.id])[market.id].status == "pending"


def test_kalshi_fetches_books_singly_if_the_batch_route_wants_a_key(venues, workspace):
    client = open_venue(workspace, "kalshi")
    markets = [venues.add("kalshi") for _ in range(3)]
    venues.route("GET", "/kalshi/markets/orderbooks", lambda request: Reply(401, {}))
    books = client.books(client.scan(Query(), venues.now).listings)
    assert [books[market.id].asks[0].price for market in markets] == [0.41] * 3


def test_one_failing_manifold_market_does_not_hold_up_the_rest(venues, workspace):
    broken, void = venues.add("manifold"), venues.add("manifold")
    venues.resolve(void, None)
    venues.route("GET", f"/manifold/market/{broken.id}", lambda request: Reply(500, "oops"))
    client = open_venue(workspace, "manifold")
    assert client.resolutions([broken.id, void.id]) == {
        void.id: Resolution("void", None, venues.now)
    }
    with pytest.raises(Outage):
        client.resolutions([broken.id])


def test_manifold_history_pages_through_every_bet(venues, workspace):
    start = venues.now - 60 * DAY
    market = venues.add("manifold", history=[(start + i * HOUR, 0.3) for i in range(1, 1201)])
    client = open_venue(workspace, "manifold")
    assert len(client.history(listing_of(client, market), start, venues.now)) == 1200


def test_manifold_comments_are_evidence_stamped_with_their_fetch(venues, workspace):
    hidden = {"id": "x", "createdTime": 1, "text": "spam", "hidden": True}
    market = venues.add("manifold", comments=["Polls moved.", hidden, {"content": 3}])
    client = open_venue(workspace, "manifold")
    (comment,) = client.comments(listing_of(client, market), venues.now)
    assert (comment.text, comment.fetched_at) == ("Polls moved.", venues.now)
    assert comment.published_at == market.created_at


def test_an_unknown_venue_is_named(workspace):
    with pytest.raises(InputError, match="Did you mean 'kalshi'"):
        open_venue(workspace, "kalshy")
