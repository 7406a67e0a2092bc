"""The journal of Phil (github.com/bennyjo/phil), a live agent on Polymarket.

In its rows, prices, ``est_prob`` and won or lost all refer to the row's ``outcome`` label.
"""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from brierlab.importers.columns import Reading, read_sheet
from brierlab.importers.readers import open_source
from brierlab.importers.sheet import FILE, ROW, Sheet
from brierlab_strategy.errors import InputError

_FILES = ("forecasts.jsonl", "ledger.jsonl")
_REQUIRED = ("ts", "market_id", "outcome", "est_prob", "status")
_SHARED = {
    "decided_at": "ts",
    "recorded_at": "ts",
    "deadline": "end_date",
    "resolved_at": "settled_ts",
    "probability": "est_prob",
    "yes_label": "outcome",
    "outcome": "status",
}
_FORECAST = {
    "price": "market_prob_at_record",
    "bid": "best_bid_at_record",
    "ask": "best_ask_at_record",
}
_LEDGER = {"price": "market_prob_at_entry", "bid": "best_bid_at_entry", "ask": "entry_price"}
_OUTCOMES = {"won": "1", "lost": "0", "open": "pending", "void": "void"}


def recognises(path: Path) -> bool:
    for file in _files(path):
        with file.open("rb") as stream:
            if file.suffix == ".jsonl" and b'"est_prob"' in stream.read(2**16):
                return True
    return False


def read_journal(paths: list[Path]) -> list[Sheet]:
    """Forecasts are credited to ``phil``.

    Beside them the ledger's bets, which are a selected few, are credited to ``phil-ledger``.
    """
    files = [file for path in paths for file in _files(path)]
    if not files:
        raise InputError(f"{paths[0]}: holds neither {' nor '.join(_FILES)}. Give Phil's journal.")
    frames = [_read(file) for file in files]
    ledgers = ["entry_price" in frame for frame in frames]
    sheets = [
        _as_sheet(frame, file, "phil-ledger" if ledger and not all(ledgers) else "phil")
        for frame, file, ledger in zip(frames, files, ledgers, strict=True)
    ]
    labels = pd.concat([sheet.rows[["market_id", "yes_label"]].astype("str") for sheet in sheets])
    first_labels = labels.groupby("market_id")["yes_label"].first().replace("No", "Yes")
    for sheet in sheets:
        _face(sheet.rows, sheet.rows["market_id"].astype("str").map(first_labels))
    return sheets


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    found = [folder / name for folder in (path, path / "journal") for name in _FILES]
    return [file for file in found if file.is_file() and file.stat().st_size]


def _read(file: Path) -> pd.DataFrame:
    with open_source(file, _REQUIRED) as source:
        for name in _REQUIRED:
            if name not in source.header:
                raise InputError(f"{file}: has no {name} field, so it is not Phil's journal.")
        table = pa.Table.from_batches(source.batches).rename_columns(source.header)
    frame: pd.DataFrame = table.to_pandas()
    return frame.assign(**{ROW: frame.index + 1}).assign(**{FILE: str(file)})


def _as_sheet(frame: pd.DataFrame, file: Path, forecaster: str) -> Sheet:
    Sheet(frame).refuse(
        ~frame["status"].isin(_OUTCOMES), "status", "{} is not won, lost, open or void. Correct it."
    )
    Sheet(frame).refuse(frame["outcome"].isna(), "outcome", "is empty. Name the side forecast.")
    names = _SHARED | (_LEDGER if "entry_price" in frame else _FORECAST)
    if {"market_prob_at_entry", "best_bid_at_entry"} <= set(frame):
        # The ledger's price is the ask, so it stands in for the mid only where there was no bid.
        frame.loc[frame["best_bid_at_entry"].notna(), "market_prob_at_entry"] = None
    rows = frame.assign(
        status=frame["status"].map(_OUTCOMES), venue="polymarket", forecaster=forecaster
    )
    sheet = read_sheet(rows, Reading(names), str(file))
    return Sheet(sheet.rows, sheet.their_names)


def _face(rows: pd.DataFrame, label: pd.Series[str]) -> None:
    """Restate rows in terms of ``label``, so that all rows of a market mean the same by YES."""
    turned = rows["yes_label"].astype("str") != label
    old = rows.reindex(columns=["price", "probability", "bid", "ask", "outcome"])
    opposite = (1 - old).round(12).rename(columns={"bid": "ask", "ask": "bid"})
    opposite["outcome"] = opposite["outcome"].where(old["outcome"] >= 0, old["outcome"])
    for name in old:
        rows[name] = old[name].mask(turned, opposite[name])
    rows["yes_label"] = label.astype("category")
    # The journal names the other side only once it has won, which would give the answer away.
    rows["no_label"] = ("Not " + label).replace("Not Yes", "No").astype("category")
