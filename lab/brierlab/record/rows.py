"""A forecast's row, with its market's outcome and its bet: as it is stored, and scored."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from brierlab.record.layout import DRIFT_HOURS, LATER_PRICES, OF_SALES, Query
from brierlab.stats.accuracy import brier_delta, squared_error

UNABSTAINED = ["unabstained", "if_yes_usd", "if_no_usd"]
_TIMES = ["decided_at", "resolved_at", "settled_at"]
_MOMENT = pa.timestamp("us", "UTC")
_WHOLE, _NUMBER, _TEXT = pa.int64(), pa.float64(), pa.large_string()


def _of(table: str, kind: pa.DataType, *names: str) -> dict[str, tuple[str, pa.DataType]]:
    return {name: (f"{table}.{name}", kind) for name in names}


# Each column's SQL, over forecasts f, markets m and bets b, and its type.
COLUMNS = {
    **_of("f", _WHOLE, "line"),
    **_of("f", _TEXT, "genome", "role"),
    **_of("m", _TEXT, "status"),
    **_of("f", _NUMBER, "price", "probability", "research_usd"),
    **_of("b", _NUMBER, "stake_usd", "fee_usd", "paid_usd", *OF_SALES),
    **_of("m", _NUMBER, "payout"),
    **_of("f", _NUMBER, *LATER_PRICES, *UNABSTAINED),
    **_of("f", _WHOLE, "decided_at"),
    **_of("m", _WHOLE, "resolved_at", "settled_at"),
    **_of("f", _WHOLE, "event", "market"),
    **_of("f", _TEXT, "category"),
    "venue": ("substr(key, 1, instr(key, ':') - 1)", _TEXT),
    **_of("f", _TEXT, "skipped"),
    "is_latest": ("f.line IS champion_line", _WHOLE),
    **_of("f", _TEXT, "abstained"),
    **_of("b", _TEXT, "side"),
    **_of("f", _TEXT, "bought", "sources"),
    **_of("f", _WHOLE, "snapshot_line", "has_book"),
}
WORDS = ["side", "bought", "sources"]
SCORING = [name for name in COLUMNS if name not in (*WORDS, "snapshot_line", "has_book")]


def selected(query: Query, names: Collection[str], where: str, *values: Any) -> pa.Table:
    """Those columns of the rows that are not frozen."""
    found = query(
        f"""SELECT {", ".join(COLUMNS[name][0] for name in names)} FROM forecasts f
        CROSS JOIN markets m ON m.id = f.market LEFT JOIN bets b ON b.line = f.line
        WHERE {where}""",
        *values,
    )
    kind = pa.struct({name: COLUMNS[name][1] for name in names})
    return pa.Table.from_batches([pa.RecordBatch.from_struct_array(pa.array(found, kind))])


def scored(stored: pa.Table) -> pd.DataFrame:
    """`brierlab.record.table.forecast_rows` says what the added columns mean."""
    rows: pd.DataFrame = stored.to_pandas(use_threads=False).astype({"is_latest": bool})
    hours_open = (rows["resolved_at"] - rows["decided_at"]) / 3.6e9
    # A forecast made after its market had resolved was no forecast.
    outcome = rows["payout"].where(hours_open >= 0).to_numpy()
    probability, price = rows["probability"].to_numpy(), rows["price"].to_numpy()
    fetched, research = rows["proceeds_usd"] - rows["sale_fee_usd"], rows["research_usd"]
    traded = (rows["paid_usd"] + fetched - rows["stake_usd"] - rows["fee_usd"]).fillna(0.0)
    cost = rows["stake_usd"] + rows["fee_usd"] + research
    of_sales = (fetched - rows["sold"] * cost).where(rows["sold"] > 0)
    net = (traded - research).mask(rows["status"] == "pending", of_sales)
    lean = np.where(probability == price, np.nan, np.sign(probability - price))
    # Dropping the markets that had resolved by then would drop the largest moves.
    later = {
        h: rows[f"price_{h}h"].fillna(rows["payout"].where(hours_open <= h)) for h in DRIFT_HOURS
    }
    if_yes, if_no = rows["if_yes_usd"], rows["if_no_usd"]
    times = {name: stored[name].cast(_MOMENT).to_pandas() for name in _TIMES}
    return rows.assign(
        **times,
        skipped=rows["skipped"].fillna("(bet)"),
        hours_open=hours_open,
        brier=squared_error(probability, outcome),
        market_brier=squared_error(price, outcome),
        brier_delta=brier_delta(probability, price, outcome),
        net_usd=net,
        resolution_net_usd=net - of_sales.fillna(0.0),
        abstain_gain=brier_delta(rows["unabstained"].to_numpy(), probability, outcome),
        abstain_gain_usd=if_no + (if_yes - if_no) * outcome,
        lean_gain=lean * (rows["payout"] - price),
        **{f"drift_{hours}h": lean * (moved - price) for hours, moved in later.items()},
    )
