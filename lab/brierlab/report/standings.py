"""Each live genome's accuracy and money on the markets that have resolved."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from brierlab.core.display import counted
from brierlab.report import charts
from brierlab.report.board import Board
from brierlab.report.plots import accuracy
from brierlab.report.style import Chart
from brierlab.stats.accuracy import calibration
from brierlab.stats.equity import running_net


@dataclass(frozen=True)
class Standings:
    """``calls`` are the scored forecasts, and ``flows`` every settled cost and payment."""

    calls: pd.DataFrame
    flows: pd.DataFrame

    def totals(self, genome: str) -> dict[str, float]:
        net = self.flows.loc[self.flows["genome"] == genome, "usd"].sum()
        return {"net_usd": float(net), **accuracy(self.calls[self.calls["genome"] == genome])}

    def equity(self, genome: str, name: str) -> list[Chart]:
        own = self.flows[self.flows["genome"] == genome]
        about = f"{name} on paper, on markets that have resolved."
        return [charts.equity(running_net(own["at"], own["usd"]), about)] if len(own) else []

    def calibration(self, genome: str, name: str) -> list[Chart]:
        own = self.calls[self.calls["genome"] == genome]
        if own.empty:
            return []
        about = f"{name}, {counted(len(own), 'live forecast')}."
        curves = {
            label: calibration(own[column].to_numpy(), own["payout"].to_numpy())
            for label, column in (("the champion", "probability"), ("the price", "price"))
        }
        table = pd.DataFrame(
            {"category": category, **accuracy(rows)} for category, rows in own.groupby("category")
        )
        return [charts.reliability(curves, about), charts.categories(table, about)]


def standings(board: Board) -> Standings:
    rows = [
        (genome, probability, price, -cost, m.category, m.event, m.payout, _micros(at), made < at)
        for m in board.markets.values()
        if (at := m.resolved_at)
        for genome, made, probability, price, cost in m.calls
    ]
    names = ["genome", "probability", "price", "usd", "category", "event", "payout", "at", "early"]
    calls = pd.DataFrame(rows, columns=names)
    flows = [
        (bet.genome, bet.paid_usd - bet.stake_usd - bet.fee_usd, _micros(at))
        for bet in board.bets.settled.values()
        if (at := board.markets[bet.key].resolved_at)
    ]
    traded = pd.DataFrame(flows, columns=["genome", "usd", "at"])
    # As in `live score`: a forecast made after its market had resolved was no forecast.
    scored = calls[calls["payout"].isin([0, 1]) & calls["early"].astype(bool)]
    return Standings(
        scored.astype({"payout": float}),
        pd.concat([traded, calls[traded.columns]]).astype({"usd": float, "at": np.int64}),
    )


def _micros(moment: datetime) -> int:
    return int(moment.timestamp() * 1e6)
