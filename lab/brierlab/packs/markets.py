"""The markets that a journal entry is about. They are known by their ids and how they resolved, so
renaming, trimming or importing a pack again does not hide them."""

import functools
import hashlib
import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from brierlab.core.arrays import Array
from brierlab.core.expansion import check_parquet
from brierlab.core.files import staged
from brierlab.core.log import JournalEntry
from brierlab.packs.pack import Pack, evidence_rows, load_pack, pack_names, priced_rows
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.schema import digest

# Shared ids whose outcomes agree less often than this belong to different markets.
SAME_MARKETS = 0.9
# Release 0.1.0 named a pack's opt and held-out markets after the pack.
_BY_PACK = "tuned-"


def markets_at(pack: Pack, rows: Array) -> pd.DataFrame:
    return pack.columns("market_id", "payout").iloc[rows].drop_duplicates(ignore_index=True)


def markets_in(pack: Pack, *splits: str) -> pd.DataFrame:
    return markets_at(pack, np.concatenate([pack.rows(split) for split in splits]))


def remember(workspace: Workspace, markets: pd.DataFrame) -> str:
    """Keep them under ``journal/looks/``, and return the name for an entry's ``markets``."""
    name = _name(markets)
    if _read(workspace, name) is None:
        _keep(workspace, name, markets)
    return name


def touching(
    workspace: Workspace, found: Iterable[JournalEntry], markets: pd.DataFrame
) -> list[JournalEntry]:
    """Those of the entries that concern any of these markets."""
    entries = list(found)
    names = {entry.data["markets"] for entry in entries}
    touched = {name for name in names if len(shared_ids(workspace, name, markets))}
    return [entry for entry in entries if entry.data["markets"] in touched]


def shared_ids(workspace: Workspace, name: str, markets: pd.DataFrame) -> pd.Series[str]:
    """The ids of those markets that are among the ones kept under ``name``."""
    seen = _read(workspace, name)
    if seen is None and (seen := _rebuilt(workspace, name)) is None:
        return _perhaps_seen(workspace, name, markets)
    if seen.equals(markets):
        return markets["market_id"]
    # Two venues may use one id, so an id agrees if any of its payouts does.
    shared = markets.merge(seen, on="market_id")
    agreeing = shared["market_id"][shared["payout_x"] == shared["payout_y"]]
    same = agreeing.nunique() >= SAME_MARKETS * shared["market_id"].nunique()
    return shared["market_id"] if same else shared["market_id"][:0]


def check_look(workspace: Workspace, name: str) -> None:
    if _read(workspace, name) is None:
        raise InputError(
            f"{_path(workspace, name)} is missing or damaged. Restore it from a backup. Otherwise "
            "the next command that needs it rebuilds it from your packs, or failing that counts "
            "it as a look at every market that had resolved by then."
        )


def lost_looks(entries: Iterable[JournalEntry]) -> set[str]:
    """Those that could not be rebuilt."""
    return {entry.data["name"] for entry in entries if entry.kind == "lost_look"}


def _name(markets: pd.DataFrame) -> str:
    hashes = pd.util.hash_pandas_object(markets, index=False, categorize=False)
    return hashlib.sha256(hashes.to_numpy().tobytes()).hexdigest()[:16]


def _keep(workspace: Workspace, name: str, markets: pd.DataFrame) -> None:
    with staged(_path(workspace, name)) as draft:
        markets.to_parquet(draft)


def _read(workspace: Workspace, name: str) -> pd.DataFrame | None:
    """None unless the file is there and holds the very markets that it is named for."""
    path = _path(workspace, name)
    try:
        check_parquet(path)
        seen = pd.read_parquet(path, columns=["market_id", "payout"])
    except OSError, ValueError, LookupError, TypeError, pa.ArrowException:
        return None
    return seen if name.startswith(_BY_PACK) or _is_named(seen, name) else None


def _is_named(markets: pd.DataFrame, name: str) -> bool:
    if _name(markets) == name:
        return True
    with suppress(ValueError):  # release 0.1.0 named them this way, and never with a NaN
        return digest(markets.to_numpy().tolist())[:16] == name
    return False


def _rebuilt(workspace: Workspace, name: str) -> pd.DataFrame | None:
    """The name is a hash of the markets, so a part of a pack that has it is the same part."""
    if name in lost_looks(workspace.journal().read({"lost_look"})):
        return None
    for pack in _packs(workspace):
        opt, held_out, transfer = map(pack.rows, ("opt", "held-out", "transfer"))
        tuned = np.concatenate([opt, held_out])
        parts = transfer, opt, held_out, tuned, np.sort(tuned), pack.rows("all")
        for rows in (*parts, priced_rows(pack), evidence_rows(pack)):
            markets = markets_at(pack, rows)
            if _is_named(markets, name) or (rows is tuned and name == _BY_PACK + pack.hash[:16]):
                with suppress(OSError):
                    _keep(workspace, name, markets)
                return markets
    with suppress(OSError):
        workspace.journal().append_once("lost_look", {"name": name})
    return None


def _perhaps_seen(workspace: Workspace, name: str, markets: pd.DataFrame) -> pd.Series[str]:
    """All of them, but for those that are known to have resolved only after the look."""
    _warn_of_loss(_path(workspace, name))
    now, ids = datetime.now(UTC), markets["market_id"]
    times = [e.at for e in workspace.journal().read() if e.data.get("markets") == name]
    later, earlier = ids.isin(()), ids.isin(())
    for pack in _packs(workspace):
        rows = pack.columns("market_id", "resolved_at").iloc[pack.rows("all")]
        # Simulated times are on no calendar.
        after = rows["resolved_at"].between(max(times, default=now), now) & (not pack.simulated)
        later |= ids.isin(rows["market_id"][after])
        earlier |= ids.isin(rows["market_id"][~after])
    return ids[earlier | ~later]


@functools.cache
def _warn_of_loss(path: Path) -> None:
    logging.getLogger(__name__).warning(
        "%s is lost, so it counts as a look at every market that had resolved by then. That makes "
        "verdicts on those stricter, or withholds them, until you restore it.",
        path,
    )


def _packs(workspace: Workspace) -> Iterator[Pack]:
    for name in pack_names(workspace):
        try:
            pack = load_pack(name, workspace=workspace)
        except InputError:
            continue
        yield pack


def _path(workspace: Workspace, name: str) -> Path:
    return workspace.journal_dir / "looks" / f"{name}.parquet"
