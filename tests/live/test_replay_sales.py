"""The live loop sells as the backtest does, on simulated markets whose prices move."""

import numpy as np
import pytest

import brierlab
from brierlab import simulate
from brierlab.core.log import Journal
from brierlab_live import pack_replay
from brierlab_strategy.genome import Genes, Genome, Rung

GENES = {
    "netting": {},
    "exit": {"exit_edge": -0.01},
    "band and horizon": {"exit_edge": 0.0, "min_price": 0.2, "max_price": 0.6, "max_days": 20.0},
}
FIGURES = ("snapshots", "bets", "sales", "fees_usd", "research_usd", "net_usd")


@pytest.fixture
def pack(workspace):
    (workspace.root / "config").mkdir()
    limits = "max_open = 12\nmax_new_per_tick = 3\nbankroll_usd = 250.0\nmax_daily_usd = 70.0"
    (workspace.root / "config/limits.toml").write_text(limits)
    table = simulate.slow_world(40, seed=2, siblings=2, days_open=(10, 40), events_a_day=2).table
    table["decided_at"] = table["decided_at"].dt.floor("1D")
    snapshot = table.groupby(["market_id", "decided_at"]).ngroup()
    depths = np.random.default_rng(0).choice([0.5, 3.0, 8.0, 25.0, 500.0], (len(table), 2))
    table[["yes_depth_usd", "no_depth_usd"]] = depths[snapshot]
    return brierlab.import_pack(table, "slow", workspace=workspace)


def genome_with(genes):
    rungs = (Rung(forecaster="cheap", weight=0.7),)
    return Genome(default=Genes(min_edge=0.02, ladder=rungs, **genes))


def assert_is_the_backtest(result, genome, pack, workspace):
    expected = brierlab.backtest(genome, pack, "all", workspace=workspace).to_dict()
    assert {key: result[key] for key in FIGURES} == {key: expected[key] for key in FIGURES}


@pytest.mark.parametrize("genes", GENES)
def test_a_replay_with_sales_is_the_backtest(workspace, pack, genes):
    genome = genome_with(GENES[genes])
    result = brierlab.live.replay(genome, pack, workspace=workspace).to_dict()
    sales = [entry.data for entry in Journal(result["journal"]).read(["sale"])]
    assert {sale["fraction"] == 1 for sale in sales} == {True, False}
    assert len({sale["why"] for sale in sales}) == 1 + ("exit_edge" in GENES[genes])
    assert_is_the_backtest(result, genome, pack, workspace)


def test_a_replay_that_is_stopped_between_sales_resumes(workspace, pack, monkeypatch):
    genome, extend, writes = genome_with(GENES["exit"]), Journal.extend, []

    def stopping(journal, *given):
        writes.append(extend(journal, *given))
        if len(writes) % 3 == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(pack_replay, "BATCH_LINES", 40)
    monkeypatch.setattr(pack_replay, "unseal", lambda *_: None)
    with monkeypatch.context() as interrupted:
        interrupted.setattr(Journal, "extend", stopping)
        for _ in range(3):
            with pytest.raises(KeyboardInterrupt):
                brierlab.live.replay(genome, pack, workspace=workspace)
    result = brierlab.live.replay(genome, pack, workspace=workspace).to_dict()
    assert 0 < result["resumed_at"] < result["snapshots"]
    assert_is_the_backtest(result, genome, pack, workspace)
