"""Whether forecasts know anything that the price does not. Nothing here is tuned on outcomes.

A forecast's lean is its squashed log-odds gap from the price, less what the price alone predicts of
that gap. So a forecaster gets no credit for hedging, or for correcting a bias that anyone can see.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from brierlab.core.arrays import Array, positions
from brierlab.stats.consensus import common_factor, partly_pooled
from brierlab.stats.intervals import event_weights
from brierlab.stats.luck import Gamble
from brierlab.stats.power import ERROR_BUDGET
from brierlab.stats.roots import crossing
from brierlab_strategy.market import LOGIT_MARGIN

SQUASH = 2.0
# The widest interval: it says that nothing is known.
MOST_WEIGHT = 10.0
_KNOTS = np.array([-4.6, -2.5, -1.0, 0.0, 1.0, 2.5, 4.6])
_ROWS_A_KNOT = 15


def log_odds(probability: Array) -> Array:
    return np.asarray(logit(np.clip(probability, LOGIT_MARGIN, 1.0 - LOGIT_MARGIN)))


def price_curves(price: Array) -> Array:
    """Columns that span any bent line through the price's log-odds; a straight one if few."""
    knots = _KNOTS if len(price) >= _ROWS_A_KNOT * len(_KNOTS) else _KNOTS[[0, -1]]
    level = log_odds(price)
    return np.column_stack([np.interp(level, knots, own) for own in np.eye(len(knots))])


def predicted(values: Array, columns: Array, weight: Array) -> Array:
    """The weighted least-squares fit of ``values`` by those columns."""
    weighted = columns.T * weight
    return np.asarray(columns @ np.linalg.lstsq(weighted @ columns, weighted @ values, 1e-10)[0])


def recalibrated(price: Array, payout: Array, event: Array) -> Array:
    """What these outcomes say that each price was worth."""
    spread = np.maximum(price * (1.0 - price), 1e-3)
    shift = predicted((payout - price) / spread, price_curves(price), event_weights(event) * spread)
    return np.asarray(price + spread * shift)


@dataclass(frozen=True)
class Lean:
    """One forecaster's lean on the snapshots ``at``, with their prices, payouts and events."""

    at: Array
    values: Array
    price: Array
    payout: Array
    event: Array

    @cached_property
    def row_weight(self) -> Array:
        return event_weights(self.event)

    @cached_property
    def bets(self) -> Gamble:
        """Buying the lean at the mid. Its luck test is the score test of a zero weight."""
        shares = self.values * self.row_weight
        gain = float(shares @ (self.payout - self.price))
        return Gamble.bought(shares, self.price, self.payout, self.event, gain)

    @cached_property
    def p_value(self) -> float:
        return self.bets.p_value()

    def moved(self, weight: float) -> Array:
        """How far that weight on the lean moves each price."""
        return np.asarray(expit(logit(self.price) + weight * self.values) - self.price)

    def weights(self, tail: float) -> tuple[float, float, float]:
        """The lean's logistic weight, unshrunk, and an interval with ``tail`` on each side."""
        if not self.values.any():
            return 0.0, -MOST_WEIGHT, MOST_WEIGHT
        shares, deviation = self.values * self.row_weight, self.bets.deviation_usd

        def giving(gain: float) -> float:
            def surplus(weight: float) -> float:
                return (float(shares @ self.moved(weight)) - gain) / deviation

            return crossing(surplus, 0.0, 0.3, MOST_WEIGHT)

        low, high = self.bets.interval(tail)
        return (
            giving(self.bets.net_usd),
            min(giving(low), MOST_WEIGHT / 2),
            max(giving(high), -MOST_WEIGHT / 2),
        )

    def beyond(self, columns: Array) -> Lean:
        """What is left when the price and these columns, by its snapshots, have had their say."""
        known = np.column_stack([price_curves(self.price), columns])
        weight = self.row_weight * np.maximum(self.price * (1.0 - self.price), 1e-3)
        rest = self.values - predicted(self.values, known, weight)
        rest[np.abs(rest) < 1e-6] = 0.0
        return Lean(self.at, rest, self.price, self.payout, self.event)


def squashed_gap(probability: Array, price: Array) -> Array:
    return np.asarray(SQUASH * np.tanh((log_odds(probability) - log_odds(price)) / SQUASH))


def lean_of(probability: Array, price: Array, payout: Array, event: Array) -> Lean:
    """``probability`` is NaN where there is no answer."""
    at = np.flatnonzero(~np.isnan(probability))
    gap = squashed_gap(probability[at], price[at])
    return Lean(at, gap, price[at], payout[at], event[at]).beyond(np.empty((len(at), 0)))


def side_by_side(leans: Sequence[Lean], snapshots: int) -> Array:
    """Snapshot by forecaster, with 0 where there is no answer."""
    matrix = np.zeros((snapshots, len(leans)))
    for column, lean in enumerate(leans):
        matrix[lean.at, column] = lean.values
    return matrix


def consensus_of(
    leans: Sequence[Lean], price: Array, payout: Array, event: Array, category: Array
) -> Lean:
    """An average of the leans. It trusts each, and each category, as far as they agree there."""
    matrix, members = side_by_side(leans, len(price)), positions(category, category.max() + 1)
    weight = event_weights(event) * price * (1.0 - price)
    sums = np.array([(matrix[at].T * weight[at]) @ matrix[at] for at in members])
    mix, loading = common_factor(partly_pooled(sums, np.bincount(category, weight)))
    mix = mix * np.sort(loading)[:, -2:-1]
    # A little of the plain average, which is all there is where no two answer the same markets.
    mix = (mix + 0.02 * (mix.max() + 1e-3))[category]
    values = np.einsum("ij,ij->i", matrix, mix) / np.average(mix.sum(axis=1), weights=weight)
    at = np.flatnonzero(matrix.any(axis=1))
    return Lean(at, values[at], price[at], payout[at], event[at])


def tails(p_values: Sequence[float], consensus_p: float | None, others: int) -> list[float]:
    """The p-value that each forecaster must reach, for one 5% budget among all and ``others``.

    Half the budget asks whether any informs, of the consensus, and half of the best. If so, at most
    all but one are useless, and Holm's steps start from there (Shaffer). None needs less than 2.5%,
    so that its interval is never narrower than a 95% one.
    """
    field, half = max(len(p_values) + others, 1), ERROR_BUDGET / 2
    opened = consensus_p is not None and consensus_p <= consensus_tail(len(p_values), others)
    if not (opened or min(p_values, default=1.0) <= half / field):
        return [half / field] * len(p_values)
    needed, step = [0.0] * len(p_values), 0
    for own in np.argsort(p_values, kind="stable").tolist():
        needed[own] = min(half, ERROR_BUDGET / max(field - max(step, 1), 1))
        step += p_values[own] <= needed[own]
    return needed


def consensus_tail(forecasters: int, others: int) -> float:
    return ERROR_BUDGET / 2 / lists_of(forecasters, others)


def lists_of(chosen: int, others: int) -> int:
    """How many lists of that length there were to choose from."""
    return min(math.comb(chosen + others, chosen), 10**15)
