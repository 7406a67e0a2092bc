"""On every broker: twins that outlive their paper bets, and twins that leave without us."""

import pytest

from brierlab.record.real_book import real_record
from brierlab.report.site import Site
from brierlab_live.real.halt import halt, resume
from brierlab_live.status_report import status
from support.contract import EXCHANGES
from support.desk import Desk


@pytest.fixture(params=EXCHANGES)
def desk(request, workspace, venues, monkeypatch):
    return Desk(workspace, venues, monkeypatch, request.param)


@pytest.fixture
def kalshi(workspace, venues, monkeypatch):
    return Desk(workspace, venues, monkeypatch, "kalshi")


@pytest.fixture
def manifold(workspace, venues, monkeypatch):
    return Desk(workspace, venues, monkeypatch, "manifold")


def sales(desk):
    return [one for one in desk.exchange.received if one.action == "sell"]


def status_of(desk):
    return status(now=desk.venues.now, workspace=desk.workspace)


def test_a_later_tick_sells_what_a_halt_a_refusal_and_a_partial_fill_left(desk):
    desk.paper_sale(desk.bought(market := desk.market(0.4)))
    desk.exchange.set_rules(market, 0.01, 0.01)
    halt(workspace=desk.workspace)
    assert "try again" in desk.sell() and "halted" in desk.sell()
    assert desk.record()["refusals"] == status_of(desk).unsold_twins["to_be_sold"] == 1
    resume(workspace=desk.workspace)
    said = ""
    for fault in ("refused", "partial"):
        desk.exchange.fail_next_order(fault)
        said = desk.sell() + desk.recover()
    assert f"{desk.exchange.held(market, 'yes'):.2f} shares are still held" in said
    desk.wait(hours=23)
    assert "sold" in desk.sell() and desk.sell() == ""
    assert desk.exchange.held(market, "yes") < 0.01 and desk.totals()["open"] == 0
    assert [one.limit for one in sales(desk)] == [sales(desk)[0].limit] * 3
    desk.assert_true_record()


def test_a_lost_reply_strands_no_other_twin_and_sells_no_half_twice(desk):
    markets = desk.market(0.4), desk.market(0.4)
    for market in markets:
        desk.paper_sale(desk.bought(market), fraction=0.5)
    before = desk.exchange.held(markets[0], "yes")
    desk.exchange.fail_next_order("lost")
    assert "is unknown" in desk.sell() and len(sales(desk)) == 1
    desk.sell(), desk.sell()
    assert len(sales(desk)) == 2
    for market in markets:
        assert desk.exchange.held(market, "yes") == pytest.approx(before / 2, abs=0.02)


def test_a_twin_under_the_minimum_is_asked_for_once(desk):
    desk.exchange.set_rules(market := desk.market(0.4), 0.01, 5)
    bet = desk.bought(market)
    assert "held to settlement" in desk.sell(desk.paper_sale(bet, fraction=0.05))
    asked = len(desk.venues.requests)
    assert desk.sell() == "" and len(desk.venues.requests) == asked
    assert "1 real twin outlived its paper bet, and is held to settlement" in repr(status_of(desk))
    assert "sold" in desk.sell(desk.paper_sale(bet)) and "outlived" not in repr(status_of(desk))


def test_a_price_under_the_limit_is_journalled_once_and_given_up_after_a_day(kalshi):
    kalshi.paper_sale(kalshi.bought(market := kalshi.market(0.4)))
    for price in (0.3, 0.2, 0.25):
        kalshi.venues.move(market, price)
        assert "under the limit" in kalshi.sell()
    kalshi.wait(hours=24, minutes=1)
    kalshi.venues.move(market, 0.4)
    assert kalshi.sell() == "" and kalshi.record()["refusals"] == 1
    assert status_of(kalshi).unsold_twins == {"to_be_sold": 0, "held_to_settlement": 1}


def test_a_venue_that_keeps_refusing_is_asked_hourly(manifold):
    manifold.paper_sale(manifold.bought(manifold.market()))
    for _ in range(8):
        manifold.exchange.fail_next_order("refused")
        manifold.sell()
        manifold.wait(minutes=15)
    assert manifold.totals()["sale_orders"] == 4


