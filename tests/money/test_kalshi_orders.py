"""Kalshi's broker against the loopback exchange: what is sent, what it costs, what is found."""

import json
import random
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from brierlab.journal.real import Activity, Intent, Order
from brierlab.venues.kalshi_fees import order_fee
from brierlab_live.real.broker import Stop, TooSmall
from brierlab_strategy.records import Level
from support.kalshi_exchange import KalshiDemoExchange, KalshiExchange
from support.kalshi_exchange_engine import CENT, Fees, Rejected
from support.venue_schemas import SPECS, Spec
from support.venues import Reply

TAPERED = [
    {"start": "0.0000", "end": "0.1000", "step": "0.0010"},
    {"start": "0.1000", "end": "0.9000", "step": "0.0100"},
    {"start": "0.9000", "end": "1.0000", "step": "0.0010"},
]


@pytest.fixture
def exchange(venues, monkeypatch):
    return KalshiExchange(venues, monkeypatch)


@pytest.fixture
def broker(exchange, workspace):
    return exchange.broker(workspace)


@pytest.fixture
def market(venues):
    """YES is bid 0.39 and asked 0.41."""
    return venues.add("kalshi", 0.40)


def order(market, side="yes", limit=0.43, *, sell=0.0, stake=1.0) -> Order:
    return Order(
        venue="kalshi", market_id=market.id, paper_id="", genome="", category="", event_id="",
        question="", side=side, token_id=None, stake_usd=0.0 if sell else stake, limit_price=limit,
        paper_price=limit, fee_rate=0.07, volume_usd=None, action="sell" if sell else "buy",
        shares=sell,
    )  # fmt: skip


def previewed(broker, wanted: Order, name="order-1") -> Intent:
    seen = broker.preview(wanted)
    sent = replace(
        wanted, stake_usd=seen.stake_usd, shares=seen.shares, limit_price=seen.limit_price
    )
    return Intent(
        id=name, purpose="order", market_id=sent.market_id, max_cost_usd=sent.max_cost_usd,
        order=sent, **vars(broker.owner),
    )  # fmt: skip


def trade(broker, wanted: Order, name="order-1"):
    return broker.send_order(previewed(broker, wanted, name))


def posted(venues):
    return [request.json for request in venues.requests if request.method == "POST"]


@pytest.mark.parametrize(
    ("side", "limits", "count", "wire", "cost", "proceeds"),
    [
        # 2.32 × 0.41 = 0.9512, and a fee of 0.039285; 2.32 × 0.39 = 0.9048, less 0.038635.
        ("yes", (0.43, 0.37), 2.32, [("bid", "0.4300"), ("ask", "0.3700")], 0.9905, 0.8661),
        # 1.58 × 0.61 = 0.9638, and a fee of 0.026312; 1.58 × 0.59 = 0.9322, less 0.026755.
        ("no", (0.63, 0.57), 1.58, [("ask", "0.3700"), ("bid", "0.4300")], 0.9902, 0.9054),
    ],
)
def test_a_dollar_goes_in_and_out(
    broker, exchange, market, side, limits, count, wire, cost, proceeds
):
    bought = trade(broker, order(market, side, limits[0]))
    assert (bought.shares, bought.cost_usd, exchange.held(market, side)) == (count, cost, count)
    sold = trade(broker, order(market, side, limits[1], sell=count), "order-2")
    assert (sold.shares, sold.proceeds_usd, sold.cost_usd) == (count, proceeds, 0)
    assert broker.cash_usd() == pytest.approx(1000 - cost + proceeds, abs=1e-9)
    bodies = posted(exchange.venues)
    assert [(body["side"], body["price"]) for body in bodies] == wire
    assert [body["reduce_only"] for body in bodies] == [False, True]
    assert {body["time_in_force"] for body in bodies} == {"immediate_or_cancel"}


