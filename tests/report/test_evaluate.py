"""From a file to an answer in one command, on simulated and on real records."""

from pathlib import Path

import pytest

import brierlab
import records

TABLE = records.year(700, 1, 0.9).table


def test_it_imports_ranks_tests_and_reports(workspace, cli):
    TABLE.to_csv(workspace.root / "My forecasts (2).csv", index=False)
    told = cli("evaluate", workspace.root / "My forecasts (2).csv")
    assert (told["pack"], told["conclusion"], told["evidence_events"]) == (
        "my-forecasts-2",
        "edge",
        700,
    )
    assert told["beats_market"] and told["improved"]
    assert told["forecasters"] == cli("leaderboard", "--pack", told["pack"])["forecasters"]
    assert Path(told["refit"]).is_file() and Path(told["champion"]).is_file()
    page = Path(told["out"]).read_text()
    assert "The forward test" in page and "Who knows more than the price" in page


def test_it_ends_in_the_answer_and_the_next_step(workspace):
    result = brierlab.evaluate(TABLE, "mine", workspace=workspace)
    *_, answer, report, step = repr(result).splitlines()
    assert answer.startswith("Edge") and "mine-report.html" in report
    assert f"brierlab promote {result.run.id}" in step
    assert result.plot().get_suptitle() == "The forward test"


@pytest.mark.slow
def test_the_same_file_is_the_same_run_and_a_grown_one_is_a_new_pack(workspace):
    path = workspace.root / "log.csv"
    TABLE[TABLE["decided_at"] < "2026-09"].to_csv(path, index=False)
    first, again = (brierlab.evaluate(path, workspace=workspace) for _ in range(2))
    assert (again.pack.name, again.run.manifest) == ("log", first.run.manifest)
    TABLE.to_csv(path, index=False)
    grown = brierlab.evaluate(path, workspace=workspace)
    assert (grown.pack.name, grown.run.verdict.look.number, grown.run.verdict.look.choices) == (
        "log-2",
        2,
        1,
    )
    assert first.report.exists() and first.report != grown.report


def test_a_bad_report_path_writes_nothing(workspace):
    with pytest.raises(brierlab.InputError, match=r"\.html"):
        brierlab.evaluate(TABLE, out="forecasts.csv", workspace=workspace)
    assert not list(workspace.root.iterdir())


@pytest.mark.slow
def test_promoting_a_run_promotes_its_refit(workspace, cli):
    brierlab.init(workspace=workspace)
    config = workspace.root / "config/research.toml"
    config.write_text(
        config.read_text().replace(
            "[bindings]", '[bindings]\na = "screen"\nb = "screen"\nc = "screen"'
        )
    )
    run = brierlab.evaluate(TABLE, workspace=workspace).run
    assert cli("promote", "latest")["champion"] == run.refit.id != run.champion.id
    assert not cli("promote", run.id)["promoted"] and "already the paper champion" in repr(run)
    other = brierlab.evaluate(records.year(700, 2, 0.9).table, "other", workspace=workspace).run
    assert other.beats_market and "optimize --pack other" in other.next_step()


@pytest.mark.parametrize("name", ["longshots", "closing-line"])
@pytest.mark.slow
def test_the_two_real_edges_are_certified(workspace, shared_data, name):
    run = brierlab.evaluate(shared_data / f"odds/{name}.parquet", workspace=workspace).run
    assert (
        run.conclusion == "edge" and run.verdict.independent_events == run.evidence_events > 80_000
    )
    assert run.held_out.net_usd > 0


def test_real_model_forecasts_inform_but_are_unverified(workspace, shared_data):
    result = brierlab.evaluate(shared_data / "tables/wide.csv", workspace=workspace)
    (row,) = result.to_dict()["forecasters"]
    assert (row["informs"], row["provenance"], row["failed"]) == (True, "unverified", 593)
    assert result.conclusion == "withheld"
    gaps = brierlab.added_value("wide", "pro-priced-search", workspace=workspace).gaps
    assert gaps["brier_gap_low"].item() < gaps["brier_gap_high"].item() < 0


def test_real_prospective_forecasts_are_undecided_and_all_are_shown(workspace, shared_data):
    result = brierlab.evaluate(shared_data / "tables/prospective.csv", workspace=workspace)
    rows = result.leaderboard.forecasters.set_index("name")
    assert rows.loc["lightning-rod-labs", "brier"] == pytest.approx(0.096568, abs=1e-6)
    assert result.conclusion == "undecided" and "xai-1" in result.report.read_text()


def test_the_filler_case_has_no_edge(workspace, shared_data):
    result = brierlab.evaluate(shared_data / "cases/filler-prices.csv", workspace=workspace)
    assert result.conclusion == "no_edge" and "495 snapshots at 0.500" in repr(result)
