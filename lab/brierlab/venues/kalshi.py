"""Kalshi's public market data, live and archived."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from urllib.parse import quote

from pydantic import Field

from brierlab.core.clock import round_down
from brierlab.core.http import Outage, Refused
from brierlab.venues import kalshi_candles, wire
from brierlab.venues.books import complement, make_book, usable_mid
from brierlab.venues.client import Client, PastQuote, Window
from brierlab.venues.kalshi_candles import HOUR, read_candle
from brierlab.venues.kalshi_fees import (
    FEE_RATE,
    STANDARD,
    UNREADABLE,
    FeeHistory,
    Terms,
    read_terms,
)
from brierlab.venues.sanity import sane_listing
from brierlab.venues.settings import Service, Url, VenueSettings
from brierlab.venues.types import Entry, Listing, Query
from brierlab.venues.wire import Feed, Page, Row
from brierlab_strategy.records import Book, Resolution

PAGE_SIZE = 1000
TICKERS_PER_CALL = 100
WORDS_IN_A_WHOLE_QUESTION = 7
# For more series than this, one request for all 15,000 is quicker than one for each.
SERIES_ONE_BY_ONE = 20
# Kalshi filters on the close, which trails a game's expected end by up to two weeks.
CLOSE_TRAILS = timedelta(days=15)
# Kalshi gives no start time. A game's `occurrence_datetime` is its start plus this.
GAME_LENGTH = timedelta(hours=3)

# A game's winner, spread and total are separate events that end alike: "-26AUG081610LAAMIA".
_GAME_SUFFIX = re.compile(r"-(\d\d[A-Z]{3}\d{2,6}[A-Z]{4,})$")


class KalshiSettings(Service):
    url: Url = "https://external-api.kalshi.com/trade-api/v2"
    demo_url: Url = "https://external-api.demo.kalshi.co/trade-api/v2"
    per_second: float = Field(3.0, gt=0)


class _Series(NamedTuple):
    tags: tuple[str, ...] = ()
    terms: Terms = STANDARD


class Kalshi(Client):
    name = "kalshi"
    settings_model = KalshiSettings
    domains = ("kalshi.com",)
    fee_rate = FEE_RATE
    fee_decimals = 4
    id_field = "ticker"
    slice_yield = 0.7

    def __init__(self, settings: VenueSettings) -> None:
        super().__init__(settings)
        self._series: dict[str, _Series] = {}
        self._overrides: dict[str, Terms] = {}
        self._fees = FeeHistory(self.http)
        self._archived: set[str] = set()
        self._traded_rows: dict[str, str] = {}  # as JSON, which takes a third of the memory
        self._batches_books = True

    def read(self, row: Row) -> Entry | None:
        if row.get("mve_collection_ticker") or row.get("market_type", "binary") != "binary":
            return None
        event, status = _ticker(row["event_ticker"]), row["status"]
        game = _GAME_SUFFIX.search(event)
        yes, no = wire.prose(row.get("yes_sub_title")), wire.prose(row.get("no_sub_title"))
        bid, ask = wire.price(row.get("yes_bid_dollars")), wire.price(row.get("yes_ask_dollars"))
        closes = wire.moment(row["close_time"])
        due = wire.moment(row.get("expected_expiration_time") or row.get("latest_expiration_time"))
        # `close_time` is rewritten when a market closes early, so it is a schedule only till then.
        unclosed = status in ("initialized", "inactive", "active")
        occurs = wire.moment(row.get("occurrence_datetime")) or due
        rules = (wire.prose(row.get(part)) for part in ("rules_primary", "rules_secondary"))
        listing = Listing(
            venue=self.name,
            market_id=_ticker(row["ticker"]),
            event_id=f"{self.name}:{game[1] if game else event}",
            question=wire.prose(row.get("title")),
            fee_rate=FEE_RATE,
            rules="\n\n".join(filter(None, rules)),
            labels=(yes, no if no not in ("", yes) else f"Not {yes}") if yes else ("Yes", "No"),
            is_open=status == "active",
            created_at=wire.moment(row.get("open_time")),
            starts_at=occurs - GAME_LENGTH if occurs and game else None,
            deadline=min(filter(None, (closes, due))) if unclosed else due,
            price=usable_mid(bid, ask),
            bid=bid,
            ask=ask,
            volume_usd=wire.amount(row.get("volume_fp")),
            event_ticker=event,
            series_ticker=event.partition("-")[0],
        )
        closed_at, traded_at = None if unclosed else closes, wire.moment(row.get("traded_at"))
        return Entry(listing, wire.result(_resolution, row), closed_at, traded_at)

    def describe(self, listings: list[Listing]) -> list[Listing]:
        """Category and fee belong to a market's event and series."""
        tickers = sorted({listing.event_ticker or "" for listing in listings})
        rows = self._by_ticker("/events", "events", "event_ticker", tickers)
        events = dict(wire.readable(rows, lambda row: (str(row["event_ticker"]), row))[0])
        pairs = [(listing, events.get(listing.event_ticker or "", {})) for listing in listings]
        self._learn_series(set(wire.readable(pairs, lambda pair: _series_ticker(*pair))[0]))
        return [
            next(iter(wire.readable([pair], self._described)[0]), None) or UNREADABLE.on(pair[0])
            for pair in pairs
        ]

    def as_of(self, listing: Listing, at: datetime) -> Listing:
        if listing.unknown_fee == UNREADABLE.kind:
            return listing
        series, event = listing.series_ticker or "", listing.event_ticker or ""
        terms = self._fees.of_series(series, self._series.get(series, _Series()).terms, at)
        if override := self._overrides.get(event):
            terms = self._fees.of_event(event, override, terms, at)
        return terms.on(listing)

    def ping(self) -> None:
        self.http.get("/historical/cutoff")

    def is_sorted(self, query: Query) -> bool:
        return query.order == "newest"

    def open_feed(self, query: Query, now: datetime) -> Feed:
        if query.max_days is None or query.tag or query.order == "newest":
            return self._markets(query.tag, status="open")
        # Close times cannot be combined with status=open, so a few rows are not trading.
        return self._closing(None, now, now + timedelta(days=query.max_days))

    def past_feeds(self, since: datetime, until: datetime, tag: str | None) -> dict[str, Feed]:
        # By the close, since a filter on settlement would lose whatever was disputed for long.
        feeds = {"recent": self._closing(tag, since, until)}
        if since < self._cutoff("market_settled_ts", until):
            feeds["archive"] = self._archive(tag, since)
        return feeds

    def past_slices(
        self, since: datetime, until: datetime, traded_since: datetime, tag: str | None
    ) -> dict[str, Feed]:
        """The markets in each hour's last thousand trades.

        Trades can be asked for by date even in the archive, and one that came before a decision
        was known at it. A series is short enough to read whole.
        """
        if tag:
            return {}
        first, cutoff = round_down(traded_since, HOUR), self._cutoff("trades_created_ts", since)
        ends = (first + n * HOUR for n in range(1, (until - first) // HOUR + 1))
        return {end.isoformat(): self._traded(end, archived=end <= cutoff) for end in ends}

    def fetch(self, market_ids: Sequence[str]) -> list[Any]:
        live = [ticker for ticker in market_ids if ticker not in self._archived]
        rows = self._by_ticker("/markets", "markets", "ticker", live)
        found = _tickers(rows)
        others = [ticker for ticker in market_ids if ticker not in found]
        old = self._by_ticker("/historical/markets", "markets", "ticker", others)
        self._archived |= _tickers(old)
        return rows + old

    def books(self, listings: Sequence[Listing]) -> dict[str, Book]:
        """A market whose fee is unknown gets no book, so nothing can bet on it."""
        tickers = list(dict.fromkeys(one.market_id for one in listings if not one.unknown_fee))
        replies = self._batched_books(tickers) if self._batches_books else None
        if replies is None:
            replies = wire.one_by_one(
                tickers, lambda t: self.http.get(f"/markets/{quote(t, safe='')}/orderbook")
            )
        return dict(wire.read_batch(list(replies), lambda t: (t, read_book(replies[t])), self.name))

    def fetch_quotes(self, listing: Listing, start: datetime, end: datetime) -> list[PastQuote]:
        archived = listing.market_id in self._archived
        rows = kalshi_candles.candles(self.http, listing, start, end, archived)
        if not (rows or archived or listing.is_open):
            rows = kalshi_candles.candles(self.http, listing, start, end, old=True)
        return wire.readable(rows, read_candle)[0]

    def batches(self, windows: Sequence[Window]) -> list[list[Window]]:
        """The archive has no route for several markets."""
        old = [[one] for one in windows if one.listing.market_id in self._archived]
        live = [one for one in windows if one.listing.market_id not in self._archived]
        return kalshi_candles.batches(live) + old

    def fetch_batch(self, windows: Sequence[Window]) -> list[list[PastQuote]]:
        found = kalshi_candles.batch_candles(self.http, windows) if len(windows) > 1 else {}
        return [
            wire.readable(found[one.listing.market_id], read_candle)[0]
            if one.listing.market_id in found
            else self.fetch_quotes(*one)
            for one in windows
        ]

    def _learn_series(self, tickers: set[str]) -> None:
        if len(tickers - self._series.keys()) > SERIES_ONE_BY_ONE:
            with suppress(Outage):  # It is some 15 MB, which a slow line may not bring in time.
                rows = wire.rows_of(self.http.get("/series"), "series", self.name)
                self._series |= wire.readable(rows, lambda r: (str(r["ticker"]), _read_series(r)))[
                    0
                ]
        replies = wire.one_by_one(
            sorted(tickers - self._series.keys()),
            lambda series: self.http.get(f"/series/{quote(series, safe='')}"),
        )
        self._series |= wire.readable(replies, lambda t: (t, _read_series(replies[t]["series"])))[0]

    def _described(self, pair: tuple[Listing, Row]) -> Listing:
        listing, event = pair
        ticker = _series_ticker(listing, event)
        series = self._series.get(ticker, _Series(terms=UNREADABLE))
        if override := read_terms(event, "_override", series.terms):
            self._overrides[listing.event_ticker or ""] = override
        tags = (wire.prose(event.get("category")), *series.tags)
        is_sport = "Sports" in tags
        if is_sport and listing.starts_at is None and listing.deadline:
            listing = replace(listing, starts_at=listing.deadline - GAME_LENGTH)
        described = replace(
            (override or series.terms).on(listing),
            question=_question(listing.question, event),
            tags=tuple(dict.fromkeys(filter(None, tags))),
            url=f"https://kalshi.com/markets/{ticker.lower()}",
            series_ticker=ticker,
        )
        return sane_listing(described)

    def _batched_books(self, tickers: list[str]) -> dict[str, Any] | None:
        """None if this route wants a key, as the specification says; the single one does not."""
        rows = []
        for chunk in wire.chunks(tickers, TICKERS_PER_CALL):
            try:
                reply = self.http.get("/markets/orderbooks", {"tickers": chunk})
            except Refused as error:
                self._batches_books = error.status not in (401, 403)
                return None
            rows += wire.rows_of(reply, "orderbooks", self.name)
        return dict(wire.readable(rows, lambda row: (str(row["ticker"]), row))[0])

    def _cutoff(self, key: str, otherwise: datetime) -> datetime:
        reply = self.http.get("/historical/cutoff")
        return next(iter(wire.readable([reply], lambda r: wire.moment(r[key]))[0]), otherwise)

    def _archive(self, series: str | None, since: datetime) -> Feed:
        """It has no date filter, but comes newest first: stop once it is well before ``since``."""
        # It takes one filter at a time, and a series has no parlays in it.
        only = {"series_ticker": series} if series else {"mve_filter": "exclude"}
        whole = self._feed("/historical/markets", "markets", limit=PAGE_SIZE, **only)

        def feed(cursor: str | None) -> Page:
            rows, cursor = whole(cursor)
            closes, _ = wire.readable(rows, lambda row: wire.moment(row["close_time"]))
            return Page(rows, None if closes and max(closes) < since - CLOSE_TRAILS else cursor)

        return feed

    def _traded(self, end: datetime, archived: bool) -> Feed:
        def feed(_: str | None) -> Page:
            hour = {"min_ts": int((end - HOUR).timestamp()), "max_ts": int(end.timestamp())}
            path = "/historical/trades" if archived else "/markets/trades"
            rows = wire.rows_of(
                self.http.get(path, {"limit": PAGE_SIZE, **hour}), "trades", self.name
            )
            trades = wire.read_batch(rows, _read_trade, self.name)
            first = dict(sorted(trades, reverse=True))
            for row in self.fetch([ticker for ticker in first if ticker not in self._traded_rows]):
                self._traded_rows |= wire.readable([row], lambda r: (r["ticker"], json.dumps(r)))[0]
            known = (ticker for ticker in first if ticker in self._traded_rows)
            rows = [json.loads(self._traded_rows[t]) | {"traded_at": str(first[t])} for t in known]
            return Page(rows, None)

        return feed

    def _closing(self, series: str | None, since: datetime, until: datetime) -> Feed:
        last = int((until + CLOSE_TRAILS).timestamp())
        return self._markets(series, min_close_ts=int(since.timestamp()), max_close_ts=last)

    def _markets(self, series: str | None, **filters: Any) -> Feed:
        # Parlays outnumber single markets many times over.
        fixed = {"limit": PAGE_SIZE, "mve_filter": "exclude", "series_ticker": series}
        return self._feed("/markets", "markets", **fixed, **filters)

    def _by_ticker(self, path: str, key: str, id_field: str, tickers: Sequence[str]) -> list[Any]:
        feeds = (
            self._feed(path, key, tickers=",".join(chunk), limit=TICKERS_PER_CALL)
            for chunk in wire.chunks(tickers, TICKERS_PER_CALL)
        )
        return [row for feed in feeds for row in wire.all_rows(feed, id_field, self.name)]

    def _feed(self, path: str, key: str, **filters: Any) -> Feed:
        def feed(cursor: str | None) -> Page:
            reply = self.http.get(path, {**filters, "cursor": cursor})
            return Page(wire.rows_of(reply, key, self.name), reply.get("cursor"))

        return feed


def read_book(reply: Row) -> Book:
    """Kalshi lists bids only: a bid for NO is an ask for YES."""
    sides = reply["orderbook_fp"]
    bids = [(float(price), float(size)) for price, size in sides.get("yes_dollars") or ()]
    asks = [(complement(float(p)), float(size)) for p, size in sides.get("no_dollars") or ()]
    return make_book(bids, asks)


def _read_series(row: Row) -> _Series:
    tags = (row.get("category"), *(row.get("tags") or ()))
    return _Series(tuple(wire.text(tag) for tag in tags if tag), read_terms(row) or UNREADABLE)


def _read_trade(row: Row) -> tuple[str, datetime] | None:
    ticker, at = _ticker(row["ticker"]), wire.moment(row["created_time"])
    # Most parlays are named so, which saves looking them up.
    return (ticker, at) if at and not ticker.startswith("KXMVE") else None


def _ticker(value: Any) -> str:
    if "," in (ticker := wire.identifier(value)):  # Batches are lists with commas.
        raise ValueError("not a ticker")
    return ticker


def _tickers(rows: list[Any]) -> set[str]:
    return set(wire.readable(rows, lambda row: str(row["ticker"]))[0])


def _resolution(row: Row) -> Resolution:
    # A determined market already shows a result, but it can still be disputed and amended.
    if row["status"] not in ("finalized", "settled"):
        return Resolution("pending")
    payout = {"yes": 1.0, "no": 0.0}.get(row["result"])
    if row["result"] == "scalar":
        payout = wire.amount(row.get("settlement_value_dollars"))
    if payout is None or payout > 1.0:
        return Resolution("pending")
    return Resolution("resolved", payout, wire.moment(row.get("settlement_ts")))


def _question(title: str, event: Row) -> str:
    """A market's title may be only its answer, such as "Northland", to its event's question."""
    about, detail = (wire.prose(event.get(part)).strip() for part in ("title", "sub_title"))
    is_whole = title.endswith("?") and len(title.split()) >= WORDS_IN_A_WHOLE_QUESTION
    if is_whole or about.rstrip("?").lower() in title.lower():
        return title
    if detail.lower() not in f"{about} {title}".lower():
        about = f"{about} ({detail})"
    return f"{about} \u2014 {title}" if title else about


def _series_ticker(listing: Listing, event: Row) -> str:
    return _ticker(event.get("series_ticker") or listing.series_ticker)
