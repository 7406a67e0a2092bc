"""One market as the chosen exchange has it now: its prices, sizes, fee and book."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal
from urllib.parse import quote

from pydantic import Field

from brierlab.core.http import Refused
from brierlab.journal.real import Order
from brierlab.venues.books import Fill, complement, walk
from brierlab.venues.kalshi import read_book
from brierlab_live.real.broker import MICRO, BrokerReply, Stop, limit_on_tick, micro_units
from brierlab_live.real.kalshi_api import Api
from brierlab_strategy.records import Book, Level

BookSide = Literal["bid", "ask"]


class _Band(BrokerReply):
    """A range of YES prices with one tick."""

    start: Decimal
    end: Decimal
    step: Decimal = Field(ge=Decimal("0.0001"))


class _Rules(BrokerReply):
    ticker: str
    price_ranges: list[_Band] = Field(min_length=1)
    notional_value_dollars: Decimal
    exchange_index: int | None = None
    # Kalshi dropped this field when it opened its markets to fractions.
    fractional_trading_enabled: bool | None = None
    settlement_bounds_type: str = "default"


class _Reply(BrokerReply):
    market: _Rules


@dataclass(frozen=True)
class Market:
    """``lot`` is the smallest order, and the step of every other."""

    bands: list[_Band]
    lot: float
    shard: int
    fee_rate: float
    book: Book

    def limit(self, order: Order) -> float:
        """The order's limit on the tick of the band that it falls in."""
        wanted = yes_price(order, order.limit_price)
        band = min(self.bands, key=lambda one: max(one.start - wanted, wanted - one.end))
        limit = limit_on_tick(order, float(band.step))
        price = yes_price(order, limit)
        if not band.start <= price <= band.end or (price - band.start) % band.step:
            raise Stop(f"This market takes no price at or near the limit of {order.limit_price:g}.")
        return limit

    def whole_lots(self, shares: float) -> float:
        lot = micro_units(self.lot)
        return micro_units(shares) // lot * lot / MICRO

    def offers(self, order: Order, shares: float) -> Fill:
        """The best levels for so many shares, priced for the order's side, whatever its limit."""
        taken = walk(self.book, "yes" if book_side(order) == "bid" else "no", shares=shares)
        if order.action == "buy":
            return taken
        return Fill(tuple(Level(complement(price), size) for price, size in taken.levels))


def book_side(order: Order) -> BookSide:
    """Kalshi has one book, for YES: buying NO is selling YES, and selling NO is buying it."""
    return "bid" if (order.side == "yes") == (order.action == "buy") else "ask"


def yes_price(order: Order, price: float) -> Decimal:
    own = Decimal(micro_units(price)) / MICRO
    return own if order.side == "yes" else 1 - own


def read_market(api: Api, ticker: str) -> Market:
    path = f"/markets/{quote(ticker, safe='')}"
    try:
        reply = api.public.http.get(path)
    except Refused as error:
        if error.status != 404:
            raise
        raise Stop(f"{api.name} does not list this market.") from None
    rules = _Reply.read(reply, f"The market on {api.name}").market
    entry = api.public.entry(reply["market"])
    is_plain = rules.notional_value_dollars == 1 and rules.settlement_bounds_type == "default"
    if entry is None or rules.ticker != ticker or not is_plain:
        raise Stop(f"On {api.name} this is not a plain market that pays $1 at its end.")
    if not entry.listing.is_open:
        raise Stop(f"This market is not trading on {api.name}.")
    (listing,) = api.public.describe([entry.listing])
    if listing.unknown_fee:
        raise Stop(f"This market's fee on {api.name} cannot be worked out.")
    return Market(
        bands=rules.price_ranges,
        lot=1.0 if rules.fractional_trading_enabled is False else 0.01,
        shard=rules.exchange_index or 0,
        fee_rate=listing.fee_rate,
        book=read_book(api.public.http.get(f"{path}/orderbook")),
    )
