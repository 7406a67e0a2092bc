"""Positions that net and close, against sums worked by hand."""

import numpy as np
import pandas as pd
import pytest

import brierlab
import early_sales
from brierlab.replay.gambles import gamble, gamble_beyond
from brierlab.stats.positions import netted
from brierlab_strategy.genome import Genome, raw

RESOLVED = "2026-02-01"


def backtest(workspace, rows, limits="", **genes):
    """Each row is a market, a day of January, a bid, an ask and a forecast. YES always wins."""
    table = pd.DataFrame(rows, columns=["market_id", "day", "bid", "ask", "probability"]).assign(
        decided_at=lambda own: own.pop("day").map("2026-01-{:02}".format),
        **{"resolved_at": RESOLVED, "outcome": 1, "forecaster": "f", "fee_rate": 0.0, "cost_usd": 0}
        | genes.pop("columns", {}),
    )
    (workspace.root / "config").mkdir(exist_ok=True)
    (workspace.root / "config/limits.toml").write_text(limits)
    pack = brierlab.import_pack(
        table, f"p{len(brierlab.list_packs(workspace=workspace).packs)}", workspace=workspace
    )
    return brierlab.backtest(raw("f").with_genes(genes), pack, "all", workspace=workspace)


def test_a_forecast_that_flips_is_netted_and_frees_its_share_of_the_event(workspace):
    flips = [("m", day, 0.5, 0.5, said) for day, said in ((1, 0.7), (2, 0.3), (3, 0.3), (4, 0.3))]
    result = backtest(workspace, flips, "max_open = 1")
    assert list(result.rows["side"]) == ["yes", "no", "no", ""]
    assert list(result.rows["closed_shares"]) == [0, 20, 0, 0]
    assert list(result.ledger.stake_usd) == [10, 10, 10, 0]
    assert (result.score.bets, result.score.sales, result.score.net_usd) == (3, 1, -20)


def test_an_exit_pays_the_bid_and_the_fee_and_frees_its_slot_in_the_same_tick(workspace):
    rows = [("a", 1, 0.38, 0.4, 0.6), ("a", 2, 0.6, 0.62, 0.6), ("b", 2, 0.48, 0.5, 0.7)]
    terms = {"limits": "max_open = 1", "columns": {"fee_rate": 0.05}}
    assert backtest(workspace, rows, **terms).score.bets == 1
    assert backtest(workspace, rows, exit_edge=-0.011, **terms).score.sales == 0
    score = backtest(workspace, rows, exit_edge=-0.013, **terms).score
    # 25 shares at 0.40 sold at 0.60, with a fee of 0.30 each way; then 20 at 0.50, for 0.25.
    assert (score.bets, score.sales, score.fees_usd) == (2, 1, 0.85)
    assert score.net_usd == pytest.approx(25 * 0.2 + 10 - 0.85)
    assert score.max_drawdown_usd == 0


def test_a_sale_takes_only_the_depth_and_leaves_none_for_the_other_side(workspace):
    rows = [("m", 1, 0.4, 0.4, 0.6), ("m", 2, 0.6, 0.6, 0.3), ("m", 3, 0.6, 0.6, 0.3)]
    result = backtest(workspace, rows, columns={"no_depth_usd": [np.nan, 4, 9]})
    assert list(result.rows["closed_shares"]) == pytest.approx([0, 10, 15])
    assert list(result.ledger.stake_usd) == [10, 0, 3]


def test_adding_takes_no_slot_and_a_failed_forecast_sells_nothing(workspace):
    rows = [("m", 1, 0.4, 0.4, 0.6), ("m", 2, 0.4, 0.4, 0.6), ("m", 3, 0.5, 0.5, np.nan)]
    score = backtest(workspace, rows, "max_open = 1", exit_edge=-0.5).score
    assert (score.bets, score.sales) == (2, 0)


def test_with_no_dates_a_market_is_open_until_its_last_snapshot(workspace):
    rows = [("m", 1, 0.5, 0.5, 0.7), ("other", 2, 0.5, 0.5, 0.5), ("m", 3, 0.5, 0.5, 0.3)]
    assert backtest(workspace, rows, columns={"resolved_at": None}).score.sales == 1


