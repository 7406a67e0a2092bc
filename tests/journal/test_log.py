import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import ClassVar

import pytest

from brierlab import InputError
from brierlab.core.checkpoint import derive
from brierlab.core.log import START, Cursor
from brierlab.journal.verify import verify_journal


@pytest.fixture
def journal(workspace):
    journal = workspace.journal("live")
    for number in range(5):
        journal.append("count", {"n": number, "text": 'é\n\u2028"kind":"other",'})
    return journal


def numbers(journal, **options):
    return [entry.data["n"] for entry in journal.read(**options)]


def rewrite(journal, change):
    journal.path.write_bytes(b"".join(change(journal.path.read_bytes().splitlines(True))))


def edited(lines, index):
    lines[index] = lines[index].replace(b'"n":', b'"m":')
    return lines


DAMAGE = {
    "first edited": lambda lines: edited(lines, 0),
    "middle edited": lambda lines: edited(lines, 2),
    "last edited": lambda lines: edited(lines, -1),
    "first removed": lambda lines: lines[1:],
    "middle removed": lambda lines: lines[:2] + lines[3:],
    "last removed": lambda lines: lines[:-1],
    "last cut short": lambda lines: [*lines[:-1], lines[-1][:-9]],
    "swapped": lambda lines: [lines[1], lines[0], *lines[2:]],
    "last repeated": lambda lines: [*lines, lines[-1]],
    "line added": lambda lines: [*lines, b'{"kind":"bet"}\n'],
    "emptied": lambda lines: [],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_verify_finds_damage(workspace, journal, damage):
    assert verify_journal(workspace=workspace).ok
    rewrite(journal, DAMAGE[damage])
    assert list(verify_journal(workspace=workspace).problems) == ["live"]


@pytest.mark.parametrize("suffix", [".jsonl", ".head"])
@pytest.mark.parametrize("stream", ["lab", "replays/v1.2-x"])
def test_a_deleted_log_or_head_fails_the_command(workspace, cli, stream, suffix):
    journal = workspace.journal(stream)
    journal.append("count", {"n": 0})
    journal.path.with_suffix(suffix).unlink()
    assert json.loads(cli("journal", "verify", fails=True))["ok"] is False


def test_an_empty_workspace_is_intact(cli):
    assert cli("journal", "verify")["ok"] is True


def test_a_write_torn_at_any_byte_loses_nothing_acknowledged(journal):
    head = journal.path.with_suffix(".head")
    acknowledged, size = head.read_bytes(), journal.path.stat().st_size
    journal.extend([("count", {"n": 98}), ("count", {"n": 99})])
    whole = journal.path.read_bytes()
    for cut in [*range(size, len(whole), 23), len(whole)]:
        head.write_bytes(acknowledged)
        journal.path.write_bytes(whole[:cut])
        assert journal.verify() == 5
        journal.append("count", {"n": 5})
        assert numbers(journal) == [0, 1, 2, 3, 4, 5]


def test_nothing_is_appended_after_a_removed_last_line(journal):
    rewrite(journal, DAMAGE["last removed"])
    with pytest.raises(InputError, match="damaged"):
        journal.append("count", {"n": 5})


def test_reading_by_kind_and_from_a_cursor(journal):
    cursor = journal.head()
    journal.extend([("other", {"n": 5, "kind": "count"}), ("count", {"n": 6})])
    assert numbers(journal, kinds=["other"]) == [5]
    assert numbers(journal, kinds=["count"], after=cursor) == [6]


def test_processes_and_threads_share_one_chain(workspace):
    script = (
        "import sys; from brierlab.workspace import open_workspace as w\n"
        "for n in range(20): w(sys.argv[1]).journal().append('count', {'n': n + int(sys.argv[2])})"
    )
    writers = [
        subprocess.Popen([sys.executable, "-c", script, workspace.root, str(first)])
        for first in (0, 20)
    ]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: workspace.journal().append("count", {"n": n}), range(40, 100)))
    assert [writer.wait() for writer in writers] == [0, 0]
    assert sorted(numbers(workspace.journal())) == list(range(100))
    assert workspace.journal().verify() == 100


@dataclass
class Total:
    VERSION: ClassVar[int] = 1
    KINDS: ClassVar[tuple[str, ...]] = ("count",)
    applied: ClassVar[list[int]] = []

    cursor: Cursor = START
    total: int = 0

    def apply(self, entry):
        self.total += entry.data["n"]
        self.applied.append(entry.data["n"])


def test_a_checkpoint_spares_old_lines_and_is_disposable(workspace, journal, monkeypatch):
    assert derive(journal, Total).total == 10
    journal.append("count", {"n": 5})
    Total.applied.clear()
    assert (derive(journal, Total).total, Total.applied) == (15, [5])

    (path,) = (workspace.journal_dir / ".checkpoints").iterdir()
    path.write_bytes(path.read_bytes().replace(b'"total":15', b'"total":99'))
    assert derive(journal, Total).total == 15

    monkeypatch.setattr(Total, "VERSION", 2)
    Total.applied.clear()
    assert (derive(journal, Total).total, len(Total.applied)) == (15, 6)


def test_a_checkpoint_ahead_of_a_restored_journal_is_ignored(journal):
    backup = {path: path.read_bytes() for path in (journal.path, journal.path.with_suffix(".head"))}
    journal.append("count", {"n": 100})
    derive(journal, Total)
    for path, content in backup.items():
        path.write_bytes(content)
    assert derive(journal, Total).total == 10


def test_a_stream_deleted_whole_is_noticed_by_its_checkpoint(workspace, journal):
    derive(journal, Total)
    for suffix in (".jsonl", ".head"):
        journal.path.with_suffix(suffix).unlink()
    assert list(verify_journal(workspace=workspace).problems) == ["live"]
