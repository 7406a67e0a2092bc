"""What every broker must do, judged by its simulated exchange's own record."""

import logging
from decimal import Decimal
from functools import partial

import pytest

from brierlab.gates.halt import is_halted
from brierlab.record.real_book import real_record
from brierlab.report.site import Site
from brierlab_live.checkup import doctor
from brierlab_live.real.config import BROKERS_BY_NAME
from brierlab_live.real.halt import halt, resume
from support.contract import EXCHANGES
from support.desk import Desk
from support.killer import Killer

ACTIONS = pytest.mark.parametrize("action", ["buy", "sell"])


@pytest.fixture(params=EXCHANGES)
def desk(request, workspace, venues, monkeypatch):
    return Desk(workspace, venues, monkeypatch, request.param)


def ready(desk, action, market, side="yes"):
    """What sends that order. Before a sale there is the purchase."""
    if action == "buy":
        return partial(desk.send, desk.paper(market, side))
    return partial(desk.sell, desk.paper_sale(desk.bought(market, side)))


def sent(desk, action, market):
    return [o for o in desk.exchange.received if (o.action, o.market_id) == (action, market.id)]


def after_the_preview(desk, monkeypatch, happen):
    kind = BROKERS_BY_NAME[desk.broker]
    send = kind.send_order
    monkeypatch.setattr(kind, "send_order", lambda *own: (happen(), send(*own))[1])


def test_every_broker_has_an_exchange():
    assert EXCHANGES.keys() == BROKERS_BY_NAME.keys()


@pytest.mark.parametrize("side", ["yes", "no"])
def test_a_round_trip_has_its_limits_and_the_accounts_own_net(desk, side):
    market, exchange = desk.market(0.4), desk.exchange
    bet = desk.bought(market, side)
    desk.venues.move(market, 0.5)
    assert "sold" in desk.sell(sale := desk.paper_sale(bet))
    bought, sold = exchange.received
    assert (bought.side, sold.side) == (side, side) and -bought.cash <= 5 * (1 + exchange.fee_rate)
    assert (bought.limit, sold.limit) == pytest.approx((bet.ask + 0.02, sale.bid - 0.02))
    assert exchange.held(market, side) < 0.01
    totals = desk.totals()
    assert (totals["fills"], totals["sales"], totals["open"]) == (1, 1, 0)
    assert totals["net_usd"] == pytest.approx(exchange.cash() - 1000, abs=1e-4)
    assert (totals["net_usd"] > 0) == (side == "yes")
    desk.assert_true_record()


def test_limits_move_onto_the_tick_in_the_safe_direction(desk):
    market = desk.market(0.25, spread=0.1)
    tick, _ = desk.exchange.set_rules(market, 0.1, 1)
    bet = desk.bought(market)
    desk.venues.move(market, 0.45)
    assert "sold" in desk.sell(sale := desk.paper_sale(bet))
    bought, sold = (one.limit for one in desk.exchange.received)
    assert not Decimal(str(bought)) % Decimal(str(tick)) + Decimal(str(sold)) % Decimal(str(tick))
    assert 0 <= round(bet.ask + 0.02 - bought, 9) < tick
    assert 0 <= round(sold - (sale.bid - 0.02), 9) < tick


@ACTIONS
def test_a_price_that_jumps_after_the_preview_fills_nothing(desk, monkeypatch, action):
    send = ready(desk, action, market := desk.market(0.4))
    jump = partial(desk.venues.move, market, 0.93 if action == "buy" else 0.1)
    after_the_preview(desk, monkeypatch, jump)
    send()
    desk.recover()
    [order] = sent(desk, action, market)
    assert order.limit is not None and not order.shares and not is_halted(desk.workspace)
    desk.assert_true_record()


def test_an_order_under_the_minimum_is_not_sent(desk):
    bet = desk.bought(market := desk.market(0.4))
    desk.exchange.set_rules(market, 0.01, 5)
    assert "was not sold" in desk.sell(desk.paper_sale(bet, fraction=0.05))
    assert "No real twin" in desk.send(desk.paper(desk.market(0.4), stake=0.004))
    record = desk.record()
    assert len(desk.exchange.received) == desk.totals()["open"] == 1 and record["refusals"] == 2


def test_a_default_order_has_a_limit_or_is_refused_with_the_remedy(desk):
    desk.configure(max_bet_usd=1.0)
    said = desk.send(desk.paper(desk.market(0.4)))
    if desk.broker == "pearl":
        assert "raise max_bet_usd" in said and not desk.exchange.received
    else:
        [order] = desk.exchange.received
        assert 0.42 <= order.limit <= 0.43 and 0 < -order.cash <= 1 + desk.exchange.fee_rate


