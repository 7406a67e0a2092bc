"""Opening CSV, Parquet, JSON Lines, workbooks and DataFrames as batches of untyped columns."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from brierlab.core.expansion import check_cells, check_parquet, check_unpacked
from brierlab.importers import workbooks
from brierlab.packs.store import connect, literal_path
from brierlab_strategy.errors import InputError

MAX_BYTES = 8 * 2**30
MAX_ROWS = 20_000_000
BATCH_ROWS = 250_000
MAX_KEYS = 2_000

_HEADER_WITHIN_ROWS = 30
_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class Source:
    """``first_row`` numbers the first data row as a spreadsheet, an editor or ``iloc`` would."""

    name: str
    header: list[str]
    batches: Iterator[pa.RecordBatch]
    first_row: int = 1
    decimal_comma: bool = False


def plain_name(header: str) -> str:
    """What ``Market ID``, ``marketId`` and ``market_id`` have in common."""
    return re.sub(r"[\W_]+", "", header.lower())


def check_size(path: Path, expanded: int) -> None:
    """Refuse a file that is, or has so far expanded to, more than an import can hold."""
    if expanded > MAX_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_BYTES >> 30} GB. Import part of it.")
    check_unpacked(path, expanded)


def check_rows(name: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{name}: over the limit of {MAX_ROWS:,} rows. Import part of it.")


@contextmanager
def open_source(source: Path | pd.DataFrame, expected: Collection[str]) -> Iterator[Source]:
    """``expected`` holds column names, by which a header is told from a title."""
    if isinstance(source, pd.DataFrame):
        yield _frame(source)
        return
    check_size(source, source.stat().st_size)
    kind = Path(source.name.lower().removesuffix(".gz")).suffix
    if kind in (".xls", ".ods", ".zip"):
        raise InputError(f"{source}: {kind} files are not read. Save the table as CSV or .xlsx.")
    names = {plain_name(name) for name in expected}
    try:
        _check_expansion(source)
        if kind in (".parquet", ".pq"):
            yield _parquet(source)
        elif kind in (".jsonl", ".ndjson", ".json"):
            with connect() as connection:
                yield _json_lines(source, connection)
        elif kind == ".xlsx":
            yield _workbook(source, names)
        else:
            yield _csv(source, names)
    except (pa.ArrowException, duckdb.Error, UnicodeError, csv.Error, OSError) as error:
        detail = str(error).splitlines()[0][:300]
        if isinstance(error, UnicodeError) or "invalid UTF8" in detail:
            raise InputError(f"{source}: not UTF-8 text. Save it again as UTF-8.") from None
        raise InputError(f"{source}: cannot be read: {detail}. Fix or export it again.") from None


def _check_expansion(path: Path) -> None:
    with pa.input_stream(path) as stream:
        expanded = 0
        while isinstance(stream, pa.CompressedInputStream) and (block := stream.read(2**24)):
            check_size(path, expanded := expanded + len(block))


def _frame(frame: pd.DataFrame) -> Source:
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index([n for n in frame.index.names if n and n not in frame])
    header = [str(name) for name in frame.columns]
    check_rows("DataFrame", len(frame))

    def batches() -> Iterator[pa.RecordBatch]:
        for start in range(0, len(frame), BATCH_ROWS):
            part = frame.iloc[start : start + BATCH_ROWS]
            yield from pa.table([_array(c) for _, c in part.items()], header).to_batches()

    return Source("DataFrame", header, batches(), first_row=0)


def _array(column: pd.Series[Any]) -> Any:
    # Objects may be of mixed types, or integers of any length.
    mixed = column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype)
    return pa.array(column.astype("str") if mixed else column, from_pandas=True)


def _parquet(path: Path) -> Source:
    file = pyarrow.parquet.ParquetFile(path)
    check_rows(str(path), file.metadata.num_rows)
    check_parquet(path, MAX_BYTES)
    return Source(str(path), file.schema_arrow.names, file.iter_batches(BATCH_ROWS))


def _json_lines(path: Path, connection: duckdb.DuckDBPyConnection) -> Source:
    """Every value is taken as text, so that long ids keep their digits and types may be mixed."""
    file = literal_path(path)
    keys = "SELECT DISTINCT unnest(json_keys(json)) FROM read_json_objects(?) ORDER BY 1"
    header = [key for (key,) in connection.execute(keys, [file]).fetchall()]
    if not header:
        raise InputError(f"{path}: has no rows. Give one JSON object a line.")
    if len(header) > MAX_KEYS:
        raise InputError(
            f"{path}: its lines have {len(header):,} different keys, over the limit of "
            f"{MAX_KEYS:,}. Give one object a line, each with the same keys."
        )
    values = ", ".join(f"found[{index + 1}]" for index in range(len(header)))
    pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in header]
    query = f"SELECT {values} FROM (SELECT json ->> ? AS found FROM read_json_objects(?))"
    rows = min(BATCH_ROWS, 100 * BATCH_ROWS // len(header))
    reader = connection.sql(query, params=[pointers, file]).to_arrow_reader(rows)
    return Source(str(path), header, iter(reader))


def _workbook(path: Path, expected: Collection[str]) -> Source:
    check_size(path, workbooks.unpacked_size(path))
    check_cells(path, workbooks.shared_text_size(path), MAX_BYTES)
    known_names = partial(_known_names, expected=expected)
    above, (top, *rows) = workbooks.read_table(path, known_names, _HEADER_WITHIN_ROWS)
    header = [workbooks.cell_text(cell) for cell in top]
    columns = [pa.array(map(workbooks.cell_text, cells)) for cells in zip(*rows, strict=True)]
    batches = pa.table(columns, header).to_batches(BATCH_ROWS) if rows else []
    return Source(str(path), header, iter(batches), above + 2)


def _csv(path: Path, expected: Collection[str]) -> Source:
    with pa.input_stream(path) as stream:
        head = stream.read(2**17 - 2)
    encoding = "utf-16" if head[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf8"
    text = head.decode(encoding, "replace").removeprefix("\ufeff")
    if not text.strip():
        raise InputError(f"{path}: the file is empty. Give a table with a header and rows.")
    above, delimiter, header = _find_header(text, expected)
    ragged: list[Any] = []

    def on_ragged_row(row: Any) -> str:
        if not row.text.strip(_DELIMITERS + " \x1a"):
            return "skip"
        ragged.append(row)
        return "error"

    def batches() -> Iterator[pa.RecordBatch]:
        names = [str(index) for index in range(len(header))]
        try:
            yield from pyarrow.csv.open_csv(
                path,
                pyarrow.csv.ReadOptions(
                    use_threads=False,  # with threads, a bad row's number is unknown
                    block_size=2**23,
                    skip_rows=above + 1,
                    column_names=names,
                    encoding=encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,  # they are dropped later, and count as rows
                    invalid_row_handler=on_ragged_row,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid as error:
            if ragged:
                raise InputError(
                    f"{path}, row {ragged[0].number}: has {ragged[0].actual_columns} fields, but "
                    f"the header has {len(header)}. Complete or remove the row, and put quotes "
                    f"around values that contain {delimiter!r}."
                ) from None
            if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
                raise

    source = Source(str(path), header, batches(), above + 2, decimal_comma=delimiter == ";")
    return replace(source, batches=_without_swallowed_rows(source, delimiter))


def _without_swallowed_rows(source: Source, delimiter: str) -> Iterator[pa.RecordBatch]:
    """An unclosed quote in the last column takes in the rows below, and the reader allows it."""
    mark = re.escape(delimiter)
    cell = rf"(?:[^\n {mark}][^\n{mark}]*)?"  # in prose, a space follows each comma
    whole_row = rf"\n{cell}(?:{mark}{cell}){{{min(len(source.header) - 1, 500)}}}(?:\n|$)"
    row = source.first_row
    for batch in source.batches:
        swallowed = pc.index(pc.match_substring_regex(batch.columns[-1], whole_row), True).as_py()
        if swallowed >= 0:
            raise InputError(
                f"{source.name}, row {row + swallowed}, {source.header[-1]}: opens a quote that "
                "takes in the rows below. Close it."
            )
        row += len(batch)
        yield batch


def _find_header(text: str, expected: Collection[str]) -> tuple[int, str, list[str]]:
    """The line and delimiter that give the most expected names, with the lines above it."""
    lines = islice(io.StringIO(text, newline=None), _HEADER_WITHIN_ROWS)
    readings = [
        (above, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
        for above, line in enumerate(lines)
        if line.strip()
        for delimiter in _DELIMITERS
    ]
    if not readings:
        raise csv.Error(f"no header in the first {_HEADER_WITHIN_ROWS} lines")

    def fit(reading: tuple[int, str, list[str]]) -> tuple[int, int, int]:
        above, _, cells = reading
        return _known_names(cells, expected), -above, len(cells)

    return max(readings, key=fit)


def _known_names(cells: list[str], expected: Collection[str]) -> int:
    return sum(plain_name(cell) in expected for cell in cells)
