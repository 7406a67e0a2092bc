"""Files written by earlier code keep opening, with the same ids and figures."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

import brierlab
from brierlab.gates.looks import note_look
from formats.figures import figures


def assert_holds(found, wanted, place="figures"):
    if isinstance(wanted, dict):
        for key, value in wanted.items():
            assert_holds(found[key], value, f"{place}.{key}")
    elif isinstance(wanted, list):
        for number, pair in enumerate(zip(found, wanted, strict=True)):
            assert_holds(*pair, f"{place}.{number}")
    else:
        assert found == pytest.approx(wanted, abs=1e-9), place


def assert_same_figures(saved):
    assert_holds(figures(saved), json.loads((saved.root / "figures.json").read_text()))


def disposable(saved):
    found = [*saved.journal_dir.glob(".checkpoints/*"), *saved.runs.glob("trials/*")]
    assert len(found) > 3
    return found


def test_its_ids_and_figures_are_unchanged(saved):
    assert_same_figures(saved)


def test_it_is_valid_and_can_be_reported_and_added_to(saved):
    assert brierlab.validate(workspace=saved).problems == {}
    run = brierlab.load_run("latest", workspace=saved)
    brierlab.write_report(run, saved.root / "report.html")
    assert run.id in (saved.root / "report.html").read_text() and run.id in repr(run)
    brierlab.rollback(workspace=saved)
    assert brierlab.verify_journal(workspace=saved).ok


def test_its_look_still_counts(saved):
    pack = brierlab.load_pack("sim", workspace=saved)
    champion, other = (brierlab.load_genome(g, workspace=saved) for g in ("champion", "raw:cheap"))
    # Only in the first format was that look the champion's own.
    if brierlab.load_run("latest", workspace=saved).manifest["format"] == 1:
        assert note_look(saved, pack, [champion.genome]).number == 1
    assert note_look(saved, pack, [other.genome]).number == 2


def test_what_is_disposable_may_be_deleted(saved):
    for path in [*disposable(saved), *saved.root.rglob("*.lock")]:
        path.unlink()
    shutil.rmtree(saved.packs / ".rollouts-locks")
    with closing(sqlite3.connect(saved.packs / "rollouts.sqlite")) as cache, cache:
        cache.execute("DELETE FROM memos")
    assert_same_figures(saved)


@pytest.mark.parametrize("content", [b"\xff\x00", b'{"format": 99}'])
@pytest.mark.slow
def test_what_is_disposable_may_be_unreadable(saved, content):
    before = brierlab.optimize("sim", start="market", trials=2, workspace=saved).champion.id
    for path in disposable(saved):
        path.write_bytes(content)
    assert brierlab.optimize("sim", start="market", trials=2, workspace=saved).champion.id == before
    wanted = json.loads((saved.root / "figures.json").read_text())["status"]
    assert_holds(figures(saved)["status"], wanted)


def test_its_run_still_replays_and_is_not_replaced_by_a_new_one(saved):
    run = brierlab.load_run("latest", workspace=saved)
    assert (
        brierlab.reproduce(run).identical
        and brierlab.reproduce(saved.root / "export.zip").identical
    )
    assert run.refit.id == run.champion.id or run.manifest["format"] > 1
    assert run.plot("forecasters")
    settings = run.inputs.settings
    again = brierlab.optimize(
        run.pack,
        start=run.inputs.start,
        trials=settings.trials,
        seed=settings.seed,
        workspace=saved,
    )
    assert again.inputs.settings == settings
    assert brierlab.load_run(run.id, workspace=saved).manifest == run.manifest
