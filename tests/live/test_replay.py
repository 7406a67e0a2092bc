import random
import signal
import subprocess
import sys

import pytest

import brierlab
from brierlab import simulate
from brierlab.core.log import Journal
from brierlab.importers.api import import_pack
from brierlab.studies.backtest import backtest
from brierlab_strategy.genome import Genes, Genome, Rung, Stat

LADDER = Genome(
    default=Genes(
        min_edge=0.01,
        kelly=0.05,
        cost_multiple=1.0,
        stat=Stat(slope=0.05),
        ladder=(Rung(forecaster="cheap"), Rung(forecaster="dear", escalate_gap=0.1)),
    ),
    categories={"sports": Genes(kelly=0.5, ladder=(Rung(forecaster="middle", weight=1.0),))},
)
LIMITS = {
    "default": "",
    "short of cash": "bankroll_usd = 60.0\nmax_event_usd = 12.0",
    "crowded": "max_open = 6\nmax_new_per_tick = 2\nmax_daily_usd = 45.0",
}


def make_pack(workspace, size=700):
    """Simulated: ticks of several siblings, with failed and missing answers and a void market."""
    table = simulate.world(size, seed=3, rough=True, siblings=3).table
    table["decided_at"] = table["decided_at"].dt.floor("4h")
    table = table.astype({"outcome": object})
    markets = table["market_id"].unique()
    table.loc[table["market_id"] == markets[5], "outcome"] = "void"
    table.loc[table["market_id"].isin(markets[10:40:3]), "outcome"] = 0.5
    table.loc[table["market_id"].isin(markets[50:200:7]), "resolved_at"] = None
    return import_pack(table, "sim", workspace=workspace)


def bets_of(path):
    return [entry.data for entry in Journal(path).read(["bet"])]


@pytest.mark.parametrize("limits", LIMITS)
@pytest.mark.parametrize("genome", [LADDER, "raw:middle"], ids=["ladder", "raw"])
def test_a_replay_is_the_backtest(workspace, genome, limits):
    (workspace.root / "config").mkdir()
    (workspace.root / "config/limits.toml").write_text(LIMITS[limits])
    pack = make_pack(workspace)
    expected = backtest(genome, pack, "all", workspace=workspace)

    result = brierlab.live.replay(genome, pack, workspace=workspace).to_dict()

    assert result["bets"] > 20
    for key in ("snapshots", "bets", "fees_usd", "research_usd", "net_usd"):
        assert result[key] == expected.to_dict()[key]
    rows = expected.rows.query("stake_usd > 0")
    assert {b["market_id"]: (b["side"], b["stake_usd"]) for b in bets_of(result["journal"])} == {
        row.market_id: (row.side, row.stake_usd) for row in rows.itertuples()
    }


def test_a_replay_unseals_transfer_and_leaves_the_paper_record_alone(workspace):
    pack = make_pack(workspace)
    first = brierlab.live.replay("raw:cheap", pack, workspace=workspace).to_dict()
    length = Journal(first["journal"]).verify()

    again = brierlab.live.replay("raw:cheap", pack, workspace=workspace).to_dict()

    assert (again["net_usd"], Journal(first["journal"]).verify()) == (first["net_usd"], length)
    assert [entry.kind for entry in workspace.journal().read()] == ["unsealed"]
    assert not workspace.journal("live").path.exists()


KILLED = """
import os, signal, sys
from brierlab_live import pack_replay
pack_replay.BATCH_LINES = 40
left, fsync = int(sys.argv[1]), os.fsync
def counted(descriptor):
    global left
    if (left := left - 1) == 0:
        os.kill(os.getpid(), signal.SIGKILL)
    fsync(descriptor)
os.fsync = counted
pack_replay.replay("raw:middle", "sim")
"""


def test_a_replay_killed_at_random_points_resumes_to_the_same_result(workspace, cli):
    pack = make_pack(workspace)
    for syncs in random.Random(0).sample(range(8, 28), 3):
        killed = subprocess.run([sys.executable, "-c", KILLED, str(syncs)], cwd=workspace.root)
        assert killed.returncode == -signal.SIGKILL

    result = cli("live", "replay", "raw:middle", "--pack", "sim")

    expected = backtest("raw:middle", pack, "all", workspace=workspace).to_dict()
    assert 0 < result["resumed_at"] < result["snapshots"]
    assert (result["bets"], result["net_usd"]) == (expected["bets"], expected["net_usd"])
    assert brierlab.verify_journal(workspace=workspace).ok
