"""Finding the table format's columns in a source, and giving each its type."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from brierlab.importers.numbers import check_numbers, read_numbers
from brierlab.importers.outcomes import read_flags, read_outcomes
from brierlab.importers.readers import Source, check_rows, open_source, plain_name
from brierlab.importers.sheet import FILE, ROW, Sheet, constant
from brierlab.importers.times import quick_times, read_times
from brierlab.packs.taxonomy import plain_label
from brierlab_strategy.errors import InputError, did_you_mean

KEY_KINDS = {"venue": "text", "market_id": "id", "decided_at": "time"}
SNAPSHOT_KINDS = {
    "price": "share",
    "outcome": "outcome",
    "bid": "share",
    "ask": "share",
    "resolved_at": "time",
    "deadline": "time",
    "starts_at": "time",
    "event_id": "id",
    "slug": "text",
    "category": "text",
    "question": "text",
    "rules": "text",
    "yes_label": "text",
    "no_label": "text",
    "fee_rate": "share",
    "yes_depth_usd": "usd",
    "no_depth_usd": "usd",
    "earlier_price": "share",
}
FORECAST_KINDS = {
    "forecaster": "text",
    "probability": "share",
    "sample": "count",
    "recorded_at": "time",
    "model": "text",
    "saw_price": "flag",
    "closer_look": "flag",
    "cost_usd": "usd",
    "input_tokens": "count",
    "output_tokens": "count",
}
KINDS = KEY_KINDS | SNAPSHOT_KINDS | FORECAST_KINDS | {"at": "time"}

UNKNOWN_VENUE = "unknown"

# How R, pandas and databases write an empty cell. Read as an event_id, one would join every market.
_NO_TEXT = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>", "\\N", "-"]
_LABELS = ("venue", "event_id", "slug", "category", "question", "rules", "model")
# Enough for any price, and it hides the last-digit differences between float parsers.
_DECIMALS = 12


@dataclass(frozen=True)
class Reading:
    """How the user says to read their files: our column names to theirs, and the date order."""

    columns: Mapping[str, str] = field(default_factory=dict)
    dates: str | None = None

    def __post_init__(self) -> None:
        for ours in self.columns:
            if ours not in KINDS:
                raise InputError(
                    f"--column {ours}=...: the table format has no column {ours!r}. Ours comes "
                    f"first, as in market_id=Ticker.{did_you_mean(ours, KINDS)}"
                )


def read_sheet(source: Path | pd.DataFrame, reading: Reading, name: str | None = None) -> Sheet:
    """Read and type every known column. A DataFrame may number its own rows in ROW."""
    expected = {*KINDS, *reading.columns.values()}
    with open_source(source, expected) as opened:
        opened = replace(opened, name=name or opened.name)
        found = _find_columns(opened, reading.columns)
        theirs = {ours: opened.header[index] for ours, index in found.items()}
        parts, seen = [], 0
        for batch in opened.batches:
            numbers = pa.array(np.arange(len(batch), dtype=np.int32) + opened.first_row + seen)
            if ROW in opened.header:
                numbers = batch.column(opened.header.index(ROW))
            parts.append(_read_batch(opened, batch, found, numbers))
            check_rows(opened.name, seen := seen + len(batch))
    if not sum(map(len, parts)):
        raise InputError(f"{opened.name}: has no rows. Give at least one row under the header.")
    table = pa.concat_tables(parts)
    parts.clear()
    rows = table.to_pandas(split_blocks=True, self_destruct=True)
    rows[FILE] = constant(opened.name, len(rows))
    unused = [n for i, n in enumerate(opened.header) if i not in found.values() and n != ROW]
    sheet = Sheet(rows, theirs, tuple(name for name in unused if name.strip()))
    return replace(sheet, rows=rows.assign(**_interpret(sheet, reading.dates)))


def _find_columns(source: Source, mapped: Mapping[str, str]) -> dict[str, int]:
    """Our name for each column that has one, with its position."""
    plain = [plain_name(name) for name in source.header]
    taken = {plain_name(theirs) for theirs in mapped.values()}
    found = {}
    for ours in KINDS:
        theirs = plain_name(mapped.get(ours, ours))
        if theirs not in plain:  # another file of this import may use our name
            theirs = plain_name(ours)
        elif ours in mapped:
            found[ours] = plain.index(theirs)
        if theirs in plain and theirs not in taken:
            found[ours] = plain.index(theirs)
        if ours in found and plain.count(theirs) > 1:
            raise InputError(f"{source.name}: two columns are named {ours}. Remove or rename one.")
    if "market_id" not in found:
        raise missing_column(source.name, "market_id", source.header)
    return found


def missing_column(file: str, name: str, others: list[str] | tuple[str, ...]) -> InputError:
    listed = ", ".join(repr(other[:30]) for other in others[:20])
    return InputError(
        f"{file}: has no {name} column. Add it, or name yours with --column {name}=THEIRS."
        + (f" Columns not recognised: {listed}." if others else "")
    )


def _read_batch(source: Source, batch: Any, found: dict[str, int], numbers: Any) -> Any:
    """Numbers are parsed here, so that a large file's text is never all in memory."""
    cells = {name: _tidy(batch.column(index), KINDS[name]) for name, index in found.items()}
    for name in cells.keys() & _LABELS:
        text = cells[name].cast(pa.string())
        cells[name] = pc.if_else(pc.is_in(text, pa.array(_NO_TEXT)), None, text)
    table = pa.table({**cells, ROW: numbers})
    if cells["market_id"].null_count:
        filled = np.any([cell.is_valid() for cell in cells.values()], axis=0)
        table = table.filter(filled)

    def as_written(name: str) -> Sheet:
        rows = table.select([name, ROW]).to_pandas()
        return Sheet(
            rows.assign(**{FILE: constant(source.name, len(rows))}),
            {name: source.header[found[name]]},
        )

    typed = {ROW: table[ROW]}
    for name in found:
        kind, column = KINDS[name], table[name]
        if kind in ("share", "usd", "count"):
            values = read_numbers(column, kind, source.decimal_comma)
            check_numbers(as_written(name), name, kind, values)
            typed[name] = values.round(_DECIMALS)
        elif kind == "time" and (times := quick_times(column)) is not None:
            typed[name] = times
        else:
            typed[name] = column.cast(pa.string()).dictionary_encode()
    return pa.table(typed)


