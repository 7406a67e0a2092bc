"""The compiled replay against the plain reference, on random markets, genomes and limits."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
import tomli_w

import brierlab
from brierlab.replay import engine
from brierlab_strategy.genome import Genome
from brierlab_strategy.limits import Limits
from brierlab_strategy.rule import BOUNDS
from support import reference


def random_table(rng, count=300):
    hours = lambda values: pd.to_timedelta(values, unit="h")  # noqa: E731
    event = np.sort(rng.integers(count // 2, size=count))
    decided = pd.Timestamp("2026-01-01", tz="UTC") + hours(
        event // 6 * 5 + rng.integers(2, size=count)
    )
    price = rng.uniform(0.02, 0.98, count).round(3)
    markets = pd.DataFrame(
        {
            "market_id": [f"m{number:03}" for number in rng.permutation(count)],
            "event_id": [f"e{number}" for number in event],
            "category": rng.choice(["sports", "crypto"], count),
            "decided_at": decided,
            "deadline": decided + hours(rng.choice([0.25, 5, 100, 4000, np.nan], count)),
            "resolved_at": decided + hours(rng.integers(0, 30, count)),
            "price": price,
            "bid": np.where(rng.random(count) < 0.1, np.nan, price - 0.01),
            "ask": price + 0.01,
            "yes_depth_usd": rng.choice([0.5, 4.0, np.nan, np.nan], count),
            "no_depth_usd": rng.choice([0.0, 7.0, np.nan, np.nan], count),
            "earlier_price": np.where(
                rng.random(count) < 0.3, np.nan, rng.uniform(0.02, 0.98, count)
            ),
            "fee_rate": rng.choice([0, 0.05], count),
            "outcome": np.where(rng.random(count) < 0.05, 0.5, rng.random(count) < price),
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
    bound = Counter()
    for seed in range(16):
        table, pack, genome, limits = random_case(seed, workspace)
        result = brierlab.backtest(genome, pack, "all", workspace=workspace)
        rows = result.rows.set_index(["market_id", "decided_at"])
        expected = reference.replay(table, genome, limits).loc[rows.index]
        np.testing.assert_allclose(rows[expected.columns], expected, atol=1e-9, err_msg=str(seed))
        bound.update(BOUNDS[index] for index in result.ledger.bound if index >= 0)
    assert set(bound) == set(BOUNDS)


@pytest.mark.parametrize("seed", range(3))
def test_each_sweep_row_is_that_genomes_backtest(workspace, seed, monkeypatch):
    monkeypatch.setattr(engine, "BLOCK", 16)
    _, pack, genome, _ = random_case(seed, workspace)
    grid = {
        "sports.min_edge": "0:0.3:3",
        "kelly": "0.01:1:4:log",
        "cost_multiple": [0, 2],
        "min_edge": "0:0.2:3",
    }
    swept = brierlab.sweep(genome, pack, grid, workspace=workspace).results
    assert len(swept) == 72
    assert swept["net_usd"].nunique() > 20
    for row in swept[::3].to_dict("records"):
        changed = genome.with_genes({gene: row[gene] for gene in grid})
        score = brierlab.backtest(changed, pack, "opt", workspace=workspace).score
        for figure in ("net_usd", "bets", "fees_usd", "research_usd", "brier"):
            assert row[figure] == pytest.approx(getattr(score, figure), abs=2e-6)