@ACTIONS
def test_a_refusal_costs_nothing(desk, action):
    send = ready(desk, action, desk.market())
    desk.exchange.fail_next_order("refused")
    said = send()
    if desk.broker == "pearl":  # whose scripts can fail after a fill, so only time can tell
        assert "is unknown" in said
        said = desk.recover()
    assert "did not go through" in said
    desk.assert_true_record()


@ACTIONS
def test_a_partial_fill_is_recorded_as_it_was_and_the_rest_settles(desk, action):
    send = ready(desk, action, market := desk.market())
    desk.exchange.fail_next_order("partial")
    send()
    desk.recover()
    assert 3 < desk.exchange.held(market, "yes") < 9 and desk.totals()["open"] == 1
    assert "paid" in desk.end(market, 1.0)
    assert desk.totals()["net_usd"] == pytest.approx(desk.exchange.cash() - 1000, abs=0.01)
    desk.assert_true_record()


@ACTIONS
def test_a_lost_reply_never_doubles_an_order(desk, action):
    send = ready(desk, action, market := desk.market())
    desk.exchange.fail_next_order("lost")
    assert "is unknown" in send()
    send()
    [order] = sent(desk, action, market)
    assert order.shares
    desk.assert_true_record()


def test_a_halt_stops_purchases_and_sales(desk):
    sale = desk.paper_sale(desk.bought(desk.market()))
    halt(workspace=desk.workspace)
    assert "halted" in desk.sell(sale) and "halted" in desk.send(desk.paper(desk.market()))
    assert len(desk.exchange.received) == 1
    resume(workspace=desk.workspace)
    assert "sold" in desk.sell(sale)


def test_settlements_tie_out_with_the_account(desk):
    won, lost = desk.market(), desk.market()
    desk.bought(won, "no"), desk.bought(lost)
    desk.end(won, 0.0), desk.end(lost, 0.0)
    assert desk.totals()["open"] == 0
    assert desk.totals()["net_usd"] == pytest.approx(desk.exchange.cash() - 1000, abs=0.01)
    desk.assert_true_record()


def test_a_trade_by_hand_stops_spending_until_it_is_reconciled(desk):
    sale = desk.paper_sale(desk.bought(desk.market()))
    desk.exchange.buy_by_hand(desk.market(), 10)
    assert "not in the journal" in desk.sell(sale) and len(desk.exchange.received) == 1
    assert not desk.reconcile().failed
    assert "sold" in desk.sell(sale)


def test_a_result_that_the_operator_declares_is_matched_to_its_fill(desk):
    send = ready(desk, "sell", market := desk.market())
    desk.exchange.fail_next_order("lost")
    send()
    desk.wait(minutes=15)
    [unknown], [order] = desk.record()["unknown"], sent(desk, "sell", market)
    assert "sold" in repr(desk.reconcile(unknown, shares=order.shares, cost_usd=order.cash))
    desk.assert_true_record()


@ACTIONS
def test_a_kill_at_every_step_leaves_one_order_and_a_true_record(desk, monkeypatch, action):
    killer, lost = Killer(monkeypatch), []
    for fuse in range(100):
        send = ready(desk, action, market := desk.market())
        killed = killer.run(send, fuse)
        send()
        desk.recover()
        lost += [fuse] * (not sent(desk, action, market))
        send()
        assert len(sent(desk, action, market)) in ((0, 1) if action == "buy" else (1,))
        if not killed:
            break
    # Only a kill between the intent and the order, or in a top-up, leaves it unsent. A sale is then
    # taken up again.
    assert not killed and fuse >= 5 and 0 < len(lost) < fuse
    desk.assert_true_record()


def test_a_rehearsal_on_a_real_account_sends_nothing(desk):
    market = desk.market(0.4, tags=("weather",))
    found = doctor(
        rehearse=f"{market.venue}:{market.id}", clock=desk.venues.clock, workspace=desk.workspace
    )
    assert not found.failed, found
    assert 0.42 <= found.previewed["limit_price"] <= 0.43 and found.previewed["stake_usd"] <= 5
    assert not desk.exchange.received and desk.exchange.cash() == 1000
    assert not list(desk.workspace.journal("real").read())


def test_no_secret_reaches_a_journal_a_page_a_log_or_a_message(desk, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    said = []
    for action in ("buy", "sell"):
        send = ready(desk, action, desk.market())
        desk.exchange.fail_next_order("down")
        said += [send(), repr(desk.doctor()), repr(desk.reconcile()), desk.recover()]
    desk.assert_true_record()
    site, record = Site(desk.workspace, served=True), real_record(workspace=desk.workspace)
    said += [site.page(f"{name}.html") for name in ("index", "positions", "rejected", "gate")]
    stored = [p.read_text("latin-1") for p in desk.workspace.root.rglob("*") if p.is_file()]
    everything = "\n".join(
        [*said, *stored, str(record.to_dict()), caplog.text, *capfd.readouterr()]
    )
    assert "[hidden]" in everything
    assert not [secret for secret in desk.exchange.secrets if secret in everything]
