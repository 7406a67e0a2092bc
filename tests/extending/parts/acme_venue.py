"""An example venue. Its made-up API lists every market, with its book, on one page."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from brierlab.venues import wire
from brierlab.venues.books import make_book, usable_mid
from brierlab.venues.client import Client, PastQuote
from brierlab.venues.settings import Service, Url
from brierlab.venues.types import Entry, Listing, Query
from brierlab_strategy.records import Book, Quote, Resolution


class AcmeSettings(Service):
    url: Url = "https://api.acme.example"


class Acme(Client):
    name = "acme"
    settings_model = AcmeSettings
    domains = ("acme.example",)
    fee_rate, fee_decimals = 0.01, 2  # rounded up to a cent
    sorts = False  # its feed ignores the order that a query asks for

    def read(self, row: wire.Row) -> Entry:
        bid, ask, payout = wire.price(row["bid"]), wire.price(row["ask"]), row["payout"]
        listing = Listing(
            venue=self.name,
            market_id=wire.text(row["id"]),
            event_id=f"{self.name}:{row['id']}",
            question=wire.text(row["question"]),
            fee_rate=self.fee_rate,
            tags=(row["topic"],),
            is_open=payout is None,
            deadline=wire.moment(row["ends"]),
            price=usable_mid(bid, ask),
            bid=bid,
            ask=ask,
            volume_usd=wire.amount(row["volume"]),
        )
        if payout is None:
            return Entry(listing, Resolution("pending"))
        at = wire.moment(row["resolved"])
        if payout == "void":
            return Entry(listing, Resolution("void", None, at))
        return Entry(listing, Resolution("resolved", payout, at))

    def open_feed(self, query: Query, now: datetime) -> wire.Feed:
        return self._page

    def past_feeds(self, since: datetime, until: datetime, tag: str | None) -> dict[str, wire.Feed]:
        return {"all": self._page}

    def fetch(self, market_ids: Sequence[str]) -> list[Any]:
        return [row for row in self._page(None).rows if row["id"] in market_ids]

    def books(self, listings: Sequence[Listing]) -> dict[str, Book]:
        rows = self.fetch([listing.market_id for listing in listings])
        return {row["id"]: make_book([(row["bid"], 1e4)], [(row["ask"], 1e4)]) for row in rows}

    def fetch_quotes(self, listing: Listing, start: datetime, end: datetime) -> list[PastQuote]:
        (row,) = self.fetch([listing.market_id])
        return [PastQuote(wire.from_epoch(at), Quote(price)) for at, price in row["history"]]

    def _page(self, cursor: str | None) -> wire.Page:
        return wire.Page(wire.rows_of(self.http.get("/markets"), None, self.name), None)
