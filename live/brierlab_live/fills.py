"""What a paper order gets: the quote, as in a backtest, or the levels of a fresh book."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from brierlab.venues.books import Fill, complement, walk
from brierlab.venues.registry import charged_fee
from brierlab_strategy.decide import Bet, Sale
from brierlab_strategy.records import Book, Level, Side, Snapshot
from brierlab_strategy.rule import fee_per_share


class Fills(NamedTuple):
    """``buy`` spends at most that much on stake and fee together.

    ``sell`` is given the forecast, and the least edge at which a share may go.
    """

    buy: Callable[[Snapshot, Bet, float], Bet]
    sell: Callable[[Snapshot, Sale, float, float], Sale | None]


def other_side(side: Side) -> Side:
    return "no" if side == "yes" else "yes"


def left_by_sale(
    snapshot: Snapshot, side: Side, sold: float, probability: float, min_edge: float
) -> Snapshot:
    """The snapshot with what its book still offers of a side, once ``sold`` shares have gone.

    The sale took the best levels, so the quoted average no longer vouches for the rest.
    """
    if snapshot.book is None:
        return snapshot
    left = []
    for price, shares in _worth_buying(snapshot, side, probability, min_edge):
        if shares > sold + 1e-9:
            left.append(Level(price, shares - sold))
        sold = max(sold - shares, 0.0)
    return replace(snapshot, book=_offering(side, left))


def _buy_from_book(snapshot: Snapshot, bet: Bet, room_usd: float) -> Bet:
    assert snapshot.book is not None and bet.side is not None
    fill = walk(snapshot.book, bet.side, stake_usd=bet.stake_usd)
    fee, smaller = _fee_usd(snapshot, fill), None
    if fill.stake_usd < bet.stake_usd - 1e-6:
        bet, smaller = replace(bet, bound="depth"), fill.stake_usd + 1e-9
    # The stake was sized on an unrounded fee at an average price, so it can be a hair too large.
    elif (excess := bet.stake_usd + fee - room_usd) > 1e-9:
        smaller = max(bet.stake_usd - excess, 0.0)
    if smaller is not None:
        cut = replace(bet, stake_usd=math.floor(smaller * 100) / 100)
        return _buy_from_book(snapshot, cut, room_usd)
    return replace(bet, ask=fill.price, shares=fill.shares, fee_usd=fee)


def _sell_to_book(
    snapshot: Snapshot, sale: Sale, probability: float, least_edge: float
) -> Sale | None:
    """Selling a side is buying the other. It stops at the first level that is not worth it."""
    side = other_side(sale.side)
    levels = _worth_buying(snapshot, side, probability, least_edge)
    fill = walk(_offering(side, levels), side, shares=sale.shares)
    if fill.price is None:
        return None
    fee = _fee_usd(snapshot, fill)
    edge = _chance(side, probability) - fill.price - fee / fill.shares
    if edge < least_edge - 1e-9:  # by the rounding of the fee
        return None
    return replace(sale, bid=complement(fill.price), edge=edge, shares=fill.shares, fee_usd=fee)


def _worth_buying(
    snapshot: Snapshot, side: Side, probability: float, least_edge: float
) -> list[Level]:
    assert snapshot.book is not None
    dearest = _chance(side, probability) - least_edge + 1e-9
    offers = walk(snapshot.book, side).levels
    return [
        one for one in offers if one.price + fee_per_share(one.price, snapshot.fee_rate) <= dearest
    ]


def _offering(side: Side, levels: list[Level]) -> Book:
    """A book with only these levels, which are priced for that side."""
    if side == "yes":
        return Book((), tuple(levels))
    return Book(tuple(Level(complement(price), shares) for price, shares in levels), ())


def _fee_usd(snapshot: Snapshot, fill: Fill) -> float:
    """Each level's fee is rounded as its venue would round it."""
    fees = (charged_fee(snapshot.venue, n, price, snapshot.fee_rate) for price, n in fill.levels)
    return round(sum(fees), 9)


def _chance(side: Side, probability: float) -> float:
    return probability if side == "yes" else 1.0 - probability


AT_QUOTE = Fills(lambda snapshot, bet, room_usd: bet, lambda snapshot, sale, *terms: sale)
THROUGH_BOOK = Fills(_buy_from_book, _sell_to_book)
