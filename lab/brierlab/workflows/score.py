"""How the paper record is going: accuracy, calibration, money and drift."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from brierlab.core.display import Result, counted, usd
from brierlab.record.history import forecast_history
from brierlab.record.lineup import lineup
from brierlab.record.real_book import RealRecord, real_record
from brierlab.record.state import DRIFT_HOURS, paper_state
from brierlab.stats.intervals import event_mean
from brierlab.workspace import WorkspaceLike, open_workspace
from brierlab_strategy.errors import InputError

VIEWS = ("category", "genome", "skip", "calibration", "drift")


@dataclass(frozen=True, repr=False)
class LiveScore(Result):
    """``views`` holds a table for each of VIEWS, and ``rows`` every forecast behind them."""

    views: dict[str, pd.DataFrame]
    rows: pd.DataFrame
    by: str
    missed_ticks: int
    outages: int
    real: RealRecord

    def to_dict(self) -> dict[str, Any]:
        return {
            "forecasts": len(self.rows),
            "missed_ticks": self.missed_ticks,
            "outages": self.outages,
            **{f"by_{name}": view.to_dict("records") for name, view in self.views.items()},
            "real": self.real.to_dict()["venues"],
        }

    def sentences(self) -> list[str]:
        if self.rows.empty:
            return ["No live forecasts yet. Make some with: brierlab live tick"]
        return [
            *map(_headline, self.views["genome"].to_dict("records")),
            f"{counted(self.missed_ticks, 'missed tick')}, {counted(self.outages, 'outage')}.",
            *self.real.sentences(),
            "A negative brier_delta beats the market; a positive drift is a move toward us.",
        ]

    def table(self) -> pd.DataFrame:
        return self.views[self.by]


def _headline(row: dict[Any, Any]) -> str:
    text = f"{row['genome']}: {counted(row['forecasts'], 'forecast')}, {row['scored']:,} scored"
    if row["scored"]:
        margin = "" if np.isnan(row["se"]) else f" ± {2 * row['se']:.4f}"
        text += f", Brier delta {row['brier_delta']:+.4f}{margin}"
    net = usd(row["net_usd"], signed=True)
    return f"{text}; {counted(row['bets'], 'bet')}, {net} on settled markets after all costs."


def score(by: str = "category", *, workspace: WorkspaceLike = None) -> LiveScore:
    """Score the live journal. ``by`` picks the table that is shown; all are in ``.views``."""
    if by not in VIEWS:
        raise InputError(f"Cannot score by {by!r}. Choose from {', '.join(VIEWS)}.")
    workspace = open_workspace(workspace)
    rows, state = forecast_history(workspace), paper_state(workspace)
    views = {
        "category": summary(rows, ["genome", "category"]),
        "genome": summary(rows, ["genome"]),
        "skip": summary(rows, ["genome", "skipped"], lean_gain=("lean_gain", "mean")),
        "calibration": _calibration(rows),
        "drift": _drift(rows),
    }
    names, real = lineup(workspace).labels(), real_record(workspace=workspace)
    for view in views.values():
        view["genome"] = [names.get(genome, "market") for genome in view["genome"]]
    return LiveScore(views, rows, by, state.missed_ticks, state.outages, real)


def summary(rows: pd.DataFrame, keys: list[str], **more: tuple[str, str]) -> pd.DataFrame:
    """Totals for each group. ``se`` is the standard error of ``brier_delta``, by event."""
    table = rows.groupby(keys).agg(
        forecasts=("price", "size"),
        scored=("brier_delta", "count"),
        bets=("stake_usd", "count"),
        net_usd=("net_usd", "sum"),
        **more,
    )
    table = table.join(mean_by_event(rows, keys, "brier_delta"))
    return table.fillna({"events": 0}).astype({"events": int}).reset_index()


def mean_by_event(rows: pd.DataFrame, keys: list[str], column: str) -> pd.DataFrame:
    """A column's mean in each group, with a standard error that counts an event's luck once."""
    found = []
    for labels, group in rows.dropna(subset=column).groupby(keys):
        mean, error, events = event_mean(group[column].to_numpy(), group["event"].factorize()[0])
        found.append((*labels, events, mean, error if events > 1 else np.nan))
    table = pd.DataFrame(found, columns=[*keys, "events", column, "se"])
    return table.astype({"events": int, column: float, "se": float}).set_index(keys)


def _calibration(rows: pd.DataFrame) -> pd.DataFrame:
    known = rows.dropna(subset="brier")
    tenth = (known["probability"] * 10).astype(int).clip(upper=9)
    table = known.assign(bin=[f"{10 * low}-{10 * low + 10}%" for low in tenth])
    return table.groupby(["genome", "bin"], as_index=False).agg(
        forecasts=("payout", "size"),
        probability=("probability", "mean"),
        price=("price", "mean"),
        happened=("payout", "mean"),
    )


def _drift(rows: pd.DataFrame) -> pd.DataFrame:
    tables = [
        mean_by_event(rows.assign(hours=h, drift=rows[f"drift_{h}h"]), ["genome", "hours"], "drift")
        for h in DRIFT_HOURS
    ]
    return pd.concat(tables).sort_index().reset_index()
