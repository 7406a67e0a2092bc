import itertools
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brierlab.venues.books import make_book, quote_from_book, walk
from brierlab.venues.manifold import pool_book
from brierlab.venues.registry import charged_fee, scheduled_rate
from brierlab_strategy.records import Quote


@pytest.mark.parametrize(
    "asks", list(itertools.permutations([(0.99, 1000), (0.55, 10), (0.52, 10)]))
)
def test_fifteen_shares_cost_the_same_in_any_order(asks):
    assert walk(make_book([], asks), "yes", shares=15).stake_usd == pytest.approx(7.95)


def test_no_is_bought_from_the_bids():
    book = make_book([(0.5, 100), (0.6, 10)], [])
    assert walk(book, "no", stake_usd=9).levels == ((0.4, 10), (0.5, 10))


def test_a_quote_averages_the_stake_and_reports_what_each_side_can_take():
    book = make_book([(0.38, 5)], [(0.4, 10), (0.6, 100)])
    assert quote_from_book(book, 10) == Quote(0.39, 0.38, 0.5, 10.0, 3.1)


@pytest.mark.parametrize(
    ("bids", "asks"),
    [
        ([(0.01, 9)], [(0.99, 9)]),
        ([(0.4, 9)], []),
        ([], []),
        ([(0.0, 9)], [(0.01, 9)]),
        ([(0.4, 9)], [(0.41, 0)]),
        ([(0.6, 9)], [(0.5, 9)]),
        ([(0.4, 9)], [(float("nan"), 9)]),
    ],
)
def test_a_wide_one_sided_or_crossed_book_has_no_quote(bids, asks):
    assert quote_from_book(make_book(bids, asks), 10) is None


def test_the_pool_example_buys_its_54_shares():
    book = pool_book(300, 150, 0.6)
    assert 54.15 < walk(book, "yes", stake_usd=25).shares <= 54.2989
    assert quote_from_book(book, 25).price == pytest.approx(3 / 7, abs=1e-6)


@settings(derandomize=True, deadline=None)
@given(st.floats(100, 5000), st.floats(100, 5000), st.floats(0.2, 0.8), st.floats(1, 25))
def test_a_pools_book_is_just_short_of_its_invariant(yes, no, weight, stake):
    for side, own, other, p in (("yes", yes, no, weight), ("no", no, yes, 1 - weight)):
        k = own**p * other ** (1 - p)
        exact = own + stake - (k / (other + stake) ** (1 - p)) ** (1 / p)
        shares = walk(pool_book(yes, no, weight), side, stake_usd=stake).shares
        assert exact * 0.98 < shares < exact * 1.0001


@pytest.mark.parametrize(
    ("venue", "shares", "price", "rate", "fee"),
    [
        ("polymarket", 25, 0.13, 0.05, 0.14137),
        ("polymarket", 100, 0.5, 0.07, 1.75),
        ("kalshi", 100, 0.5, 0.07, 1.75),
        ("kalshi", 10, 0.27, 0.07, 0.138),
        ("manifold", 10, 0.27, 0.0, 0.0),
    ],
)
def test_each_venue_rounds_its_own_way(venue, shares, price, rate, fee):
    assert charged_fee(venue, shares, price, rate) == fee


@pytest.mark.parametrize(
    ("venue", "category", "day", "rate"),
    [
        ("polymarket", "politics", "2026-03-29", 0.0),
        ("polymarket", "politics", "2026-03-30", 0.04),
        ("polymarket", "sports", "2026-07-09", 0.03),
        ("polymarket", "sports", "2026-07-10", 0.05),
        ("polymarket", "crypto", "2026-08-01", 0.07),
        ("polymarket", "geopolitics", "2026-08-01", 0.0),
        ("polymarket", "knitting", "2026-08-01", 0.05),
        ("Kalshi", "sports", "2026-08-01", 0.07),
        ("", "geopolitics", "2020-01-01", 0.05),
    ],
)
def test_the_schedule_follows_the_date_and_unknown_is_never_free(venue, category, day, rate):
    assert scheduled_rate(venue, category, datetime.fromisoformat(day).replace(tzinfo=UTC)) == rate
