"""A venue, a backend, a source, a broker and a price feature each need nothing but their line."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from scipy.special import expit, logit

import brierlab
from brierlab import simulate
from brierlab_strategy.genome import Genes, Genome, Stat
from support.real_trader import OPTIMIST, write_record

# A backtest would compile the trading loop too, each time.
FORECASTS = """
import brierlab
from brierlab.replay import engine, frame
from brierlab_strategy.limits import Limits
rows, genes = frame.split_frame(brierlab.load_pack("pack"), "all", {}), brierlab.load_genome("g")
print(engine.forecast(rows, genes.genome.default, Limits().caps()).probability.tolist())
"""
RECIPE = {"stage": "news", "model": "polly", "backend": "parrot", "sources": ["almanac"]}


@pytest.fixture
def polly(grown, configure, acme):
    configure("config/live.toml", daily_model_usd=1.0)
    configure(
        "config/research.toml",
        recipes={"polly": RECIPE},
        prices={"polly": {"input": 2.0, "output": 10.0}},
        parrot={"url": acme.url},
        evidence={"almanac_url": acme.url},
    )
    grown("promote", "raw:polly")


def test_a_new_venue_backend_and_source_trade_on_paper(grown, polly, acme):
    """The almanac also offers an article from after the decision, which would make it 1.0."""
    assert grown("validate")["ok"]
    (bet,) = grown("live", "tick")["placed"]
    assert (bet["venue"], bet["side"], bet["ask"], bet["probability"]) == ("acme", "yes", 0.41, 0.9)
    assert bet["research_usd"] == pytest.approx((1000 * 2 + 100 * 10) / 1e6)

    acme.resolve(1.0)
    assert grown("live", "tick")["settled"] == 1
    (row,) = grown("live", "score")["by_genome"]
    assert row["brier_delta"] == pytest.approx(0.1**2 - 0.6**2)
    assert row["net_usd"] == pytest.approx(10 / 0.41 - 10 - 0.06 - 0.003)


@pytest.mark.parametrize(("path", "said"), [("/articles", "almanac"), ("/chat", "TypeError")])
@pytest.mark.slow
def test_a_reply_that_a_part_cannot_read_is_an_outage(grown, polly, acme, path, said):
    acme.broken.add(path)
    # Without a source the model still answers. Without the model, the loop is stopped.
    stops = path == "/chat"
    tick = grown("live", "tick", fails=stops)
    tick = json.loads(tick) if stops else tick
    assert (tick["forecasts"], tick["bets"]) == (int(not stops), 0)
    assert said in tick["problems"][0]["problem"]
    assert tick["spent_usd"] >= 0.003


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


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        ("acme_venue.py", 'domains = ("acme.example",)', "", "must set domains"),
        ("acme_venue.py", '("acme.example",)', '("acme.example")', "as a tuple"),
        ("acme_venue.py", '"acme"', '"kalshi"', "name of its own"),
        ("acme_venue.py", '"acme"', '"Acme"', "lower-case"),
        ("acme_venue.py", '"acme"', '"odds"', "name of its own"),
        ("acme_venue.py", ' = "https://api.acme.example"', "", "a default for each"),
        ("acme_broker.py", "bool = False", "bool = True", "leave it off"),
        ("acme_broker.py", 'name = venue = "acme"', 'name, venue = "acme", "akme"', "not a venue"),
        ("acme_broker.py", 'name = venue = "acme"', 'name, venue = "pearl", "acme"', "its own"),
        ("parrot_backend.py", '"parrot"', '"prices"', "name of its own"),
        ("almanac_source.py", '"almanac"', '"web"', "name of its own"),
        ("almanac_source.py", "almanac_url", "gdelt_url", "share a setting"),
        ("features.py", '"wide":', '"kelly":', "no gene has"),
        ("features.py", "wide, 0.15", "wide, 15", "prior chance"),
    ],
)
def test_a_slip_in_a_part_stops_the_program_as_it_starts(edited, file, old, new, said):
    modules = "brierlab_live.real.config, brierlab.research.settings, brierlab_strategy.genome"
    command = [sys.executable, "-c", f"import {modules}"]
    done = subprocess.run(command, env=edited(file, old, new), capture_output=True, text=True)
    assert said in done.stderr.splitlines()[-1]


def test_a_new_broker_is_off_at_first_and_then_under_every_cap(grown, configure, acme, workspace):
    brierlab.promote(OPTIMIST, workspace=workspace)
    write_record(workspace.journal("live"), [1.0] * 40, venue="acme")
    configure("config/real.toml", enabled=True)
    checks = {check["name"]: check["state"] for check in grown("live", "doctor")["checks"]}
    assert checks["acme"] == "off"

    configure(
        "config/real.toml",
        enabled=True,
        max_bet_usd=5.0,
        max_daily_usd=1.67,
        acme={"enabled": True},
    )
    grown("live", "tick", "--real")  # $1.67, less 15¢ for rounding and 1% for the fee
    assert [(order["market"], order["stake"]) for order in acme.orders.values()] == [("m1", 1.5)]
    acme.resolve(1.0)
    grown("live", "tick", "--real")
    real = grown("live", "status")["real"]["venues"]["acme"]
    assert real["net_usd"] == pytest.approx(1.5 / 0.41 - 1.5 - 0.1)


@pytest.mark.slow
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


def test_a_feature_follows_edits_to_its_helpers_and_counts_nan_as_zero(cli, edited, workspace):
    table = simulate.world(200, forecasters=simulate.LADDER[:1], spread=0.0).table
    table.loc[:99, "bid"] = np.nan
    pack = brierlab.import_pack(table, "pack", simulated=True, workspace=workspace)
    edited("market.py", "def logit", "def scale():\n    return 0.5\n\n\ndef logit")
    edited("wide_feature.py", "import Market", "import Market, scale")
    environment = edited("wide_feature.py", "- 1.0", "- scale()")
    cli("genome", "market", "--set", "stat.wide=1", "--save", "g", env=environment)
    price = pack.columns("price")["price"].to_numpy()
    for value in (0.5, 2.0):
        environment = edited("market.py", "return 0.5", f"return {value}")
        expected = expit(logit(price) - value * (np.arange(200) >= 100))
        command = [sys.executable, "-c", FORECASTS]
        said = subprocess.check_output(command, cwd=workspace.root, env=environment)
        assert json.loads(said) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, "'parrot' is not a backend. Use one of api, headless, local"),
        ({"backend": "api"}, "'almanac' is not a source. Use one of wikipedia-news, wikipedia"),
    ],
)
def test_a_part_that_is_not_registered_is_named(cli, configure, change, message):
    configure("config/research.toml", recipes={"polly": RECIPE | change})
    assert message in cli("validate", fails=True)
