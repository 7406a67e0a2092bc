"""Each writing command is killed, interrupted and refused room, and must then finish as if not.

FAULT_ROUNDS=20 tries many more points, some of them by the clock. FAULT_DISK names a small, empty
file system, such as a 16 MB tmpfs, which is then really filled.
"""

import hashlib
import os
import random
import shutil
import sqlite3
import zipfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

import brierlab
from brierlab.core.log import Journal

ROUNDS = int(os.environ.get("FAULT_ROUNDS", 0))
DISK = os.environ.get("FAULT_DISK")
COMMANDS = {
    "init": "init",
    "import": "pack import table.csv --name new --simulated",
    "add-forecasts": "pack add-forecasts more.csv --pack sim --name new",
    "refresh": "pack refresh",
    "optimize": "optimize --pack sim --start raw:cheap --trials 2 --seed 1",
    "sweep": "sweep raw:cheap --pack sim --grid min_edge=0:0.2:200 --out sweep.csv",
    "backtest": "backtest raw:cheap --pack sim --split all --rows rows.csv",
    "rollout": "rollout screen --pack tiny --max-usd 1",
    "promote": "promote next --force --reason test",
    "rollback": "rollback",
    "tick": "live tick",
    "replay": "live replay raw:cheap --pack sim",
    "report": "report latest --out report.html",
    "publish": "publish",
    "export": "export latest --out run.zip",
    "demo": "demo",
}
# Left to FAULT_ROUNDS, as drawing is slow and they write as the others do.
SLOW = {"demo", "publish", "report"}
# A second go says that there is nothing left to do.
ONCE = {"refresh", "rollback"}
# A second go adds another of these lines, and rightly.
REPEATED = {"tick", "marks", "run", "promotion", "verdict"}


def files(root):
    """Every visible file that is written whole, by its content."""
    found = {}
    for path in root.rglob("*"):
        name = path.relative_to(root).as_posix()
        hidden = "/." in f"/{name}" or "__pycache__" in name or "rollouts.sqlite" in name
        ignored = path.suffix in (".jsonl", ".head", ".lock", ".unacknowledged")
        if path.is_file() and not (hidden or ignored or "runs/trials" in name):
            found[name] = _content(path)
    return found


def _content(path):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            return archive.testzip(), archive.namelist()
    if path.suffix == ".html":  # pages may say when they were made
        return path.read_text().rstrip().endswith("</html>")
    return hashlib.sha256(path.read_bytes()).hexdigest()


def entries(root):
    logs = sorted(root.glob("journal/**/*.jsonl"))
    return {log.name: list(Journal(log).read()) for log in logs}


def outcome(root):
    kinds = Counter((name, e.kind) for name, log in entries(root).items() for e in log)
    with closing(sqlite3.connect(root / "packs/rollouts.sqlite")) as cache:
        rollouts = cache.execute("SELECT count(*) FROM rollouts WHERE model LIKE 'claude%'")
        cached = rollouts.fetchone()
    champion = brierlab.promoted(brierlab.Workspace(root))
    once = {key: count for key, count in kinds.items() if key[1] not in REPEATED}
    return files(root), once, cached, champion and champion.id


@pytest.fixture
def trial(used, run, tmp_path, name):
    """Strike a copy of the workspace, check it, run the command again and check that."""
    command, source = COMMANDS[name], used.workspace.root
    root = Path(DISK or tmp_path) / "copy"

    def reset():
        shutil.rmtree(root, ignore_errors=True)
        shutil.copytree(source, root)

    reset()
    clean = run(root, command)
    assert clean.code == 0, clean.output
    before, history, wanted = files(source), entries(source), outcome(root)

    def trial(fault, at):
        reset()
        if fault == "disk":
            filler = root.with_name("filler")
            filler.write_bytes(bytes(max(shutil.disk_usage(root).free - at, 0)))
        struck = run(root, command, fault, at)
        if fault == "disk":
            filler.unlink()
        where = f"{name}, {fault} at {at}: exit {struck.code}\n{struck.output}"
        assert "Traceback" not in struck.output, where
        if fault in ("full", "disk") and struck.code:
            assert struck.code == 1 and struck.output.count("Error: ") == 1, where
            assert "room" in struck.output and ".draft" not in struck.output, where
            assert not list(root.rglob(".draft-*")), where
        elif struck.code:
            assert struck.code == (-9 if "kill" in fault else 130), where

        assert brierlab.verify_journal(workspace=root).ok, where
        now, left = entries(root), files(root)
        assert all(now[log][: len(old)] == old for log, old in history.items()), where
        assert before.keys() <= left.keys(), where
        for file, content in left.items():
            assert content in (before.get(file), wanted[0].get(file)), f"{file} after {where}"
        if struck.code:
            again = run(root, command)
            assert again.code == 0 or (name in ONCE and "Nothing" in again.output), again.output
        assert outcome(root) == wanted, where
        assert not list(root.rglob(".draft-*")), where

    yield trial, clean
    shutil.rmtree(root)


@pytest.mark.parametrize("name", [name for name in COMMANDS if ROUNDS or name not in SLOW])
def test_a_fault_loses_nothing_and_a_rerun_finishes(trial, name):
    (strike, clean), rng = trial, random.Random(name)
    steps = rng.sample(range(clean.steps), clean.steps)
    for step in steps[: max(ROUNDS, 1)]:
        strike("kill", step)
    for step in steps[::-1][: max(ROUNDS // 2, 1)]:
        strike("interrupt", step)
    strike("full", 300)
    for _ in range(ROUNDS // 4):
        strike("kill-after", rng.uniform(0.2, 1) * clean.seconds)
        strike("interrupt-after", rng.uniform(0.2, 1) * clean.seconds)
        strike("full", int(2 ** rng.uniform(9, 18)))
    for pages in (0, 1, 3, 9, 20, 50) if DISK else ():
        strike("disk", pages * 4096)


def test_ctrl_c_inside_a_query_shows_no_traceback(used, run):
    endless = "sql 'select sum(hash(range)) from range(1000000000000)'"
    stopped = run(used.workspace.root, endless, "interrupt-after", 1.5)
    assert (stopped.code, stopped.output) == (130, "")
