"""Two accounts at one venue, practice money, and what `live doctor` finds out beforehand."""

import pytest

from brierlab import InputError
from brierlab.record.real_book import real_record
from brierlab.report.site import Site
from brierlab_live.checkup import doctor
from brierlab_live.real import spend
from brierlab_live.real.comments import post_comment
from brierlab_live.real.config import real_config
from brierlab_live.real.halt import halt
from support.desk import Desk


@pytest.fixture
def kalshi(workspace, venues, monkeypatch):
    return Desk(workspace, venues, monkeypatch, "kalshi")


@pytest.fixture
def demo(kalshi, monkeypatch):
    """The same desk, on the demo exchange until `go_real`."""
    from support.kalshi_exchange import KalshiDemoExchange

    kalshi.use("kalshi", KalshiDemoExchange(kalshi.venues, monkeypatch))
    return kalshi


def go_real(desk, monkeypatch):
    from support.kalshi_exchange import KalshiExchange

    desk.use("kalshi", KalshiExchange(desk.venues, monkeypatch))


def rehearse(desk, market):
    key = f"{market.venue}:{market.id}"
    return doctor(rehearse=key, clock=desk.venues.clock, workspace=desk.workspace)


def test_practice_money_is_in_no_real_total_and_moves_no_real_cap(demo, monkeypatch):
    won, held = demo.market(), demo.market()
    demo.bought(won), demo.bought(held)
    assert "of practice money" in demo.end(won, 1.0)
    record = real_record(workspace=demo.workspace)
    assert record.summary()["venues"] == {} and record.to_pandas().empty
    assert repr(record).startswith("Practice money on kalshi") and "Real on" not in repr(record)
    assert "Real orders" not in Site(demo.workspace, served=True).page("positions.html")
    go_real(demo, monkeypatch)
    demo.configure(max_open=1, max_daily_usd=6.0, max_daily_loss_usd=1.0)
    demo.bought(lost := demo.market())
    demo.end(lost, 0.0)
    assert "max_daily_loss_usd" in demo.send(demo.paper(demo.market()))
    assert demo.totals()["net_usd"] == pytest.approx(demo.exchange.cash() - 1000, abs=0.01)
    demo.assert_true_record()


def test_one_account_neither_answers_for_another_nor_sells_its_shares(demo, monkeypatch):
    sale = demo.paper_sale(demo.bought(demo.market()))
    go_real(demo, monkeypatch)
    assert "belongs to the account kalshi:demo" in demo.sell(sale)
    demo.exchange.fail_next_order("lost")
    demo.send(demo.paper(demo.market()))
    demo.configure(kalshi={"enabled": True, "exchange": "demo"})
    assert "belongs to the account kalshi:real" in demo.recover()
    demo.configure()
    assert "bought" in demo.settle() and len(demo.exchange.received) == 1


def test_an_unknown_practice_order_stops_only_practice_orders(demo, monkeypatch):
    demo.exchange.fail_next_order("lost")
    demo.send(demo.paper(demo.market()))
    assert "is unknown" in rehearse(demo, demo.market()).problem
    assert len(demo.exchange.received) == 1
    go_real(demo, monkeypatch)
    assert "unknown" not in demo.settle() + demo.send(demo.paper(demo.market()))
    assert demo.totals()["fills"] == 1 and not demo.reconcile().failed
    assert "switch kalshi:demo on" in repr(found := demo.doctor()) and found.obstacle is None


def test_practice_shares_settle_on_a_market_that_only_the_demo_has(demo):
    market = demo.market()
    demo.exchange.own[market.id] = market
    del demo.venues.markets[market.id]
    received = demo.exchange.received
    demo.exchange.fail_next_order("lost")
    assert rehearse(demo, market).failed and "bought" in demo.settle()
    demo.venues.resolve(market, 1.0)
    demo.exchange.pay_out(market)
    assert f"paid ${received[0].shares:.2f} of practice money" in demo.settle()


def test_leaving_pearl_keeps_its_positions_under_the_caps_and_out_of_the_new_audit(
    pearl, monkeypatch
):
    pytest.importorskip("polymarket")
    from support.polymarket_exchange import PolymarketExchange

    pearl.bought(old := pearl.market())
    for_mechs, direct = pearl.tables["pearl"], PolymarketExchange(pearl.venues, monkeypatch)
    direct.balance -= 800
    pearl.use("polymarket", direct)
    pearl.configure(pearl=for_mechs)
    with pytest.raises(InputError, match=r"\[pearl\] and \[polymarket\] both trade"):
        real_config(pearl.workspace)
    pearl.configure(pearl=for_mechs | {"orders": False}, max_open=2)
    pearl.wait(minutes=1)
    assert "other side" in pearl.send(pearl.paper(old, "no"))
    pearl.bought(pearl.market())
    assert "max_open" in pearl.send(pearl.paper(pearl.market()))
    accounts = [(one["broker"], one["open"]) for one in pearl.record()["accounts"]]
    assert accounts == [("pearl", 1), ("polymarket", 1)] and pearl.totals()["open"] == 2


