"""Polymarket: listings from Gamma, books from the CLOB and history from the Data API."""

import functools
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import compress
from typing import Any
from urllib.parse import quote

from pydantic import Field

from brierlab.core.clock import round_down
from brierlab.core.http import Refused
from brierlab.venues import wire
from brierlab.venues.books import complement, make_book
from brierlab.venues.client import DEFAULT_RATE, Client, PastQuote, price_path
from brierlab.venues.settings import Url, VenueSettings
from brierlab.venues.types import Entry, Listing, Query
from brierlab.venues.wire import Feed, Page, Row
from brierlab_strategy.records import Book, Quote, Resolution
from brierlab_strategy.schema import Model

PAGE_SIZE = 100
BOOKS_PER_CALL = 500
CONDITIONS_PER_CALL = 20
SLICE = timedelta(hours=1)
HISTORY_SECONDS_PER_CALL = 15 * 86_400
# The finest width that is kept for good. Asking for an expired width returns nothing.
BUCKET_SECONDS = 10_800
# Earlier history has points only at midnight and noon.
_FINE_HISTORY_BEGAN = datetime(2026, 7, 1, tzinfo=UTC)

_ORDERS = {
    "volume": {"order": "volumeNum", "ascending": False},
    "newest": {"order": "createdAt", "ascending": False},
    "closing": {"order": "endDate", "ascending": True},
}
# The oracle's stages from a proposal on. "requested", "posed" and "active" come before one.
PROPOSED = (
    "proposed",
    "challenged",
    "reproposed",
    "disputed",
    "arbitration",
    "resolved",
    "settled",
)
_GAME_SLUG = re.compile(r".+?-\d{4}-\d\d-\d\d")


_RATES = {"crypto": 0.07, "geopolitics": 0.0} | dict.fromkeys(
    ("politics", "finance", "tech", "mentions"), 0.04
)
_FEES_BEGAN = datetime(2026, 3, 30, tzinfo=UTC)
_SPORTS_FEE_ROSE = datetime(2026, 7, 10, tzinfo=UTC)


class PolymarketSettings(Model):
    gamma_url: Url = "https://gamma-api.polymarket.com"
    clob_url: Url = "https://clob.polymarket.com"
    data_url: Url = "https://data-api.polymarket.com"
    per_second: float = Field(15.0, ge=0.001)


