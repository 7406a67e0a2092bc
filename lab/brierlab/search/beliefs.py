"""What an order is valued at: the reference fit, corrected for where and when a snapshot falls.

The fit reads each snapshot alone. But whoever holds a market has seen its earlier forecasts, so to
the fit a noisy second opinion looks like a reason to sell. Here the earlier ones get the weights
that make the chances a martingale: nothing known at one snapshot predicts the change to the next.
Prices move less than outcomes do, so that takes little data. The edge may also differ by horizon or
by price, where the evidence for that is clear.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from brierlab.core.arrays import Array
from brierlab.replay.frame import Frame
from brierlab.search.fit import THIN_EVENTS, Fit
from brierlab.search.objective import steadied
from brierlab.stats.intervals import event_weights

HORIZON_DAYS = (1.0, 3.0, 7.0, 14.0, 30.0, 60.0, 120.0)
# How near to 0 or 1 a price may be, in the splits by price.
_MARGINS = (0.1, 0.2, 0.3)
# The prior standard deviation of a correction, as a multiple of the fit's own shift.
PRIOR_SPREAD = 0.7
# The prior odds that the edge differs by horizon; and, again, that it differs by price.
SPLIT_ODDS = 0.1
# A split must leave this share of the snapshots on each side.
SMALLEST_PART = 0.05


class Beliefs(NamedTuple):
    """``revisited`` says that enough markets have later snapshots to value a sale, and ``uneven``
    that the edge differs by horizon or price."""

    fit: Fit
    revisited: bool = False
    uneven: bool = False

    def latest(self, frame: Frame, rows: int) -> Frame:
        """At most that many rows to size genes on, from the fitted frame, paying these chances."""
        latest = frame.with_payout(self.fit.probability).take(slice(-rows, None))
        return steadied(latest, rows) if self.revisited else latest


@dataclass(frozen=True)
class _Paths:
    """Snapshots by market and then time. ``earlier`` counts those of its market before each.

    ``weight`` is 0 where the outcome is not known. ``stepping`` marks those far enough from the
    deadline that another snapshot is to be expected.
    """

    level: Array
    outcome: Array
    event: Array
    weight: Array
    earlier: Array
    stepping: Array

    def following(self, values: Array, at_the_end: Array | float) -> Array:
        """Each snapshot's next one's values. They are along the last axis."""
        return np.where(np.roll(self.earlier, -1) == 0, at_the_end, np.roll(values, -1, axis=-1))


def beliefs_of(frame: Frame, fit: Fit, settled: Array | None = None) -> Beliefs:
    """Snapshots that are not ``settled`` show how prices move, and nothing more."""
    settled = np.ones(len(frame), bool) if settled is None else settled
    telling = fit.shift != 0
    if len(np.unique(frame.event[telling])) < THIN_EVENTS:
        return Beliefs(fit)
    order = np.argsort(frame.position, kind="stable")
    paths, shift = _paths_of(frame, fit, settled, order), fit.shift[order]
    revisited = len(np.unique(paths.event[telling[order] & (paths.earlier > 0)])) >= THIN_EVENTS
    if revisited:
        shift = _corrected(paths, shift, _history(paths, shift))
    else:
        paths = replace(paths, stepping=np.zeros(len(frame), bool))
    days, price, uneven = frame.markets["minutes_left"][order] / 1440.0, frame.price[order], False
    by_price = [abs(price - 0.5) < 0.5 - margin for margin in _MARGINS]
    by_price.append((price > 0.5) == (shift > 0))  # backing the favourite
    for splits in ([days <= most for most in HORIZON_DAYS], by_price):
        if (inside := _clearest(paths, shift, splits)) is not None:
            shift, uneven = _corrected(paths, shift, shift * np.array([inside, ~inside])), True
    if revisited or uneven:
        back = np.argsort(order)
        fit = replace(fit, shift=shift[back], probability=expit(paths.level + shift)[back])
    return Beliefs(fit, revisited, uneven)


def _paths_of(frame: Frame, fit: Fit, settled: Array, order: Array) -> _Paths:
    weight = event_weights(frame.event) * settled
    # The fit has weighed these outcomes against its prior, so they get no second say in its size.
    pull = fit.shift * fit.probability * (1.0 - fit.probability)
    outcome = np.where(settled, frame.payout, fit.probability)
    along = weight * fit.shift
    left = along @ (outcome - fit.probability) / (along @ pull + 1e-12)
    position = frame.position[order]
    earlier = np.arange(len(order)) - np.searchsorted(position, position)
    waits = np.diff(frame.decided_at[order])[earlier[1:] > 0] / 60e6
    # Whether a snapshot turned out to be the last is not known at the time, so it is not asked.
    near = frame.markets["minutes_left"] < (1.5 * np.median(waits) if len(waits) else math.inf)
    stepping = ~near[order] & (settled[order] | (np.roll(earlier, -1) > 0))
    return _Paths(
        logit(np.clip(frame.price, 1e-4, 1 - 1e-4))[order], (outcome - left * pull)[order],
        frame.event[order], weight[order], earlier, stepping,
    )  # fmt: skip


def _history(paths: _Paths, shift: Array) -> Array:
    """Features by snapshot: the fit's shift now, last time and on average before, each of them
    also fading with the count of snapshots."""
    later, before = paths.earlier > 0, np.cumsum(shift) - shift
    fading = later / np.maximum(paths.earlier, 1)
    mean = (before - before[np.arange(len(shift)) - paths.earlier]) * fading
    now, last = shift * later, np.roll(shift, 1) * later
    return np.array([shift, now, now * fading, mean, mean * fading, last])


class _Moments(NamedTuple):
    """Sums that are zero for the right weights: first against the outcome, then against the next
    snapshot's chance, each by feature. ``slope`` is how they fall as each weight rises."""

    total: Array
    slope: Array
    covariance: Array

    def likelihood(self, features: list[int]) -> tuple[Array, Array]:
        """The score and information of those features' weights."""
        count = self.slope.shape[1]
        at = [*features, *(count + own for own in features)]
        slope = self.slope[np.ix_(at, features)]
        scaled = np.linalg.solve(self.covariance[np.ix_(at, at)], slope).T
        return scaled @ self.total[at], scaled @ slope