def _tidy(column: Any, kind: str) -> Any:
    """Trim text, and make every kind of empty cell null."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        if column.type != pa.float64():  # through text, 0.62 does not become 0.6200000048
            column = column.cast(pa.string()).cast(pa.float64())
        if kind in ("id", "time") and pc.all(pc.less(pc.abs(column), 2.0**53)).as_py():
            whole = column.cast(pa.int64(), safe=False)
            return whole if pc.all(pc.equal(whole, column)).as_py() else column
    elif column.type in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        column = pc.utf8_trim_whitespace(column.cast(pa.string()))
        column = pc.if_else(pc.equal(column, ""), None, column)
    return column


def _interpret(sheet: Sheet, dates: str | None) -> dict[str, Any]:
    """The columns that are read from their distinct values, once the whole file is in."""
    rows = sheet.rows
    kinds = {name: KINDS[name] for name in rows.columns if name in KINDS}
    typed: dict[str, Any] = read_times(sheet, [n for n in kinds if kinds[n] == "time"], dates)
    venues = _venues(rows.get("venue", pd.Series(constant("", len(rows)))))
    for name, kind in kinds.items():
        column = rows[name]
        if kind == "outcome":
            typed[name] = read_outcomes(sheet, venues)
        elif kind == "flag":
            typed[name] = read_flags(sheet, name)
        elif kind == "id":
            ids = column.cat.categories.astype("str")
            sheet.refuse(
                column.isin(ids[ids.str.fullmatch(r"\d(?:[.,]\d+)?[eE]\+\d+")]), name, "{} is an "
                "id that was rounded as a number. Export it again with the column as text.",
            )  # fmt: skip
            # pandas writes whole numbers so once a column has a gap; other files will not.
            if ids.str.fullmatch(r"\d+\.0").all():
                typed[name] = column.cat.rename_categories(list(ids.str.removesuffix(".0")))
    sheet.refuse(rows["market_id"].isna(), "market_id", "is empty. Fill it in or remove the row.")
    return typed | {"venue": venues}


def _venues(column: pd.Series[Any]) -> pd.Categorical[Any]:
    names = [plain_label(name) or UNKNOWN_VENUE for name in column.cat.categories]
    # An empty cell has code -1, which takes the name added at the end.
    return pd.Categorical(pd.Index([*names, UNKNOWN_VENUE], dtype="str"))[
        column.cat.codes.to_numpy(np.intp)
    ]