def test_no_research_is_bought_outside_the_band_or_the_horizon(workspace):
    rows = [("near", 25, 0.3, 0.3, 0.6), ("far", 1, 0.3, 0.3, 0.6), ("even", 25, 0.5, 0.5, 0.9)]
    terms = {"columns": {"deadline": RESOLVED, "cost_usd": 0.1}, "max_days": 10, "max_price": 0.4}
    result = backtest(workspace, rows, **terms).rows.set_index("market_id")
    assert result["research_usd"].to_dict() == {"far": 0, "even": 0, "near": 0.1}
    assert result["stake_usd"].to_dict() == {"far": 0, "even": 0, "near": 10}


def test_a_sure_looking_round_trip_is_no_proof(workspace):
    rows = [("m", 1, 0.4, 0.4, 0.6), ("m", 2, 0.61, 0.61, 0.6)]
    sold, held = (backtest(workspace, rows, **genes).ledger for genes in ({"exit_edge": 0}, {}))
    assert gamble(sold).net_usd == pytest.approx(5.25)
    assert gamble(sold).p_value() > 0.4
    assert gamble_beyond(held, sold).p_value() > 0.4


def test_netting_keeps_every_markets_total_and_opens_only_what_adds_to_it():
    rng = np.random.default_rng(0)
    market = rng.integers(40, size=400)
    first = np.array([np.flatnonzero(market == own)[0] for own in market])
    shares, price = rng.integers(-3, 4, 400).astype(float), rng.random(400)
    payout = rng.integers(2, size=40)[market].astype(float)
    opened, ended_at = netted(shares, price, payout, first)
    np.testing.assert_allclose(
        np.bincount(market, opened * (ended_at - price)),
        np.bincount(market, shares * (payout - price)),
        atol=1e-9,
    )
    after = pd.Series(shares).groupby(market).cumsum().to_numpy()
    assert list(abs(opened)) == list(np.minimum(abs(shares), abs(after)) * (after * shares > 0))
    assert ((ended_at > -1e-12) & (ended_at < 1 + 1e-12)).all()


def test_early_sales_do_not_fool_the_luck_test_on_fair_prices_that_move():
    frame = early_sales.fair_frame(6_000)
    passed = np.vstack([early_sales.passes(frame, name, 50) for name in early_sales.STRATEGIES])
    assert len(passed) > 700
    assert (passed.mean(axis=0) <= early_sales.ALPHA).all()


def test_the_new_genes_leave_ids_alone_and_a_category_can_go_without(workspace, cli):
    assert raw("f").id == "227489e07e11"
    settings = ("exit_edge=-0.02", "max_days=30", "sports.exit_edge=off")
    cli("genome", "raw:f", *(part for own in settings for part in ("--set", own)), "--save", "g")
    named = brierlab.load_genome("g", workspace=workspace)
    for genome in (named.genome, Genome.model_validate(named.genome.model_dump(mode="json"))):
        assert [genome.genes(own).exit_edge for own in ("sports", "other")] == [None, -0.02]
        assert genome.genes("sports").max_days == 30
    assert "within 2¢ of its forecast" in str(named)
    assert named.with_genes(exit_edge=None, max_days=None).genome.default == raw("f").default
    with pytest.raises(brierlab.InputError, match="min_price is above max_price"):
        named.with_genes(min_price=0.6, max_price=0.4)


def test_false_is_off_and_true_is_no_number():
    assert raw("f").with_genes({"exit_edge": False}).default.exit_edge is None
    with pytest.raises(brierlab.InputError, match='max_days: give a number, or "off"'):
        raw("f").with_genes({"max_days": True})


def test_a_sweep_may_switch_genes_off_and_leaves_out_empty_bands(workspace):
    table = brierlab.simulate.slow_world(150, forecasters=brierlab.simulate.LADDER[1:2]).table
    pack = brierlab.import_pack(table, "slow", simulated=True, workspace=workspace)
    grid = {"exit_edge": "off,-0.03:0:2", "min_price": [None, 0.8], "max_price": [0.3, "off"]}
    swept = brierlab.sweep("raw:middle", pack, grid, workspace=workspace)
    assert len(swept.results) == 9
    (plain,) = swept.results[swept.results[list(grid)].isna().all(axis=1)]["net_usd"]
    for genome, net_usd in (("raw:middle", plain), (swept.best, swept.results["net_usd"].max())):
        score = brierlab.backtest(genome, pack, "opt", workspace=workspace).score
        assert score.net_usd == pytest.approx(net_usd, abs=2e-6)
    with pytest.raises(brierlab.InputError, match="kelly"):
        brierlab.sweep("raw:middle", pack, {"kelly": "off,1"}, workspace=workspace)