def test_a_settlement_that_paid_otherwise_is_taken_from_the_broker(kalshi):
    kalshi.bought(market := kalshi.market())
    kalshi.resolve(market, 1.0)
    kalshi.settle()
    market.payout = 0.5
    kalshi.exchange.pay_out(market)
    assert "not as recorded" in kalshi.doctor().obstacle
    kalshi.reconcile(), kalshi.settle()
    assert kalshi.totals()["net_usd"] == pytest.approx(kalshi.exchange.cash() - 1000, abs=0.01)
    assert kalshi.doctor().obstacle is None


def test_a_rehearsal_is_recorded_as_practice_and_obeys_the_caps_and_a_halt(demo):
    market = demo.market(tags=("weather",))
    assert not rehearse(demo, market).failed and not rehearse(demo, market).failed
    statuses = [row["status"] for row in demo.record()["practice_orders"]]
    assert statuses == ["closed", "sold"] * 2 and demo.record()["venues"] == {}
    demo.configure(max_daily_usd=2.0)
    assert "max_daily_usd" in rehearse(demo, market).problem
    demo.configure()
    halt(workspace=demo.workspace)
    assert "halted" in rehearse(demo, market).problem and len(demo.exchange.received) == 4


def test_a_switch_to_real_money_during_a_rehearsal_sends_nothing(demo, monkeypatch):
    place, practice = spend.place_order, demo.exchange

    def switched(*arguments, **options):
        go_real(demo, monkeypatch)
        return place(*arguments, **options)

    monkeypatch.setattr(spend, "place_order", switched)
    assert "only to a practice account" in rehearse(demo, demo.market()).problem
    assert not demo.exchange.received and not practice.received


@pytest.mark.parametrize(("market", "said"), [("KX1", "VENUE:ID"), ("kalshy:KX1", "not a venue")])
def test_a_rehearsal_needs_a_venue_and_an_id(workspace, market, said):
    with pytest.raises(InputError, match=said):
        doctor(rehearse=market, workspace=workspace)


def test_the_command_rehearses(pearl, cli):
    pearl.configure(max_bet_usd=1.0)
    key = f"polymarket:{pearl.market().id}"
    assert "raise max_bet_usd" in cli("live", "doctor", "--rehearse", key, fails=True)
    pearl.configure()
    assert cli("live", "doctor", "--rehearse", key)["previewed"]["shares"] == 11.62


def test_the_doctor_warns_that_pearl_refuses_default_orders(pearl):
    pearl.market()
    assert "warn" not in repr(pearl.doctor())
    pearl.configure(max_bet_usd=1.0)
    assert "over 0.20 is refused" in repr(found := pearl.doctor()) and found.obstacle is None


@pytest.mark.parametrize("command", ["quote", "positions"])
def test_the_doctor_fails_a_pearl_that_lacks_a_command(pearl, command):
    pearl.market()
    pearl.exchange.brokers.lacks.add(command)
    [check] = [one for one in pearl.doctor().checks if one.name == "pearl"]
    assert check.state == "fail" and command in check.detail


def test_a_win_that_pearl_cannot_redeem_is_reported_until_it_is(pearl):
    pearl.bought(market := pearl.market())
    pearl.exchange.brokers.unredeemable.add(market.assets[0])

    def reports():
        return pearl.settle(), repr(pearl.doctor()), repr(real_record(workspace=pearl.workspace))

    pearl.end(market, 1.0)
    assert all("has not redeemed" in said for said in reports())
    pearl.exchange.brokers.unredeemable.clear()
    assert not any("has not redeemed" in said for said in reports())


def test_what_pearl_leaves_resting_is_cancelled(pearl):
    pearl.exchange.fail_next_order("partial")
    pearl.send(pearl.paper(pearl.market()))
    assert pearl.exchange.brokers.steps[-1] == "cancel"


def test_a_comment_that_manifold_forbids_is_a_plain_refusal(trader, brokers):
    trader.configure(comments=1)
    market, brokers.faults["comment"] = trader.venues.add("manifold"), "refused"
    posted = post_comment(trader.real(), market.id, "First")
    assert posted.status == "refused" and "403" in posted.detail
    assert post_comment(trader.real(), market.id, "Second").status == "posted"
