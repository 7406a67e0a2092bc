"""One group's search problem, and the blend weights that any ladder should have in it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from brierlab.core.arrays import Array
from brierlab.replay import engine
from brierlab.replay.frame import Frame
from brierlab.replay.kernel import PRICE_FEATURES
from brierlab.search.fit import Fit
from brierlab.search.objective import ScoredGenes, best_kappa, best_sizing
from brierlab.search.scopes import NO_TERMS, Terms
from brierlab.search.shapes import BIAS, FORECASTERS, ON_PRICE, SLOPE, signals
from brierlab_strategy.features import FEATURES
from brierlab_strategy.genome import IDLE, Genes, Rung, Stat
from brierlab_strategy.rule import ANSWERED, NEVER_ASKED, Caps

# Expected net is free of outcome noise, so the latest few thousand snapshots measure it well.
STUDY_ROWS = 2_500
MAX_RUNGS = 8
# Each rung gives up this share of the objective, so that one that adds nothing is left off.
RUNG_TOLL = 0.003
# A stat coefficient is dropped, for a readable genome, if it moves the log-odds by less than this
# and by less than this share of all that the fit does. Much data can show a very small edge.
SMALLEST_EFFECT, SMALLEST_SHARE = 0.02, 0.15
# Roughly what a unit of explained log-odds variance earns a dollar of capped stake.
USD_PER_VARIANCE = 0.25
# Price features are dropped in this order: the latest first, and the two plainest last.
_DROP_ORDER = [
    *(own for own in reversed(range(PRICE_FEATURES)) if own not in ON_PRICE),
    BIAS,
    SLOPE,
]


class _Moments(NamedTuple):
    """Weighted products of the features: with each other, and with the fit's shift."""

    gram: Array
    cross: Array