def test_previews_equal_what_the_exchange_then_charges(broker, exchange, venues):
    rng = random.Random(7)
    for turn in range(12):
        market = venues.add("kalshi", fee_rate=rng.choice([0.035, 0.07]))
        market.raw["price_ranges"] = [{"start": "0", "end": "1", "step": "0.001"}]
        mid, side = rng.randrange(50, 950), rng.choice(["yes", "no"])
        market.bids, market.asks = (
            [((mid + way * n) / 1000, rng.randrange(30, 200) / 100) for n in range(1, 6)]
            for way in (-1, 1)
        )
        own = (mid if side == "yes" else 1000 - mid) / 1000
        for wanted in (
            order(market, side, own + 0.004, stake=3),
            order(market, side, 0.01, sell=9),
        ):
            seen, cash = broker.preview(wanted), exchange.cash()
            done = trade(broker, wanted, f"{wanted.action}-{turn}")
            worth = seen.shares * seen.price * (-1 if wanted.action == "buy" else 1)
            assert done.shares == seen.shares
            assert exchange.cash() - cash == pytest.approx(worth - seen.fee_usd, abs=1e-8)
            assert exchange.cash() - cash == pytest.approx(done.proceeds_usd - done.cost_usd)


def test_fees_equal_those_of_real_fills(shared_data):
    for fill in json.loads((shared_data / "venues/kalshi/fee_vectors.json").read_text()):
        count, price = Decimal(fill["count_fp"]), Decimal(fill["yes_price_dollars"])
        rate = 0.035 if fill["series"].startswith("KXMLB") else 0.07
        ours = order_fee([Level(float(price), float(count))], rate, sale=False)
        assert ours == float(fill["fee_cost"]) == float(Fees(rate).on(count, price, -count * price))


def test_the_exchange_rounds_as_in_kalshis_worked_example():
    assert Fees(0.07, CENT).on(Decimal(1), Decimal("0.055"), Decimal("-0.055")) == Decimal("0.005")


@pytest.mark.parametrize(
    ("price", "side", "asked", "limit", "sent"),
    [
        (0.05, "yes", 0.0678, 0.067, "0.0670"),
        (0.05, "yes", 0.1078, 0.10, "0.1000"),
        (0.40, "yes", 0.4378, 0.43, "0.4300"),
        (0.40, "no", 0.6378, 0.63, "0.3700"),
        (0.08, "no", 0.9378, 0.937, "0.0630"),
    ],
)
def test_a_limit_moves_onto_the_tick_of_its_range(broker, venues, price, side, asked, limit, sent):
    market = venues.add("kalshi", price, raw={"price_ranges": TAPERED})
    intent = previewed(broker, order(market, side, asked))
    assert intent.order.limit_price == limit and broker.send_order(intent).filled
    assert posted(venues)[0]["price"] == sent


def test_a_market_of_whole_contracts_gets_whole_ones(broker, exchange, market):
    exchange.set_rules(market, 0.01, 1)
    assert trade(broker, order(market)).shares == 2
    with pytest.raises(TooSmall, match="smallest order is 1"):
        broker.preview(order(market, limit=0.3, sell=0.5))
    del market.raw["fractional_trading_enabled"]
    assert "only whole contracts" in trade(broker, order(market), "order-2").reason


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"price": 0.5}, "now 0.5100, over the limit of 0.43"),
        ({"asks": []}, "Nobody is selling YES"),
        ({"fee_rate": 0.14}, "fee rate is now 0.14"),
        ({"fee_type": "flat"}, "cannot be worked out"),
        ({"raw": {"status": "inactive"}}, "not trading"),
        ({"raw": {"exchange_index": 3}}, r"\(number 3\) has \$0.00"),
        ({"raw": {"settlement_bounds_type": "floor"}}, "not a plain market"),
        ({"raw": {"price_ranges": []}}, "unreadable at market.price_ranges"),
        ({"raw": {"price_ranges": TAPERED[2:]}}, "takes no price"),
    ],
)
def test_a_preview_says_why_there_can_be_no_order(broker, market, changes, words):
    vars(market).update(changes)
    with pytest.raises(Stop, match=words):
        broker.preview(order(market))


def test_a_purchase_never_sells_and_a_sale_never_buys(broker, exchange, market):
    exchange.buy_by_hand(market, 3)
    with pytest.raises(Stop, match="3 contracts of the other side"):
        broker.preview(order(market, "no", 0.63))
    with pytest.raises(Stop, match="holds no NO"):
        broker.preview(order(market, "no", 0.5, sell=1))
    intent = previewed(broker, order(market, limit=0.37, sell=3))
    exchange.buy_by_hand(market, 2, "ask")
    assert broker.send_order(intent).shares == 1 and exchange.held(market, "no") == 0


