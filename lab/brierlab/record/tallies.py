"""Everything that readers add up over the whole record. A frozen part keeps its share of each.

Raise `PaperState.VERSION` with any change.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic_core import from_json, to_json

from brierlab.record.layout import DRIFT_HOURS, MOST_LISTED
from brierlab.record.means import AbstentionMeans, Calibration, GroupMeans

# What stands for the other genome when a champion is set against the price.
NO_RIVAL = ""
_SCORES = ["brier_delta", "net_usd"]


class Tally(Protocol):
    def add(self, rows: pd.DataFrame) -> None: ...
    def dump(self) -> bytes: ...
    def load(self, saved: bytes) -> None: ...


class Flows:
    """Each genome's net at each moment that a market resolved, apart from earlier sales."""

    def __init__(self) -> None:
        self._parts: list[pa.Table] = []

    def add(self, rows: pd.DataFrame) -> None:
        by_moment = rows.groupby(["genome", "resolved_at"], as_index=False)
        sums = by_moment.agg(net_usd=("resolution_net_usd", "sum"))
        self._parts.append(pa.table({name: pa.array(sums[name]) for name in sums}))

    def dump(self) -> bytes:
        table, sink = pa.concat_tables(self._parts), pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
            writer.write_table(table)
        return bytes(sink.getvalue())

    def load(self, saved: bytes) -> None:
        self._parts.append(pa.ipc.open_stream(saved).read_all())

    def of(self, genome: str) -> pd.DataFrame:
        """``resolved_at`` and ``net_usd``. A moment may come more than once."""
        flows: pd.DataFrame = pa.concat_tables(self._parts).to_pandas()
        return flows[flows["genome"] == genome]


class Mistakes:
    """The champions' last words on markets that scored furthest behind the price."""

    def __init__(self) -> None:
        self._worst: list[tuple[float, int]] = []

    def add(self, rows: pd.DataFrame) -> None:
        worse = rows.loc[rows["is_latest"] & (rows["brier_delta"] > 0), ["brier_delta", "line"]]
        self._worst += zip((-worse["brier_delta"]).tolist(), worse["line"].tolist(), strict=True)

    def dump(self) -> bytes:
        return to_json(sorted(self._worst)[:MOST_LISTED])

    def load(self, saved: bytes) -> None:
        self._worst += map(tuple, from_json(saved))

    def lines(self) -> list[int]:
        """The worst first."""
        return [line for _, line in sorted(self._worst)[:MOST_LISTED]]


def _with_bets(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    yield rows.assign(bets=rows["stake_usd"].notna())


def _drifts(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    for hours in DRIFT_HOURS:
        yield rows[["genome", "event"]].assign(hours=hours, drift=rows[f"drift_{hours}h"])


def _with_outcomes(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    yield rows.loc[rows["brier_delta"].notna(), ["genome", "category", "event", "brier_delta"]]


def _of_champions(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    yield rows.loc[rows["role"] == "champion", ["venue", "category", "event", "brier_delta"]]


def _disagreements(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    gap = (rows["probability"] - rows["price"]).where(rows["role"] == "champion")
    above, below = gap > 0, gap < 0
    side_price = np.where(above, rows["price"], 1 - rows["price"])
    own = rows[["category", "event", "brier_delta"]]
    yield own[above].assign(kind="rating YES above the price")
    yield own[below].assign(kind="rating YES below the price")
    yield own[(above | below) & (side_price < 0.2)].assign(kind="backing longshots")


def _margins(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Each champion's scores, and those less each genome's on the same snapshots."""
    snapshot = ["market", "decided_at"]
    rows = rows.loc[rows["brier_delta"].notna(), [*snapshot, *_SCORES, "event", "genome", "role"]]
    own = rows[rows["role"] == "champion"]
    yield own.assign(rival=NO_RIVAL)
    others = rows[[*snapshot, *_SCORES]].assign(rival=rows["genome"])
    both = own.merge(others, on=snapshot, suffixes=("", "_of_rival"))
    yield both.assign(**{name: both[name] - both[f"{name}_of_rival"] for name in _SCORES})


def _summary(*keys: str) -> Callable[[], Tally]:
    return partial(GroupMeans, ["genome", *keys], summed=["bets", "net_usd"], of=_with_bets)


OF_EVERY_FORECAST: dict[str, Callable[[], Tally]] = {
    "category": _summary("category"),
    "genome": _summary(),
    "skip": _summary("skipped"),
    "lean": partial(GroupMeans, ["genome", "skipped"], "lean_gain"),
    "calibration": partial(Calibration, ["genome"]),
    "drift": partial(GroupMeans, ["genome", "hours"], "drift", of=_drifts),
    "abstention": partial(AbstentionMeans, ["genome"]),
}
OF_SETTLED: dict[str, Callable[[], Tally]] = {
    "standing": partial(GroupMeans, ["genome"], summed=["resolution_net_usd"]),
    "accuracy": partial(GroupMeans, ["genome", "category"], of=_with_outcomes),
    "reliability": partial(Calibration, ["genome"]),
    "price_reliability": partial(Calibration, ["genome"], "price"),
    "flows": Flows,
    "mistakes": Mistakes,
    "venues": partial(GroupMeans, ["venue", "category"], of=_of_champions),
    "patterns": partial(GroupMeans, ["category", "kind"], of=_disagreements),
    "brier_margin": partial(GroupMeans, ["genome", "rival"], of=_margins),
    "net_margin": partial(GroupMeans, ["genome", "rival"], "net_usd", of=_margins),
}
