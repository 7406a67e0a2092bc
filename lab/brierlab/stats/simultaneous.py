"""Intervals that hold for many genomes at once, and which of them could be the best.

Critical values come from a multiplier bootstrap over events. The set that could be the best is
Hsu's multiple comparison with the best: it holds the truly best genome 95% of the time.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from brierlab.core.arrays import Array

LEVEL = 0.95
DRAWS = 4_000


@dataclass(frozen=True)
class Ranking:
    """By genome. Higher scores are better."""

    total: Array
    margin: Array
    could_be_best: Array


def rank(price: Array, event: Array, terms: Sequence[tuple[Array, Array]]) -> Ranking:
    """Each term is a score by snapshot, and how much more it is when YES pays than when NO does.

    A seller of longshots shows no variance until the first loss, so no standard error is taken to
    be smaller than the prices imply.
    """
    _, event = np.unique(event, return_inverse=True)
    deviation = np.sqrt(price * (1.0 - price))
    scores = np.array([np.bincount(event, score) for score, _ in terms])
    swings = np.array([np.bincount(event, slope * deviation) for _, slope in terms])
    count, events = scores.shape
    total = scores.sum(axis=1)
    if events < 2:
        return Ranking(total, np.full(count, np.nan), np.ones(count, bool))
    centred = scores - scores.mean(axis=1, keepdims=True)
    seen, implied = centred @ centred.T * events / (events - 1), swings @ swings.T
    rng = np.random.default_rng(0)
    draws = rng.multivariate_normal(np.zeros(count), seen, DRAWS, check_valid="ignore")
    draws /= np.sqrt(rng.chisquare(events - 1, (DRAWS, 1)) / (events - 1))

    errors = np.sqrt(np.maximum(seen.diagonal(), implied.diagonal()))
    margin = errors * _critical(np.abs(draws), np.sqrt(seen.diagonal()))
    seen_gaps = _gap_errors(seen)
    gap_errors = np.maximum(seen_gaps, _gap_errors(implied))
    could_be_best = np.empty(count, bool)
    for own in range(count):
        critical = _critical(draws - draws[:, [own]], seen_gaps[own])
        could_be_best[own] = (total - total[own] <= critical * gap_errors[own] + 1e-9).all()
    return Ranking(total, margin, could_be_best)


def _gap_errors(covariance: Array) -> Array:
    """The standard error of the difference between each pair."""
    variance = covariance.diagonal()
    return np.asarray(np.sqrt(np.maximum(variance[:, None] + variance - 2 * covariance, 0.0)))


def _critical(draws: Array, errors: Array) -> float:
    varies = errors > 1e-6 * errors.max()
    return float(np.quantile((draws[:, varies] / errors[varies]).max(axis=1, initial=0.0), LEVEL))
