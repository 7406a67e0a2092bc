"""How the paper record is going: accuracy, calibration, money and drift."""

from dataclasses import fields
from functools import cached_property
from typing import Any

import pandas as pd

from brierlab.core.display import Result, counted, interval_text, usd
from brierlab.record.book import PaperBook, open_book
from brierlab.record.lineup import lineup
from brierlab.record.real_book import RealRecord, real_record
from brierlab.record.table import every_forecast, tallies
from brierlab.record.tallies import OF_EVERY_FORECAST
from brierlab.research.abstaining import AbstentionScore
from brierlab.stats.accuracy import BINS
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace
from brierlab_strategy.errors import InputError

VIEWS = ("category", "genome", "skip", "calibration", "drift", "abstention")
SHOWN_REASONS = 10
_SUMMARY = [
    "forecasts", "scored", "bets", "net_usd", "events", "brier_delta", "se", "brier_delta_low",
    "brier_delta_high",
]  # fmt: skip


class LiveScore(Result):
    """``views`` holds a table for each of VIEWS, and ``reasons`` the latest abstentions."""

    views: dict[str, pd.DataFrame]
    workspace: Workspace
    by: str
    missed_ticks: int
    outages: int
    real: RealRecord
    reasons: list[dict[str, str]]

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Every forecast with what followed it, read into memory when first asked for."""
        with open_book(self.workspace) as book:
            return every_forecast(book)

    def to_dict(self) -> dict[str, Any]:
        return {
            "forecasts": int(self.views["genome"]["forecasts"].sum()),
            "missed_ticks": self.missed_ticks,
            "outages": self.outages,
            **{f"by_{name}": view.to_dict("records") for name, view in self.views.items()},
            "latest_abstentions": self.reasons,
            "real": self.real.to_dict()["venues"],
        }

    def sentences(self) -> list[str]:
        if self.views["genome"].empty:
            return ["No live forecasts yet. Make some with: brierlab live tick"]
        return [
            *map(_headline, self.views["genome"].to_dict("records")),
            *map(_abstaining, self.views["abstention"].to_dict("records")),
            f"{counted(self.missed_ticks, 'missed tick')}, {counted(self.outages, 'outage')}.",
            *self.real.sentences(),
            "A negative brier_delta beats the market; a positive drift is a move toward us.",
        ]

    def table(self) -> pd.DataFrame:
        return self.views[self.by]

    def closing(self) -> list[str]:
        shown = self.reasons if self.by == "abstention" else []
        return ["{forecaster} on {market}: {reason}".format(**own) for own in shown]


def _headline(row: dict[Any, Any]) -> str:
    text = f"{row['genome']}: {counted(row['forecasts'], 'forecast')}, {row['scored']:,} scored"
    if row["scored"]:
        interval = interval_text(row["brier_delta_low"], row["brier_delta_high"])
        text += f", Brier delta {row['brier_delta']:+.4f}{interval}"
    net = usd(row["net_usd"], signed=True)
    bets = counted(row["bets"], "bet")
    return f"{text}; {bets}, {net} on settled markets and sales after all costs."


def _abstaining(row: dict[Any, Any]) -> str:
    score = AbstentionScore(*(row[field.name] for field in fields(AbstentionScore)))
    in_bets = f" In bets it made {usd(row['gain_usd'], signed=True)}."
    return score.sentence(row["genome"]) + in_bets * bool(score.scored)


def score(by: str = "category", *, workspace: WorkspaceLike = None) -> LiveScore:
    """Score the live journal. ``by`` picks the table that is shown; all are in ``.views``."""
    if by not in VIEWS:
        raise InputError(f"Cannot score by {by!r}. Choose from {', '.join(VIEWS)}.")
    workspace = open_workspace(workspace)
    with open_book(workspace) as book:
        views, state = _views(book), book.state
        latest = book.abstentions(SHOWN_REASONS if len(views["abstention"]) else 0)
        reasons = [
            {"genome": own.genome, "forecaster": name, "market": own.key, "reason": reason}
            for own in latest
            for name, reason in (own.abstention.reasons if own.abstention else {}).items()
        ]
    names, real = lineup(workspace).labels(), real_record(workspace=workspace)
    for view in views.values():
        view["genome"] = [names.get(genome, "market") for genome in view["genome"]]
    return LiveScore(views, workspace, by, state.missed_ticks, state.outages, real, reasons)


def _views(book: PaperBook) -> dict[str, pd.DataFrame]:
    found = tallies(book, OF_EVERY_FORECAST)
    views = {
        name: found[name].table().astype({"bets": int})[[*found[name].keys, *_SUMMARY]]
        for name in ("category", "genome", "skip")
    }
    views["skip"]["lean_gain"] = found["lean"].table()["lean_gain"]
    bins, width = found["calibration"].table(), 100 // BINS
    labels = [f"{width * low}-{width * (low + 1)}%" for low in bins["bin"]]
    drifts = found["drift"].table().query("events > 0").drop(columns=["forecasts", "scored"])
    views["abstention"] = found["abstention"].table()
    return {**views, "calibration": bins.assign(bin=labels), "drift": drifts.reset_index(drop=True)}
