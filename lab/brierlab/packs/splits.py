"""Placing whole events in opt, held-out and transfer. Nothing here reads a payout."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from brierlab.core.arrays import Array
from brierlab.packs.store import microseconds

SPLITS = ("opt", "held-out", "transfer")
OPT, HELD_OUT, TRANSFER, PURGED = range(4)
SHARES = (0.5, 0.25, 0.25)
MIN_EVENTS = 50

EARLY = "early resolver"
UNRESOLVED = "unresolved when transfer begins"

_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Splits:
    """Each snapshot's split, or the reason that it has none."""

    method: str
    split: pd.Series[str]
    left_out: pd.Series[str]


def make_splits(snapshots: pd.DataFrame, before: pd.Series[str] | None = None) -> Splits:
    """Split by time if each part gets enough events, else by event.

    ``before`` is given when a pack is extended: each row's split in the old pack, "" where it
    was left out, and missing where its outcome is new.
    """
    early = snapshots["resolved_at"].notna() & (
        snapshots["deadline"] > snapshots["resolved_at"].max()
    )
    status = snapshots["status"]
    left_out = status.where(status != "resolved", "").mask(early & (status == "resolved"), EARLY)
    usable = (left_out == "").to_numpy()
    events = _events(snapshots[["event", "decided_at", "resolved_at", "deadline"]][usable])

    if before is None:
        places = _by_time(events)
    else:
        past = before.map({"opt": OPT, "held-out": OPT, "transfer": HELD_OUT, "": HELD_OUT})
        rolled = past.groupby(snapshots["event"]).min().reindex(events.index).to_numpy(float)
        latest = microseconds(snapshots["decided_at"])[past.notna()].max(initial=0)
        rolled = _rebalanced(events, rolled)
        places = _rolled_by_time(events, rolled, int(latest))
    method = "time" if np.bincount(places, minlength=3)[:3].min() >= MIN_EVENTS else "event"
    if method == "event" and before is None:
        names = snapshots["event_id"].groupby(snapshots["event"]).first()
        places = _by_hash(names[events.index])
    elif method == "event":
        places = np.nan_to_num(rolled, nan=TRANSFER).astype(np.intp)

    place = np.full(len(snapshots), PURGED)
    place[usable] = places[events.index.get_indexer(pd.Index(snapshots["event"][usable]))]
    split = pd.Series(pd.array([*SPLITS, ""], dtype="str").take(place), snapshots.index)
    return Splits(method, split, left_out.mask(usable & (place == PURGED), UNRESOLVED))


def _events(rows: pd.DataFrame) -> pd.DataFrame:
    """Each event's size, its first decision, and the time by which all of it had resolved."""
    decided = microseconds(rows["decided_at"])
    settled = rows["resolved_at"].fillna(rows["deadline"])
    # What resolves in the tick that it is decided in is known only after that tick.
    known = np.where(settled.isna(), _NEVER, np.maximum(microseconds(settled), decided + 1))
    times = pd.DataFrame({"decided": decided, "known": known}).groupby(rows["event"].to_numpy())
    return times.agg(rows=("decided", "size"), first=("decided", "min"), known=("known", "max"))


def _by_time(events: pd.DataFrame) -> NDArray[np.intp]:
    """Cut between ticks, where the sizes after the purge come nearest to SHARES."""
    first, known, rows = (events[name].to_numpy() for name in ("first", "known", "rows"))
    ticks = np.unique(first)
    best, places = np.inf, np.full(len(events), PURGED, np.intp)
    transfer = rows.sum() - _total_before(first, rows, ticks)
    tuning = _total_before(known, rows, ticks + 1)
    # Transfer's share only falls as its cut moves later, so the best cut is near one crossing.
    crossing = int((transfer / (transfer + tuning) > SHARES[TRANSFER]).sum())
    for cut in range(max(crossing - 2, 1), min(crossing + 2, len(ticks))):
        kept = known <= ticks[cut]
        opt = _total_before(first[kept], rows[kept], ticks[:cut])
        sizes = np.stack([opt, tuning[cut] - opt, np.full(cut, transfer[cut])], axis=1)
        miss = ((sizes / (tuning[cut] + transfer[cut]) - SHARES) ** 2).sum(axis=1)
        miss[sizes.min(axis=1) == 0] = np.inf
        if miss.min() < best:
            best = miss.min()
            parts = [first >= ticks[cut], ~kept, first >= ticks[miss.argmin()]]
            places = np.select(parts, [TRANSFER, PURGED, HELD_OUT], OPT)
    return places


def _total_before(times: Array, rows: Array, cuts: Array) -> Array:
    order = np.argsort(times)
    return np.append(0, rows[order].cumsum())[np.searchsorted(times[order], cuts)]


def _rebalanced(events: pd.DataFrame, rolled: Array) -> Array:
    """Where a cut by date has taken most of opt, deal the old events out again, earliest first.

    Any that it had left out and that now return may have been tuned on, so they count as old.
    """
    first, old = events["first"].to_numpy(), ~np.isnan(rolled)
    if old.any():
        old |= first < first[old].min()
        rolled = np.where(old & np.isnan(rolled), HELD_OUT, rolled)
    if 2 * (rolled == OPT).sum() >= (rolled == HELD_OUT).sum():
        return rolled
    cut = np.quantile(first[old], SHARES[OPT] / (SHARES[OPT] + SHARES[HELD_OUT]), method="lower")
    return np.where(old, np.where(first < cut, OPT, HELD_OUT), np.nan)


def _rolled_by_time(events: pd.DataFrame, rolled: Array, latest: int) -> NDArray[np.intp]:
    """Fresh events that begin after the old splits' last decision form transfer.

    One that began earlier and settled late joins held-out: in transfer, it would move the cut
    back and purge most of the old pack.
    """
    first, known = events["first"].to_numpy(), events["known"].to_numpy()
    fresh = np.isnan(rolled) & (first > latest)
    begins = first[fresh].min(initial=_NEVER - 1)
    older = np.nan_to_num(rolled, nan=HELD_OUT).astype(np.intp)
    return np.select([fresh, known > begins], [TRANSFER, PURGED], older)


def _by_hash(event_ids: pd.Series[str]) -> NDArray[np.intp]:
    """Deal events out in the order of a fixed hash of their ids."""
    order = np.argsort(pd.util.hash_array(event_ids.to_numpy(object)), kind="stable")
    places = np.empty(len(order), np.intp)
    position = np.arange(len(order)) / max(len(order), 1)
    places[order] = np.searchsorted(np.cumsum(SHARES), position + 0.25 / max(len(order), 1))
    return places
