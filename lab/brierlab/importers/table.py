"""The table format: checking that its rows agree, and parting snapshots from forecasts."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from brierlab.core.arrays import Array
from brierlab.importers.columns import (
    FORECAST_KINDS,
    KEY_KINDS,
    SNAPSHOT_KINDS,
    UNKNOWN_VENUE,
    missing_column,
)
from brierlab.importers.outcomes import VOID
from brierlab.importers.sheet import FILE, Sheet, constant
from brierlab.packs.store import TABLES, conform

_SAME_NUMBER = 1e-9


def require_columns(sheet: Sheet, *names: str) -> None:
    for name in names:
        if name not in sheet.rows:
            raise missing_column(sheet.rows[FILE].iloc[0], name, sheet.ignored)


def check_table(sheet: Sheet) -> None:
    """What each file of forecasts and snapshots must have."""
    quoted = "bid" in sheet.rows and "ask" in sheet.rows
    require_columns(sheet, "decided_at", "outcome", *(() if quoted else ("price",)))
    if "forecaster" in sheet.rows:
        require_columns(sheet, "probability")


def read_snapshots(sheet: Sheet) -> tuple[pd.DataFrame, NDArray[np.intp]]:
    """One row for each snapshot, and the position there of each of the sheet's rows."""
    rows = sheet.rows
    sheet.refuse(rows["decided_at"].isna(), "decided_at", "is empty. Give the time of the price.")
    _check_venues(sheet)
    market = _groups(rows["venue"].cat.codes, rows["market_id"].cat.codes)
    snapshot = _groups(market, rows["decided_at"].factorize()[0])
    first = _first_rows(snapshot)

    columns = {name: rows[name].array.take(first) for name in KEY_KINDS}
    for name in SNAPSHOT_KINDS:
        if name in rows:
            columns[name] = rows[name].array.take(_agreed(sheet, name, snapshot, "snapshot"))
    _agreed(sheet, "outcome", market, "market")
    snapshots = pd.DataFrame(columns, copy=False)
    needed = dict.fromkeys(("price", "bid", "ask"), "float64")
    times = dict.fromkeys(("resolved_at", "deadline"), TABLES["resolutions"]["resolved_at"])
    snapshots[[*needed, *times]] = conform(snapshots, needed | times)

    def refuse(bad: pd.Series[bool], name: str, problem: str, other: str) -> None:
        def explain(position: int) -> str:
            found = snapshots.iloc[snapshot[position]]
            return problem.format(found[name], found[other])

        sheet.refuse(bad.to_numpy()[snapshot], name, explain)

    bid, ask = snapshots["bid"], snapshots["ask"]
    refuse(bid > ask, "bid", "{} is above the ask, {}. Both are for YES; are they swapped?", "ask")
    snapshots["price"] = snapshots["price"].fillna(((bid + ask) / 2).round(12))
    unpriced = snapshots["price"].isna()
    refuse(unpriced, "price", "is empty or NaN. Give it, or both bid and ask.", "price")
    outcome = snapshots.pop("outcome")
    resolved = snapshots["resolved_at"].where(outcome.notna())
    if resolved.hasnans:  # a market resolves once, whichever of its snapshots says when
        resolved = resolved.fillna(resolved.groupby(market[first]).transform("max"))
    snapshots["resolved_at"] = resolved
    late = snapshots["decided_at"] > resolved
    refuse(
        late & (snapshots["decided_at"].dt.floor("D") == resolved), "decided_at", "{} is after "
        "resolved_at, {}, as a date alone means the start of that day. Add the time of day to "
        "resolved_at (23:59 if it is unknown), or remove the row.", "resolved_at",
    )  # fmt: skip
    refuse(
        late, "decided_at", "{} is after resolved_at, {}. Correct the time or its zone, or remove "
        "the row.", "resolved_at",
    )  # fmt: skip
    statuses = pd.array(["resolved", "void", "pending"], dtype="str")
    snapshots["status"] = statuses.take(np.select([outcome == VOID, outcome.isna()], [1, 2], 0))
    snapshots["payout"] = outcome.where(outcome != VOID)
    return snapshots, snapshot


