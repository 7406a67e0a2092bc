"""Every live forecast as a row, joined with what followed it."""

from collections import defaultdict
from dataclasses import fields
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd

from brierlab.journal.paper import PaperForecast, market_key
from brierlab.record.state import DRIFT_HOURS, MARK_WINDOW, SLACK
from brierlab.workspace import Workspace

_KINDS = ("forecast", "bet", "settle", "resolution", "correction", "marks")
_LATER = [f"price_{hours}h" for hours in DRIFT_HOURS]
_NUMBERS = ["price", "probability", "research_usd", "stake_usd", "fee_usd", "paid_usd", "payout"]
_COLUMNS = [
    *dict.fromkeys([*(field.name for field in fields(PaperForecast)), *_NUMBERS]),
    "side", "status", "settled_at", "hours_open", *_LATER,
]  # fmt: skip
Row = dict[str, Any]


def forecast_history(workspace: Workspace) -> pd.DataFrame:
    """One row per genome and snapshot.

    ``brier_delta`` is missing unless the market paid 0 or 1 after the forecast, and ``net_usd``
    while it is pending. ``drift_Nh`` is how far the price had moved toward the forecast by then.
    """
    rows: list[Row] = []
    by_market: dict[str, list[Row]] = defaultdict(list)
    bets: dict[str, Row] = {}
    for entry in workspace.journal("live").read(_KINDS):
        data = entry.data
        if entry.kind == "marks":
            for key, price in data["prices"].items():
                _note_price(by_market[key], price, entry.at)
            continue
        market = by_market[market_key(data["venue"], data["market_id"])]
        if entry.kind == "forecast":
            decided_at = datetime.fromisoformat(data["decided_at"])
            rows.append({**data, "decided_at": decided_at, "status": "pending"})
            market.append(rows[-1])
        elif entry.kind == "bet":
            bets[data["id"]] = row = market[-1]  # a bet directly follows its forecast
            row.update(side=data["side"], stake_usd=data["stake_usd"], fee_usd=data["fee_usd"])
        elif entry.kind == "settle":
            bets[data["id"]]["paid_usd"] = data["paid_usd"]
        else:
            _note_resolution(market, data, entry.at)
    return _scored(pd.DataFrame(rows, columns=_COLUMNS))


def _note_price(market: list[Row], price: float, at: datetime) -> None:
    for row in reversed(market):
        age = at - row["decided_at"] + SLACK
        if age > timedelta(hours=max(DRIFT_HOURS)) + MARK_WINDOW:
            break
        for hours, column in zip(DRIFT_HOURS, _LATER, strict=True):
            if timedelta(0) <= age - timedelta(hours=hours) < MARK_WINDOW:
                row.setdefault(column, price)


def _note_resolution(market: list[Row], data: Row, at: datetime) -> None:
    """A correction has no status, and so makes the market pending again."""
    status = data.get("status", "pending")
    resolved_at = datetime.fromisoformat(data["resolved_at"]) if data.get("resolved_at") else at
    for row in market:
        row.update(status=status, payout=data.get("payout"), paid_usd=None, settled_at=at)
        row["hours_open"] = (resolved_at - row["decided_at"]) / timedelta(hours=1)


def _scored(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.astype(dict.fromkeys([*_NUMBERS, *_LATER, "hours_open"], float))
    for column in ("decided_at", "settled_at"):
        frame[column] = pd.to_datetime(frame[column], utc=True)
    pending = frame["status"] == "pending"
    frame["settled_at"] = frame["settled_at"].mask(pending)
    frame["event"] = frame["venue"].astype(str) + ":" + frame["event_id"].astype(str)
    frame["skipped"] = frame["skipped"].fillna("(bet)")

    outcome = frame["payout"].where(frame["payout"].isin([0, 1]) & (frame["hours_open"] >= 0))
    frame["brier"] = (frame["probability"] - outcome) ** 2
    frame["market_brier"] = (frame["price"] - outcome) ** 2
    frame["brier_delta"] = frame["brier"] - frame["market_brier"]
    traded = (frame["paid_usd"] - frame["stake_usd"] - frame["fee_usd"]).fillna(0.0)
    frame["net_usd"] = (traded - frame["research_usd"]).mask(pending)

    lean = pd.Series(np.sign(frame["probability"] - frame["price"])).replace(0, np.nan)
    frame["lean_gain"] = lean * (frame["payout"] - frame["price"])
    for hours, column in zip(DRIFT_HOURS, _LATER, strict=True):
        # Dropping the markets that had resolved by then would drop the largest moves.
        later = frame[column].fillna(frame["payout"].where(frame["hours_open"] <= hours))
        frame[f"drift_{hours}h"] = lean * (later - frame["price"])
    return frame
