"""A pack on disk: three Parquet files, and a manifest that holds their checksums."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Final

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from brierlab.core.files import staged
from brierlab.packs.shelf import ROWS_AT_ONCE, SHELVED, Shelf
from brierlab_strategy.errors import InputError, check_format
from brierlab_strategy.schema import digest

FORMAT = 1
MANIFEST = "manifest.json"
TIME: Final = "datetime64[us, UTC]"

# Absent text is "", an absent number NaN and an absent time NaT.
TABLES: dict[str, dict[str, str]] = {
    "snapshots": {
        "venue": "str",
        "market_id": "str",
        "decided_at": TIME,
        "event_id": "str",
        "event": "int32",
        "event_inferred": "bool",
        "category": "str",
        "raw_category": "str",
        "question": "str",
        "rules": "str",
        "yes_label": "str",
        "no_label": "str",
        "price": "float64",
        "bid": "float64",
        "ask": "float64",
        "quote_assumed": "bool",
        "yes_depth_usd": "float64",
        "no_depth_usd": "float64",
        "fee_rate": "float64",
        "fee_assumed": "bool",
        "deadline": TIME,
        "starts_at": TIME,
        "earlier_price": "float64",
        "context": "str",
        "split": "str",
        "left_out": "str",
    },
    "resolutions": {"status": "str", "payout": "float64", "resolved_at": TIME},
    "forecasts": {
        "row": "int32",
        "forecaster": "category",
        "sample": "int32",
        "probability": "float64",
        "cost_usd": "float64",
        "input_tokens": "float64",
        "output_tokens": "float64",
        "model": "category",
        "saw_price": "boolean",
        "recorded_at": TIME,
        "provenance": "category",
        "closer_look": "bool",
    },
}
SNAPSHOT_COLUMNS = TABLES["snapshots"] | TABLES["resolutions"]
KEY = ["decided_at", "venue", "market_id"]
# Snapshots whose other columns are on a shelf, each at its ``place``.
UNSHELVED = {
    name: "category" if kind == "str" else kind
    for name, kind in (SNAPSHOT_COLUMNS | {"place": "int32"}).items()
    if name not in SHELVED
}
# Rows to a group in Parquet. A shelf's text is long, and a group is in memory while it is written.
_GROUP_ROWS, _SHELVED_GROUP_ROWS = 122_880, 30_000

_ABSENT: dict[str, Any] = {"str": "", "category": "", "bool": False, "int32": 0}
_ARROW = {
    **dict.fromkeys(("str", "category"), pa.large_string()),
    **dict.fromkeys(("bool", "boolean"), pa.bool_()),
    "int32": pa.int32(), "float64": pa.float64(), TIME: pa.timestamp("us", "UTC"),
}  # fmt: skip


def conform(frame: pd.DataFrame, types: Mapping[str, str]) -> pd.DataFrame:
    """Exactly the columns of ``types``, typed, with whatever is missing marked as absent."""
    columns = {}
    for name, kind in types.items():
        absent = _ABSENT.get(kind)
        if name not in frame:
            one = pd.Series([absent], dtype=kind).array
            columns[name] = pd.Series(one.take(np.zeros(len(frame), np.intp)), frame.index)
            continue
        column = frame[name]
        if kind == TIME and column.dtype != TIME:
            column = pd.to_datetime(column, utc=True)
        elif absent is not None and column.hasnans:
            column = column.astype("str" if absent == "" else "float64").fillna(absent)
        columns[name] = column.astype(pd.api.types.pandas_dtype(kind))
    return pd.DataFrame(columns, copy=False)


def connect() -> duckdb.DuckDBPyConnection:
    """A connection of the caller's own, which works in UTC and draws no progress bar."""
    cursor = _database(os.getpid()).cursor()
    return cursor.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")


@cache
def _database(process: int) -> duckdb.DuckDBPyConnection:
    """Starting DuckDB takes longer than most reads, but a forked process needs its own."""
    return duckdb.connect(
        config={"autoinstall_known_extensions": False, "enable_external_file_cache": False}
    )


def read(
    folder: Path, table: str, names: Sequence[str], forecaster: str | None = None
) -> pd.DataFrame:
    """Some columns of one table, in stored order."""
    only = None if forecaster is None else pc.field("forecaster") == forecaster
    found = pq.read_table(
        folder / f"{table}.parquet", columns=list(names), filters=only, partitioning=None
    )
    types = {name: TABLES[table][name] for name in names}
    repeated = [name for name, kind in types.items() if kind == "category"]
    return conform(found.to_pandas(categories=repeated), types)


def batches(folder: Path, names: Sequence[str]) -> Iterator[pd.DataFrame]:
    """Some of `SNAPSHOT_COLUMNS`, a few rows at a time, each indexed by its number."""
    outcomes = read(folder, "resolutions", list(TABLES["resolutions"]))
    for rows in table_batches(folder, "snapshots", [n for n in names if n not in outcomes]):
        yield rows.join(outcomes.iloc[rows.index[0] : rows.index[-1] + 1])[list(names)]


def table_batches(folder: Path, table: str, names: Sequence[str]) -> Iterator[pd.DataFrame]:
    types, start = {name: TABLES[table][name] for name in names}, 0
    with pq.ParquetFile(folder / f"{table}.parquet", buffer_size=2**20, pre_buffer=False) as file:
        # A reader of several groups would keep what it has read of each.
        for group in range(file.num_row_groups):
            for batch in file.iter_batches(ROWS_AT_ONCE, [group], list(names), use_threads=False):
                numbers = pd.RangeIndex(start, start := start + len(batch))
                yield conform(batch.to_pandas().set_axis(numbers), types)