def test_the_demo_is_previewed_on_its_own_books(venues, workspace, monkeypatch, market):
    demo = KalshiDemoExchange(venues, monkeypatch)
    broker = demo.broker(workspace)
    assert (broker.account, broker.practice) == ("demo", True) and "practice" in broker.health()
    demo.own[market.id] = None
    with pytest.raises(Stop, match=r"demo exchange does not list this market.*prices of its own"):
        broker.preview(order(market))
    demo.own[market.id] = replace(market, price=0.35)
    assert broker.preview(order(market)).price == 0.36 and trade(broker, order(market)).filled
    assert {request.path.split("/")[1] for request in venues.requests} == {"kalshi-demo"}


def test_a_price_that_jumps_after_the_preview_costs_nothing(broker, exchange, market):
    intent, market.price = previewed(broker, order(market)), 0.94
    outcome = broker.send_order(intent)
    assert not outcome.filled and exchange.cash() == 1000 and broker.find(intent, False) == outcome


@pytest.mark.parametrize("status", [307, 400, 401, 403, 404, 408, 409, 410, 422, 429, 500, 503])
def test_only_a_published_rejection_counts_as_unfilled(exchange, workspace, market, status):
    broker, venues = exchange.broker(workspace, attempts=3), exchange.venues
    venues.route("POST", ".*", lambda _: Reply(status, {"error": {"code": "novel\x1b[2J"}}))
    if status in (400, 401, 403, 404, 409, 410, 429):
        outcome = trade(broker, order(market))
        assert not outcome.filled and f"{status} (novel?[2J)" in outcome.reason
    else:
        with pytest.raises(Stop, match=f"answered {status}"):
            trade(broker, order(market))
    assert len(posted(venues)) == 1


def test_a_repeat_gets_the_first_orders_result(broker, exchange, market):
    intent = previewed(broker, order(market))
    assert broker.send_order(intent) == broker.send_order(intent)
    assert [seen.shares for seen in exchange.received] == [2.32, 0]
    exchange.account.remembers_ids = False
    broker.send_order(intent)
    with pytest.raises(Stop, match="not certain"):
        broker.find(intent, True)


def test_a_fill_is_unknown_while_the_lists_lag(broker, exchange, market):
    exchange.hidden = {"orders", "fills"}
    intent = previewed(broker, order(market))
    assert broker.send_order(intent) is None and broker.find(intent, False) is None
    exchange.hidden = {"fills"}
    assert broker.find(intent, True) is None
    exchange.hidden = set()
    assert broker.find(intent, False).cost_usd == 0.9905


def test_a_sale_waits_for_a_new_position_to_be_listed(broker, exchange, market):
    trade(broker, order(market))
    stale = iter([{"market_positions": []}])
    exchange.venues.route("GET", "/kalshi/portfolio/positions", lambda _: next(stale, None))
    assert broker.preview(order(market, limit=0.37, sell=2.32)).shares == 2.32


@pytest.mark.parametrize("archived", [False, True])
def test_a_lost_reply_is_found_among_pages_of_other_orders(broker, exchange, market, archived):
    venues, market.depth = exchange.venues, 1
    intent = previewed(broker, order(market))
    exchange.fail_next_order("lost")
    with pytest.raises(Stop, match="did not answer"):
        broker.send_order(intent)
    for _ in range(5):
        exchange.buy_by_hand(market, 1)
    venues.page_size = 2
    if archived:
        exchange.cutoff = venues.now + timedelta(days=1)
    found = broker.find(intent, False)
    assert (found.shares, -found.cost_usd) == (2.32, exchange.received[0].cash)
    never_sent = replace(intent, id="order-2")
    assert broker.find(never_sent, False) is None and not broker.find(never_sent, True).filled
    venues.repeat_pages = True
    with pytest.raises(OSError, match="incomplete"):
        broker.find(never_sent, True)


