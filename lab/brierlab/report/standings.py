"""Each live genome's accuracy and money on the markets that have resolved, for the pages."""

from functools import cached_property
from typing import Any

import pandas as pd

from brierlab.core.clock import EPOCH
from brierlab.core.display import counted
from brierlab.journal.promotion import Promotion
from brierlab.packs.store import microseconds
from brierlab.record.book import PaperBook
from brierlab.record.lessons import worst_forecasts
from brierlab.record.table import Calibration, GroupMeans, forecast_rows
from brierlab.report import charts
from brierlab.report.pages import pictures
from brierlab.stats.equity import running_net

WORST_KEPT = 100


class Standings:
    """One pass over the book. The figures are of the genome ``champion``."""

    def __init__(self, book: PaperBook, champion: Promotion | None) -> None:
        self._name = champion.name if champion else ""
        self._genomes = GroupMeans(["genome"], summed=["net_usd"])
        self._categories = GroupMeans(["category"])
        self._curves = {column: Calibration([], column) for column in ("probability", "price")}
        flows, worst = [], []
        for rows in forecast_rows(book, settled_after=EPOCH):
            self._genomes.add(rows)
            worst.append(worst_forecasts(rows[rows["is_latest"]]).head(WORST_KEPT))
            own = rows[rows["genome"] == (champion and champion.id)]
            flows.append(own.groupby("resolved_at")["net_usd"].sum())
            self._categories.add(own.dropna(subset="brier_delta"))
            for curve in self._curves.values():
                curve.add(own)
        self._flows = pd.concat(flows)
        self.worst_lines = worst_forecasts(pd.concat(worst))["line"].head(WORST_KEPT).tolist()

    def totals(self, genome: str) -> dict[Any, Any]:
        row = self._genomes.table().set_index("genome").reindex([genome])
        return row.fillna({"scored": 0, "net_usd": 0.0}).to_dict("records")[0]

    @cached_property
    def equity(self) -> list[dict[str, str]]:
        if self._flows.empty:
            return []
        total = running_net(microseconds(self._flows.index.to_series()), self._flows)
        about = f"{self._name} on paper, on markets that have resolved."
        return pictures([charts.equity(total, about)])

    @cached_property
    def calibration(self) -> list[dict[str, str]]:
        table = self._categories.table().rename(columns={"scored": "snapshots"})
        if table.empty:
            return []
        about = f"{self._name}, {counted(table['snapshots'].sum(), 'live forecast')}."
        names = {"forecasts": "snapshots", "happened": "outcome"}
        curves = {
            label: self._curves[column].table().rename(columns={column: "forecast", **names})
            for label, column in (("the champion", "probability"), ("the price", "price"))
        }
        return pictures([charts.reliability(curves, about), charts.categories(table, about)])
