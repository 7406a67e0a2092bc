"""How close probabilities came to outcomes: Brier, log loss and calibration."""

import numpy as np
import pandas as pd

from brierlab.core.arrays import Array
from brierlab.stats.intervals import known_mean

LOG_LOSS_MARGIN = 1e-4
BINS = 10


def is_binary(payout: Array) -> Array:
    """Which payouts are outcomes. A fraction is paid, but no probability is scored on it."""
    return np.asarray((payout == 0.0) | (payout == 1.0))


def squared_error(probability: Array, payout: Array) -> Array:
    """Each forecast's Brier score; NaN where there is no outcome."""
    return np.where(is_binary(payout), (probability - payout) ** 2, np.nan)


def brier_delta(probability: Array, price: Array, payout: Array) -> Array:
    """Each forecast's Brier score less the price's. Below zero beats the market."""
    return np.asarray(squared_error(probability, payout) - squared_error(price, payout))


def log_loss(probability: Array, payout: Array) -> Array:
    """Each forecast's negative log score; NaN where there is no outcome."""
    given = np.where(payout == 1, probability, 1.0 - probability)
    return np.where(is_binary(payout), -np.log(np.maximum(given, LOG_LOSS_MARGIN)), np.nan)


def calibration_bin(probability: Array) -> Array:
    return np.asarray(np.minimum((probability * BINS).astype(int), BINS - 1))


def calibration(probability: Array, payout: Array) -> pd.DataFrame:
    """Mean forecast against how often YES came, in equal bins; empty ones are left out."""
    probability, outcome = probability[is_binary(payout)], payout[is_binary(payout)]
    which = calibration_bin(probability)
    count = np.bincount(which)
    some = count > 0
    return pd.DataFrame(
        {
            "forecast": np.bincount(which, probability)[some] / count[some],
            "outcome": np.bincount(which, outcome)[some] / count[some],
            "snapshots": count[some],
        }
    )


def calibration_error(probability: Array, payout: Array) -> float:
    """The mean distance of a forecast's bin from how often YES came in it."""
    bins = calibration(probability, payout)
    return known_mean(np.repeat(abs(bins.forecast - bins.outcome).to_numpy(), bins.snapshots))
