"""A stream with segments is the same stream as one that was never compressed."""

import errno
import json
import os
import random
import shutil
import subprocess
import sys
from compression import zstd
from datetime import UTC, datetime, timedelta
from itertools import count
from unittest.mock import patch

import duckdb
import pytest

import brierlab
from brierlab.core import archiving, segments
from brierlab.core.log import START, Damaged, Journal
from brierlab.workflows.git_hook import staged_problems

pytestmark = pytest.mark.usefixtures("small_segments")
AT = datetime(2026, 8, 1, tzinfo=UTC)


def grow(journal, lines):
    for _ in range(lines // 2):
        n = journal.head().seq
        batch = [("rare" if m % 25 == 0 else "count", {"n": m, "é": "\n"}) for m in (n, n + 1)]
        journal.extend(batch, AT + timedelta(minutes=n))
    return journal


def plainly(journal, lines):
    with patch.object(archiving, "KEPT_BYTES", 1 << 40):
        return grow(journal, lines)


def stored(journal):
    return sorted(journal.segments_path.glob("*.zst"))


def unpacked(journal):
    older = zstd.decompress(b"".join(path.read_bytes() for path in stored(journal)))
    return older + journal.path.read_bytes()


def head_format(journal):
    return json.loads(journal.head_path.read_text())["format"]


@pytest.fixture
def long(workspace):
    return grow(workspace.journal("live"), 80)


@pytest.fixture
def plain(tmp_path):
    return plainly(Journal(tmp_path / "plain.jsonl"), 80)


def test_a_short_stream_is_one_file_in_format_1(workspace):
    journal = grow(workspace.journal("live"), 10)
    assert (head_format(journal), journal.segments_path.exists()) == (1, False)


def test_other_tools_read_the_same_bytes(long, plain):
    assert head_format(long) == 2 and len(stored(long)) > 4 and long.path.stat().st_size < 5000
    assert unpacked(long) == plain.path.read_bytes()
    paths = [str(path) for path in (*stored(long), long.path)]
    rows = duckdb.execute("SELECT seq FROM read_ndjson(?) ORDER BY 1", [paths]).fetchall()
    assert rows == [(seq,) for seq in range(1, 81)]


def test_every_way_of_reading_agrees_with_a_plain_log(workspace, long, plain):
    entries = list(plain.read())
    assert long.head() == plain.head() and long.verify() == 80
    for after in (START, *(entry.cursor for entry in entries)):
        assert long.holds(after) and not long.holds(after._replace(hash="0" * 64))
        for kinds in (None, ["rare"], ["absent"]):
            wanted = [e for e in entries[after.seq :] if not kinds or e.kind in kinds]
            assert list(long.read(kinds, after)) == wanted
    random.Random(0).shuffle(entries)
    assert list(long.entries_at(entry.start for entry in entries)) == entries
    assert len(brierlab.sql("FROM journal", workspace=workspace).frame) == 80


def test_sorted_offsets_decompress_each_frame_once(long):
    starts = [entry.start for entry in long.read()]
    with patch.object(zstd, "decompress", wraps=zstd.decompress) as decompress:
        list(long.entries_at(starts))
    frames = [call.args[0] for call in decompress.call_args_list]
    assert len(frames) == len(set(frames)) > 10


def test_a_reader_is_undisturbed_when_the_log_is_cut_under_it(long):
    reader = long.read()
    first = next(reader)
    grow(long, 60)
    assert [entry.data["n"] for entry in (first, *reader)] == list(range(80))


def test_readers_see_a_whole_stream_while_another_process_archives(long):
    script = """
import sys
from brierlab.core import archiving
from brierlab.workspace import open_workspace
archiving.KEPT_BYTES, archiving.SEGMENT_BYTES = 300, 300
for n in range(80, 160):
    open_workspace(sys.argv[1]).journal("live").append("count", {"n": n})
"""
    with subprocess.Popen([sys.executable, "-c", script, long.path.parents[1]]) as writer:
        while writer.poll() is None:
            numbers = [entry.data["n"] for entry in long.read()]
            assert numbers == list(range(len(numbers)))
    assert long.verify() == 160


def test_an_old_long_log_is_worked_off_a_segment_at_a_time(plain):
    for appends in count(1):
        grow(plain, 2)
        assert len(stored(plain)) == appends and plain.verify() == 80 + 2 * appends
        if head_format(plain) == 2:
            break
    assert appends > 5 and unpacked(plain).count(b"\n") == plain.head().seq


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), OSError(errno.ENOSPC, "full")], ids=repr)
def test_stopping_at_any_write_loses_nothing(tmp_path, plain, stop):
    before = grow(Journal(tmp_path / "before/live.jsonl"), 18)
    assert not stored(before)
    for point in count():
        journal = Journal(shutil.copytree(before.path.parent, tmp_path / str(point)) / "live.jsonl")
        calls = count()

        def fsync(_, calls=calls, point=point):
            if next(calls) == point:
                raise stop

        with patch.object(os, "fsync", fsync):
            try:
                grow(journal, 4)
            except KeyboardInterrupt, OSError:
                assert journal.verify() in (18, 20, 22)
            if next(calls) <= point:
                assert stored(journal)
                break
            grow(journal, 80 - journal.head().seq)
        assert unpacked(journal) == plain.path.read_bytes()


