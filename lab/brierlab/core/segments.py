"""A run of a stream's older lines in one Zstandard file, which never changes.

``zstdcat`` gives the lines back byte for byte. The file begins with an index, in a frame that
decompressors skip, and goes on in frames of whole lines that can each be read alone.
"""

import hashlib
import json
import struct
from bisect import bisect_right
from collections.abc import Sequence
from compression import zstd
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from brierlab.core.files import staged
from brierlab.core.lines import Cursor, claimed_hash, opening

SUFFIX = ".jsonl.zst"
# A frame takes a millisecond or two to read. Twice the size would save 3%.
FRAME_BYTES = 2 << 20
# Level 16 would save 6% and take six times as long.
LEVEL = 12
_SKIPPABLE = struct.Struct("<II")
_MAGIC = 0x184D2A50


class Unreadable(Exception):
    """Its text says which segment, and what is wrong with it."""


class Frame(NamedTuple):
    """The lines from ``start`` to ``end``, in ``size`` bytes at ``position`` in the file."""

    start: Cursor
    end: Cursor
    kinds: frozenset[str]
    position: int
    size: int


@dataclass(frozen=True)
class Segment:
    path: Path
    frames: tuple[Frame, ...]

    @property
    def start(self) -> Cursor:
        return self.frames[0].start

    @property
    def end(self) -> Cursor:
        return self.frames[-1].end

    def frame_at(self, offset: int) -> Frame:
        return self.frames[bisect_right(self.frames, offset, key=lambda frame: frame.end.offset)]

    def content(self, frame: Frame) -> bytes:
        """A frame's lines, checked against its checksum."""
        with self.path.open("rb") as file:
            file.seek(frame.position)
            packed = file.read(frame.size)
        try:
            if (
                zstd.get_frame_info(packed).decompressed_size
                == frame.end.offset - frame.start.offset
            ):
                return zstd.decompress(packed)
        except zstd.ZstdError:
            pass
        lines = f"lines {frame.start.seq + 1} to {frame.end.seq}"
        raise Unreadable(f"{lines}, in {shown(self.path)}, cannot be read")


def segment_path(folder: Path, last_seq: int) -> Path:
    """Named by its last line, so that the one before any line is found without a listing."""
    return folder / f"{last_seq:012}{SUFFIX}"


def listed(folder: Path) -> list[int]:
    """The last line of each segment, in order."""
    names = (path.name.removesuffix(SUFFIX) for path in folder.glob(f"*{SUFFIX}"))
    return sorted(int(name) for name in names if len(name) == 12 and name.isdecimal())


def shown(path: Path) -> str:
    return f"{path.parent.name}/{path.name}"


def open_segment(folder: Path, last_seq: int) -> Segment:
    path = segment_path(folder, last_seq)
    try:
        with path.open("rb") as file:
            magic, size = _SKIPPABLE.unpack(file.read(_SKIPPABLE.size))
            stored = file.read(min(size, path.stat().st_size))
    except FileNotFoundError:
        raise Unreadable(f"line {last_seq} is missing, and so is {shown(path)}") from None
    except struct.error:
        magic, stored = 0, b""
    if magic == _MAGIC and stored[:32] == hashlib.sha256(stored[32:]).digest():
        index, frames = json.loads(stored[32:]), []
        start, position = Cursor(*index["start"]), _SKIPPABLE.size + size
        for end, kinds, length in index["frames"]:
            frames.append(Frame(start, Cursor(*end), frozenset(kinds), position, length))
            start, position = frames[-1].end, position + length
        if start.seq == last_seq:
            return Segment(path, tuple(frames))
    raise Unreadable(f"the index of {shown(path)} cannot be read")


def compressed(content: bytes, level: int) -> bytes:
    """One Zstandard frame, with its size and a checksum."""
    parameter = zstd.CompressionParameter
    return zstd.compress(
        content, options={parameter.compression_level: level, parameter.checksum_flag: 1}
    )


def write_segment(folder: Path, start: Cursor, lines: Sequence[bytes]) -> Segment:
    """``lines`` are those after ``start``, and the caller has checked them."""
    frames, packed, first, size, end = [], [], 0, 0, start
    for count, line in enumerate(lines, 1):
        size += len(line)
        if size >= FRAME_BYTES or count == len(lines):
            end = Cursor(start.seq + count, claimed_hash(line), end.offset + size)
            kinds = {claims.kind for claims in map(opening, lines[first:count]) if claims}
            packed.append(compressed(b"".join(lines[first:count]), LEVEL))
            frames.append((end, sorted(kinds), len(packed[-1])))
            first, size = count, 0
    index = json.dumps({"start": start, "frames": frames}).encode()
    index = hashlib.sha256(index).digest() + index
    with staged(segment_path(folder, end.seq)) as draft:
        draft.write_bytes(b"".join([_SKIPPABLE.pack(_MAGIC, len(index)), index, *packed]))
    return open_segment(folder, end.seq)
