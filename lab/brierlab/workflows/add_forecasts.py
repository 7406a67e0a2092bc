"""Attaching another forecaster to a pack's snapshots."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from brierlab.core.arrays import Array
from brierlab.core.display import Result, counted
from brierlab.importers.api import Sources, check_mapping, describe, existing, ignored_columns
from brierlab.importers.assumptions import complete_forecasts
from brierlab.importers.columns import UNKNOWN_VENUE, Reading, read_sheet
from brierlab.importers.sheet import Sheet, join_sheets
from brierlab.importers.table import name_forecaster, read_forecasts, require_columns
from brierlab.packs.build import Origin, freeze, snapshot_rows
from brierlab.packs.pack import Pack, PackLike, load_pack
from brierlab.studies.added_value import added_value
from brierlab.workspace import WorkspaceLike, check_name, open_workspace
from brierlab_strategy.errors import InputError

_SAME_PRICE = 1e-6


class AddedForecasts(Result):
    """The new pack, and what each new forecaster adds beyond the price and the others."""

    pack: Pack
    unmatched: int
    added_value: dict[str, Result]

    def to_dict(self) -> dict[str, Any]:
        values = {name: value.to_dict() for name, value in self.added_value.items()}
        return {**self.pack.to_dict(), "unmatched": self.unmatched, "added_value": values}

    def sentences(self) -> list[str]:
        lines = [f"Pack {self.pack.name} adds {', '.join(self.added_value)}, with the same splits."]
        if self.unmatched:
            lines.append(f"Left out: {counted(self.unmatched, 'forecast')} of no snapshot in it.")
        return lines + [line for value in self.added_value.values() for line in value.sentences()]

    def table(self) -> pd.DataFrame | None:
        tables = [value.table() for value in self.added_value.values()]
        return tables[0] if len(tables) == 1 else None


def add_forecasts(
    source: Sources,
    pack: PackLike,
    name: str,
    *,
    forecaster: str | None = None,
    columns: Mapping[str, str] | None = None,
    dates: str | None = None,
    workspace: WorkspaceLike = None,
) -> AddedForecasts:
    """Freeze ``pack`` with more forecasts as the new pack ``name``, keeping its rows and splits.

    The table needs market_id, decided_at, probability, and a forecaster column or ``forecaster``.
    """
    home, reading = open_workspace(workspace), Reading(columns or {}, dates)
    check_name(name, "pack")
    old, sources = load_pack(pack, workspace=home), existing(source)
    sheets = [read_sheet(item, reading) for item in sources]
    check_mapping(sheets, reading)
    for sheet in sheets:
        if forecaster and "forecaster" in sheet.rows:
            raise InputError(f"{sheet.place(0)}: names its forecaster. Leave out --forecaster.")
        if forecaster:
            name_forecaster(sheet, forecaster)
        require_columns(sheet, "decided_at", "probability", "forecaster")
    sheet, snapshots = join_sheets(sheets), old.columns()
    sheet.refuse(
        sheet.rows["forecaster"].isin(old.forecasters), "forecaster",
        "{} is in the pack already. Remove its rows, or give it another name.",
    )  # fmt: skip
    row = _match(sheet, snapshots)
    matched = Sheet(sheet.rows[row >= 0].reset_index(drop=True), sheet.their_names)
    new = read_forecasts(matched, row[row >= 0]) if len(matched.rows) else pd.DataFrame()
    if new.empty:
        raise InputError(
            f"{describe(sources)}: no forecast has the venue, market_id and decided_at of a "
            f"snapshot in pack {old.name}. `brierlab backtest market --rows` lists them."
        )
    new, notes = complete_forecasts(home, new, snapshots)
    names, unmatched = sorted(new["forecaster"].unique()), int((row < 0).sum())
    origin = Origin(
        f"{old.manifest['source']}, {describe(sources)}",
        {**old.manifest["not_imported"], "added forecasts of no snapshot": unmatched},
        [*old.manifest["notes"], *(f"Added: {note}" for note in ignored_columns(sheet) + notes)],
        old.simulated,
        parent=old.hash,
    )
    both = pd.concat([old.forecasts(), new], ignore_index=True)
    made = freeze(home, name, snapshots, both, old.split_method, origin)
    values: dict[str, Result] = {n: added_value(made, n, workspace=home) for n in names}
    return AddedForecasts(made, unmatched, values)


def _match(sheet: Sheet, snapshots: pd.DataFrame) -> Array:
    """Each row's snapshot, or -1. Without venues, market_id and decided_at must be enough."""
    rows = sheet.rows
    if (rows["venue"] == UNKNOWN_VENUE).all():
        snapshots = snapshots.assign(venue=UNKNOWN_VENUE)
        if snapshots.duplicated(["market_id", "decided_at"]).any():
            raise InputError(
                f"{sheet.place(0)}, venue: the pack's ids repeat across venues. Add it."
            )
    row = snapshot_rows(snapshots, rows)
    # A forecast made against another price is not of this snapshot. Outcomes are not compared,
    # since the message would reveal one from transfer.
    if "price" in rows:
        frozen = snapshots["price"].to_numpy()[row]
        sheet.refuse(
            (row >= 0) & (np.abs(rows["price"] - frozen) > _SAME_PRICE),
            "price",
            lambda at: (
                f"{sheet.shown('price', at)} differs from the pack's {frozen[at]}. Correct "
                "it, or remove the column."
            ),
        )
    return row
