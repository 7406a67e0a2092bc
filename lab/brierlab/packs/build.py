"""Freezing snapshots and forecasts into a pack."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from brierlab.core.arrays import Array
from brierlab.packs import quotes, store
from brierlab.packs.events import assign_events
from brierlab.packs.gather import gathering
from brierlab.packs.pack import Pack, load_pack
from brierlab.packs.quotes import Unusable
from brierlab.packs.shelf import Shelf
from brierlab.packs.splits import SPLITS, make_splits
from brierlab.packs.store import KEY, SNAPSHOT_COLUMNS, TABLES, UNSHELVED, conform
from brierlab.workspace import Workspace, WorkspaceLike, check_name, open_workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.records import Resolution, Snapshot


@dataclass(frozen=True)
class Origin:
    """Where a pack came from, and what was dropped or assumed on the way."""

    source: str
    not_imported: Mapping[str, int] = field(default_factory=dict)
    notes: Sequence[str] = ()
    simulated: bool = False
    parent: str | None = None


def build_pack(
    workspace: Workspace,
    name: str,
    snapshots: pd.DataFrame,
    forecasts: pd.DataFrame,
    origin: Origin,
    renumber: bool = False,
    shelf: Shelf | None = None,
) -> Pack:
    """Order the snapshots that have a real price, group them into events, split and freeze them.

    A forecast's ``row`` is its snapshot's position. ``snapshots`` may also have ``slug``, which
    helps to infer events, and ``split_before``, its split in the pack being extended. With a
    ``shelf``, it has the `UNSHELVED` columns.
    """
    order = _sorted(snapshots)
    prices = conform(snapshots, _types(quotes.COLUMNS, shelf))
    unusable = quotes.unusable_quotes(_taken(prices, order))
    if unusable.rows.any():
        origin, order = _counting(origin, unusable), order[~unusable.rows]
    moved_to = np.full(len(snapshots), -1, np.int32)
    moved_to[order] = np.arange(len(order))
    forecasts = forecasts.assign(row=moved_to[forecasts["row"]])
    if unusable.rows.any():
        forecasts = forecasts[forecasts["row"] >= 0]

    given = _taken(snapshots, order)
    rows = conform(given, UNSHELVED if shelf else SNAPSHOT_COLUMNS)
    events, notes = assign_events(rows, conform(given, {"slug": "str"})["slug"])
    rows[events.columns] = events
    splits = make_splits(rows.astype({"status": "str"}), given.get("split_before"))
    rows = rows.assign(split=splits.split, left_out=splits.left_out)
    origin = replace(origin, notes=[*origin.notes, *notes])
    return freeze(workspace, name, rows, forecasts, splits.method, origin, renumber, shelf)


def _taken(rows: pd.DataFrame, order: Array) -> pd.DataFrame:
    """Rows that are in order already are not copied."""
    in_order = np.array_equal(order, np.arange(len(rows)))
    return (rows if in_order else rows.take(order)).reset_index(drop=True)


def _types(names: Iterable[str], shelf: Shelf | None) -> dict[str, str]:
    return {name: (UNSHELVED if shelf else SNAPSHOT_COLUMNS)[name] for name in names}


def _sorted(snapshots: pd.DataFrame) -> Array:
    keys = pa.Table.from_pandas(conform(snapshots, _types(KEY, None)))
    order = pc.sort_indices(keys, [(key, "ascending") for key in KEY])
    return np.asarray(order.to_numpy(), np.intp)


def _counting(origin: Origin, unusable: Unusable) -> Origin:
    if unusable.rows.all():
        found = "; ".join(f"{count:,} {why}" for why, count in unusable.counts().items())
        raise InputError(
            f"{origin.source}: no snapshot has a usable price ({found}). Give the mid of a real "
            "book at the time of each forecast."
        )
    counts = Counter(origin.not_imported) + Counter(unusable.counts())
    return replace(origin, not_imported=counts, notes=[*unusable.notes(), *origin.notes])


def freeze(
    workspace: Workspace,
    name: str,
    snapshots: pd.DataFrame,
    forecasts: pd.DataFrame,
    split_method: str,
    origin: Origin,
    renumber: bool = False,
    shelf: Shelf | None = None,
) -> Pack:
    """Write finished rows under ``name``, unless that pack holds exactly these already.

    If it holds others, ``renumber`` tries NAME-2 and so on.
    """
    folder = workspace.packs / check_name(name, "pack")
    pa.default_memory_pool().release_unused()
    forecasts = conform(forecasts, TABLES["forecasts"])
    forecasters = sorted(forecasts["forecaster"].unique())
    rank = forecasts["forecaster"].cat.set_categories(forecasters).cat.codes
    order = np.lexsort((forecasts["sample"], forecasts["row"], rank))
    tables = {
        "snapshots": snapshots,
        "resolutions": snapshots,
        "forecasts": _taken(forecasts, order),
    }
    content = store.content_hash(tables, split_method, origin.simulated, shelf)

    copies = itertools.count(2)
    while renumber and folder.exists() and not _holds(folder, content):
        folder = workspace.packs / f"{name}-{next(copies)}"
    if not folder.exists():
        left_out = snapshots["left_out"].value_counts().drop("", errors="ignore")
        manifest = {
            "hash": content,
            "snapshots": len(snapshots),
            "events": int(snapshots["event"].max()) + 1,
            "forecasters": forecasters,
            "forecasts": len(forecasts),
            "split_method": split_method,
            "splits": {split: _extent(snapshots, split) for split in SPLITS},
            "left_out": {str(why): int(count) for why, count in sorted(left_out.items())},
            **asdict(origin),
            "not_imported": {why: int(n) for why, n in sorted(origin.not_imported.items()) if n},
        }
        store.write(folder, tables, manifest, shelf)
    pack = load_pack(folder, workspace=workspace)
    if pack.hash != content:
        raise InputError(
            f"Pack {name} already exists with other content, and a pack never changes. Choose "
            f"another name, or delete {folder}."
        )
    return pack


def _holds(folder: Path, content: str) -> bool:
    try:
        return bool(store.read_manifest(folder)["hash"] == content)
    except InputError, OSError:
        return False


def _extent(snapshots: pd.DataFrame, split: str) -> dict[str, Any]:
    rows = snapshots.loc[snapshots["split"] == split, ["event", "decided_at"]]
    times = rows["decided_at"]
    return {
        "snapshots": len(rows),
        "events": int(rows["event"].nunique()),
        "first": f"{times.min():%Y-%m-%d}" if len(rows) else None,
        "last": f"{times.max():%Y-%m-%d}" if len(rows) else None,
    }


def snapshot_rows(snapshots: pd.DataFrame, forecasts: pd.DataFrame) -> Array:
    """The position of each forecast's snapshot, or -1 where there is none."""
    types = _types(KEY, None)
    known, wanted = (pd.MultiIndex.from_frame(conform(f, types)) for f in (snapshots, forecasts))
    return known.get_indexer(wanted)