def test_a_twin_sold_by_hand_frees_its_slot_and_is_neither_sold_again_nor_paid(desk):
    desk.configure(max_open=1)
    bet, exchange = desk.bought(market := desk.market(0.4)), desk.exchange
    cost = 1000 - exchange.cash()
    exchange.sell_by_hand(market, exchange.held(market, "yes"))
    priced = desk.broker in ("kalshi", "manifold")
    net = exchange.cash() - 1000 if priced else -cost
    assert ("for nothing" in repr(desk.reconcile(mine=True))) != priced
    book = real_record(workspace=desk.workspace).book
    assert book.lost_usd(desk.venues.now.date()) == pytest.approx(-net, abs=1e-4)
    desk.wait(minutes=1)
    exchange.buy_by_hand(market, 20)
    desk.reconcile(mine=True)
    assert desk.sell(desk.paper_sale(bet)) == "" and not sales(desk)
    desk.bought(desk.market())
    assert "paid" not in desk.end(market, 1.0)
    assert desk.totals()["net_usd"] == pytest.approx(net, abs=1e-4)
    assert desk.totals()["sale_orders"] == 0 and desk.doctor().obstacle is None


def test_the_owners_shares_go_first_and_the_rest_of_the_twin_is_still_sold(desk):
    bet, exchange = desk.bought(market := desk.market(0.4)), desk.exchange
    twin = exchange.held(market, "yes")
    exchange.buy_by_hand(market, 6)
    desk.reconcile(mine=True)
    desk.wait(minutes=1)
    exchange.sell_by_hand(market, exchange.held(market, "yes") - twin + 3)
    assert "3.00 shares leave the twin" in repr(desk.reconcile())
    assert not desk.reconcile().lines
    desk.sell(desk.paper_sale(bet))
    assert sales(desk)[-1].shares == pytest.approx(twin - 3, abs=0.011)
    assert desk.totals()["open"] == 0 and desk.doctor().obstacle is None


@pytest.mark.parametrize("sold", [4, 11.62, 20])
def test_a_sale_by_hand_that_is_seen_only_after_the_payout_takes_it_back(kalshi, sold):
    kalshi.bought(market := kalshi.market(0.4))
    cost = 1000 - kalshi.exchange.cash()
    kalshi.exchange.sell_by_hand(market, sold)
    assert "paid $11.62" in kalshi.end(market, 1.0)
    kalshi.reconcile(mine=True), kalshi.settle()
    ours = min(sold, 11.62)
    net = ours * (0.39 - 0.07 * 0.39 * 0.61) + (11.62 - ours) - cost
    assert kalshi.totals()["net_usd"] == pytest.approx(net, abs=0.01)
    assert kalshi.doctor().obstacle is None


def test_buying_the_other_side_on_manifold_sells_the_twin(manifold):
    manifold.bought(market := manifold.market(0.4))
    held = manifold.exchange.held(market, "yes")
    body = {"contractId": market.id, "outcome": "NO", "limitProb": 0.01, "amount": 3}
    paired = manifold.exchange.brokers.bet_on_pool(body)["shares"]
    assert f"{paired:.2f} shares leave" in repr(manifold.reconcile())
    manifold.end(market, 1.0)
    assert 0 < paired < held
    assert manifold.totals()["net_usd"] == pytest.approx(manifold.exchange.cash() - 1000, abs=1e-4)


def test_the_page_shows_what_a_sale_brought_in_and_a_lifted_block_is_history(kalshi):
    kalshi.paper_sale(kalshi.bought(market := kalshi.market(0.4)))
    kalshi.exchange.sell_by_hand(market, 2)
    assert "live reconcile" in kalshi.sell() and "live reconcile" in repr(status_of(kalshi))
    kalshi.reconcile(), kalshi.sell()
    assert "live reconcile" not in repr(status_of(kalshi))
    page = Site(kalshi.workspace, served=True).page("positions.html")
    assert "Sell YES<small>9.62 shares" in page and "outside brierlab" in page
    assert f"${sales(kalshi)[0].cash:.2f}<small>received" in page


@pytest.mark.parametrize(("cash", "said"), [(19.0, "no order"), (20.0, "only one order")])
def test_the_doctor_warns_of_too_little_cash(manifold, cash, said):
    manifold.exchange.brokers.mana = cash
    assert said in repr(found := manifold.doctor()) and found.obstacle is None


def test_the_doctor_warns_that_small_manifold_twins_may_not_sell(manifold):
    assert "warn" not in repr(manifold.doctor())
    manifold.configure(max_bet_usd=1.0)
    assert "at no price over 0.50" in repr(manifold.doctor())


def test_an_old_unknown_result_is_not_said_to_be_fillable(kalshi):
    kalshi.venues.tamper("/kalshi/portfolio/fills", lambda body: body | {"fills": []})
    kalshi.send(kalshi.paper(kalshi.market()))
    assert "could yet fill" in repr(kalshi.reconcile())
    assert "has not yet listed its final result" in kalshi.recover()
