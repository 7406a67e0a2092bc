"""An append-only, hash-chained stream of JSON lines.

A ``.head`` file beside the log holds the last acknowledged line's number, hash and end. It is
replaced after the lines are on disk, which makes a batch all or nothing, and it is what reveals
lines removed from the end. The older lines of a long stream move into compressed segments.
"""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json
lazy from filelock import BaseFileLock

from brierlab.core import lines
from brierlab.core.archiving import archive
from brierlab.core.files import write_text, writing
from brierlab.core.lines import START, Cursor, Damaged, JournalEntry
from brierlab.core.stream_files import Run, StreamFiles, open_stream, segments_folder
from brierlab_strategy.errors import InputError, check_format

__all__ = ["START", "Cursor", "Damaged", "Journal", "JournalEntry"]

# The head's. It stays 1 for as long as the log holds every line.
FORMAT = 2


@dataclass(frozen=True)
class Journal:
    """Where ``every_line_counts``, a whole line stands even if the head was never told of it."""

    path: Path
    every_line_counts: bool = False

    @property
    def head_path(self) -> Path:
        return self.path.with_suffix(".head")

    @property
    def segments_path(self) -> Path:
        return segments_folder(self.path)

    @property
    def unacknowledged_path(self) -> Path:
        return self.path.with_suffix(".unacknowledged")

    def lock(self) -> BaseFileLock:
        """Hold this around a read and the append that depends on it. It is re-entrant."""
        from filelock import FileLock

        self.path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self.path.with_suffix(".lock"), is_singleton=True)

    def append_once(self, kind: str, data: dict[str, Any]) -> None:
        """Append unless that very entry is there already, so that a rerun adds nothing."""
        with self.lock():
            if all(known.data != data for known in self.read({kind})):
                self.append(kind, data)

    def head(self) -> Cursor:
        return self.last_whole_line() if self.every_line_counts else self.stored_head()

    def last_whole_line(self) -> Cursor:
        """The end of the chain, which may be past the head."""
        head = self.stored_head()
        if head == START and not self.path.exists():
            return head
        with open_stream(self.path) as files:
            return self._past(files, head)[0]

    def stored_head(self) -> Cursor:
        path = self.head_path
        # The head is made before the log, so look in the opposite order.
        begun = self.path.exists() or self.segments_path.exists()
        if not path.exists():
            if begun:
                raise self._damaged(f"{path.name} is missing")
            return START
        try:
            stored = json.loads(path.read_bytes())
            check_format(stored["format"], FORMAT, str(path))
            head = Cursor(int(stored["seq"]), str(stored["hash"]), int(stored["offset"]))
            if not 0 <= head.seq <= head.offset < 2**62:
                raise ValueError
        except InputError:
            raise
        except ValueError, KeyError, TypeError, OverflowError, RecursionError:
            raise self._damaged(f"{path.name} is unreadable") from None
        return head

    def write_head(self, cursor: Cursor, has_segments: bool) -> None:
        stored = json.dumps({"format": FORMAT if has_segments else 1, **cursor._asdict()})
        write_text(self.head_path, stored + "\n")

    def holds(self, cursor: Cursor) -> bool:
        """Whether the line that ``cursor`` was taken after is still there, and acknowledged."""
        if cursor == START:
            return True
        with open_stream(self.path) as files:
            return files.holds(cursor) and cursor.seq <= self.head().seq

    def append(self, kind: str, data: Mapping[str, Any], at: datetime | None = None) -> Cursor:
        return self.extend([(kind, data)], at)

    def extend(
        self, entries: Iterable[tuple[str, Mapping[str, Any]]], at: datetime | None = None
    ) -> Cursor:
        """Append (kind, data) pairs, all or none. They are on disk when this returns.

        Data may hold dataclasses, pydantic models and datetimes; NaN is stored as null.
        """
        at = at or datetime.now(UTC)
        with self.lock():
            start = end = self.head()
            batch = []
            for kind, data in entries:
                line, end = lines.seal(end, at, kind, data)
                batch.append(line)
            if batch:
                self._commit(start, b"".join(batch), end)
                # The lines are safe. A full disk or old damage only leaves the log longer.
                with suppress(OSError, Damaged):
                    added = end.offset - start.offset
                    archive(self.path, end, added, lambda: self.write_head(end, True))
        return end

    def read(
        self, kinds: Collection[str] | None = None, after: Cursor = START
    ) -> Iterator[JournalEntry]:
        """Acknowledged entries in order.

        Every line passed, of whatever kind, is checked: by its hash, or by its frame's checksum.
        """
        head = self.head()
        if head == after:
            return
        with open_stream(self.path) as files:
            if not files.holds(after):
                raise self._damaged(f"line {after.seq} has changed or moved")
            for run in files.runs(after, kinds):
                if run.start.seq < head.seq:
                    yield from self._entries(run, head, kinds)
                elif run.start == head or files.holds(head):  # it was in a frame passed over
                    return
                else:
                    raise self._wrong_end(head)

    def entries_at(self, starts: Iterable[int]) -> Iterator[JournalEntry]:
        """Entries that have been read before. Each line is checked, but not the chain.

        Give neighbours together: a frame is decompressed once for each run of lines in it.
        """
        with ExitStack() as held:
            files = None
            for start in starts:
                files = files or held.enter_context(open_stream(self.path))
                line = files.line_at(start)
                sealed = self._check_seal(line, f"the line at byte {start:,}")
                fields = from_json(line)
                yield _entry(fields, start, Cursor(fields["seq"], sealed, start + len(line)))

    def verify(self) -> int:
        """Check the whole chain and return its length; raise InputError at the first damage."""
        with ExitStack() as held:
            # A backup has no writers, and is left without a lock file.
            if self.path.with_suffix(".lock").exists():
                with suppress(OSError):
                    held.enter_context(self.lock())
            count = sum(1 for _ in self.read())
            if self.path.exists():
                with open_stream(self.path) as files:
                    self._check_leftovers(files, self.head(), strictly=True)
        return count

    def _entries(
        self, run: Run, head: Cursor, kinds: Collection[str] | None
    ) -> Iterator[JournalEntry]:
        marks = None if kinds is None else [b'"kind":' + to_json(kind) + b"," for kind in kinds]
        end = run.frame.end if run.frame and run.frame.end.seq < head.seq else head
        seq, previous, offset = run.start
        while seq < end.seq:
            line = run.lines.readline()
            seq, offset = seq + 1, offset + len(line)
            first = line[: lines.OPENING_BYTES]
            if marks is None or any(mark in first for mark in marks):
                sealed = self._check_seal(line, f"line {seq}")
                entry = self._open(line, Cursor(seq, sealed, offset), previous)
                if run.frame and entry.kind not in run.frame.kinds:
                    raise self._damaged(f"its segment's index leaves out line {seq}")
                if kinds is None or entry.kind in kinds:
                    yield entry
            elif run.frame:
                sealed = lines.claimed_hash(line)
            else:
                sealed = self._check_seal(line, f"line {seq}")
            previous = sealed
        if Cursor(seq, previous, offset) != end:
            raise self._wrong_end(end)

    def _commit(self, start: Cursor, batch: bytes, end: Cursor) -> None:
        if start == START:
            self.write_head(START, False)
            with writing(self.path):
                self.path.touch()
        with open_stream(self.path) as files:
            self._check_leftovers(files, start, strictly=self.every_line_counts)
            position, has_segments = files.position(start), files.base != START
        with writing(self.path), self.path.open("a+b", buffering=0) as file:
            self._drop_unacknowledged(file.fileno(), position)
            try:
                rest = memoryview(batch)
                while rest:
                    rest = rest[file.write(rest) :]
                os.fsync(file.fileno())
                self.write_head(end, has_segments)
            except BaseException:
                # After a full disk or Ctrl-C, other tools should not meet half a line.
                if self.stored_head() != end:
                    file.truncate(position)
                raise

    def _past(self, files: StreamFiles, head: Cursor) -> tuple[Cursor, int, bytes]:
        """How far the chain goes on past the head, in how many batches, and the line after that."""
        if not files.holds(head):
            raise self._wrong_end(head)
        end, batches = head, set[object]()
        for run in files.runs(head):
            for line in run.lines:
                if not (after := lines.following(end, line)):
                    return end, len(batches), line
                end = after
                # A tick's line is a batch of its own, even on a simulated clock that stands still.
                claims = lines.opening(line)
                batches.add(claims and (claims.at, claims.kind == "tick"))
        return end, len(batches), b""

    def _check_leftovers(self, files: StreamFiles, head: Cursor, strictly: bool) -> None:
        """A killed writer leaves the start of one batch, which continues the chain."""
        end, batches, line = self._past(files, head)
        if batches > 1 or (head.seq <= files.base.seq and files.base != START):
            raise self._damaged(f"{self.head_path.name} is older than its log")
        if strictly and line.endswith(b"\n"):
            raise self._damaged(f"line {end.seq + 1} was edited or added")

    def _drop_unacknowledged(self, descriptor: int, position: int) -> None:
        if extra := os.fstat(descriptor).st_size - position:
            # Set aside, not deleted: a head that is one batch old looks the same as a kill.
            with self.unacknowledged_path.open("ab") as aside:
                aside.write(os.pread(descriptor, extra, position) + b"\n")
            os.ftruncate(descriptor, position)

    def _check_seal(self, line: bytes, place: str) -> str:
        if sealed := lines.intact_hash(line):
            return sealed
        harm = "edited" if line.endswith(b"\n") else "cut short" if line else "removed"
        raise self._damaged(f"{place} was {harm}")

    def _open(self, line: bytes, cursor: Cursor, previous: str) -> JournalEntry:
        fields = from_json(line)
        check_format(fields["format"], lines.NEWEST_FORMAT, f"{self.path}, line {cursor.seq}")
        if fields["seq"] != cursor.seq or fields["prev"] != previous:
            raise self._damaged(f"a line was removed, added or moved at line {cursor.seq}")
        return _entry(fields, cursor.offset - len(line), cursor)

    def _wrong_end(self, end: Cursor) -> Damaged:
        return self._damaged(f"it does not end at line {end.seq} as acknowledged")

    def _damaged(self, problem: str) -> Damaged:
        return Damaged.of(self.path, problem)


def _entry(fields: dict[str, Any], start: int, cursor: Cursor) -> JournalEntry:
    at = datetime.fromisoformat(fields["at"])
    return JournalEntry(at, fields["kind"], fields["data"], start, cursor)
