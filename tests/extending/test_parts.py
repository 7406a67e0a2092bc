"""A venue, a backend, a source, a broker and a price feature each need nothing but their line."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from scipy.special import expit, logit

import brierlab
from brierlab import simulate
from brierlab.venues.client import Client
from brierlab_strategy.genome import Genes, Genome, Stat
from support.real_trader import OPTIMIST, write_record

RECIPE = {"stage": "news", "model": "polly", "backend": "parrot", "sources": ["almanac"]}


def test_a_new_venue_backend_and_source_trade_on_paper(grown, configure, acme, workspace):
    configure("config/live.toml", daily_model_usd=1.0)
    configure(
        "config/research.toml",
        recipes={"polly": RECIPE},
        prices={"polly": {"input": 2.0, "output": 10.0}},
        parrot={"word": "clear skies"},
        evidence={"almanac_says": "clear skies all week"},
    )
    assert grown("validate")["ok"]
    grown("promote", "raw:polly")
    (bet,) = grown("live", "tick")["placed"]
    assert (bet["venue"], bet["side"], bet["ask"], bet["probability"]) == ("acme", "yes", 0.41, 0.9)
    assert bet["research_usd"] == pytest.approx((1000 * 2 + 100 * 10) / 1e6)

    acme.resolve(1.0)
    assert grown("live", "tick")["settled"] == 1
    (row,) = grown("live", "score")["by_genome"]
    assert row["brier_delta"] == pytest.approx(0.1**2 - 0.6**2)
    assert row["net_usd"] == pytest.approx(10 / 0.41 - 10 - 10 * 0.01 * 0.59 - 0.003)


def test_a_new_venue_is_harvested_at_its_own_fee(grown, acme, workspace):
    ended = datetime(2026, 6, 10, tzinfo=UTC)
    history = [[(ended - timedelta(hours=30)).timestamp(), 0.35]]
    acme.market.update(ends=str(ended), resolved=str(ended), payout=0.0, history=history)
    grown(
        "pack", "harvest", "acme", "--name", "p", "--since", "2026-06-01", "--until", "2026-07-01"
    )
    rows = brierlab.load_pack("p", workspace=workspace).columns("price", "fee_rate", "payout")
    assert rows.to_numpy().tolist() == [[0.35, 0.01, 0.0]]


def test_web_search_is_kept_from_a_new_venue(grown_environment):
    script = """
from brierlab.research.backends.sdk import parameters
from brierlab.research.calls import ModelRequest
print(*parameters(ModelRequest("m", "", "", 1, web_searches=1))["tools"][0]["blocked_domains"])
"""
    blocked = subprocess.check_output([sys.executable, "-c", script], env=grown_environment)
    assert {b"acme.example", b"polymarket.com", b"kalshi.com"} <= set(blocked.split())


def test_a_venue_cannot_leave_out_its_sites():
    with pytest.raises(TypeError, match="must set domains"):
        type("Careless", (Client,), {"name": "careless", "settings_model": dict})


def test_a_new_broker_is_off_at_first_and_then_under_every_cap(grown, configure, acme, workspace):
    brierlab.promote(OPTIMIST, workspace=workspace)
    write_record(workspace.journal("live"), [1.0] * 40, venue="acme")
    configure("config/real.toml", enabled=True)
    checks = {check["name"]: check["state"] for check in grown("live", "doctor")["checks"]}
    assert checks["acme"] == "off"

    configure("config/real.toml", enabled=True, max_bet_usd=1.5, acme={"enabled": True})
    grown("live", "tick", "--real")
    assert [(order["market"], order["stake"]) for order in acme.orders.values()] == [("m1", 1.5)]
    acme.resolve(1.0)
    grown("live", "tick", "--real")
    real = grown("live", "status")["real"]["venues"]["acme"]
    assert real["net_usd"] == pytest.approx(1.5 / 0.41 - 1.5)


def test_a_new_price_feature_is_fitted_and_moves_no_old_result(grown, workspace):
    table = simulate.world(3000, edge=simulate.NO_EDGE, forecasters=simulate.LADDER[:1]).table
    rng = np.random.default_rng(0)
    wide = rng.choice([-1.0, 1.0], len(table))
    half = 0.01 + 0.01 * wide
    truth = expit(logit(table["price"]) + 0.8 * wide)
    table = table.assign(
        category="sports",
        bid=(table["price"] - half).round(3),
        ask=(table["price"] + half).round(3),
        outcome=(rng.random(len(table)) < truth).astype(int),
    )
    brierlab.import_pack(table, "pack", simulated=True, workspace=workspace)
    old = Genome(default=Genes(stat=Stat(slope=0.3)))
    brierlab.save_genome(old, "old", workspace=workspace)
    before = brierlab.backtest("old", "pack", workspace=workspace).score
    after = grown("backtest", "old", "--pack", "pack")
    assert (after["genome"], after["net_usd"]) == (old.id, before.net_usd)

    run = grown("optimize", "--pack", "pack")
    stat = grown("genome", run["champion"])["categories"]["sports"]["stat"]
    assert run["beats_market"]
    assert stat["wide"] == pytest.approx(0.8, abs=0.2)
    worth = grown("importance", run["champion"], "--pack", "pack")["genes"]
    assert next(row for row in worth if row["gene"] == "wide")["worth_low_usd"] > 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, "'parrot' is not a backend. Use one of api, headless, local"),
        ({"backend": "api"}, "'almanac' is not a source. Use one of documents, gdelt, web"),
    ],
)
def test_a_part_that_is_not_registered_is_named(cli, configure, change, message):
    configure("config/research.toml", recipes={"polly": RECIPE | change})
    assert message in cli("validate", fails=True)
