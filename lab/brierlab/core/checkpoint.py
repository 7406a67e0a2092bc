"""State derived from a journal, with a checkpoint so that only new lines are read.

A checkpoint is disposable. One that is missing, corrupt, of another version or ahead of the journal
is ignored, and the state is derived again from the first line.
"""

import contextlib
import functools
import hashlib
from pathlib import Path
from typing import Any, ClassVar, Protocol, cast

from pydantic import TypeAdapter

from brierlab.core.files import staged
from brierlab.core.log import Cursor, Journal, JournalEntry


class Checkpointed(Protocol):
    """A dataclass with defaults. Raise VERSION whenever its fields or their meaning change."""

    VERSION: ClassVar[int]
    cursor: Cursor


class DerivedState(Checkpointed, Protocol):
    KINDS: ClassVar[tuple[str, ...]]

    def apply(self, entry: JournalEntry) -> None: ...


def derive[StateT: DerivedState](journal: Journal, kind: type[StateT]) -> StateT:
    """The state after the journal's last acknowledged line."""
    path, state = checkpoint_path(journal, kind.__name__.lower()), kind()
    with contextlib.suppress(OSError):
        state = restored(journal, kind, path.read_bytes()) or state
    if catch_up(journal, state):
        # A read-only or full disk costs only speed.
        with contextlib.suppress(OSError), staged(path) as draft:
            draft.write_bytes(stamped(state))
    return state


def catch_up(journal: Journal, state: DerivedState) -> bool:
    """Apply the lines that ``state`` has not seen, and say whether there were any."""
    before, head = state.cursor, journal.head()
    for entry in journal.read(state.KINDS, after=before):
        if entry.cursor.seq > head.seq:  # appended meanwhile; the next call takes it
            break
        state.apply(entry)
    state.cursor = head
    return head != before


def decode[T](kind: type[T], data: Any) -> T:
    """An entry's data as the record that it was written from."""
    record: T = adapter(cast(Any, kind)).validate_python(data)
    return record


@functools.cache
def adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def checkpoint_path(journal: Journal, name: str) -> Path:
    return journal.path.parent / ".checkpoints" / f"{journal.path.stem}.{name}"


def stamped(state: Checkpointed) -> bytes:
    body = adapter(type(state)).dump_json(state)
    return _stamp(type(state), body) + b"\n" + body


def restored[SavedT: Checkpointed](
    journal: Journal, kind: type[SavedT], saved: bytes
) -> SavedT | None:
    """What `stamped` saved, if it is intact and the journal still has the line that it ends at."""
    # InputError is a ValueError: real damage is raised again on reading from the first line.
    with contextlib.suppress(OSError, ValueError):
        stamp, _, body = saved.partition(b"\n")
        if stamp == _stamp(kind, body):
            state: SavedT = adapter(kind).validate_json(body)
            if journal.holds(state.cursor):
                return state
    return None


def _stamp(kind: type[Checkpointed], body: bytes) -> bytes:
    return f"{kind.VERSION} {hashlib.sha256(body).hexdigest()}".encode()
