"""Orders through the real SDK, against a simulated exchange that checks them for itself."""

import json
from dataclasses import replace
from decimal import Decimal

import pytest

pytest.importorskip("polymarket")

from brierlab_live.real.broker import Stop
from brierlab_live.real.polymarket_fills import fee_usd
from brierlab_strategy.records import Level
from support.polymarket_desk import CTF_ID, V2_ID, Desk
from support.polymarket_exchange_signatures import CTF, NEG_RISK, PROTOCOL_V2
from support.venues import Reply


@pytest.fixture
def desk(workspace, venues, monkeypatch):
    return Desk(workspace, venues, monkeypatch)


def test_each_kind_of_market_is_bought_and_sold_at_its_own_contract(desk):
    exchange = desk.exchange
    for market_id, contract in ((CTF_ID, CTF), (CTF_ID + 1, NEG_RISK), (V2_ID, PROTOCOL_V2)):
        asks, bids = [(0.41, 10), (0.42, 100)], [(0.39, 4), (0.38, 100)]
        market = desk.venues.add(id=str(market_id), asks=asks, bids=bids)
        exchange.rules[market.id].neg_risk, exchange.approved = contract == NEG_RISK, {contract}
        bought = desk.trade(market, stake_usd=8.3, limit_price=0.43)
        # 10 at 0.41 and 10 at 0.42, with fees of 0.12095 and 0.1218.
        assert (bought.shares, bought.cost_usd) == (20, 8.54275)
        sold = desk.trade(market, action="sell", shares=20, limit_price=0.375)
        # 4 at 0.39 and 16 at 0.38, less fees of 0.04758 and 0.18848.
        assert (sold.shares, sold.proceeds_usd) == (20, 7.40394)
        assert [(one.limit, one.cash) for one in exchange.received[-2:]] == [
            (0.43, -8.54275),
            (0.38, 7.40394),
        ]
    assert [intent.before["order_hash"] for intent in desk.intents] == list(exchange.orders)


def test_the_limit_is_on_each_tick_and_holds_when_the_price_jumps(desk):
    ticks = {0.1: 0.3, 0.01: 0.32, 0.005: 0.325, 0.0025: 0.3275, 0.001: 0.327, 0.0001: 0.3279}
    for tick, limit in ticks.items():
        market = desk.venues.add(asks=[(0.3, 100)])
        desk.exchange.set_rules(market, tick, 5)
        intent = desk.intend(market, limit_price=0.32799)
        desk.venues.move(market, 0.9, asks=[(round(limit + 0.0001, 4), 100)])
        outcome = desk.broker.send_order(intent)
        assert desk.exchange.received[-1].limit == intent.order.limit_price == limit
        assert not outcome.filled and "no orders found to match" in outcome.reason
    assert desk.exchange.cash() == 1000


def test_a_stake_that_a_coarse_tick_cannot_hold_to_its_limit_is_trimmed_or_refused(desk):
    market = desk.venues.add(asks=[(0.7, 100)])
    desk.exchange.set_rules(market, 0.1, 5)
    with pytest.raises(Stop, match=r"raise max_bet_usd to 1\.1"):
        desk.intend(market, limit_price=0.7)
    assert desk.trade(market, stake_usd=1.1, limit_price=0.7).filled
    assert 1 < desk.intents[-1].order.stake_usd <= 1.1


def test_a_dollar_buys_under_the_usual_minimum_but_nothing_else_goes_under_one(desk):
    market = desk.venues.add(price=0.4)
    assert desk.trade(market, side="no", limit_price=0.62).shares == pytest.approx(1 / 0.61)
    with pytest.raises(Stop, match=r"5 shares, so 1.63 cannot be sold.*max_bet_usd"):
        desk.intend(market, side="no", action="sell", shares=1 / 0.61, limit_price=0.5)
    desk.exchange.set_rules(market, 0.01, 15)
    with pytest.raises(Stop, match=r"15 shares, or \$6.45.*raise max_bet_usd"):
        desk.intend(market, stake_usd=6.44, limit_price=0.43)
    assert desk.trade(market, stake_usd=6.45, limit_price=0.43).filled
    desk.venues.move(market, 0.4, bids=[(0.39, 14)], asks=[(0.41, 2)])
    with pytest.raises(Stop, match=r"Only \$0.82 can be bought"):
        desk.intend(market, limit_price=0.43)
    with pytest.raises(Stop, match="Only 14 shares can be sold"):
        desk.intend(market, action="sell", shares=15, limit_price=0.38)
    assert len(desk.exchange.received) == 2


def test_a_fee_that_could_pass_the_most_cost_is_refused(desk):
    market = desk.venues.add(price=0.4, fee_rate=0.07)
    with pytest.raises(Stop, match=r"rate 0\.07 and exponent 1, can be more than the 0\.05"):
        desk.intend(market)
    market.fee_rate, desk.exchange.rules[market.id].fee_exponent = 0.01, 0
    with pytest.raises(Stop, match="exponent 0"):
        desk.intend(market)
    market.fee_rate, desk.exchange.rules[market.id].fee_exponent = 0.2, 2
    intent = desk.intend(market)
    desk.venues.move(market, 0.02)  # where a dollar buys the most shares
    cost_usd = desk.broker.send_order(intent).cost_usd
    assert 1 < cost_usd == -desk.exchange.received[0].cash <= intent.max_cost_usd


def test_fees_are_those_that_the_chain_charged(shared_data):
    fills = json.loads((shared_data / "venues/polymarket/fee_vectors.json").read_text())
    for fill in fills:
        shares = int(
            fill["taker_amount_filled" if fill["side"] == "BUY" else "maker_amount_filled"]
        )
        level = Level(float(fill["price"]), shares / 1e6)
        assert fee_usd([level], float(fill["fee_rate"]), 1) == int(fill["fee"]) / 1e6
    assert len(fills) == 21


