"""Each live genome's accuracy and money on resolved markets and sales, for the pages."""

from functools import cached_property
from typing import Any

import pandas as pd

from brierlab.core.display import counted
from brierlab.journal.promotion import Promotion
from brierlab.record.book import PaperBook
from brierlab.record.table import sale_flows, settled_tallies
from brierlab.report.pages import pictures
from brierlab.stats.equity import running_net

_TALLIES = ("standing", "flows", "accuracy", "reliability", "price_reliability", "mistakes")


class Standings:
    """The figures are of the genome ``champion``."""

    def __init__(self, book: PaperBook, champion: Promotion | None) -> None:
        self._name, self._genome = (champion.name, champion.id) if champion else ("", "")
        self._tallies = settled_tallies(book, _TALLIES)
        self._sales = sale_flows(book)
        self.worst_lines = self._tallies["mistakes"].lines()

    def totals(self, genome: str) -> dict[Any, Any]:
        table: pd.DataFrame = self._tallies["standing"].table()
        row = table.set_index("genome").rename(columns={"resolution_net_usd": "net_usd"})
        row = row.reindex([genome]).fillna({"scored": 0, "net_usd": 0.0})
        net_usd = row["net_usd"] + self._sales_of(genome)["net_usd"].sum()
        return row.assign(net_usd=net_usd).to_dict("records")[0]

    @cached_property
    def equity(self) -> list[dict[str, str]]:
        from brierlab.report import charts  # most pages need no matplotlib

        sales = self._sales_of(self._genome).rename(columns={"sold_at": "resolved_at"})
        flows = pd.concat([self._tallies["flows"].of(self._genome), sales])
        if flows.empty:
            return []
        total = running_net(flows["resolved_at"].to_numpy("datetime64[us]"), flows["net_usd"])
        about = f"{self._name} on paper, on resolved markets and sales."
        return pictures([charts.equity(total, about)])

    @cached_property
    def calibration(self) -> list[dict[str, str]]:
        from brierlab.report import charts

        table = self._champions("accuracy").rename(columns={"scored": "snapshots"})
        if table.empty:
            return []
        about = f"{self._name}, {counted(table['snapshots'].sum(), 'live forecast')}."
        names = {"forecasts": "snapshots", "happened": "outcome"}
        curves = {
            label: self._champions(name).rename(columns={column: "forecast", **names})
            for label, name, column in (
                ("the champion", "reliability", "probability"),
                ("the price", "price_reliability", "price"),
            )
        }
        return pictures([charts.reliability(curves, about), charts.categories(table, about)])

    def _sales_of(self, genome: str) -> pd.DataFrame:
        return self._sales[self._sales["genome"] == genome]

    def _champions(self, tally: str) -> pd.DataFrame:
        table: pd.DataFrame = self._tallies[tally].table()
        return table[table["genome"] == self._genome].reset_index(drop=True)
