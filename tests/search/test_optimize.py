import os
import shutil

import numpy as np
import pandas as pd
import pytest

import brierlab
from brierlab import simulate
from brierlab.replay.frame import split_frame
from brierlab.search import study
from brierlab.search.study import SearchSettings
from brierlab.search.tune import Search
from brierlab.workspace import Workspace
from brierlab_strategy.genome import MARKET
from brierlab_strategy.limits import Limits

WORLD = simulate.world(4000, seed=2, edge={"sports": 0.0, "weather": 1.1})


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    home = Workspace(tmp_path_factory.mktemp("finished"))
    brierlab.import_pack(WORLD.table, "pack", simulated=True, workspace=home)
    return brierlab.optimize("pack", workspace=home)


@pytest.fixture
def copied(finished, workspace):
    shutil.copytree(finished.workspace.root, workspace.root, dirs_exist_ok=True)
    return workspace


def search_of(pack, start=MARKET, **settings):
    replies = {name: pack.replies(name) for name in pack.forecasters}
    frames = (split_frame(pack, split, replies) for split in ("opt", "held-out"))
    return Search(*frames, start, Limits(), SearchSettings(**settings))


def test_it_trades_where_there_is_an_edge_and_only_there(finished):
    genome = finished.champion.genome
    assert genome.genes("weather").trades
    assert not genome.genes("sports").trades
    assert finished.beats_market and finished.improved
    assert "simulated" in repr(finished)


def test_a_fresh_backtest_gives_exactly_the_reported_figures(finished, copied, cli):
    reported = {
        "opt": finished.opt,
        "held-out": finished.held_out,
    }
    for split, score in reported.items():
        again = cli("backtest", finished.champion.path, "--pack", "pack", "--split", split)
        assert (again["net_usd"], again["brier"]) == (score.net_usd, score.brier)


def test_transfer_outcomes_cannot_change_the_champion(finished, workspace):
    pack = brierlab.load_pack("pack", workspace=finished.workspace)
    sealed = WORLD.table["market_id"].isin(pack.columns()["market_id"][pack.rows("transfer")])
    outcome = WORLD.table["outcome"]
    flipped = WORLD.table.assign(outcome=outcome.mask(sealed, 1 - outcome))
    brierlab.import_pack(flipped, "flipped", workspace=workspace)
    run = brierlab.optimize("flipped", workspace=workspace)
    assert run.champion.path.read_bytes() == finished.champion.path.read_bytes()
    assert run.refit.id != finished.refit.id


def test_an_identical_run_is_no_new_look_and_journals_no_step_twice(finished, copied):
    kinds = {"generation", "tombstone", "look", "verdict"}
    before = len(list(copied.journal().read(kinds)))
    again = brierlab.optimize("pack", workspace=copied)
    assert (again.id, again.verdict.look.number) == (finished.id, 1)
    assert len(list(copied.journal().read(kinds))) == before >= 3


def test_five_trials_and_five_more_are_ten_in_a_row(finished):
    pack = brierlab.load_pack("pack", workspace=finished.workspace)
    problem = search_of(pack).problems["weather"]
    whole = study.extend(problem, [], 30, study.SearchSettings())
    resumed = []
    for until in range(5, 31, 5):
        resumed = study.extend(problem, resumed, until, study.SearchSettings())
    assert resumed == whole
    assert len({str(trial.params) for trial in whole}) > 20


def test_an_interrupted_run_resumes_from_its_finished_trials(finished, workspace, monkeypatch):
    brierlab.import_pack(WORLD.table, "pack", simulated=True, workspace=workspace)
    extend, given = study.extend, []

    def interrupted(problem, trials, *rest):
        if trials:
            raise KeyboardInterrupt
        return extend(problem, trials, *rest)

    def watched(problem, trials, *rest):
        given.append(len(trials))
        return extend(problem, trials, *rest)

    monkeypatch.setattr(study, "extend", interrupted)
    with pytest.raises(KeyboardInterrupt):
        brierlab.optimize("pack", workspace=workspace)
    monkeypatch.setattr(study, "extend", watched)
    assert brierlab.optimize("pack", workspace=workspace).manifest == finished.manifest
    assert given[0] == SearchSettings().breadth


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.slow
def test_reproduce_in_a_fresh_process_whatever_the_threads(finished, copied, cli, threads):
    env = os.environ | {"NUMBA_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": threads}
    assert cli("reproduce", finished.id, env=env)["identical"]