@dataclass(frozen=True)
class LadderProblem:
    """A group's latest opt snapshots, paying the reference fit's probabilities.

    A ladder's weights are the least-squares projection of the fit's ``shift`` onto what the ladder
    can see. They inherit the fit's shrinkage, and noise-free targets need few rows.
    A forecaster is given by its position in ``rungs``. Every ladder trades on the same ``terms``.
    """

    frame: Frame
    shift: Array
    rungs: tuple[Rung, ...]
    caps: Caps
    terms: Terms = NO_TERMS
    _rankings: dict[frozenset[int], list[int]] = field(default_factory=dict)

    @cached_property
    def features(self) -> Array:
        return signals(self.frame, self.rungs)

    @cached_property
    def weight(self) -> Array:
        weight = self.frame.payout * (1.0 - self.frame.payout)
        return np.asarray(weight / weight.sum())

    @cached_property
    def moments(self) -> _Moments:
        weighted = self.features.T * self.weight
        return _Moments(
            weighted @ self.features + 1e-4 * np.eye(len(weighted)), weighted @ self.shift
        )

    def project(self, columns: Sequence[int]) -> Array:
        """The weights on those feature columns that come closest to the shift."""
        gram, cross = self.moments
        at = np.array(columns, int)
        return np.linalg.solve(gram[np.ix_(at, at)], cross[at])

    @cached_property
    def costs(self) -> Array:
        """What each forecaster costs a snapshot, allowing for those it was not asked about."""
        asked = (self.frame.replies["state"] != NEVER_ASKED).mean(axis=0)
        return np.asarray(asked * [rung.mean_cost_usd or 0.0 for rung in self.rungs])

    def ranked(self, chosen: Sequence[int]) -> list[int]:
        """The other forecasters, those that add the most for their cost first."""
        key = frozenset(chosen)
        if key not in self._rankings:
            self._rankings[key] = self._rank(sorted(key))
        return self._rankings[key]

    def _rank(self, chosen: Sequence[int]) -> list[int]:
        gram, cross = self.moments
        known = [*range(PRICE_FEATURES), *_columns(chosen)]
        predicted = np.linalg.solve(gram[np.ix_(known, known)], gram[known])
        unexplained = gram.diagonal() - (gram[known] * predicted).sum(axis=0)
        explained = (cross - cross[known] @ predicted) ** 2 / np.maximum(unexplained, 1e-9)
        worth = (
            USD_PER_VARIANCE * self.caps.max_bet_usd * explained[FORECASTERS] - self.costs
        ).round(9)
        return [
            other for other in np.argsort(-worth, kind="stable").tolist() if other not in chosen
        ]

    def greedy(self, chosen: Sequence[int], length: int) -> list[int]:
        ladder = list(chosen)
        while len(ladder) < length:
            ladder.append(self.ranked(ladder)[0])
        return ladder

    def by_cost(self, forecasters: Sequence[int]) -> list[int]:
        """Cheapest first, so that their answers can spare the dearer ones."""
        return sorted(forecasters, key=lambda other: self.rungs[other].mean_cost_usd or 0.0)

    def first_rung(self) -> Genes:
        """A quick stand-in for the best ladder: one forecaster, bought where it should pay."""
        ladder = self.ranked([])[:1]
        return self.genes(ladder, [0.0] * len(ladder)).model_copy(update={"cost_multiple": 1.0})

    def best_greedy(self, score: Callable[[Genes], ScoredGenes]) -> ScoredGenes:
        """Add the forecaster that is worth the most, for as long as that helps. No Optuna."""
        best, ladder = ScoredGenes(IDLE, 0.0, 0.0), list[int]()
        while True:
            scored = score(self.genes(self.by_cost(ladder), [0.0] * len(ladder)))
            if scored.value > best.value * (1.0 + RUNG_TOLL):
                best = scored
            elif len(ladder) > 1:
                return best
            if len(ladder) == min(len(self.rungs), MAX_RUNGS):
                return best
            ladder = self.greedy(ladder, len(ladder) + 1)

    def genes(self, ladder: Sequence[int], gaps: Sequence[float]) -> Genes:
        """Genes for those forecasters in that order, each bought past its escalation gap."""
        stat = self._stat_weights(ladder)
        target = self.shift - self.features[:, :PRICE_FEATURES] @ stat
        # By snapshot, as `rule.climb` has them: the rungs' shift so far, whether the climb goes on,
        # and how far the last answer was from the price.
        lean, climbing = np.zeros(len(target)), np.ones(len(target), bool)
        disagreement, rungs = np.zeros(len(target)), []
        for forecaster, gap in zip(ladder, gaps, strict=True):
            replies = self.frame.replies[:, forecaster]
            climbing &= disagreement >= gap - 1e-9
            answered = climbing & (replies["state"] == ANSWERED)
            if not answered.any():
                continue  # nothing is known of it here, and live would pay for it all the same
            signal, weight = self.features[:, PRICE_FEATURES + forecaster], self.weight * answered
            keep, trust = _fit_rung(lean, signal, target, weight)
            moved = np.where(answered, keep * lean + trust * signal, lean)
            reach = math.sqrt((weight * (moved - lean) ** 2).sum() / (weight.sum() + 1e-12))
            fitted = {"escalate_gap": gap, "weight": trust, "keep": keep, "reach": round(reach, 3)}
            rungs.append(self.rungs[forecaster].model_copy(update=fitted))
            distance = abs(replies["probability"] - self.frame.price)
            lean, disagreement = moved, np.where(answered, distance, disagreement)
        weights = dict(zip(FEATURES, (stat + 0.0).tolist(), strict=True))
        return self.terms.on(Genes(stat=Stat(**weights), ladder=tuple(rungs)))

    def _stat_weights(self, ladder: Sequence[int]) -> Array:
        """The price features' weights; 0 for each that does nothing that the rest cannot."""
        kept, weights = list(range(PRICE_FEATURES)), np.zeros(PRICE_FEATURES)
        smallest = min(SMALLEST_EFFECT, SMALLEST_SHARE * math.sqrt(self.weight @ self.shift**2))
        for feature in _DROP_ORDER:
            columns = [*(other for other in kept if other != feature), *_columns(ladder), feature]
            inverse = np.linalg.inv(self.moments.gram[columns][:, columns])[-1]
            if abs(inverse @ self.moments.cross[columns]) / math.sqrt(inverse[-1]) <= smallest:
                kept.remove(feature)
        weights[kept] = self.project([*kept, *_columns(ladder)])[: len(kept)].round(3)
        return weights

    def score(self, genes: Genes) -> ScoredGenes:
        """These genes at their best κ, θ and λ, as if the group had the limits to itself."""
        blank = engine.sizing([IDLE] * len(self.frame.categories))

        def sized(variant: Genes) -> ScoredGenes:
            forecasts = engine.forecast(self.frame, variant, self.caps)
            return best_sizing(
                self.frame, forecasts.offers, forecasts.research_usd.sum(), variant,
                blank, np.arange(blank.shape[1]), self.caps,
            )  # fmt: skip

        return best_kappa(genes, sized)


def _columns(forecasters: Sequence[int]) -> list[int]:
    return [PRICE_FEATURES + forecaster for forecaster in forecasters]


def _fit_rung(lean: Array, signal: Array, target: Array, weight: Array) -> list[float]:
    """The multiples of the lean so far and of the new signal that come closest to the target."""
    design = np.stack([lean, signal])
    gram, cross = (design * weight) @ design.T, (design * weight) @ target
    # A faint pull towards "keep the lean, ignore the answer" decides what the data do not.
    faint = 1e-4 * weight.sum() + 1e-12
    solved = np.linalg.solve(gram + faint * np.eye(2), cross + np.array([faint, 0.0]))
    return [*(np.clip(solved, -10, 10).round(3) + 0.0).tolist()]


def pose(frame: Frame, fit: Fit, caps: Caps, terms: Terms = NO_TERMS) -> dict[str, LadderProblem]:
    """A problem for each group that has snapshots within the horizon, of those that were fitted."""
    expected, members = frame.with_payout(fit.probability), fit.members(frame)
    if terms.max_days is not None:
        days = frame.markets["minutes_left"] / 1440.0
        members = [at[days[at] <= terms.max_days] for at in members]
    latest = {name: at[-STUDY_ROWS:] for name, at in zip(fit.groups, members, strict=True)}
    return {
        name: LadderProblem(expected.take(at), fit.shift[at], fit.rungs, caps, terms)
        for name, at in latest.items()
        if len(at)
    }
