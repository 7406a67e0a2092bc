"""One line of a journal: ``{"format", "seq", "at", "kind", "data", "prev", "hash"}``.

Its hash covers the bytes before ``,"hash"``, and ``prev`` is the hash of the line before.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_json

from brierlab_strategy.errors import InputError

FORMAT, NEWEST_FORMAT = 1, 2
# A release that knew no sales would pass over one and misstate the cash, so it must refuse them.
_FORMAT_OF_KIND = {"sale": 2}
SEAL_BYTES = len(',"hash":""}\n') + 64
OPENING_BYTES = 160
_OPENING = re.compile(rb'\{"format":\d+,"seq":(\d+),"at":"([^"]*)"(?:,"kind":"([^"]*)")?')


class Cursor(NamedTuple):
    """The point just after a line. Keep one to read only what is new.

    ``offset`` counts the bytes of all lines so far, however they are stored.
    """

    seq: int = 0
    hash: str = ""
    offset: int = 0


START = Cursor()


@dataclass(frozen=True, slots=True)
class JournalEntry:
    """``start`` is the offset of its line, by which `Journal.entries_at` finds it again."""

    at: datetime
    kind: str
    data: dict[str, Any]
    start: int
    cursor: Cursor


class Opening(NamedTuple):
    """What a line's first bytes claim. All lines of a batch have the same ``at``."""

    seq: int
    at: str
    kind: str


def opening(line: bytes) -> Opening | None:
    """A line that is cut short before the end of its kind has an empty one."""
    if found := _OPENING.match(line[:OPENING_BYTES]):
        at, kind = (part.decode(errors="replace") for part in found.groups(b"")[1:])
        return Opening(int(found[1]), at, kind)
    return None


def seal(
    last: Cursor, at: datetime | str, kind: str, data: Mapping[str, Any]
) -> tuple[bytes, Cursor]:
    version = _FORMAT_OF_KIND.get(kind, FORMAT)
    fields = {"format": version, "seq": last.seq + 1, "at": at, "kind": kind, "data": data}
    return close(to_json(fields, inf_nan_mode="null")[:-1], last)


def close(fields: bytes, last: Cursor) -> tuple[bytes, Cursor]:
    """The line after ``last``, from its bytes as far as the end of its data."""
    body = fields + link(last.hash)
    sealed = hashlib.sha256(body).hexdigest()
    line = body + ending(sealed)
    return line, Cursor(last.seq + 1, sealed, last.offset + len(line))


def ending(sealed: str) -> bytes:
    return f',"hash":"{sealed}"}}\n'.encode()


def link(previous: str) -> bytes:
    """What stands between a line's data and its `ending`."""
    return f',"prev":"{previous}"'.encode()


def intact_hash(line: bytes) -> str | None:
    """The line's hash, if it is the one that the line ends with."""
    sealed = hashlib.sha256(line[:-SEAL_BYTES]).hexdigest()
    return sealed if line.endswith(ending(sealed)) else None


def claimed_hash(line: bytes) -> str:
    return line[-67:-3].decode(errors="replace")


def following(last: Cursor, line: bytes) -> Cursor | None:
    """The cursor after ``line``, if it is intact and is the next in the chain."""
    sealed, claims = intact_hash(line), opening(line)
    linked = line.endswith(link(last.hash), 0, len(line) - SEAL_BYTES)
    if sealed and linked and claims and claims.seq == last.seq + 1:
        return Cursor(claims.seq, sealed, last.offset + len(line))
    return None


class Damaged(InputError):
    """A stream's files are not as they were written."""

    problem = ""

    @classmethod
    def of(cls, path: Path, problem: str) -> Damaged:
        error = cls(f"{path} is damaged: {problem}. Run: brierlab journal repair")
        error.problem = problem
        return error
