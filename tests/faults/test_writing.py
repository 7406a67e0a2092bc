"""The two ways in which anything is written: a staged file, and a line of the journal."""

import errno
import fcntl
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import brierlab
from brierlab.core.files import staged, write_text
from brierlab.core.log import Journal
from brierlab.gates.halt import is_halted

KILLED = """
import os, pathlib, sys
from brierlab.core.files import staged
with staged(pathlib.Path(sys.argv[1])) as draft:
    draft.mkdir()
    (draft / "part").write_text("half")
    os.kill(os.getpid(), 9)
"""


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def no_room(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_the_next_write_clears_what_kills_left_and_nothing_else(tmp_path):
    (tmp_path / ".draft-of-my-thesis").write_text("mine")
    for _ in range(2):
        assert subprocess.run([sys.executable, "-c", KILLED, tmp_path / "pack"]).returncode == -9
        assert len(names(tmp_path)) == 2
    write_text(tmp_path / "other", "whole")
    assert names(tmp_path) == [".draft-of-my-thesis", "other"]


def test_a_draft_in_progress_is_left_alone(tmp_path):
    with staged(tmp_path / "slow") as draft, ThreadPoolExecutor(4) as pool:
        draft.write_text("slow")
        list(pool.map(lambda n: write_text(tmp_path / "quick", str(n)), range(60)))
    assert names(tmp_path) == ["quick", "slow"]


def test_a_folder_locked_by_someone_else_neither_delays_nor_endangers_a_write(tmp_path):
    held = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    with staged(tmp_path / "first") as draft:
        draft.write_text("first")
        os.close(held)
        write_text(tmp_path / "second", "second")
    assert names(tmp_path) == ["first", "second"]


def test_links_and_pipes_are_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "target")
    write_text(tmp_path / "link", "text")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "target").read_text() == "text"
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_text(pipe, "text")
        assert reader.read() == "text" and pipe.is_fifo()


def test_a_failed_append_leaves_the_log_as_it_was(workspace, monkeypatch):
    journal = workspace.journal()
    journal.append("count", {"n": 0})
    before = journal.path.read_bytes()
    monkeypatch.setattr(os, "fsync", no_room)
    with pytest.raises(OSError, match=r"lab\.jsonl: No space left on device\. Make room"):
        journal.append("count", {"n": 1})
    assert journal.path.read_bytes() == before


def test_a_backup_that_cannot_be_locked_can_be_verified(workspace, monkeypatch):
    workspace.journal().append("count", {"n": 0})
    monkeypatch.setattr(Journal, "lock", no_room)
    assert brierlab.verify_journal(workspace=workspace).lines == {"lab": 1}


def test_a_halt_needs_no_room(workspace, monkeypatch):
    monkeypatch.setattr(os, "fsync", no_room)
    brierlab.live.halt("the disk is full", workspace=workspace)
    assert is_halted(workspace)
