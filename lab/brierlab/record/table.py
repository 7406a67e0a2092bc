"""The paper book in bulk: DataFrames, some whole events at a time, and tallies of them all."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from brierlab.core.checkpoint import decode
from brierlab.core.clock import EPOCH, to_micros
from brierlab.journal.paper import PaperForecast, RecordedSnapshot
from brierlab.record.book import ROWS_AT_ONCE, PaperBook
from brierlab.record.layout import OF_BET, OF_SALES, OF_SETTLE
from brierlab.record.parts import read_part
from brierlab.record.rows import COLUMNS, SCORING, UNABSTAINED, WORDS, scored, selected
from brierlab.record.tallies import OF_EVERY_FORECAST, OF_SETTLED, Tally

_AMONG = "id IN (SELECT value FROM json_each(?))"
_OF_MARKET = {"market_id": "substr(key, instr(key, ':') + 1)", "question": "question"}
_COMPARISONS = {"=": "equal", ">": "greater"}


class Where(NamedTuple):
    """A condition that SQLite can test on the recent rows, and Arrow on those that are frozen."""

    column: str
    sign: str
    value: Any


def forecast_rows(
    book: PaperBook,
    *,
    champions: bool = False,
    standing: bool = False,
    settled_after: datetime | None = None,
    decided_after: datetime | None = None,
    words: bool = False,
) -> Iterator[pd.DataFrame]:
    """One row for each genome and snapshot. There is always a frame, and none splits an event.

    ``brier_delta`` is missing unless the market paid 0 or 1 after the forecast. While it is
    pending, ``net_usd`` is only what sales of the row's bet have made, if any;
    ``resolution_net_usd`` leaves those out.
    ``drift_Nh`` is how far the price had moved toward the forecast by then.
    ``is_latest`` marks the champion's last word on a market; ``standing`` keeps the pending ones.
    ``abstained`` has any rung's reason to, and the ``abstain_gain`` columns what that gained.
    ``words`` adds the columns of text.
    """
    where = [Where("role", "=", "champion")] * champions
    where += [Where("status", "=", "pending"), Where("is_latest", "=", 1)] * standing
    where += [*_after("settled_at", settled_after), *_after("decided_at", decided_after)]
    for stored in _stored(book, SCORING + WORDS * words, where):
        yield scored(_with_words(book, stored) if words else stored)


def tallies(book: PaperBook, names: Collection[str]) -> dict[str, Any]:
    """Those of `OF_EVERY_FORECAST`, by name."""
    found = {name: _loaded(book, name, OF_EVERY_FORECAST[name]()) for name in names}
    for rows in map(scored, _recent(book, SCORING, [])):
        for tally in found.values():
            tally.add(rows)
    return found


def settled_tallies(
    book: PaperBook, names: Collection[str], after: Mapping[str, datetime] | None = None
) -> dict[str, Any]:
    """Those of `OF_SETTLED`, by name. Some may be only of what settled ``after`` a time."""
    starts, found = dict.fromkeys(names, EPOCH) | dict(after or {}), {}
    for name, start in starts.items():
        whole = f"first_settled_at > {to_micros(start)}"
        found[name] = _loaded(book, name, OF_SETTLED[name](), whole)
        # Only a part that settled on both sides of the time has to be read.
        for stored in _of_parts(book, SCORING, _after("settled_at", start), f"NOT {whole}"):
            found[name].add(scored(stored))
    for rows in map(scored, _recent(book, SCORING, _after("settled_at", min(starts.values())))):
        for name, tally in found.items():
            within = rows["settled_at"] > starts[name]
            tally.add(rows if within.all() else rows[within])
    return found


def _loaded(book: PaperBook, name: str, tally: Tally, among: str = "1") -> Tally:
    select = f"SELECT saved FROM tallies JOIN parts USING (part) WHERE name = ? AND {among}"
    for (saved,) in book.query(f"{select} ORDER BY part", name):
        tally.load(saved)
    return tally


def every_forecast(book: PaperBook) -> pd.DataFrame:
    """The whole book at once, in the journal's order."""
    rows = pd.concat(forecast_rows(book, words=True)).sort_values("line", ignore_index=True)
    rows = rows.assign(
        event=rows["event_name"],
        event_id=rows["event_name"],
        bought=rows["bought"].map(json.loads),
        sources=rows["sources"].map(json.loads),
    )
    first = [field.name for field in fields(PaperForecast) if field.name != "abstention"]
    internal = ["line", "market", "is_latest", "event_name", "resolution_net_usd", *UNABSTAINED]
    return rows[[*first, *rows.columns.drop([*first, *internal])]]


def settled_bets(book: PaperBook) -> pd.DataFrame:
    """Every bet that stands settled or sold, the latest first, with its settle's ``line``."""
    columns = {
        "line": "settle_line", "event": "event", "market_id": _OF_MARKET["market_id"],
        "venue": COLUMNS["venue"][0],
        **{name: f"b.{name}" for name in ("decided_at", "settled_at", *OF_BET, *OF_SETTLE)},
        **{name: name for name in OF_SALES},
    }  # fmt: skip
    found = book.query(
        f"""SELECT {", ".join(columns.values())} FROM bets b JOIN markets ON id = market
        WHERE settle_line IS NOT NULL ORDER BY settle_line DESC"""
    )
    rows = pd.DataFrame(found, columns=list(columns))
    times = ("decided_at", "settled_at")
    return rows.assign(**{name: pd.to_datetime(rows[name], unit="us", utc=True) for name in times})


