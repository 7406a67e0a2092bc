"""A Dask scheduler on loopback with two worker processes, one of which dies mid-run."""

import os
import signal

import pytest

import brierlab

distributed = pytest.importorskip("distributed")

# Given for every listener: left to itself, Dask picks its address by probing a public one.
LOOPBACK = "127.0.0.1"


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host=LOOPBACK,
        protocol="tcp://",
        dashboard_address=f"{LOOPBACK}:0",
        worker_dashboard_address=f"{LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
    ) as started:
        yield started


@pytest.fixture
def scheduler(cluster, tmp_path):
    """The address of a cluster in which the first worker to finish a job dies in its next."""
    victim = tmp_path / "victim"

    class DieOnce(distributed.WorkerPlugin):
        finished = 0

        def transition(self, key, start, finish, **_):
            if str(key).startswith("call"):
                self.finished += start == "executing"
                if finish == "executing" and self.finished and not victim.exists():
                    victim.touch()
                    os.kill(os.getpid(), signal.SIGKILL)

    with distributed.Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        client.register_plugin(DieOnce(), name="die-once")
        yield cluster.scheduler_address
    assert victim.exists(), "no worker was killed"


def test_optimize_finds_the_same_champion(workspace, edge, scheduler, tmp_path_factory):
    # Another workspace, so that there are no finished trials to resume from.
    here = brierlab.optimize(edge, trials=14, workspace=tmp_path_factory.mktemp("embedded"))
    there = brierlab.optimize(edge, trials=14, scheduler=scheduler, workspace=workspace)

    assert there.id == here.id
    assert there.champion.genome == here.champion.genome != brierlab.load_genome("market").genome


def test_walk_forward_is_the_same(workspace, edge, scheduler):
    here, there = (
        brierlab.walk_forward(edge, folds=3, trials=2, scheduler=where, workspace=workspace)
        for where in (None, scheduler)
    )
    assert there.genomes == here.genomes and there.epochs.equals(here.epochs)


@pytest.mark.slow
def test_the_null_test_is_the_same(workspace, edge, scheduler):
    here, there = (
        brierlab.null_test(
            edge, replicates=19, trials=1, forecasters=["sharp"], scheduler=at, workspace=workspace
        )
        for at in (None, scheduler)
    )
    assert there.real == here.real and there.replicates.equals(here.replicates)