def test_a_match_is_unknown_until_the_chain_confirms_or_fails_it(desk):
    exchange, market = desk.exchange, desk.venues.add(price=0.4)
    for stage, end in (("MATCHED", "FAILED"), ("RETRYING", "CONFIRMED"), ("MINED", "CONFIRMED")):
        exchange.settles_as, intent, cash = stage, desk.intend(market), exchange.cash()
        with pytest.raises(Stop, match="has not confirmed"):
            desk.broker.send_order(intent)
        assert desk.broker.find(intent, settled=False) is None
        with pytest.raises(Stop, match=stage.lower()):
            desk.broker.find(intent, settled=True)
        exchange.settle(end)
        outcome = desk.broker.find(intent, settled=False)
        assert outcome.filled == (end == "CONFIRMED") != ("failed" in outcome.reason)
        assert outcome.cost_usd == pytest.approx(cash - exchange.cash(), abs=1e-9)


def test_a_delayed_order_is_unknown_until_it_is_matched_or_cancelled(desk):
    desk.exchange.delays = True
    for price, filled in ((0.4, True), (0.6, False)):
        intent = desk.intend(market := desk.venues.add(price=0.4))
        with pytest.raises(Stop, match="matching delay"):
            desk.broker.send_order(intent)
        with pytest.raises(Stop, match="matching delay"):
            desk.broker.find(intent, settled=True)
        desk.venues.move(market, price)
        desk.exchange.release()
        assert desk.broker.find(intent, settled=False).filled == filled


def test_a_lost_reply_is_settled_by_the_hash_whichever_record_lags(desk):
    exchange, market = desk.exchange, desk.venues.add(price=0.4)
    desk.trade(market)  # just like the next, but for its hash
    unsent, intent = desk.intend(market, side="no", limit_price=0.62), desk.intend(market)
    exchange.fail_next_order("lost")
    for said in ("did not answer", "only once"):
        with pytest.raises(Stop, match=said):
            desk.broker.send_order(intent)
    restarted, trade = desk.open(), exchange.trades.pop()
    with pytest.raises(Stop, match="not listed all of its trades"):
        restarted.find(intent, settled=True)
    exchange.orders.clear()
    with pytest.raises(Stop, match=r"changed by \+2\.44 shares"):
        restarted.find(intent, settled=True)
    exchange.trades.append(trade)
    desk.venues.page_size = 1
    assert restarted.find(intent, settled=False).cost_usd == -exchange.received[1].cash
    assert restarted.find(unsent, settled=False) is None
    assert not restarted.find(unsent, settled=True).filled and len(exchange.received) == 2
    exchange.use_key("next session")
    with pytest.raises(Stop, match="Put that key back"):
        desk.open().find(intent, settled=True)


def test_only_a_reply_that_proves_it_is_a_refusal(desk):
    def plain(message, **more):
        empty = dict.fromkeys(("orderID", "status", "makingAmount", "takingAmount"), "")
        return Reply(200, empty | {"success": True, "errorMsg": message} | more)

    market = desk.venues.add(price=0.4)
    region = "Trading restricted in your region, please refer to available regions - https://x.test"
    for reply, reason in (
        (Reply(403, {"error": region}), "Polymarket takes no such order from where this machine"),
        (Reply(400, {"error": "address in closed only mode"}), "closed only mode"),
        (Reply(503, {"error": "Trading is currently cancel-only."}), "cancel-only"),
        (plain("not enough balance / allowance"), "not enough balance"),
    ):
        desk.exchange.next_reply = reply
        outcome = desk.trade(market)
        assert not outcome.filled and reason in outcome.reason and "regions" not in outcome.reason
    for reply in (
        Reply(400, {"error": "order 0x1 is invalid. Duplicated."}),
        Reply(400, {"error": "order match delayed due to market conditions"}),
        Reply(425, ""), Reply(429, ""), Reply(503, "upstream reset"), Reply(200, "[" * 200_000),
        plain("", status="unmatched", orderID="0x1"), plain("something new"),
    ):  # fmt: skip
        desk.exchange.next_reply = reply
        with pytest.raises(Stop):
            desk.trade(market)
    assert len(desk.exchange.received) == 12


def test_the_exchange_refuses_what_the_real_one_would(desk):
    """Otherwise the tests above would show nothing."""
    market = desk.venues.add(id=str(CTF_ID), asks=[(0.41, 4)])
    account, asset, rules = desk.broker._account, market.assets[0], desk.exchange.rules[market.id]
    good = account.sign_purchase(asset, 1.0, 0.43)

    def refuses(signed, words):
        with pytest.raises(Stop, match=words):
            account.send_signed(signed)

    refuses(replace(good, taker_amount=good.taker_amount - 100), "invalid signature")
    refuses(replace(account.sign_purchase(asset, 2.0, 0.43), order_type="FOK"), "fully filled")
    refuses(account.sign_purchase(asset, 0.99, 0.43), "min size: 1")
    refuses(account.sign_sale(asset, 4.99, 0.3), "lower than the minimum: 5")
    refuses(account.sign_sale(asset, 5.0, 0.3), "not enough balance")
    rules.neg_risk = True
    refuses(good, "invalid signature")
    rules.neg_risk, rules.tick = False, Decimal("0.1")
    refuses(good, "max accuracy")
    refuses(account.sign_purchase(asset, 1.29, 0.43), "tick size")
    rules.tick = Decimal("0.01")
    assert account.send_signed(good).ok
    refuses(good, "Duplicated")