def sale_flows(book: PaperBook) -> pd.DataFrame:
    """What sales made: the ``genome`` that had bet, ``sold_at`` and ``net_usd``."""
    found = book.query("SELECT genome, sold_at, total(net_usd) FROM sales GROUP BY 1, 2")
    rows = pd.DataFrame(found, columns=["genome", "sold_at", "net_usd"])
    at = pd.to_datetime(rows["sold_at"].astype("int64"), unit="us", utc=True)
    return rows.astype({"net_usd": float}).assign(sold_at=at)


def snapshot_places(book: PaperBook) -> pd.DataFrame:
    """Each snapshot's ``line``, ``market``, ``decided_at``, ``has_book`` and ``event``, in order.

    The event of one that was not forecast is 0.
    """
    types = {"snapshot_line": "int64", "market": "int32", "decided_at": "int64"}
    types |= {"has_book": "bool", "event": "int32"}
    found = [
        own.drop_null().to_pandas().drop_duplicates("snapshot_line").astype(types)
        for own in _stored(book, list(types), [])
    ]
    select = "SELECT *, 0 FROM unforecast WHERE line BETWEEN ? AND ?"
    for page in book.pages("unforecast", "line", ROWS_AT_ONCE):
        found.append(pd.DataFrame(book.query(select, *page), columns=list(types)).astype(types))
    places: pd.DataFrame = pd.concat(found).rename(columns={"snapshot_line": "line"})
    return places.drop_duplicates("line").sort_values("line", ignore_index=True)


def market_outcomes(book: PaperBook) -> pd.DataFrame:
    """Each market's ``key``, ``status``, ``payout`` and ``resolved_at``, by its number."""
    types = {"id": "int64", "key": "str", "status": "str"}
    types |= {"payout": "float64", "resolved_at": "float64"}
    select = f"SELECT {', '.join(types)} FROM markets WHERE id BETWEEN ? AND ?"
    return pd.concat(
        pd.DataFrame(book.query(select, *page), columns=list(types)).astype(types)
        for page in book.pages("markets", "id", ROWS_AT_ONCE)
    ).set_index("id")


def settled_since_start(
    book: PaperBook, genome: str
) -> Iterator[tuple[int, float, RecordedSnapshot]]:
    """A genome's resolved snapshots, in order, with their events and payouts.

    Events that anyone had forecast before the genome began are left out.
    """
    names = ["line", "snapshot_line", "event", "status", "payout", "decided_at", "resolved_at"]
    own = pa.concat_tables(_stored(book, names, [Where("genome", "=", genome)])).to_pandas()
    began = own["snapshot_line"].min()
    own = own[(own["status"] == "resolved") & (own["resolved_at"] >= own["decided_at"])]
    for stored in _stored(book, ["line", "event"], []):
        earlier = stored["event"].to_numpy()[stored["line"].to_numpy() < began]
        own = own[~own["event"].isin(earlier)] if len(earlier) else own
    own = own.sort_values("line")
    entries = book.journal.entries_at(own["snapshot_line"].tolist())
    for event, payout, entry in zip(own["event"], own["payout"], entries, strict=True):
        yield event, payout, decode(RecordedSnapshot, entry.data)


def _with_words(book: PaperBook, stored: pa.Table) -> pa.Table:
    def looked_up(table: str, column: str, sql: str) -> pa.Array:
        ids = pc.unique(stored[column]).sort()
        select = f"SELECT {sql} FROM {table} WHERE {_AMONG} ORDER BY id"
        texts = [text for (text,) in book.query(select, json.dumps(ids.to_pylist()))]
        return pa.array(texts, pa.large_string()).take(pc.index_in(stored[column], ids))

    for name, sql in _OF_MARKET.items():
        stored = stored.append_column(name, looked_up("markets", "market", sql))
    return stored.append_column("event_name", looked_up("events", "event", "name"))


def _after(column: str, time: datetime | None) -> list[Where]:
    return [Where(column, ">", to_micros(time))] if time else []


def _stored(book: PaperBook, names: Sequence[str], where: list[Where]) -> Iterator[pa.Table]:
    return chain(_of_parts(book, names, where), _recent(book, names, where))


def _of_parts(
    book: PaperBook, names: Sequence[str], where: list[Where], among: str = "1"
) -> Iterator[pa.Table]:
    reaching = (f"last_{column} > {value}" for column, sign, value in where if sign == ">")
    parts = book.query(f"SELECT part FROM parts WHERE {' AND '.join([among, *reaching])}")
    yield from _gathered(_frozen(book, part, names, where) for (part,) in parts)


def _recent(book: PaperBook, names: Sequence[str], where: list[Where]) -> Iterator[pa.Table]:
    # A + before a column keeps SQLite from choosing that column's index.
    tests = (f"+({COLUMNS[column][0]}) {sign} ?" for column, sign, _ in where)
    condition, values = " AND ".join(["f.event BETWEEN ? AND ?", *tests]), [w.value for w in where]
    pages = book.pages("forecasts", "event", ROWS_AT_ONCE)
    yield from _gathered(selected(book.query, names, condition, *page, *values) for page in pages)


def _frozen(book: PaperBook, part: int, names: Sequence[str], where: list[Where]) -> pa.Table:
    rows = read_part(book.query, part, [*{*names, *(own.column for own in where)}])
    for column, sign, value in where:
        rows = rows.filter(pc.call_function(_COMPARISONS[sign], [rows[column], value]))
    return rows.select(names)


def _gathered(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Small tables joined, since each frame has a cost of its own."""
    waiting: list[pa.Table] = []
    for table in tables:
        if waiting and sum(map(len, waiting)) + len(table) > ROWS_AT_ONCE:
            yield pa.concat_tables(waiting)
            waiting = []
        waiting.append(table)
    if waiting:
        yield pa.concat_tables(waiting)