def test_a_statement_adds_up_to_the_cash_and_the_positions(broker, exchange, venues):
    rng, markets = random.Random(3), [venues.add("kalshi", p) for p in (0.2, 0.4, 0.7)]
    for _ in range(30):
        venues.now += timedelta(hours=rng.choice([0, 1]))
        size, side = rng.randrange(1, 900) / 100, rng.choice(["bid", "ask"])
        exchange.buy_by_hand(rng.choice(markets), size, side)
    venues.resolve(markets[0], 0.37)
    exchange.pay_out(markets[0])
    venues.page_size, exchange.cutoff = 7, venues.now - timedelta(hours=5)
    lines = broker.statement(None, [])
    assert len({one.reference for one in lines}) == len(lines) > 31
    assert sum(one.proceeds_usd - one.cost_usd for one in lines) == pytest.approx(
        exchange.cash() - 1000, abs=1e-4
    )
    for market in markets[1:]:
        held = exchange.held(market, "yes") + exchange.held(market, "no")
        assert sum(one.shares for one in lines if one.market_id == market.id) == pytest.approx(held)
    assert {one.market_id for one in lines if one.open} == {one.id for one in markets[1:]}
    for hours in (2, 9):
        since = venues.now - timedelta(hours=hours)
        assert {one for one in lines if one.at >= since} <= set(broker.statement(since, []))


def test_a_statement_has_an_old_position_and_what_became_of_it(broker, exchange, market):
    venues, bought = exchange.venues, trade(broker, order(market))
    held = [Activity(venue="kalshi", market_id=market.id, reference=bought.reference)]

    def lines():
        venues.now += timedelta(days=1)
        return [(o.shares, o.proceeds_usd, o.open) for o in broker.statement(venues.now, held)]

    exchange.cutoff = venues.now + timedelta(hours=1)
    assert lines() == [(2.32, 0, True)] and broker.statement(venues.now, []) == []
    exchange.account.positions[market.id] -= 1
    assert lines() == [(2.32, 0, True), (-1, 0, False)]
    exchange.account.positions[market.id] += 1
    venues.resolve(market, 1.0)
    exchange.pay_out(market)
    assert lines() == [(2.32, 0, False), (2.32, 2.32, False)]
    exchange.cutoff = venues.now
    assert lines() == [(2.32, 0, False)]


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"price": "0.4350"}, "invalid_price"),
        ({"price": "1.0000"}, "invalid_price"),
        ({"price": 0.43}, "invalid_order"),
        ({"count": "1.005"}, "invalid_order"),
        ({"count": "0.00"}, "invalid_order_size"),
        ({"count": "2400.00"}, "insufficient_balance"),
        ({"client_order_id": "an id"}, "invalid_parameters"),
        ({"reduce_only": True, "time_in_force": "fill_or_kill"}, "invalid_order"),
    ],
)
def test_the_exchange_enforces_the_published_rules(broker, exchange, market, changes, code):
    trade(broker, order(market))
    good = posted(exchange.venues)[0] | {"client_order_id": "new"}
    with pytest.raises(Rejected) as rejected:
        exchange.account.place(market, good | changes)
    assert rejected.value.code == code and exchange.account.place(market, good)


def test_requests_and_replies_follow_kalshis_schema(broker, exchange, market, shared_data):
    spec, venues, replies = Spec(shared_data / "venues" / SPECS["kalshi"]), exchange.venues, []
    answer = venues._server.answer
    venues._server.answer = lambda request: replies.append(answer(request)) or replies[-1]
    for name, wanted in {
        "a": order(market, "no", 0.63),
        "b": order(market, "no", 0.5, sell=1),
    }.items():
        intent = previewed(broker, wanted, name)
        assert broker.send_order(intent) == broker.find(intent, True)
    assert broker.statement(venues.now, []) and broker.health()
    unpublished = set()
    for request, reply in zip(venues.requests, replies, strict=True):
        path, body = request.path.removeprefix("/kalshi"), getattr(reply, "body", reply)
        if found := spec.operation(request.method, path):
            assert not [*spec.request_faults(found[1], request), *spec.reply_faults(found[1], body)]
        else:
            unpublished.add(path)
    # That copy of the schema leaves these out.
    assert unpublished <= {
        "/account/limits", "/historical/fills", "/portfolio/positions", "/portfolio/settlements",
    }  # fmt: skip
    declared = spec.document["components"]["schemas"]["CreateOrderV2Request"]["properties"]
    assert posted(venues)[0].keys() <= declared.keys()
