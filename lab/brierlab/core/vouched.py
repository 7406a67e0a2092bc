"""Derived state that money may rest on, without reading the whole journal each time.

An ordinary checkpoint is believed if it is intact. This one is believed only if the journal's next
line holds its hash, so it is as hard to change as the journal itself.
"""

import contextlib
import hashlib
from datetime import datetime

from brierlab.core.checkpoint import DerivedState, catch_up, checkpoint_path, restored, stamped
from brierlab.core.files import staged
from brierlab.core.log import START, Journal


def vouched[StateT: DerivedState](journal: Journal, kind: type[StateT], at: datetime) -> StateT:
    """The state after the journal's last line. If there were new lines, one is added for it."""
    path = checkpoint_path(journal, f"vouched-{kind.__name__.lower()}")
    state, unchanged = kind(), START
    with journal.lock():
        with contextlib.suppress(OSError):
            saved = path.read_bytes()
            if found := restored(journal, kind, saved):
                word = next(journal.read(after=found.cursor), None)
                if word and (word.kind, word.data) == ("checkpoint", _hash_of(saved)):
                    state, unchanged = found, word.cursor
        catch_up(journal, state)
        if state.cursor != unchanged:
            saved = stamped(state)
            journal.append("checkpoint", _hash_of(saved), at)
            with contextlib.suppress(OSError), staged(path) as draft:
                draft.write_bytes(saved)
    return state


def _hash_of(saved: bytes) -> dict[str, str]:
    return {"sha256": hashlib.sha256(saved).hexdigest()}
