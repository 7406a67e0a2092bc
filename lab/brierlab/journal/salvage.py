"""Find every line of a damaged stream that its hash still vouches for. Nothing here writes."""

import hashlib
import heapq
import io
from collections.abc import Iterable, Iterator
from compression import zstd
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import NamedTuple

from brierlab.core import lines
from brierlab.core.lines import Cursor, Opening
from brierlab.core.log import Journal
from brierlab.core.segments import listed, segment_path

# Lines that were moved are put back if they are within this many of their place.
_REORDERED = 1_000
_FRAME_HEADER, _CHECKSUM_FLAG = b"\x28\xb5\x2f\xfd", 0b100
_FED_BYTES = 4096


class Line(NamedTuple):
    seq: int
    at: str
    kind: str
    text: bytes

    @property
    def hash(self) -> str:
        return lines.claimed_hash(self.text)

    def follows(self, previous: str) -> bool:
        return self.text.endswith(lines.link(previous), 0, -lines.SEAL_BYTES)


@dataclass
class Salvage:
    """The fields after ``head`` say what `survivors` met, once it has run to its end.

    ``torn`` is the log's unfinished last line, and ``spoilt`` what follows its last intact one.
    """

    journal: Journal
    head: Cursor | None
    torn: bytes = b""
    spoilt: list[bytes] = field(default_factory=list)
    completed: int | None = None

    def survivors(self) -> Iterator[Line]:
        """In order. A line that was edited and given a new hash is given away by the next."""
        older = filter(None, map(intact, self._archived()))
        held: Line | None = None
        for line in heapq.merge(_in_order(self._logged()), older, key=lambda line: line.seq):
            if held and line.seq <= held.seq:
                continue
            if held and (line.seq > held.seq + 1 or line.follows(held.hash)):
                yield held
            held = line
        head = self.head
        if held and not (head and head.seq == held.seq and head.hash != held.hash):
            yield held

    def torn_opening(self) -> Opening | None:
        return lines.opening(self.torn)

    def _archived(self) -> Iterator[bytes]:
        folder = self.journal.segments_path
        for last in listed(folder):
            for content in _frames(segment_path(folder, last)):
                yield from io.BytesIO(content)

    def _logged(self) -> Iterator[Line]:
        if not self.journal.path.exists():
            return
        previous = ""
        with self.journal.path.open("rb") as log:
            for text in log:
                if not text.endswith(b"\n"):
                    line = self._complete(text, previous)
                    self.torn, self.completed = (b"", line.seq) if line else (text, None)
                elif not (line := intact(text) or intact(text.replace(b"\r\n", b"\n"))):
                    self.spoilt.append(text[: lines.OPENING_BYTES])
                if line:
                    self.spoilt, previous = [], line.hash
                    yield line

    def _complete(self, torn: bytes, previous: str) -> Line | None:
        """A line's last 150 bytes are two hashes, and its own proves the guess right."""
        claims, (body, _, rest) = lines.opening(torn), torn.rpartition(b',"hash":"')
        if self.head is None and len(rest) >= 16:
            sealed = hashlib.sha256(body).hexdigest()
        elif self.head and claims and claims.seq == self.head.seq:
            sealed = self.head.hash
        else:
            return None
        end = b"}" + lines.link(previous) + lines.ending(sealed)
        return next(filter(None, (intact(torn + end[cut:]) for cut in range(len(end)))), None)


def intact(text: bytes) -> Line | None:
    claims = lines.opening(text)
    return Line(*claims, text) if claims and lines.intact_hash(text) else None


def stranded(journal: Journal) -> list[list[Line]]:
    """Runs that a write moved to ``.unacknowledged``, and that are more than a kill leaves."""
    runs: list[list[Line]] = []
    with suppress(FileNotFoundError), journal.unacknowledged_path.open("rb") as file:
        run: list[Line] = []
        for line in map(intact, file):
            if not (line and run and line.follows(run[-1].hash)):
                runs.append(run := [])
            run += [line] if line else []
    if journal.every_line_counts:
        return [run for run in runs if len(run) > 1]
    return [run for run in runs if len({line.at for line in run}) > 1]


def _in_order(found: Iterable[Line]) -> Iterator[Line]:
    waiting: list[tuple[int, int, Line]] = []
    for line, place in zip(found, count()):
        heapq.heappush(waiting, (line.seq, place, line))
        if len(waiting) > _REORDERED:
            yield heapq.heappop(waiting)[2]
    yield from (line for _, _, line in sorted(waiting))


def _frames(path: Path) -> Iterator[bytes]:
    """As much of each frame as will decompress, without trusting the index or the checksums."""
    packed, start = bytearray(path.read_bytes()), -1
    while 0 <= (start := packed.find(_FRAME_HEADER, start + 1)) < len(packed) - 4:
        rest = packed[start:]
        rest[4] &= ~_CHECKSUM_FLAG
        frame, content = zstd.ZstdDecompressor(), []
        with suppress(zstd.ZstdError):
            for place in range(0, len(rest), _FED_BYTES):
                if frame.eof:
                    break
                content.append(frame.decompress(rest[place : place + _FED_BYTES]))
        yield b"".join(content)