class Polymarket(Client):
    name = "polymarket"
    settings_model = PolymarketSettings
    domains = ("polymarket.com",)
    proposes_results = True
    fee_decimals, fee_rounds_up = 5, False

    def __init__(self, settings: VenueSettings) -> None:
        super().__init__(settings)
        self._tag_ids: dict[str, str] = {}
        services = settings.of(self.name)
        self._gamma, self._clob, self._data = (
            settings.http(self.name, url, services.per_second)
            for url in (services.gamma_url, services.clob_url, services.data_url)
        )

    @classmethod
    def scheduled_rate(cls, category: str, on: datetime) -> float:
        # Some crypto and sports markets charged before the rest. Which ones is not recorded, so
        # all of them are charged: a backtest should err against the strategy.
        if category == "sports" and on < _SPORTS_FEE_ROSE:
            return 0.03
        if category != "crypto" and on < _FEES_BEGAN:
            return 0.0
        return _RATES.get(category, DEFAULT_RATE)

    @classmethod
    def history_step(cls, on: datetime) -> timedelta:
        return timedelta(seconds=BUCKET_SECONDS if on >= _FINE_HISTORY_BEGAN else 43_200)

    def read(self, row: Row) -> Entry | None:
        labels = [wire.text(label) for label in _array(row["outcomes"])]
        if len(labels) != 2:
            return None
        yes, no = (1, 0) if [label.lower() for label in labels] == ["no", "yes"] else (0, 1)
        version = wire.text(row.get("version") or "v1")
        assets = _array(row.get("clobTokenIds" if version == "v1" else "positionIds"))
        prices = [] if row.get("closed") else _array(row.get("outcomePrices"))
        bid, ask = wire.price(row.get("bestBid")), wire.price(row.get("bestAsk"))
        if yes == 1:  # Gamma quotes the first outcome.
            bid, ask = ask and complement(ask), bid and complement(bid)
        event = (row.get("events") or [{}])[0]
        tags = _tags(row, event)
        is_game = bool(row.get("sportsMarketType") or row.get("gameId") or "games" in tags)
        trading = all(row.get(flag) is not False for flag in ("active", "acceptingOrders"))
        listing = Listing(
            venue=self.name,
            market_id=_market_id(row["id"]),
            event_id=f"{self.name}:{_event_key(row, event, is_game)}",
            question=wire.text(row["question"]),
            fee_rate=_fee_rate(row),
            rules=wire.prose(row.get("description")),
            labels=(labels[yes], labels[no]),
            tags=tags,
            url=f"https://polymarket.com/market/{row['slug']}" if row.get("slug") else "",
            is_open=trading and bool(assets) and not row.get("closed"),
            result_proposed=not row.get("closed") and _is_proposed(row),
            created_at=wire.moment(row.get("createdAt") or row.get("startDate")),
            # Other markets carry this field too, set long before their end or after the fact.
            starts_at=wire.moment(row.get("gameStartTime")) if is_game else None,
            deadline=wire.moment(row.get("endDate")),
            price=wire.price(prices[yes]) if prices else None,
            bid=bid,
            ask=ask,
            volume_usd=wire.amount(row.get("volumeNum", row.get("volume"))),
            asset_ids=(wire.identifier(assets[yes]), wire.identifier(assets[no]))
            if assets
            else None,
            condition_id=None if version == "v1" else wire.identifier(row["conditionId"]),
        )
        closed_at = wire.moment(row.get("closedTime")) if row.get("closed") else None
        resolution = wire.result(lambda row: _resolution(row, yes, closed_at), row)
        return Entry(listing, resolution, closed_at)

    def describe(self, listings: list[Listing]) -> list[Listing]:
        """A version 2 market's own row says "active" until its result is final."""
        unsure = [one.condition_id for one in listings if one.condition_id and one.is_open]
        stages = self.oracle_stages(unsure)
        return [
            replace(one, result_proposed=True) if stages.get(one.condition_id) in PROPOSED else one
            for one in listings
        ]

    def oracle_stages(self, condition_ids: Sequence[str]) -> dict[str | None, str]:
        rows = []
        for chunk in wire.chunks(condition_ids, CONDITIONS_PER_CALL):
            reply = self._data.get("/v2/resolutions", {"condition_id": ",".join(chunk)})
            rows += wire.rows_of(reply, "data", self.name)
        return dict(
            wire.read_batch(
                rows, lambda r: (str(r["condition_id"]), wire.text(r["status"])), self.name
            )
        )

    def ping(self) -> None:
        self._markets(limit=1)(None)

    def open_feed(self, query: Query, now: datetime) -> Feed:
        latest = _iso(now + timedelta(days=query.max_days)) if query.max_days else None
        return self._open(query, end_date_min=_iso(now), end_date_max=latest)

    def overdue_feed(self, query: Query, now: datetime) -> Feed:
        return self._open(query, end_date_max=_iso(now))

    def past_feeds(self, since: datetime, until: datetime, tag: str | None) -> dict[str, Feed]:
        period = {"end_date_min": _iso(since), "end_date_max": _iso(until)}
        tag_id = self._tag_id(tag)
        return {
            "closed": self._markets(closed=True, tag_id=tag_id, **period),
            "overdue": self._markets(closed=False, tag_id=tag_id, **period),
        }

    def past_slices(
        self, since: datetime, until: datetime, traded_since: datetime, tag: str | None
    ) -> dict[str, Feed]:
        """Each hour's scheduled ends. Gamma's volume filter is not used: it sees final volume."""
        first, inside = round_down(since, SLICE), SLICE - timedelta(seconds=1)
        hours = (first + n * SLICE for n in range(-((first - until) // SLICE)))
        return {
            _iso(at): wire.chain(*self.past_feeds(at, at + inside, tag).values()) for at in hours
        }

    def fetch(self, market_ids: Sequence[str]) -> list[Any]:
        # Gamma refuses a whole batch for one id that is not a number.
        numbers = [market_id for market_id in market_ids if market_id.isdecimal()]
        feeds = (self._markets(id=ids, closed="any") for ids in wire.chunks(numbers, PAGE_SIZE))
        return [row for feed in feeds for row in wire.all_rows(feed, "id", self.name)]

    def ended_market_ids(self, condition_ids: Sequence[str]) -> dict[str, str]:
        """By condition, in lower case, which is how a wallet's record names a market."""
        chunks = wire.chunks(condition_ids, CONDITIONS_PER_CALL)
        feeds = (self._markets(condition_ids=ids, closed=True) for ids in chunks)
        rows = [row for feed in feeds for row in wire.all_rows(feed, "id", self.name)]
        return dict(
            wire.read_batch(
                rows,
                lambda r: (wire.text(r["conditionId"]).lower(), _market_id(r["id"])),
                self.name,
            )
        )

    def books(self, listings: Sequence[Listing]) -> dict[str, Book]:
        markets = {each.asset_ids[0]: each.market_id for each in listings if each.asset_ids}
        rows = []
        for assets in wire.chunks(list(markets), BOOKS_PER_CALL):
            body = [{"token_id": asset} for asset in assets]
            try:
                reply = self._clob.request("POST", "/books", json=body, retry=True)
            except Refused as error:
                if error.status != 404 or "orderbook" not in str(error):
                    raise
            else:
                rows += wire.rows_of(self._clob.json(reply), None, self.name)
        books = wire.read_batch(rows, lambda r: (markets[r["asset_id"]], read_book(r)), self.name)
        return dict(books)

    def fetch_quotes(self, listing: Listing, start: datetime, end: datetime) -> list[PastQuote]:
        # Deferred, so that `live status` starts without numpy.
        from brierlab.venues.midpoints import from_empty_book

        if not listing.asset_ids:
            return []
        # The price at `end` is in the bucket that starts then.
        rows, last = [], int(end.timestamp()) + BUCKET_SECONDS
        for first in range(int(start.timestamp()), last, HISTORY_SECONDS_PER_CALL):
            window = {"start": first, "end": min(first + HISTORY_SECONDS_PER_CALL, last)}
            feed = functools.partial(self._history_page, listing.asset_ids[0], window)
            rows += wire.all_rows(feed, "timestamp", self.name)
        points = (past for past in wire.readable(rows, read_point)[0] if past.at <= end)
        quotes = sorted(points, key=lambda past: past.at)
        priced = price_path(quotes)
        empty = from_empty_book([point.price for point in priced])
        unquoted = {point.at for point in compress(priced, empty)}
        return [PastQuote(past.at, None) if past.at in unquoted else past for past in quotes]

    def _open(self, query: Query, **period: str | None) -> Feed:
        narrowed = {
            "tag_id": self._tag_id(query.tag),
            "volume_num_min": query.min_volume_usd or None,
        }
        return self._markets(closed=False, **narrowed, **period, **_ORDERS[query.order])

    def _markets(self, **filters: Any) -> Feed:
        # Without `version`, Gamma lists only v1 markets.
        fixed = {"limit": PAGE_SIZE, "version": ["v1", "v2"], "include_tag": True, **filters}

        def feed(cursor: str | None) -> Page:
            reply = self._gamma.get("/markets/keyset", {**fixed, "after_cursor": cursor})
            return Page(wire.rows_of(reply, "markets", self.name), reply.get("next_cursor"))

        return feed

    def _history_page(self, asset: str, window: dict[str, int], cursor: str | None) -> Page:
        query = {"token_id": asset, "bucket_seconds": BUCKET_SECONDS, "cursor": cursor, **window}
        reply = self._data.get("/v2/prices-history", query)
        rows = wire.rows_of(reply, "data", self.name)
        return Page(rows, (reply.get("pagination") or {}).get("next_cursor"))

    def _tag_id(self, slug: str | None) -> str | None:
        if not slug or slug in self._tag_ids:
            return self._tag_ids.get(slug or "")
        replies = wire.one_by_one([slug], lambda s: self._gamma.get(f"/tags/slug/{quote(s, '')}"))
        reply = replies.get(slug)
        if not isinstance(reply, dict) or not reply.get("id"):
            raise Refused(f"polymarket has no tag {slug!r}. Use a slug such as 'politics'.")
        return self._tag_ids.setdefault(slug, str(reply["id"]))


def read_book(row: Row) -> Book:
    bids, asks = (
        [(float(level["price"]), float(level["size"])) for level in row[side] or ()]
        for side in ("bids", "asks")
    )
    return make_book(bids, asks)


def read_point(row: Row) -> PastQuote | None:
    """A bucket's price, which is the midpoint at its start.

    A point without a width may be the payout, which is appended even to windows long before it.
    """
    if not row["resolution_seconds"] > 0:
        return None
    mid = wire.price(row["price"])
    at = wire.from_epoch(row["timestamp"])
    return PastQuote(at, Quote(mid) if mid else None)


def _market_id(value: Any) -> str:
    """Only a number can be looked up again, to settle it."""
    if not (market_id := wire.identifier(value)).isdecimal():
        raise ValueError("not an id")
    return market_id


def _is_proposed(row: Row) -> bool:
    # A dispute sends a question back to "requested", and only the list of stages remembers.
    stages = [row.get("umaResolutionStatus"), row.get("resolutionStatus")]
    return any(stage in PROPOSED for stage in stages + _array(row.get("umaResolutionStatuses")))


def _resolution(row: Row, yes: int, closed_at: datetime | None) -> Resolution:
    is_v1 = (row.get("version") or "v1") == "v1"
    status = row.get("umaResolutionStatus" if is_v1 else "resolutionStatus")
    if row.get("closed") and status in ("resolved", "settled"):
        payouts = [float(price) for price in _array(row.get("outcomePrices"))]
        if sorted(payouts) in ([0.0, 1.0], [0.5, 0.5]):
            return Resolution("resolved", payouts[yes], closed_at)
    return Resolution("pending")


def _array(value: Any) -> list[Any]:
    """Gamma sends some arrays as JSON inside a string."""
    items = (json.loads(value) if value and isinstance(value, str) else value) or []
    if not isinstance(items, list):
        raise TypeError("not an array")
    return items


def _tags(row: Row, event: Row) -> tuple[str, ...]:
    slugs = [tag.get("slug") for tag in row.get("tags") or event.get("tags") or ()]
    # `feeType` names the broad category that the fee follows, as in "sports_fees_v2".
    others = [row.get("category"), wire.prose(row.get("feeType")).partition("_")[0]]
    return tuple(dict.fromkeys(wire.text(tag) for tag in (*slugs, *others) if tag))


def _event_key(row: Row, event: Row, is_game: bool) -> str:
    # One game is listed as several events, whose slugs agree as far as the date.
    game = _GAME_SLUG.match(event.get("slug") or "") if is_game else None
    own = event.get("id") or row.get("negRiskMarketID") or row["id"]
    return wire.identifier(game[0] if game else own)


def _fee_rate(row: Row) -> float:
    schedule = row.get("feeSchedule") or {}
    rate = wire.amount(schedule.get("rate"))
    if rate is None:
        return 0.0 if row.get("feesEnabled") is False else DEFAULT_RATE
    # The rule's fee curve has exponent 1. This one meets a steeper curve at 0.50 and tops it
    # everywhere else.
    return float(rate * 0.25 ** (schedule.get("exponent", 1) - 1))


def _iso(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds").replace("+00:00", "Z")