def test_reproduce_names_a_pack_that_changed(finished, copied):
    shutil.rmtree(copied.packs / "pack")
    brierlab.import_pack(WORLD.table.assign(cost_usd=0.0), "pack", workspace=copied)
    result = brierlab.reproduce(finished.id, workspace=copied)
    assert result.failed
    assert "pack pack has changed" in repr(result)


def test_reproduce_names_a_figure_that_was_edited(finished, copied):
    path = copied.runs / f"{finished.id}.json"
    path.write_text(path.read_text().replace(str(finished.opt.net_usd), "1.5"))
    assert "figures.opt.net_usd" in repr(brierlab.reproduce(finished.id, workspace=copied))


def test_held_out_vetoes_an_edge_that_has_gone_and_leaves_a_tombstone(workspace):
    table = WORLD.table
    late = table["decided_at"] > table["decided_at"].median()
    reversed_ = table.assign(outcome=table["outcome"].mask(late, 1 - table["outcome"]))
    brierlab.import_pack(reversed_, "pack", workspace=workspace)
    run = brierlab.optimize("pack", workspace=workspace)
    assert run.champion.id == MARKET.id
    assert all("held-out" in e.data["rejected"] for e in workspace.journal().read({"tombstone"}))
    assert run.steps["rejected"].notna().any()


def test_useless_research_is_dropped_and_that_is_an_improvement(workspace):
    world = simulate.world(3000, seed=5, edge=simulate.NO_EDGE)
    brierlab.import_pack(world.table, "pack", workspace=workspace)
    verdict = brierlab.optimize("pack", start="raw:dear", workspace=workspace).verdict
    assert verdict.improved and not verdict.beats_market
    assert verdict.champion.research_usd <= verdict.start.research_usd / 10
    assert verdict.champion.brier <= verdict.start.brier


def test_thin_categories_fall_back_to_the_default_genes(workspace):
    world = simulate.world(1500, seed=1, edge={f"topic{n}": 1.2 for n in range(60)})
    brierlab.import_pack(world.table, "pack", workspace=workspace)
    genome = brierlab.optimize("pack", workspace=workspace).champion.genome
    assert genome.default.trades
    assert not genome.categories


def test_the_stat_rung_finds_a_longshot_bias_with_no_forecaster(workspace):
    markets = WORLD.table.drop_duplicates("market_id").drop(columns=["forecaster", "probability"])
    odds = (markets["price"] / (1 - markets["price"])) ** 1.7
    outcome = np.random.default_rng(0).random(len(odds)) < odds / (1 + odds)
    table = markets.drop(columns="cost_usd").assign(outcome=outcome)
    brierlab.import_pack(table, "pack", workspace=workspace)
    run = brierlab.optimize("pack", workspace=workspace)
    rows = brierlab.backtest(run.champion, "pack", workspace=workspace).rows
    odds = (rows["price"] / (1 - rows["price"])) ** 1.7
    assert (rows["probability"] - odds / (1 + odds)).abs().mean() < 0.025
    assert (rows["price"] - odds / (1 + odds)).abs().mean() > 0.07
    assert run.beats_market


@pytest.mark.parametrize(
    "source",
    ["tables/prospective.csv", "tables/ladder.csv", "tables/wide.csv", "phil", "forecastbench"],
)
def test_real_data_optimizes_and_shows_no_edge(workspace, shared_data, source):
    brierlab.import_pack(shared_data / source, "real", workspace=workspace)
    run = brierlab.optimize("real", workspace=workspace)
    assert not run.beats_market
    assert isinstance(run.to_pandas(), pd.DataFrame)


def test_a_forecaster_with_no_answers_in_a_category_stays_off_its_ladder(workspace):
    table = simulate.world(3000, seed=2, edge={"sports": 1.1, "weather": 1.1}).table
    absent = (table["forecaster"] == "cheap") & (table["category"] == "sports")
    brierlab.import_pack(table[~absent], "pack", workspace=workspace)
    ladder = brierlab.optimize("pack", workspace=workspace).champion.genome.genes("sports").ladder
    assert ladder
    assert "cheap" not in [rung.forecaster for rung in ladder]


def test_scarce_positions_are_kept_for_the_largest_edges(workspace):
    world = simulate.world(6000, seed=0, hours_open=600)
    pack = brierlab.import_pack(world.table, "pack", workspace=workspace)
    genome = brierlab.optimize(pack, workspace=workspace).champion.genome
    assert min(genes.min_edge for genes in genome.categories.values() if genes.trades) >= 0.08