def literal_path(path: Path) -> str:
    """``path`` as DuckDB must be given it, so that ``[``, ``*`` and ``?`` are not patterns."""
    return "".join(f"[{letter}]" if letter in "[*?" else letter for letter in str(path))


def content_hash(
    tables: Mapping[str, pd.DataFrame], split_method: str, simulated: bool,
    shelf: Shelf | None = None,
) -> str:  # fmt: skip
    """SHA-256 of the values in stored order, so it does not depend on how Parquet encodes them."""
    total = hashlib.sha256(f"{split_method} {simulated}".encode())
    for table, types in TABLES.items():
        rows = tables[table]
        for name, kind in types.items():
            total.update(f"{table}.{name} {len(rows)}".encode())
            if shelf is None or name in rows:
                parts = _canonical(rows[name], kind)
            elif kind == "str":
                parts = _canonical_text(*shelf.factorized(name, rows["place"].to_numpy()))
            else:
                parts = _canonical(shelf.take(name, rows["place"].to_numpy()).to_pandas(), kind)
            for part in parts:
                total.update(part)
            pa.default_memory_pool().release_unused()
    return total.hexdigest()


def _canonical_text(codes: Any, lengths: Any, distinct: Iterable[pa.Array]) -> Iterator[Any]:
    yield codes.astype("<i4")
    yield lengths.astype("<i8")
    for text in distinct:
        yield memoryview(text.buffers()[2] or b"")[: pc.binary_length(text).to_numpy().sum()]


def _canonical(column: pd.Series[Any], kind: str) -> Iterable[Any]:
    if kind in ("str", "category"):
        distinct: Any
        if isinstance(column.dtype, pd.CategoricalDtype):  # without a Python string for each
            codes, used = pd.factorize(column.cat.codes.to_numpy())
            distinct = column.cat.categories.astype("str").take(used)
        else:
            codes, distinct = column.factorize()
        text = pa.chunked_array(pa.array(distinct.astype("str"), pa.large_string()))
        text = text.combine_chunks()
        return _canonical_text(codes, pc.binary_length(text).to_numpy(), [text])
    if kind == TIME:
        return [np.ascontiguousarray(microseconds(column), "<i8")]
    values = column.to_numpy("<f8", na_value=np.nan)
    # NaN and zero each have more than one bit pattern.
    return [np.where(np.isnan(values), np.inf, values + 0.0)]


def microseconds(times: pd.Series[Any]) -> NDArray[np.int64]:
    """Times since 1970. A missing one is the smallest integer."""
    return times.to_numpy("datetime64[us]").view(np.int64)


def write(
    folder: Path, tables: Mapping[str, pd.DataFrame], manifest: Mapping[str, Any],
    shelf: Shelf | None = None,
) -> None:  # fmt: skip
    """Write the whole pack or nothing."""
    with staged(folder) as draft:
        draft.mkdir()
        checksums = {}
        for table in TABLES:
            path = draft / f"{table}.parquet"
            _write_table(path, table, tables[table], shelf if table == "snapshots" else None)
            checksums[path.name] = _checksum(path)
        body = {"format": FORMAT, **manifest, "files": checksums}
        text = json.dumps({**body, "checksum": digest(body)}, indent=2)
        (draft / MANIFEST).write_text(text + "\n", encoding="utf-8")


def _write_table(path: Path, table: str, rows: pd.DataFrame, shelf: Shelf | None) -> None:
    types, size = TABLES[table], _SHELVED_GROUP_ROWS if shelf else _GROUP_ROWS
    schema = pa.schema({name: _ARROW[kind] for name, kind in types.items()})
    # A large dictionary holds a market's rules once, and not once for each of its snapshots.
    options = {"compression": "zstd", "dictionary_pagesize_limit": 2**25, "store_schema": False}
    with path.open("wb") as file, pq.ParquetWriter(file, schema, **options) as writer:
        for start in range(0, len(rows), size):
            group = rows.iloc[start : start + size]
            columns = [
                shelf.take(name, group["place"].to_numpy())
                if shelf and name not in group
                else pa.array(group[name])
                for name in types
            ]
            writer.write_table(pa.table(columns, list(types)).cast(schema))


def read_manifest(folder: Path) -> dict[str, Any]:
    """The manifest, if it is as it was written."""
    path = folder / MANIFEST
    try:
        manifest = dict(json.loads(path.read_bytes()))
        checksum = manifest.pop("checksum", None)
        intact = checksum == digest(manifest)
    except ValueError, TypeError, FileNotFoundError:
        raise damaged(path) from None
    check_format(manifest.get("format"), FORMAT, str(path))
    if not intact:
        raise damaged(path)
    return manifest


def check_files(folder: Path, manifest: Mapping[str, Any]) -> None:
    for table in TABLES:
        path = folder / f"{table}.parquet"
        if not path.is_file() or _checksum(path) != manifest["files"][path.name]:
            raise damaged(path)


def damaged(path: Path) -> InputError:
    return InputError(
        f"{path}: changed or missing since the pack was frozen. Restore the file, or import the "
        "data again under a new name."
    )


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
