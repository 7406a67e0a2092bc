"""The forecasters whose results on some markets have been seen. Picking among them is paid for.

A forecaster is known by a few of its answers, so renaming it or importing it alone changes nothing.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from brierlab.packs.markets import markets_at, remember, touching
from brierlab.packs.pack import Pack
from brierlab.packs.replies import SEALED
from brierlab.replay.frame import Frame
from brierlab.stats.information import lists_of
from brierlab.workspace import Workspace
from brierlab_strategy.rule import ANSWERED

SKETCHED, FEWEST_SHARED, SAME_ANSWERS = 16, 4, 0.9
# Some markets, and how many snapshots each forecaster had of them; None if it waited for none.
_Record = tuple[str, dict[str, int | None]]


class Judged(NamedTuple):
    """``answers`` are to the snapshots with the lowest hashes, which other packs will share."""

    name: str
    verified: bool
    answers: dict[str, float]

    def is_same(self, other: Judged) -> bool:
        shared = self.answers.keys() & other.answers.keys()
        if len(shared) < FEWEST_SHARED:
            return self.name == other.name
        return sum(self.answers[key] == other.answers[key] for key in shared) >= SAME_ANSWERS * len(
            shared
        )


def judged_in(frame: Frame) -> list[Judged]:
    """The frame's forecasters that have an answer in it."""
    keys = pd.util.hash_array(frame.decided_at ^ frame.price.copy().view(np.int64)) >> 32
    keys, first = np.unique(keys, return_index=True)
    judged = []
    for name, replies in zip(frame.forecasters, frame.replies.T, strict=True):
        answered = replies["state"] == ANSWERED
        if answered.any():
            at = np.flatnonzero(answered[first])[:SKETCHED]
            answers = replies["probability"][first[at]].round(4).tolist()
            verified = bool((replies["provenance"][answered] <= SEALED).any())
            judged.append(
                Judged(name, verified, dict(zip(map(str, keys[at]), answers, strict=True)))
            )
    return judged


def note_field(workspace: Workspace, pack: Pack, frame: Frame, whole: bool = True) -> list[Judged]:
    """Record that this frame's forecasters are being judged. Returns everyone who has been.

    ``whole`` says that it is on every settled event, and not on one split.
    """
    journal, markets = workspace.journal(), markets_at(pack, frame.rows)
    with journal.lock():
        field, now = seen_field(workspace, markets), judged_in(frame)
        if now:
            entry = {
                "markets": remember(workspace, markets),
                "forecasters": [list(e) for e in now],
                "whole": whole,
                **({"asked": _asked(frame)} if frame.uncached is not None else {}),
            }
            journal.append_once("field", entry)
    return [*now, *_apart_from(now, field)]


def seen_field(workspace: Workspace, markets: pd.DataFrame) -> list[Judged]:
    field: list[Judged] = []
    for entry in touching(workspace, workspace.journal().read({"field"}), markets):
        field += _apart_from(field, [Judged(*own) for own in entry.data["forecasters"]])
    return field


def budget_share(workspace: Workspace, pack: Pack, frame: Frame) -> float:
    """All of it for the first record of these markets; for later ones a half, a sixth and so on.

    A record has also grown once more of a partly cached recipe has been filled.
    """
    markets = markets_at(pack, frame.rows)
    entries = touching(workspace, workspace.journal().read({"field"}), markets)
    records: list[_Record] = []
    for data in (entry.data for entry in entries if entry.data.get("whole")):
        names = [own[0] for own in data["forecasters"]]
        _place(records, data["markets"], names, data.get("asked", {}))
    own = remember(workspace, markets) if records else ""
    earlier = _place(records, own, [own.name for own in judged_in(frame)], _asked(frame))
    return 1.0 / max(earlier * (earlier + 1), 1)


def _asked(frame: Frame) -> dict[str, int]:
    """How many snapshots each partly cached recipe has."""
    waiting = [] if frame.uncached is None else frame.uncached.sum(axis=0).tolist()
    return {name: len(frame) - n for name, n in zip(frame.forecasters, waiting, strict=False) if n}


def _place(records: list[_Record], markets: str, names: list[str], asked: dict[str, int]) -> int:
    """The first record that a look agrees with and now belongs to, which may be a new one."""
    sizes = {name: asked.get(name) for name in names}
    for place, (known, seen) in enumerate(records):
        if known == markets and all(seen.get(name, size) == size for name, size in sizes.items()):
            seen.update(sizes)
            return place
    records.append((markets, sizes))
    return len(records) - 1


def choices(chosen: int, field: Collection[Judged]) -> int:
    """How many lists of that many there were to pick from. Only the verified could be certified."""
    return lists_of(chosen, max(sum(own.verified for own in field) - chosen, 0))


def _apart_from(known: list[Judged], others: list[Judged]) -> list[Judged]:
    named = {own.name: own for own in known}
    return [
        other
        for other in others
        if named.get(other.name) != other and not any(map(other.is_same, known))
    ]
