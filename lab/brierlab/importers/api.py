"""Importing files and DataFrames as a pack."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from brierlab.core.display import counted
from brierlab.importers import forecastbench, phil
from brierlab.importers.assumptions import DEFAULT_SPREAD, complete_forecasts, complete_snapshots
from brierlab.importers.columns import Reading, read_sheet
from brierlab.importers.paths import add_paths, is_price_path
from brierlab.importers.readers import check_rows, plain_name
from brierlab.importers.sheet import FILE, Sheet, join_sheets
from brierlab.importers.table import check_table, name_forecaster, read_forecasts, read_snapshots
from brierlab.packs.build import Origin, build_pack
from brierlab.packs.pack import Pack
from brierlab.packs.taxonomy import load_taxonomy
from brierlab.workspace import Workspace, WorkspaceLike, check_name, open_workspace
from brierlab_strategy.errors import InputError, did_you_mean

UNNAMED_FORECASTER = "imported"
FORMATS = ("table", "phil", "forecastbench")

type OneSource = pd.DataFrame | str | os.PathLike[str]
type Sources = OneSource | Sequence[OneSource]

_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson", ".xlsx")


def import_pack(
    source: Sources,
    name: str,
    *,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
    price_paths: Sources | None = None,
    spread: float = DEFAULT_SPREAD,
    dates: str | None = None,
    simulated: bool = False,
    workspace: WorkspaceLike = None,
) -> Pack:
    """Check recorded forecasts and freeze them as a pack. Bad input writes nothing.

    ``format`` is table, phil or forecastbench, and is detected if not given. ``columns`` maps our
    column names to the source's. ``spread`` is assumed where there is no bid or ask. ``dates`` is
    day-first or month-first, for dates such as 03/04/2026.
    """
    home, reading = open_workspace(workspace), Reading(columns or {}, dates)
    check_name(name, "pack")
    return build_pack(
        home, name, *read_source(home, source, format, reading, price_paths, spread, simulated)
    )


def read_source(
    home: Workspace, source: Sources, format: str | None, reading: Reading,
    price_paths: Sources | None, spread: float, simulated: bool,
) -> tuple[pd.DataFrame, pd.DataFrame, Origin]:  # fmt: skip
    """The snapshots, the forecasts and their origin, checked and ready for `build_pack`."""
    if not 0 <= spread < 1:
        raise InputError(f"--spread is a price from 0 to 1, such as 0.02 for 2¢ (got {spread}).")
    sources = existing(source)
    sheets, not_imported = _read(home, sources, format, reading)
    paths = [sheet for sheet in sheets if is_price_path(sheet)]
    if price_paths is not None:
        paths += [read_sheet(item, reading) for item in existing(price_paths)]
    sheets = [sheet for sheet in sheets if not is_price_path(sheet)]
    if not sheets:
        raise InputError(
            f"{describe(sources)}: holds only price paths. Also give a table that has decided_at "
            "and outcome."
        )
    check_mapping(sheets + paths, reading)
    for sheet in sheets:
        check_table(sheet)
        name_forecaster(sheet, UNNAMED_FORECASTER)
    sheet = join_sheets(sheets)
    check_rows(describe(sources), len(sheet.rows))
    notes = ignored_columns(sheet)
    snapshots, positions = read_snapshots(sheet)
    forecasts = read_forecasts(sheet, positions)
    del sheet, sheets, positions  # by far the largest objects here

    snapshots, assumed = complete_snapshots(home, snapshots, spread)
    forecasts, judged = complete_forecasts(home, forecasts, snapshots)
    if paths:
        snapshots = add_paths(snapshots, join_sheets(paths))
        found = int((snapshots["context"] != "").sum())
        notes.append(f"Price paths reach back from {counted(found, 'snapshot')}.")
    origin = Origin(describe(sources), not_imported, [*notes, *assumed, *judged], simulated)
    return snapshots, forecasts, origin


def existing(source: Sources) -> list[Path | pd.DataFrame]:
    """The sources as a list, each of which is there."""
    items = [source] if isinstance(source, pd.DataFrame | str | os.PathLike) else list(source)
    if not items:
        raise InputError("Nothing to import. Give a file, a folder or a DataFrame.")
    found = [i if isinstance(i, pd.DataFrame) else Path(i).expanduser() for i in items]
    for item in found:
        if isinstance(item, Path) and not item.exists():
            raise InputError(f"{item}: no such file or folder. Check the path.")
    return found


def describe(sources: list[Path | pd.DataFrame]) -> str:
    """File names without their folders, which a shared pack should not reveal."""
    return ", ".join(i.resolve().name if isinstance(i, Path) else "DataFrame" for i in sources)


def ignored_columns(sheet: Sheet) -> list[str]:
    return [f"Ignored unknown columns: {', '.join(sheet.ignored)}."] if sheet.ignored else []


def check_mapping(sheets: list[Sheet], reading: Reading) -> None:
    """A ``--column`` that matches nothing in any file is a mistake, not an absent column."""
    for ours, theirs in reading.columns.items():
        found = {plain_name(sheet.their_names.get(ours, "")) for sheet in sheets}
        if plain_name(theirs) not in found:
            first = sheets[0]
            hint = did_you_mean(theirs, [*first.ignored, *first.their_names.values()])
            raise InputError(
                f"--column {ours}={theirs}: {first.rows[FILE].iloc[0]} has no column {theirs!r}. "
                f"Check its spelling.{hint}"
            )


def _read(
    home: Workspace, sources: list[Path | pd.DataFrame], format: str | None, reading: Reading
) -> tuple[list[Sheet], Counter[str]]:
    if format not in (None, *FORMATS):
        raise InputError(f"There is no format {format!r}. Use table, phil or forecastbench.")
    sheets, not_imported = [], Counter[str]()
    others: dict[str, list[Path]] = {"phil": [], "forecastbench": []}
    for source in sources:
        if isinstance(source, pd.DataFrame):
            sheets.append(read_sheet(source, reading))
        elif (kind := _format_of(source, format)) == "table":
            sheets += [read_sheet(file, reading) for file in _table_files(source)]
        else:
            others[kind].append(source)
    if others["phil"]:
        sheets += phil.read_journal(others["phil"])
    if others["forecastbench"]:
        sheets += forecastbench.read_rounds(
            others["forecastbench"], load_taxonomy(home), not_imported
        )
    return sheets, not_imported


def _format_of(path: Path, stated: str | None) -> str:
    # Price paths may stand beside any format, and only a table is ever one of these.
    name = path.name.lower().removesuffix(".gz")
    if path.is_file() and name.endswith((".csv", ".parquet", ".xlsx")):
        return "table"
    if stated:
        return stated
    if phil.recognises(path):
        return "phil"
    return "forecastbench" if forecastbench.recognises(path) else "table"


def _table_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    visible = path.glob("[!.~]*")  # Excel keeps ~$name.xlsx beside a workbook that is open
    files = [f for f in visible if f.name.removesuffix(".gz").endswith(_TABLE_SUFFIXES)]
    if not files:
        raise InputError(f"{path}: holds no CSV, Parquet, JSON Lines or .xlsx file. Check it.")
    return sorted(files)