def read_forecasts(sheet: Sheet, snapshot: Array) -> pd.DataFrame:
    """The rows that name a forecaster, with the position of their snapshot in ``row``."""
    rows = sheet.rows
    if "forecaster" not in rows:
        return conform(pd.DataFrame(), TABLES["forecasts"])
    named = rows["forecaster"].notna().to_numpy()
    sheet.refuse(
        ~named & rows["probability"].notna(), "forecaster", "is empty beside a probability. Name "
        "the forecaster.",
    )  # fmt: skip
    given = rows[[name for name in FORECAST_KINDS if name in rows]].assign(row=snapshot)
    forecasts = conform(given, TABLES["forecasts"])
    answer = _groups(_groups(snapshot, rows["forecaster"].cat.codes + 1), forecasts["sample"])
    first = _first_rows(answer)[answer]
    sheet.refuse(
        named & (first != np.arange(len(rows))),
        "forecaster",
        lambda at: (
            f"{sheet.shown('forecaster', at)} already forecast this snapshot at "
            f"{sheet.place(first[at])}. Remove the duplicate, or number repeats in a sample column."
        ),
    )
    return forecasts if named.all() else forecasts[named].reset_index(drop=True)


def name_forecaster(sheet: Sheet, name: str) -> None:
    """Credit a file that has probabilities but no forecaster column to ``name``."""
    if "probability" in sheet.rows and "forecaster" not in sheet.rows:
        sheet.rows["forecaster"] = constant(name, len(sheet.rows))


def _check_venues(sheet: Sheet) -> None:
    """One market with and without its venue would count as two independent ones."""
    ids, bare = sheet.rows["market_id"], (sheet.rows["venue"] == UNKNOWN_VENUE).to_numpy()
    if not bare.any() or bare.all():
        return
    codes = ids.cat.codes.to_numpy()
    other = _first_rows(codes, ~bare)[codes]
    sheet.refuse(
        bare & ~bare[other],
        "venue",
        lambda at: (
            f"is empty, but market_id {sheet.shown('market_id', at)} is on "
            f"{sheet.shown('venue', other[at])} at {sheet.place(other[at])}. Fill it in."
        ),
    )


def _groups(first: Any, second: Any) -> NDArray[np.intp]:
    """A dense number for each distinct pair of codes."""
    first, second = np.asarray(first, np.int64), np.asarray(second, np.int64)
    return np.asarray(pd.factorize(first * (second.max() + 1) + second)[0], np.intp)


def _first_rows(group: Array, among: NDArray[np.bool_] | None = None) -> NDArray[np.intp]:
    """Each group's first row; its first one ``among`` those marked, if it has any."""
    count = len(group)
    rank = np.arange(count) if among is None else np.arange(count) + count * ~among
    first = np.full(group.max() + 1, 2 * count)
    np.minimum.at(first, group, rank)
    return first % count


def _agreed(sheet: Sheet, name: str, group: Array, whole: str) -> NDArray[np.intp]:
    """The row that holds each group's value. An empty cell defers to the others.

    An empty outcome does not: it says that the market is pending.
    """
    column = sheet.rows[name]
    present = column.notna().to_numpy()
    source = _first_rows(group, present)
    other = source[group]
    if column.dtype == "float64":
        values = column.to_numpy()
        differs = np.abs(values - values[other]) > _SAME_NUMBER
    else:
        categorical = isinstance(column.dtype, pd.CategoricalDtype)
        values = column.cat.codes.to_numpy() if categorical else column.to_numpy("datetime64[us]")
        differs = present & (values != values[other])
    if name == "outcome":
        differs |= present != present[other]

    def explain(at: int) -> str:
        here, there = (sheet.shown(name, position) for position in (at, other[at]))
        if name == "outcome":
            here, there = (text.replace("-1", "void") for text in (here, there))
        return (
            f"{here} differs from {there} at {sheet.place(other[at])}, which is the same {whole} "
            f"(market_id {sheet.shown('market_id', at)}). Make them agree."
        )

    sheet.refuse(differs, name, explain)
    return source
