"""Price paths: giving each snapshot the prices that were known when it was decided."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from brierlab.core.arrays import Array
from brierlab.importers.columns import UNKNOWN_VENUE
from brierlab.importers.sheet import Sheet
from brierlab.importers.table import require_columns
from brierlab.packs.store import TIME, conform
from brierlab.venues.midpoints import from_empty_book
from brierlab_strategy.records import MOMENTUM_MAX_AGE, MOMENTUM_MIN_AGE

KEPT_POINTS = 30
# Their prices are a pool's or a crowd's probability, so 0.50 is never an empty book's midpoint.
_WITHOUT_BOOKS = ("manifold", "metaculus", "infer")


def is_price_path(sheet: Sheet) -> bool:
    return "at" in sheet.rows and "outcome" not in sheet.rows and "probability" not in sheet.rows


def add_paths(snapshots: pd.DataFrame, sheet: Sheet) -> pd.DataFrame:
    """Set ``earlier_price`` from the whole path, and keep its latest points in ``context``."""
    require_columns(sheet, "at", "price")
    sheet.refuse(sheet.rows["at"].isna(), "at", "is empty. Give the time of the price.")
    points = conform(
        sheet.rows, {"venue": "str", "market_id": "str", "at": TIME, "price": "float64"}
    )
    by_venue = (points["venue"] != UNKNOWN_VENUE).any()

    def keys(rows: pd.DataFrame) -> pd.Series[str]:
        return rows["venue"] + ":" + rows["market_id"] if by_venue else rows["market_id"]

    market, markets = keys(snapshots).factorize()
    points["market"] = pd.Index(markets).get_indexer(pd.Index(keys(points)))
    # Histories often end with the payout, and a market trades at neither 0 nor 1.
    points = points[(points["market"] >= 0) & points["price"].between(0, 1, "neither")]
    points = points.sort_values(["market", "at", "price"])
    points = points.drop_duplicates(["market", "at"])
    has_book = np.bincount(market, ~snapshots["venue"].isin(_WITHOUT_BOOKS)) > 0
    empty = from_empty_book(points["price"], points["market"]) & has_book[points["market"]]
    points = points[~empty].reset_index(drop=True)
    if points.empty:
        return snapshots

    decided = snapshots["decided_at"]
    before_payout = snapshots["resolved_at"] - pd.Timedelta(1, "us")
    last = _latest(points, market, decided.mask(before_payout < decided, before_payout))
    aged = points.reindex(_latest(points, market, decided - MOMENTUM_MIN_AGE))
    aged = aged.set_index(snapshots.index)
    earlier = aged["price"].where(decided - aged["at"] <= MOMENTUM_MAX_AGE)
    start = np.maximum(np.searchsorted(points["market"], market), last + 1 - KEPT_POINTS)
    return snapshots.assign(
        earlier_price=snapshots["earlier_price"].fillna(earlier),
        context=_contexts(points, start, np.maximum(last + 1 - start, 0)),
    )


def _latest(points: pd.DataFrame, market: Array, times: pd.Series[Any]) -> Array:
    """The position of each market's last point at or before its time, or -1."""
    wanted = pd.DataFrame({"market": market, "at": times.astype(TIME)}).sort_values("at")
    known = points[["market", "at"]].reset_index(names="point").sort_values("at")
    found = pd.merge_asof(wanted, known, on="at", by="market").set_index(wanted.index)
    return found["point"].sort_index().fillna(-1).to_numpy(np.int64)


def _contexts(points: pd.DataFrame, start: Array, count: Array) -> Any:
    """The JSON that packs/context.py reads, built a column at a time."""
    # Arrow writes a time without a zone many times faster than one with.
    times, prices = (
        pd.Series(pa.array(column).cast(pa.large_string()), dtype="str")
        for column in (points["at"].dt.tz_localize(None), points["price"])
    )
    spelled = '["' + times + 'Z",' + prices + "]"
    offsets = np.append(0, count.cumsum())
    taken = np.repeat(start - offsets[:-1], count) + np.arange(offsets[-1])
    values = pa.chunked_array(pa.array(spelled)).combine_chunks().take(taken)
    paths = pa.LargeListArray.from_arrays(offsets, values)
    joined = pd.Series(pc.binary_join(paths, pa.scalar(",", pa.large_string())), dtype="str")
    return ('{"path":[' + joined + "]}").where(count > 0, "")
