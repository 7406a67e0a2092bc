"""Orders on a market, regrouped as the bets that opened a position and what each came to."""

from typing import NamedTuple

import numpy as np

from brierlab.core.arrays import Array
from brierlab.core.compiled import compiled

_DUST = 1e-7  # in shares


class Bets(NamedTuple):
    """By order: the YES shares that it opened, and the YES price at which they ended, on average.

    That is the payout for shares that were held to the end, and the price of any that were sold.
    """

    yes_shares: Array
    ended_at: Array


def netted(yes_shares: Array, yes_price: Array, payout: Array, position: Array) -> Bets:
    """An order against a position closes it first, taking from each of its bets in proportion.

    Orders are in time order, with NO as negative shares. ``position`` is the first of each one's.
    """
    if np.array_equal(position, np.arange(len(position))):
        return Bets(yes_shares, payout)
    return Bets(*_netted(yes_shares, np.ascontiguousarray(yes_price), payout, position))


@compiled
def _netted(shares: Array, price: Array, payout: Array, position: Array) -> tuple[Array, Array]:
    held, opened, closed = np.zeros(len(shares)), shares.copy(), np.zeros(len(shares))
    for row, own in enumerate(position):
        if shares[row] * held[own] < 0.0:
            after = held[own] + shares[row]
            remains = after * held[own] > 0.0 and abs(after) > _DUST
            closed[row] = -shares[row] / held[own] if remains else 1.0
            opened[row] = 0.0 if remains or abs(after) <= _DUST else after
            held[own] = after if remains else opened[row]
        else:
            held[own] += shares[row]
    # Backwards: what is yet to be sold of a share held now, and what that will fetch.
    sold, fetched, ended_at = np.zeros(len(shares)), np.zeros(len(shares)), payout.copy()
    for row in range(len(shares) - 1, -1, -1):
        own = position[row]
        ended_at[row] = fetched[own] + (1.0 - sold[own]) * payout[row]
        if closed[row] > 0.0:
            fetched[own] += closed[row] * (price[row] - fetched[own])
            sold[own] += closed[row] * (1.0 - sold[own])
    return opened, ended_at
