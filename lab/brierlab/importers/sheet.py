"""Rows on their way in, which remember the file and the row that they came from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from brierlab_strategy.errors import InputError

FILE, ROW = "_file", "_row"


@dataclass(frozen=True)
class Sheet:
    """Columns under our names, and FILE and ROW. Text is categorical, since rows repeat it."""

    rows: pd.DataFrame
    their_names: Mapping[str, str] = field(default_factory=dict)
    ignored: tuple[str, ...] = ()

    def place(self, position: int) -> str:
        return f"{self.rows[FILE].iloc[position]}, row {self.rows[ROW].iloc[position]}"

    def shown(self, name: str, position: int) -> str:
        value = self.rows[name].iloc[position]
        if pd.isna(value):
            return "empty"
        return repr(value[:60]) if isinstance(value, str) else f"{value}".removesuffix(".0")

    def refuse(self, bad: ArrayLike, name: str, problem: str | Callable[[int], str]) -> None:
        """Raise for the first bad row, if any. In ``problem``, ``{}`` stands for its value."""
        positions = np.flatnonzero(bad)
        if not len(positions):
            return
        first = int(positions[0])
        text = problem(first) if callable(problem) else problem.format(self.shown(name, first))
        theirs = self.their_names.get(name, name)
        label = name if theirs == name else f"{name} (column {theirs!r})"
        more = f" {len(positions) - 1:,} more like it." if len(positions) > 1 else ""
        raise InputError(f"{self.place(first)}, {label}: {text}{more}")


def join_sheets(sheets: list[Sheet]) -> Sheet:
    """One sheet from many. A column that only some have is empty in the others."""
    if len(sheets) == 1:
        return sheets[0]
    examples = {name: column for sheet in sheets for name, column in sheet.rows.items()}
    columns: dict[Any, Any] = {}
    for name, example in examples.items():
        parts = [
            sheet.rows[name] if name in sheet.rows else example[:0].reindex(sheet.rows.index)
            for sheet in sheets
        ]
        if isinstance(example.dtype, pd.CategoricalDtype):
            # Where a column is wholly empty, its categories have no type of their own.
            parts = [p.cat.set_categories(p.cat.categories.astype("str")) for p in parts]
            columns[name] = pd.api.types.union_categoricals(parts)
        else:
            columns[name] = pd.concat(parts, ignore_index=True)
    return Sheet(
        pd.DataFrame(columns, copy=False),
        {ours: theirs for sheet in sheets for ours, theirs in sheet.their_names.items()},
        tuple(sorted({name for sheet in sheets for name in sheet.ignored})),
    )


def constant(text: str, count: int) -> pd.Categorical[Any]:
    return pd.Categorical.from_codes(np.zeros(count, np.int8), pd.Index([text], dtype="str"))


def per_distinct(column: pd.Series[Any], change: Callable[[Any], Any]) -> pd.Series[Any]:
    """Apply ``change`` to a categorical column's distinct values, rather than to every row."""
    changed = change(pd.Series(column.cat.categories, dtype="str"))
    spread = changed.array.take(column.cat.codes.to_numpy(np.intp), allow_fill=True)
    return pd.Series(spread, column.index)
