"""What each recipe adds to the price, judged on the same few snapshots.

A recipe's gain is the log score that its best blend with the price wins over the price, to second
order: slope² / (2 × curvature). Only the slope needs outcomes, so it carries nearly all the noise.
"""

from dataclasses import dataclass

import numpy as np

from brierlab.core.arrays import Array
from brierlab.replay.frame import Frame
from brierlab.search.shapes import FORECASTERS, ON_PRICE, signals
from brierlab.stats.intervals import event_weights
from brierlab_strategy.genome import Rung
from brierlab_strategy.rule import NOT_YET

# Roughly what a nat of log score earns a dollar of capped stake.
USD_PER_NAT = 2.5
SQUASH = 2.0
DRAWS = 2_000
# The prior on a recipe's correlation with what the price misses: a part that follows its agreement
# with the other recipes, and a part of its own.
SHARED_DEVIATION, OWN_DEVIATION = 0.25, 0.1


@dataclass(frozen=True)
class RaceScores:
    """Dollars a snapshot, by recipe. ``draws`` are plausible values of gain less cost."""

    gain_usd: Array
    cost_usd: Array
    draws: Array

    @property
    def net_usd(self) -> Array:
        return np.asarray(self.gain_usd - self.cost_usd)

    @property
    def promise_usd(self) -> Array:
        """Each recipe's expected improvement on the better of the leader and the price."""
        bar = np.maximum(self.draws[:, [self.net_usd.argmax()]], 0.0)
        return np.asarray(np.maximum(self.draws - bar, 0.0).mean(axis=0))


def race_scores(frame: Frame, stake_usd: float) -> RaceScores:
    """Score every forecaster of a frame. A failed rollout adds nothing and still costs."""
    weight = event_weights(frame.event)
    variance = weight * frame.price * (1.0 - frame.price)
    rungs = tuple(Rung(forecaster=name, squash=SQUASH) for name in frame.forecasters)
    features = signals(frame, rungs)
    # What the price alone predicts of an answer is free: the stat rung has it already.
    root, habit, gaps = np.sqrt(variance)[:, None], features[:, ON_PRICE], features[:, FORECASTERS]
    gaps = gaps - habit @ np.linalg.lstsq(root * habit, root * gaps)[0]
    count = weight.sum()
    gaps = gaps / np.sqrt(variance @ gaps**2 / count + 1e-5)
    slope = (weight * (frame.payout - frame.price)) @ gaps / count
    mean, covariance = _shrunk(slope, (gaps.T * variance) @ gaps / count, count)
    slopes = np.random.default_rng(0).multivariate_normal(mean, covariance, DRAWS, method="eigh")

    def worth(slope: Array) -> Array:
        return np.asarray(USD_PER_NAT * stake_usd * np.maximum(slope, 0.0) ** 2 / 2)

    asked = frame.replies["state"] != NOT_YET
    cost = (frame.replies["cost_usd"] * asked).sum(axis=0) / np.maximum(asked.sum(axis=0), 1)
    return RaceScores(worth(mean), cost, worth(slopes) - cost)


def _shrunk(slope: Array, correlation: Array, count: float) -> tuple[Array, Array]:
    """The posterior of the slopes. Recipes that answer alike share their luck, which pairs them."""
    size = len(slope)
    others = 1.0 - np.eye(size)
    spread = np.sqrt(np.maximum((others @ correlation @ others).diagonal(), 1e-9))
    agreement = np.maximum((correlation * others).sum(axis=1) / spread, 0.0)
    # Where the recipes do not agree, or one runs alone, each answers for itself.
    own = OWN_DEVIATION**2 + SHARED_DEVIATION**2 * max(0.5 - agreement.max(), 0.0)
    prior = SHARED_DEVIATION**2 * np.outer(agreement, agreement) + own * np.eye(size)
    trust = prior @ np.linalg.inv(prior + (correlation + 1e-6 * np.eye(size)) / count)
    covariance = prior - trust @ prior
    return trust @ slope, (covariance + covariance.T) / 2
