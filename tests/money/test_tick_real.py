"""The commands themselves, against loopback venues and brokers."""

import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest

import brierlab
from brierlab.record.book import paper_state
from brierlab_strategy.genome import raw
from support.real_trader import RealTrader

QUERIES = {"query": [{"venue": "polymarket"}, {"venue": "manifold"}]}
MECH = {"function": "brierlab_live.real.mech:second_opinion", "max_cost_usd": 0.02}


@pytest.fixture
def env(trader):
    trader.venues.clock = lambda: datetime.now(UTC)
    trader.write("strategy/discovery.toml", QUERIES)
    kept = {"PATH", "PYTHONPATH", "MANIFOLD_API_KEY"}
    return {name: os.environ[name] for name in os.environ.keys() & kept}


def test_twins_need_the_flag_and_then_fill_settle_and_score(trader, brokers, cli, env):
    trader.configure(max_bet_usd=3.0, max_event_usd=3.0, max_daily_usd=10.0)
    trader.venues.add("polymarket")
    assert cli("live", "tick", env=env)["bets"] == 1 and not brokers.steps
    markets = [trader.venues.add(venue) for venue in ("polymarket", "manifold")]
    trader.venues.add("polymarket", tags=("weather",))
    assert cli("live", "doctor", env=env)["ready"]
    assert cli("live", "tick", "--real", env=env)["bets"] == 3
    assert {fill.market_id for fill in brokers.fills} == {market.id for market in markets}
    for market in markets:
        trader.venues.resolve(market, 1.0)
    cli("live", "tick", "--real", env=env)
    real = cli("live", "score", env=env)["real"]
    assert real["polymarket"]["net_usd"] == pytest.approx(brokers.safe_usd - 1000) != 0
    assert real["manifold"]["slippage"] < 0  # M$3 moves the pool less than the paper M$10
    cli("live", "halt", env=env)
    trader.venues.requests.clear()
    assert cli("live", "tick", "--real", env=env)["halted"] and not trader.venues.requests
    assert cli("live", "resume", env=env)["was_halted"]


def test_sigkill_as_the_broker_accepts_then_a_restart_makes_one_order(trader, brokers, cli, env):
    trader.venues.add("manifold")
    brokers.hooks["order"] = lambda: (tick.kill(), tick.wait())
    command = [sys.executable, "-m", "brierlab", "live", "tick", "--real"]
    tick = subprocess.Popen(command, cwd=trader.workspace.root, env=env)
    assert tick.wait() < 0 and "is unknown" in cli("live", "doctor", fails=True, env=env)
    assert cli("live", "reconcile", env=env)["ok"]
    cli("live", "tick", "--real", env=env)
    assert len(brokers.sent) == trader.record()["venues"]["manifold"]["fills"] == 1


def test_a_mech_on_the_ladder_is_paid_only_under_real_and_its_cost_is_counted(workspace, venues):
    trader = RealTrader(workspace, venues)
    trader.configure(mech={})
    trader.write("strategy/discovery.toml", QUERIES)
    trader.write("config/live.toml", {"daily_model_usd": 1.0})
    trader.write("config/research.toml", {"functions": {"mech": MECH}})
    champion = brierlab.promote(raw("mech"), force=True, reason="Test", workspace=workspace)
    venues.add("polymarket")
    assert not brierlab.live.tick(clock=venues.clock, workspace=workspace).placed
    assert not trader.brokers.mech_requests
    venues.add("polymarket")
    [bet] = brierlab.live.tick(True, clock=venues.clock, workspace=workspace).placed
    assert (bet.probability, bet.research_usd) == (0.7, 0.01)
    assert paper_state(workspace).account(champion.data["champion"]).research_usd == 0.01
    assert len(trader.brokers.mech_requests) == 1 and not trader.brokers.sent