def _moments(paths: _Paths, shift: Array, features: Array) -> _Moments:
    chance = expit(paths.level + shift)
    moves = features * (chance * (1.0 - chance))
    to_end, to_next = features * paths.weight, features * paths.stepping
    terms = (
        *(to_end * (paths.outcome - chance)),
        *(to_next * (paths.following(chance, paths.outcome) - chance)),
    )
    by_event = np.array([np.bincount(paths.event, own) for own in terms])
    covariance = by_event @ by_event.T
    # With few events, a covariance finds combinations that only seem to be free of noise.
    doubt = len(terms) / max(int(by_event.any(axis=0).sum()), 1)
    covariance += np.diag(doubt * covariance.diagonal() + 1e-12)
    slope = np.vstack([to_end @ moves.T, to_next @ (moves - paths.following(moves, 0.0)).T])
    return _Moments(by_event.sum(axis=1), slope, covariance)


def _corrected(paths: _Paths, shift: Array, features: Array) -> Array:
    """The shift plus the likeliest mix of the features, by the generalised method of moments."""
    weights, prior = np.zeros(len(features)), np.eye(len(features)) / PRIOR_SPREAD**2
    for _ in range(3):
        moments = _moments(paths, shift + weights @ features, features)
        score, information = moments.likelihood(list(range(len(features))))
        weights += np.linalg.solve(information + prior, score - prior @ weights)
    return np.asarray(shift + weights.round(4) @ features)


def _clearest(paths: _Paths, shift: Array, splits: list[Array]) -> Array | None:
    """The likeliest split, if the edge more likely than not differs across one of them."""
    splits = [own for own in splits if SMALLEST_PART < own.mean() < 1.0 - SMALLEST_PART]
    if not splits:
        return None
    moments = _moments(paths, shift, np.array([shift, *(shift * own for own in splits)]))

    def log_evidence(features: list[int]) -> float:
        score, information = moments.likelihood(features)
        shrink = np.eye(len(features)) + PRIOR_SPREAD**2 * information
        fit = PRIOR_SPREAD**2 * score @ np.linalg.solve(shrink, score)
        return float(0.5 * (fit - np.linalg.slogdet(shrink)[1]))

    gains = np.array([log_evidence([0, 1 + own]) for own in range(len(splits))]) - log_evidence([0])
    clear = np.logaddexp.reduce(gains) + math.log(SPLIT_ODDS / len(splits)) > 0
    return splits[int(gains.round(6).argmax())] if clear else None
