"""Order books: putting them in order, walking them, and the quote that a stake would get."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from brierlab_strategy.records import Book, Level, Quote, Side

# The mid of a wider book says nothing: 0.01 / 0.99 is not a forecast of 0.50.
MAX_SPREAD = 0.25
MOST_SHARES = 1e15  # A larger level is a fault in the data.


@dataclass(frozen=True, slots=True)
class Fill:
    """What a purchase took from each level, priced for the side bought."""

    levels: tuple[Level, ...]

    @property
    def shares(self) -> float:
        return math.fsum(level.shares for level in self.levels)

    @property
    def stake_usd(self) -> float:
        return math.fsum(level.price * level.shares for level in self.levels)

    @property
    def price(self) -> float | None:
        """The average price, or None if nothing was bought."""
        return round(self.stake_usd / self.shares, 12) if self.levels else None


def make_book(bids: Iterable[tuple[float, float]], asks: Iterable[tuple[float, float]]) -> Book:
    """A book from (price, shares) pairs in any order. A price of 0 or 1 is no offer."""

    def real(levels: Iterable[tuple[float, float]]) -> list[Level]:
        return [Level(p, shares) for p, shares in levels if 0 < p < 1 and 0 < shares < MOST_SHARES]

    return Book(tuple(sorted(real(bids), reverse=True)), tuple(sorted(real(asks))))


def complement(price: float) -> float:
    """The other side's price, without binary noise: 1 − 0.07 is 0.93."""
    return round(1.0 - price, 12)


def walk(book: Book, side: Side, *, stake_usd: float = math.inf, shares: float = math.inf) -> Fill:
    """Buy a side, cheapest first, until the stake, the shares or the book runs out."""
    offers = book.asks if side == "yes" else [(complement(p), size) for p, size in book.bids]
    taken = []
    for price, size in sorted(offers):
        bought = min(size, shares, stake_usd / price)
        if bought < 1e-9:
            break
        taken.append(Level(price, bought))
        shares -= bought
        stake_usd -= bought * price
    return Fill(tuple(taken))


def usable_mid(bid: float | None, ask: float | None) -> float | None:
    """The mid, unless a side is missing or the two are crossed or too far apart."""
    if bid is None or ask is None or not 0 < bid <= ask < 1 or ask - bid > MAX_SPREAD + 1e-9:
        return None
    return round((bid + ask) / 2.0, 12)


def quote_from_book(book: Book, stake_usd: float) -> Quote | None:
    """The mid of the touch, with what each side costs on average for ``stake_usd``.

    Each depth is the most that the side can absorb at that average: the whole of its best level, if
    the stake fits inside that. So the quoted prices hold for any stake within it. None means that
    the book gives no usable price.
    """
    bid = max((level.price for level in book.bids), default=None)
    ask = min((level.price for level in book.asks), default=None)
    mid = usable_mid(bid, ask)
    if bid is None or ask is None or mid is None:
        return None
    yes, no = walk(book, "yes", stake_usd=stake_usd), walk(book, "no", stake_usd=stake_usd)
    return Quote(
        mid,
        bid if no.price is None else complement(no.price),
        ask if yes.price is None else yes.price,
        round(max(yes.stake_usd, ask * _shares_at(book.asks, ask)), 9),
        round(max(no.stake_usd, complement(bid) * _shares_at(book.bids, bid)), 9),
    )


def _shares_at(levels: Iterable[Level], price: float) -> float:
    return math.fsum(level.shares for level in levels if level.price == price)
