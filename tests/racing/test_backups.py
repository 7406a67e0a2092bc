"""Whatever file a full workspace loses, `validate` names it, and no look is ever forgotten."""

import os
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest

import brierlab
from brierlab.gates.looks import note_look, unseal
from brierlab.packs.markets import markets_at, remember, shared_ids
from brierlab.research.cache import Cache, cache_path
from brierlab.workspace import Workspace
from support.models import asks_for
from support.research import pack_of, snapshot

NEEDED = (
    "packs/*/*", "packs/rollouts.sqlite", "genomes/**/*.*", "journal/*.jsonl", "journal/*.head",
    "journal/looks/*", "journal/runs/*.json", "journal/evolutions/*",
)  # fmt: skip
HARMS = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "halved": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "overwritten": lambda path: path.write_bytes(b"\xff" * 40 + path.read_bytes()[40:]),
}


def state(root):
    files = [path for path in root.rglob("*") if path.is_file() and path.suffix != ".lock"]
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def problems(workspace):
    return brierlab.validate(workspace=workspace).problems


@pytest.mark.slow
def test_any_harm_to_any_needed_file_is_named(lab, tmp_path):
    lab.noise["claude-haiku-5-5"], answer = 5.0, lab.server.respond
    brood = [
        {
            "hypothesis": "More care",
            "edits": [{"prompt": "screen", "old": "", "new": "Think twice."}],
        }
    ]
    lab.server.respond = lambda b: {"rewrites": brood} if asks_for(b) == ["rewrites"] else answer(b)
    lab.pack()
    winner = brierlab.evolve("screen", "p", max_usd=5, generations=1, workspace=lab.workspace)
    lab.roll(winner.forecaster)
    run = lab.optimize()
    brierlab.promote(f"raw:{winner.forecaster}", force=True, reason="Test", workspace=lab.workspace)
    disposable = shutil.ignore_patterns(".*", "*.lock", "trials")
    copy = Workspace(shutil.copytree(lab.workspace.root, tmp_path / "copy", ignore=disposable))
    before = state(copy.root)
    assert not problems(copy) and state(copy.root) == before

    needed = sorted({path for glob in NEEDED for path in copy.root.glob(glob) if path.is_file()})
    assert {path.parent.name for path in needed} >= {"looks", "evolutions", "recipes", "prompts"}
    for number, path in enumerate(needed):
        # Files of one kind take turns, as each validation reads the whole workspace.
        for harm in HARMS if path.suffix == ".sqlite" else [list(HARMS)[number % 4]]:
            HARMS[harm](path)
            said = " ".join(problems(copy).values())
            if path.parent.name == "prompts" and not said:  # the editable text is the same
                assert harm == "deleted" and not brierlab.reproduce(run.id, workspace=copy).failed
            else:
                assert path.stem in said, (harm, path, said)
            path.write_bytes(before[path][1])

    shutil.rmtree(copy.packs / "p")
    assert "removed.txt" in problems(copy)["packs/p"]
    (copy.journal_dir / "removed.txt").write_text("packs/p\n")
    assert not problems(copy)


@pytest.mark.parametrize("left", [("-wal",), ("-wal", "-shm")])
def test_a_cache_copied_with_its_log_is_read_whole_and_left_alone(workspace, tmp_path, left):
    copy = Workspace(tmp_path / "copy")
    copy.packs.mkdir(parents=True)
    with Cache(cache_path(workspace)):
        assert not problems(workspace)
        for end in ("", *left):  # its tables and version are still in the log
            shutil.copy(f"{cache_path(workspace)}{end}", f"{cache_path(copy)}{end}")
    before = state(copy.root)
    assert not problems(copy) and state(copy.root) == before
    with closing(sqlite3.connect(cache_path(copy))) as db:
        db.execute("PRAGMA user_version = 99")
    assert "Upgrade" in problems(copy)["packs/rollouts.sqlite"]


def test_a_reply_that_was_overwritten_inside_the_cache_is_found(wired_lab):
    wired_lab.pack()
    wired_lab.roll("screen", sample=2)
    path = cache_path(wired_lab.workspace)
    path.write_bytes(path.read_bytes().replace(b'"stop_reason":', b"\0" * 14, 1))
    assert "unreadable" in problems(wired_lab.workspace)["packs/rollouts.sqlite"]


def test_the_first_releases_looks_are_known_and_rebuilt(workspace):
    shutil.unpack_archive(Path(__file__).parents[1] / "formats/saved/0.1.0.zip", workspace.root)
    kept = {path: pd.read_parquet(path) for path in workspace.journal_dir.glob("looks/*")}
    shutil.rmtree(workspace.journal_dir / "looks")
    assert len(problems(workspace)) == len(kept) == 2
    for path, markets in kept.items():
        shared_ids(workspace, path.stem, markets)
        assert pd.read_parquet(path).equals(markets)


def test_a_lost_or_swapped_look_is_rebuilt_from_its_pack(lab):
    pack, home = lab.pack(), lab.workspace
    assert note_look(home, pack, ["a", "b"]).number == 2
    (path,) = home.journal_dir.glob("looks/*")
    pd.DataFrame({"market_id": ["other"], "payout": [1.0]}).to_parquet(path)
    assert list(problems(home)) == [os.path.relpath(path, home.root)]
    assert note_look(home, lab.pack("renamed"), ["c"]).number == 3 and not problems(home)


def test_a_look_that_cannot_be_rebuilt_covers_all_that_had_resolved_by_then(workspace, caplog):
    then = datetime.now(UTC) - timedelta(days=10)
    times = [then + timedelta(days=days) for days in (-3, -2, -1, 1)]
    pack = pack_of(workspace, [snapshot(n, decided_at=at) for n, at in enumerate(times)])
    name = remember(workspace, markets_at(pack, [1]))
    workspace.journal().append("unsealed", {"pack": "p", "markets": name, "reason": ""}, then)
    everything = markets_at(pack, pack.rows("all"))
    (path,) = workspace.journal_dir.glob("looks/*")
    kept = path.rename(workspace.root / "kept")
    assert list(shared_ids(workspace, name, everything)) == ["m0", "m1", "m2"]
    assert "is lost" in caplog.text and not problems(workspace)
    kept.rename(path)
    assert list(shared_ids(workspace, name, everything)) == ["m1"]


def test_an_unsealing_outlives_its_file_and_its_pack(lab):
    first = lab.pack("first", lab.table.iloc[:-7])
    unseal(lab.workspace, first, "a test")
    shutil.rmtree(first.path)
    shutil.rmtree(lab.workspace.journal_dir / "looks")
    lab.pack()
    assert lab.optimize().conclusion == "withheld"
