"""The compiled replay against the plain reference, on random markets, genomes and limits."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
import tomli_w

import brierlab
from brierlab.replay import trading
from brierlab.studies import decisions
from brierlab_strategy.genome import Genome
from brierlab_strategy.limits import Limits
from brierlab_strategy.rule import BOUNDS, stake_within
from support import reference


def random_table(rng, count=300):
    hours = lambda values: pd.to_timedelta(values, unit="h")  # noqa: E731
    # Half of the markets are met again, some of them several times.
    known = count // 2
    market = np.concatenate([np.arange(known), rng.integers(known // 2, size=count - known) * 2])
    event = np.sort(rng.integers(known // 2, size=known))
    begins = pd.Timestamp("2026-01-01", tz="UTC") + hours(
        event // 6 * 5 + rng.integers(2, size=known)
    )
    visit = pd.Series(market).groupby(market).cumcount().to_numpy()
    lasts = 5 * (np.bincount(market) - 1) + rng.integers(1, 30, known)
    decided = begins[market] + hours(5 * visit)
    price = rng.uniform(0.02, 0.98, count).round(3)
    outcome = np.where(rng.random(known) < 0.05, 0.5, rng.random(known) < price[:known])
    markets = pd.DataFrame(
        {
            "market_id": [f"m{number:03}" for number in rng.permutation(known)[market]],
            "event_id": [f"e{number}" for number in event[market]],
            "category": rng.choice(["sports", "crypto"], known)[market],
            "decided_at": decided,
            "deadline": decided + hours(rng.choice([0.25, 5, 100, 4000, np.nan], count)),
            "resolved_at": (begins + hours(lasts))[market],
            "price": price,
            "bid": np.where(rng.random(count) < 0.1, np.nan, price - 0.01),
            "ask": price + 0.01,
            "yes_depth_usd": rng.choice([0.5, 4.0, np.nan, np.nan], count),
            "no_depth_usd": rng.choice([0.0, 7.0, np.nan, np.nan], count),
            "earlier_price": np.where(
                rng.random(count) < 0.3, np.nan, rng.uniform(0.02, 0.98, count)
            ),
            "fee_rate": rng.choice([0, 0.05], count),
            "outcome": outcome[market],
        }
    )
    forecasts = [
        markets.assign(
            forecaster=name,
            probability=np.where(rng.random(count) < 0.1, np.nan, rng.random(count)),
            cost_usd=rng.uniform(0, 0.3, count),
        )[rng.random(count) < asked]
        for name, asked in (("a", 1.0), ("b", 0.8), ("c", 0.8))
    ]
    return pd.concat(forecasts)


def random_genes(rng):
    ladder = [
        {
            "forecaster": str(name),
            "escalate_gap": rng.choice([0, 0, 0.1]) if rung else 0,
            "weight": rng.uniform(0, 1),
            "keep": rng.uniform(0, 1),
            "squash": [None, 1.5][rng.integers(2)],
            "junk_gap": [None, 2.5][rng.integers(2)],
            "offset": rng.normal(0, 0.1),
            "stretch": rng.normal(1, 0.1),
            "mean_cost_usd": 0.15,
            "reach": rng.uniform(0.2, 1),
        }
        for rung, name in enumerate(rng.permutation(["a", "b", "c"])[: rng.integers(1, 4)])
    ]
    return {
        "min_edge": rng.uniform(0, 0.1),
        "kelly": 10 ** rng.uniform(-1.5, 0),
        "cost_multiple": rng.choice([0, 1, 3]),
        "exit_edge": [None, -0.1, 0.0, 0.05][rng.integers(4)],
        "min_price": [None, None, 0.15][rng.integers(3)],
        "max_price": [None, None, 0.6][rng.integers(3)],
        "max_days": [None, None, None, 30][rng.integers(4)],
        "blend": "last" if rng.random() < 0.2 else "logit",
        "stat": {name: rng.normal(0, 0.1) for name in ("bias", "slope", "momentum", "time_left")},
        "ladder": ladder,
    }


def random_case(seed, workspace):
    rng = np.random.default_rng(seed)
    limits = Limits(
        bankroll_usd=rng.choice([40, 200, 1000]),
        max_event_usd=rng.choice([12, 20]),
        max_open=int(rng.choice([8, 60])),
        max_new_per_tick=int(rng.choice([3, 15])),
        max_daily_usd=[None, 90.0][rng.integers(2)],
    )
    (workspace.root / "config").mkdir(exist_ok=True)
    text = tomli_w.dumps(limits.model_dump(exclude_none=True))
    (workspace.root / "config/limits.toml").write_text(text)
    table = random_table(rng)
    genome = Genome(default=random_genes(rng), categories={"sports": random_genes(rng)})
    return table, brierlab.import_pack(table, f"p{seed}", workspace=workspace), genome, limits


def test_every_decision_matches_the_reference_and_every_limit_binds(workspace):
    bound, kinds = Counter(), Counter()
    for seed in range(16):
        table, pack, genome, limits = random_case(seed, workspace)
        result = brierlab.backtest(genome, pack, "all", workspace=workspace)
        rows = result.rows.set_index(["market_id", "decided_at"])
        expected = reference.replay(table, genome, limits).loc[rows.index]
        np.testing.assert_allclose(rows[expected.columns], expected, atol=1e-9, err_msg=str(seed))
        bound.update(BOUNDS[index] for index in result.ledger.bound if index >= 0)
        ledger, sold = result.ledger, result.ledger.closed > 0
        kinds.update(
            flips=(sold & (ledger.stake_usd > 0)).sum(),
            exits=(sold & ~ledger.wanted).sum(),
            thin=(sold & np.isin(ledger.cost_usd.round(9), (4.0, 7.0))).sum(),
        )
        paid = rows["shares"] * rows["outcome"].where(rows["side"] == "yes", 1 - rows["outcome"])
        costs = rows[["stake_usd", "fee_usd", "research_usd"]].sum(axis=1)
        np.testing.assert_allclose(rows["net_usd"], paid - costs, atol=1e-9)
        assert result.score.net_usd == pytest.approx(expected["net_usd"].sum(), abs=1e-5)
    assert set(bound) == set(BOUNDS)
    assert min(kinds.values()) > 10, kinds


@pytest.mark.parametrize("seed", range(3))
def test_each_sweep_row_is_that_genomes_backtest(workspace, seed, monkeypatch):
    monkeypatch.setattr(trading, "BLOCK", 16)
    _, pack, genome, _ = random_case(seed, workspace)
    grid = {
        "sports.min_edge": "0:0.3:3",
        "kelly": "0.01:1:4:log",
        "cost_multiple": [0, 2],
        "min_edge": "0:0.2:3",
        "exit_edge": [-0.2, 0.0, 1.0],
    }
    swept = brierlab.sweep(genome, pack, grid, workspace=workspace).results
    assert len(swept) == 216
    assert swept["net_usd"].nunique() > 20
    for row in swept[::10].to_dict("records"):
        changed = genome.with_genes({gene: row[gene] for gene in grid})
        score = brierlab.backtest(changed, pack, "opt", workspace=workspace).score
        for figure in ("net_usd", "bets", "sales", "fees_usd", "research_usd", "brier"):
            assert row[figure] == pytest.approx(getattr(score, figure), abs=2e-6)


@pytest.mark.parametrize("seed", range(4))
def test_explain_finds_the_account_that_gave_each_order(workspace, seed):
    _, pack, genome, limits = random_case(seed, workspace)
    ledger, caps = brierlab.backtest(genome, pack, "all", workspace=workspace).ledger, limits.caps()
    for at in range(len(ledger.frame)):
        account = decisions.account_before(ledger, at, caps)
        if allowed := decisions.allowed_stakes(ledger, at, account, caps):
            assert stake_within(tuple(allowed.values()), caps) == ledger.stake_usd[at]
        held = decisions.holding_at(ledger, at, account, caps)
        assert bool(held and "and sells" in held.sentence()) == bool(ledger.closed[at])
