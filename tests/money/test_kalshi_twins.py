"""Kalshi behind the guardrails: default twins, the audit, and the rehearsal on the demo."""

from dataclasses import replace

import pytest

from brierlab_live.checkup import doctor
from brierlab_live.real.reconcile import reconcile
from support.kalshi_exchange import KalshiDemoExchange, KalshiExchange
from support.real_trader import write_record


def switch_on(trader, exchange):
    trader.write(
        "config/real.toml", {"enabled": True, "kalshi": exchange.settings(trader.workspace)}
    )
    return exchange


@pytest.fixture
def exchange(trader, monkeypatch):
    write_record(trader.live, [1.0] * 12, name="kalshi", venue="kalshi", genome=trader.genome)
    return switch_on(trader, KalshiExchange(trader.venues, monkeypatch))


@pytest.fixture
def demo(trader, monkeypatch):
    return switch_on(trader, KalshiDemoExchange(trader.venues, monkeypatch))


def check(trader, **options):
    return doctor(clock=trader.venues.clock, workspace=trader.workspace, **options)


def bet_on(trader, market, side="yes", **fields):
    return trader.paper(market, side, fee_rate=0.07, **fields)


@pytest.mark.parametrize(
    ("price", "least", "shares"), [(0.02, 0, 20), (0.4, 0, 2.32), (0.9, 0, 1.07), (0.5, 1, 1)]
)
def test_a_default_dollar_twin_fills_at_any_price(trader, exchange, price, least, shares):
    market = trader.venues.add("kalshi", price)
    exchange.set_rules(market, 0.01, least)
    said = trader.send(bet_on(trader, market, probability=0.999))
    assert exchange.held(market, "yes") == shares, said
    assert check(trader).obstacle is None


def test_a_partial_sale_and_a_fractional_result_tie_out(trader, exchange):
    market = trader.venues.add("kalshi", 0.6)
    bet = bet_on(trader, market, "no")
    trader.send(bet)
    trader.wait(hours=2)
    trader.sell(trader.paper_sale(bet, fraction=0.5))
    assert exchange.held(market, "no") == 1.16
    trader.wait(days=2)
    trader.resolve(market, 0.37)
    exchange.pay_out(market)
    assert check(trader).obstacle is None
    trader.settle()
    assert check(trader).obstacle is None
    gain = exchange.cash() - 1000
    assert trader.record()["venues"]["kalshi"]["net_usd"] == pytest.approx(gain, abs=0.01)


def test_contracts_that_leave_without_a_fill_stop_orders_until_reconciled(trader, exchange):
    market = trader.venues.add("kalshi")
    trader.send(bet_on(trader, market))
    exchange.account.positions[market.id] -= 1
    assert "1.00 shares of kalshi:KX1-E-M were sold or are missing" in check(trader).obstacle
    reconcile(clock=trader.venues.clock, workspace=trader.workspace)
    assert check(trader).obstacle is None


def test_a_rehearsal_places_and_closes_at_the_demos_own_price(trader, demo):
    market = trader.venues.add("kalshi", 0.4)
    demo.own[market.id] = replace(market, price=0.7)
    done = check(trader, rehearse=f"kalshi:{market.id}")
    assert done.problem is None
    assert [(one.action, one.limit, one.shares) for one in demo.received] == [
        ("buy", 0.73, 1.36),
        ("sell", 0.67, 1.36),
    ]
    assert demo.held(market, "yes") == 0 and check(trader).obstacle is None
    signed = [one for one in trader.venues.requests if "kalshi-access-key" in one.headers]
    assert all(one.path.startswith("/kalshi-demo/") for one in signed)


def test_a_rehearsal_takes_a_market_that_only_the_demo_has(trader, demo):
    market = trader.venues.add("kalshi")
    demo.own[market.id] = trader.venues.markets.pop(market.id)
    assert check(trader, rehearse=f"kalshi:{market.id}").problem is None
    assert "does not list this market" in check(trader, rehearse="kalshi:KXNONE").problem


def test_a_rehearsal_on_the_real_exchange_sends_nothing(trader, exchange):
    done = check(trader, rehearse=f"kalshi:{trader.venues.add('kalshi').id}")
    assert done.previewed["shares"] == 2.32 and not done.sent and not exchange.received
