"""Cutting snapshots into a past to tune on and a next window to score. No payout is read."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from brierlab.core.arrays import Array
from brierlab.replay.frame import Frame

# The fewest settled events that a fold is tuned on.
FEWEST_PAST_EVENTS = 30


@dataclass(frozen=True)
class Fold:
    """Positions in a frame. ``purged`` counts earlier snapshots whose events had not settled."""

    opt: Array
    held_out: Array
    window: Array
    purged: int


def make_folds(frame: Frame, dated: Array, count: int) -> list[Fold]:
    """Up to ``count`` windows of like size, after a first that is only tuned on.

    Whole events are placed by their first decision. A window's past is the events that had wholly
    settled when it began; one with a snapshot that is not ``dated`` is never known to have.
    """
    if not len(frame):
        return []
    # What settles in the tick that it is decided in is known only after that tick.
    settled = np.maximum(frame.settles_at, frame.decided_at + 1)
    times = pd.DataFrame(
        {"first": frame.decided_at, "known": np.where(dated, settled, np.iinfo(np.int64).max)}
    ).groupby(frame.event)
    first = times["first"].transform("min").to_numpy()
    known = times["known"].transform("max").to_numpy()

    # Windows begin once there is enough of a past, which markets that run for months delay.
    settlings = np.sort(times["known"].max().to_numpy())
    if len(settlings) < FEWEST_PAST_EVENTS:
        return []
    ordered = np.sort(first)
    later = ordered[len(ordered) // (count + 1) :]
    later = later[later >= settlings[FEWEST_PAST_EVENTS - 1]]
    if not len(later):
        return []
    cuts = np.unique(later[np.arange(count) * len(later) // count])
    folds = []
    for begins, ends in zip(cuts, [*cuts[1:], ordered[-1] + 1], strict=True):
        past = known <= begins
        opt = past & _earlier_events(frame.event, first, past)
        window = (first >= begins) & (first < ends)
        purged = int(((first < begins) & ~past).sum())
        held_out = np.flatnonzero(past & ~opt)
        folds.append(Fold(np.flatnonzero(opt), held_out, np.flatnonzero(window), purged))
    return folds


def _earlier_events(event: Array, first: Array, past: Array) -> Array:
    """The first two thirds of the past's events, as opt is to held-out in a pack."""
    events, member = np.unique(event[past], return_index=True)
    in_order = events[np.argsort(first[past][member], kind="stable")]
    return np.isin(event, in_order[: len(events) * 2 // 3])