def pack_from_records(
    name: str,
    snapshots: Iterable[tuple[Snapshot, Resolution]],
    forecasts: pd.DataFrame | None = None,
    *,
    source: str,
    left_out: Mapping[str, int] | None = None,
    extends: Pack | None = None,
    workspace: WorkspaceLike = None,
) -> Pack:
    """Freeze records from a venue or the live journal.

    ``forecasts`` has the table format's forecast columns with venue, market_id and decided_at,
    and may have ``provenance`` and ``closer_look``. With ``extends``, the old rows are kept and
    their splits roll forward; a snapshot, forecast or resolution given again replaces the old one.
    """
    home = open_workspace(workspace)
    with gathering(home) as gathered:
        gathered.add_records(snapshots)
        if not gathered.records:
            raise InputError(f"There are no snapshots to make pack {name} from.")
        if extends is not None:
            gathered.add_pack(extends)
        rows, made = gathered.snapshots(), pd.DataFrame({"row": np.empty(0, np.int32)})
        if forecasts is not None:
            made = forecasts.reset_index(drop=True).assign(row=snapshot_rows(rows, forecasts))
        if (made["row"] < 0).any():
            raise InputError(
                f"Pack {name}: a forecast names a snapshot that is not among the records."
            )
        made = gathered.forecasts(rows, [made])
        origin = origin_of(source, left_out or {}, extends)
        return build_pack(home, name, rows, made, origin, shelf=gathered.shelf)


def origin_of(source: str, left_out: Mapping[str, int], extends: Pack | None) -> Origin:
    if extends is None:
        return Origin(source, left_out)
    return Origin(source, left_out, simulated=extends.simulated, parent=extends.hash)
