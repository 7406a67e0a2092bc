"""Which live snapshots a refresh would take, worked out from the paper book alone."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime

import numpy as np
import pandas as pd

from brierlab.core.arrays import Array
from brierlab.core.checkpoint import decode
from brierlab.core.clock import from_micros, in_utc, to_micros
from brierlab.core.log import Journal
from brierlab.journal.paper import RecordedSnapshot
from brierlab.packs import store
from brierlab.packs.pack import Pack, PackLike, load_pack
from brierlab.record.book import open_book
from brierlab.record.table import market_outcomes, snapshot_places
from brierlab.workflows.pack_line import pack_to_extend
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.records import Resolution

_AT_ONCE = 10_000


@dataclass(frozen=True)
class Settles:
    """Snapshots that the old pack lacks, and those of its own whose resolution was corrected.

    ``wanted`` has each one's ``line`` and ``market``, and whether it is ``fresh``. ``events``
    counts those of the fresh snapshots that were forecast.
    """

    extends: Pack | None
    since: datetime | None
    wanted: pd.DataFrame
    outcomes: pd.DataFrame
    events: int
    left_out: Counter[str]

    def read(self, journal: Journal) -> Iterator[tuple[RecordedSnapshot, Resolution, bool]]:
        """In the journal's order, each with whether it is fresh."""
        for start in range(0, len(self.wanted), _AT_ONCE):
            some = self.wanted.iloc[start : start + _AT_ONCE].join(self.outcomes, on="market")
            facts = (some[name].tolist() for name in ("status", "payout", "resolved_at", "fresh"))
            entries = journal.entries_at(some["line"].tolist())
            for entry, status, payout, at, fresh in zip(entries, *facts, strict=True):
                resolved_at = None if pd.isna(at) else from_micros(int(at))
                outcome = Resolution(status, None if pd.isna(payout) else payout, resolved_at)
                yield decode(RecordedSnapshot, entry.data), outcome, fresh


def fresh_settles(
    workspace: Workspace, pack: PackLike | None = None, since: date | str | None = None
) -> Settles:
    pack = pack_to_extend(workspace) if pack is None else pack
    old = None if pack is None else load_pack(pack, workspace=workspace)
    start = _inherited_start(workspace, old) if since is None else _moment(since)
    with open_book(workspace) as book:
        rows, outcomes = snapshot_places(book), market_outcomes(book)
    if start:
        rows = rows[rows["decided_at"] >= to_micros(start)]
    known, corrected = _in_pack(rows, outcomes, old)
    resolved_at = outcomes["resolved_at"].reindex(rows["market"]).to_numpy()
    reasons = {
        "pending": np.isnan(resolved_at),
        "forecast after it resolved": resolved_at < rows["decided_at"].to_numpy(),
        "no fresh book": ~rows["has_book"].to_numpy(),
    }
    fresh, left_out = ~known, Counter[str]()
    for why, applies in reasons.items():
        left_out[why], fresh = int((fresh & applies).sum()), fresh & ~applies
    events = np.count_nonzero(rows["event"][fresh].unique())
    wanted = rows[["line", "market"]].assign(fresh=fresh)[fresh | corrected]
    return Settles(old, start, wanted, outcomes.drop(columns="key"), int(events), left_out)


def _in_pack(rows: pd.DataFrame, outcomes: pd.DataFrame, pack: Pack | None) -> tuple[Array, Array]:
    """Which snapshots the pack has, and which of them it has with another outcome."""
    known, corrected = np.zeros((2, len(rows)), bool)
    if pack is None or rows.empty:
        return known, corrected
    keys, times = pd.Index(outcomes["key"]), rows["decided_at"].to_numpy()
    by_time = np.argsort(times, kind="stable")
    times, markets = times[by_time], rows["market"].to_numpy()[by_time]
    for old in store.batches(pack.path, [*store.KEY, "status", "payout"]):
        found = keys.get_indexer(pd.Index(old["venue"] + ":" + old["market_id"]))
        old, now = old[found >= 0], outcomes.iloc[found[found >= 0]]
        if old.empty:
            continue
        changed = old["status"].to_numpy() != now["status"].to_numpy()
        changed |= old["payout"].fillna(-1).to_numpy() != now["payout"].fillna(-1).to_numpy()
        at = store.microseconds(old["decided_at"])
        # A pack is in order of time, so a batch of it meets only a stretch of the record.
        then = slice(*np.searchsorted(times, [at.min(), at.max() + 1]))
        ours = pd.DataFrame({"market": markets[then], "at": times[then], "row": by_time[then]})
        both = ours.merge(pd.DataFrame({"market": now.index, "at": at, "changed": changed}))
        known[both["row"]], corrected[both["row"]] = True, both["changed"]
    return known, corrected


def _inherited_start(workspace: Workspace, pack: Pack | None) -> datetime | None:
    """What a pack's ``since`` left out would otherwise come back as new."""
    made = (entry.data for entry in workspace.journal().read({"refresh"}))
    starts = [own.get("since") for own in made if pack and own["hash"] == pack.hash]
    return _moment(starts[-1]) if starts and starts[-1] else None


def _moment(since: date | str) -> datetime:
    try:
        return in_utc(datetime.fromisoformat(str(since)))
    except ValueError, OverflowError:
        raise InputError(
            f"pack refresh: since {since!r} is not a date. Give one such as 2026-08-01."
        ) from None
