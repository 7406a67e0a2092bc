"""The table in an .xlsx workbook, as the text that a CSV of it would hold."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from brierlab_strategy.errors import InputError

# A sheet is held in memory as a whole rectangle, so one stray cell far away can exhaust it.
MAX_CELLS = 50_000_000
# The narrowest tables, of added forecasts and of price paths, have this many columns.
_FEWEST_COLUMNS = 3
# A spreadsheet keeps 15 digits of a number.
_EXACT_BELOW = 1e15
_EXTENT = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,7})"')
_CELL_COLUMN, _CELL_ROW = re.compile(rb' r="([A-Z]{1,3})\d'), re.compile(rb' r="[A-Z]+(\d{1,7})"')
_SHARED_CELL = re.compile(rb't="s"[^>]{0,200}>\s*<(?:\w+:)?v>(\d{1,9})<')
_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si[ />]")
_UNREADABLE = "{}: not an .xlsx workbook, or it has a password. Save it again, or as CSV."


def unpacked_size(path: Path) -> int:
    with _opened(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def shared_text_size(path: Path) -> int:
    """The bytes of the text that cells share, once each has its copy.

    A sheet that reaches too far is refused, by its cells, since it need not state its extent.
    """
    with _opened(path) as archive:
        names, size = archive.namelist(), 0
        shared = b"".join(archive.read(n) for n in names if n.lower().endswith("sharedstrings.xml"))
        lengths = dict(enumerate(map(len, _SHARED_TEXT.split(shared)[1:])))
        for name in (name for name in names if name.startswith("xl/worksheets/")):
            columns, rows = {b"A"}, 0
            with archive.open(name) as sheet:
                # A cell that two blocks share is missed, which is one in many thousands.
                while block := sheet.read(2**24):
                    if stated := _EXTENT.search(block[: 2**12]):
                        _check_extent(path, stated[1].decode(), int(stated[2]))
                    columns.update(_CELL_COLUMN.findall(block))
                    rows = max(rows, max(map(int, _CELL_ROW.findall(block)), default=0))
                    size += sum(lengths.get(int(n), 0) for n in _SHARED_CELL.findall(block))
            _check_extent(path, max(columns, key=lambda own: (len(own), own)).decode(), rows)
        return size


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except zipfile.BadZipFile, zlib.error:
        raise InputError(_UNREADABLE.format(path)) from None


def read_table(
    path: Path, known_names: Callable[[list[str]], int], header_within: int
) -> tuple[int, list[list[Any]]]:
    """The number of title rows, and the cells from the header down, of the sheet with a table."""
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            headers = {}
            for about in workbook.sheets_metadata:
                if (about.typ, about.visible) != (
                    SheetTypeEnum.WorkSheet,
                    SheetVisibleEnum.Visible,
                ):
                    continue
                sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=False)
                top = sheet.to_python(skip_empty_area=False, nrows=header_within)
                if fits := [known_names([cell_text(cell) for cell in row]) for row in top]:
                    headers[about.name] = max(fits), fits.index(max(fits)), sheet
            _check_one_table(path, {name: fit for name, (fit, *_) in headers.items()})
            _, above, sheet = max(headers.values(), key=lambda header: header[0])
            return above, sheet.to_python(skip_empty_area=False)[above:]
    except CalamineError:
        raise InputError(_UNREADABLE.format(path)) from None


def cell_text(cell: Any) -> str:
    if not isinstance(cell, float | int) or isinstance(cell, bool):
        return str(cell)
    if abs(cell) >= _EXACT_BELOW:
        return f"{cell:.14E}"  # as an id, this spelling is refused for having lost digits
    return repr(cell).removesuffix(".0")


def _check_one_table(path: Path, known_names: dict[str, int]) -> None:
    if not known_names:
        raise InputError(f"{path}: the workbook is empty. Give a table with a header and rows.")
    tables = [repr(name) for name, count in known_names.items() if count >= _FEWEST_COLUMNS]
    if len(tables) > 1:
        raise InputError(
            f"{path}: the sheets {' and '.join(tables)} each hold a table, so which to import is "
            "ambiguous. Hide the others, or save each as its own file."
        )


def _check_extent(path: Path, letters: str, rows: int) -> None:
    columns = sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters[::-1]))
    if columns * rows > MAX_CELLS:
        raise InputError(
            f"{path}: a sheet reaches to cell {letters}{rows}, over the limit of {MAX_CELLS:,} "
            "cells. Delete the rows and columns beyond the table, or save it as CSV."
        )