def test_a_copy_that_rots_before_the_log_is_cut_is_made_again(plain):
    grow(plain, 4)
    first = stored(plain)[0]
    first.write_bytes(first.read_bytes()[:-9])
    assert grow(plain, 80).verify() == 164 and head_format(plain) == 2


def test_an_older_log_restored_beside_newer_segments_goes_its_own_way(long):
    backup = {path: path.read_bytes() for path in (long.path, long.head_path)}
    grow(long, 40)
    for path, content in backup.items():
        path.write_bytes(content)
    long.append("other", {"n": 80})
    assert [entry.data["n"] for entry in grow(long, 60).read()] == list(range(141))
    assert unpacked(long).count(b"\n") == 141


def test_any_changed_byte_of_a_segment_is_found_or_harmless(long):
    path, entries = stored(long)[1], list(long.read())
    whole, found = path.read_bytes(), 0
    for place in range(0, len(whole), 7):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            assert list(long.read()) == entries
        except Damaged as error:
            assert path.name in str(error) and "journal repair" in str(error)
            found += 1
    assert found > len(whole) / 8


@pytest.mark.parametrize("which", [0, 2, -1])
def test_a_missing_segment_is_named(workspace, long, which):
    (path := stored(long)[which]).unlink()
    assert path.name in brierlab.verify_journal(workspace=workspace).problems["live"]


def test_an_edit_that_was_compressed_again_is_found(long):
    segment = segments.open_segment(long.segments_path, segments.listed(long.segments_path)[1])
    content = b"".join(map(segment.content, segment.frames)).replace(b'"n":', b'"m":', 1)
    segments.write_segment(long.segments_path, segment.start, content.splitlines(True))
    with pytest.raises(Damaged, match=f"line {segment.start.seq + 1} was edited"):
        long.verify()


def test_the_git_hook_lets_lines_move_into_segments_but_not_vanish(workspace):
    def git(*arguments):
        who = "-c", "user.name=T", "-c", "user.email=t@example.org", "-c", "commit.gpgsign=false"
        subprocess.run(["git", *who, *arguments], cwd=workspace.root, check=True, stdout=-1)

    journal = grow(workspace.journal("live"), 10)
    git("init")
    git("add", ".")
    git("commit", "-m", "Short")
    grow(journal, 60)
    git("add", "--update")
    assert "git add them" in staged_problems(workspace)["journal/live.jsonl"]
    git("add", ".")
    assert staged_problems(workspace) == {}
    git("commit", "-m", "Long")
    git("rm", stored(journal)[0])
    assert list(staged_problems(workspace)) == ["journal/live.jsonl"]
