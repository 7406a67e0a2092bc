"""One group's search problem, and the blend weights that any ladder should have in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from brierlab.core.arrays import Array
from brierlab.replay import engine
from brierlab.replay.frame import Frame
from brierlab.search.objective import ScoredGenes, best_kappa, best_sizing
from brierlab.search.shapes import signals
from brierlab_strategy.genome import Genes, Rung, Stat
from brierlab_strategy.rule import ANSWERED, NEVER_ASKED, Caps

# A stat coefficient that moves the log-odds by less than this is dropped, for a readable genome.
SMALLEST_EFFECT = 0.02
# Roughly what a unit of explained log-odds variance earns a dollar of capped stake.
_WORTH = 0.25


@dataclass(frozen=True)
class LadderProblem:
    """A group's latest opt snapshots, paying the reference fit's probabilities.

    A ladder's weights are the least-squares projection of the fit's ``shift`` onto what the ladder
    can see. They inherit the fit's shrinkage, and noise-free targets need few rows.
    """

    frame: Frame
    shift: Array
    rungs: tuple[Rung, ...]
    caps: Caps
    _rankings: dict[frozenset[int], list[int]] = field(default_factory=dict)

    @cached_property
    def features(self) -> Array:
        return signals(self.frame, self.rungs)

    @cached_property
    def weight(self) -> Array:
        weight = self.frame.payout * (1.0 - self.frame.payout)
        return np.asarray(weight / weight.sum())

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        weighted = self.features.T * self.weight
        return weighted @ self.features + 1e-4 * np.eye(len(weighted)), weighted @ self.shift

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
        known = [*range(4), *(4 + j for j in chosen)]
        through = np.linalg.solve(gram[np.ix_(known, known)], gram[known])
        novelty = gram.diagonal() - (gram[known] * through).sum(axis=0)
        explained = (cross - cross[known] @ through) ** 2 / np.maximum(novelty, 1e-9)
        worth = (_WORTH * self.caps.max_bet_usd * explained[4:] - self.costs).round(9)
        return [j for j in np.argsort(-worth, kind="stable").tolist() if j not in chosen]

    def greedy(self, chosen: Sequence[int], length: int) -> list[int]:
        ladder = list(chosen)
        while len(ladder) < length:
            ladder.append(self.ranked(ladder)[0])
        return ladder

    def by_cost(self, forecasters: Sequence[int]) -> list[int]:
        """Cheapest first, so that their answers can spare the dearer ones."""
        return sorted(forecasters, key=lambda j: self.rungs[j].mean_cost_usd or 0.0)

    def _stat_features(self, rung_columns: list[int]) -> list[int]:
        """The stat features that do something the others cannot, the simplest preferred."""
        kept = [0, 1, 2, 3]
        for feature in (3, 2, 0, 1):
            columns = [*(other for other in kept if other != feature), *rung_columns, feature]
            alone = np.linalg.inv(self.moments[0][np.ix_(columns, columns)])[-1, -1] ** -0.5
            if abs(self.project(columns)[-1]) * alone < SMALLEST_EFFECT:
                kept.remove(feature)
        return kept

    def genes(self, ladder: Sequence[int], gaps: Sequence[float]) -> Genes:
        """Genes for those forecasters in that order, each bought past its escalation gap."""
        rung_columns = [4 + j for j in ladder]
        kept, stat = self._stat_features(rung_columns), np.zeros(4)
        stat[kept] = self.project([*kept, *rung_columns])[: len(kept)].round(3)
        target = self.shift - self.features[:, :4] @ stat

        rungs, lean, climbing = [], np.zeros(len(target)), np.ones(len(target), bool)
        disagreement = np.zeros(len(target))
        for forecaster, gap in zip(ladder, gaps, strict=True):
            replies = self.frame.replies[:, forecaster]
            climbing &= disagreement >= gap - 1e-9
            answered = climbing & (replies["state"] == ANSWERED)
            if not answered.any():
                continue  # nothing is known of it here, and live would pay for it all the same
            weight = self.weight * answered
            design = np.stack([lean, self.features[:, 4 + forecaster]])
            # A faint pull towards "keep the lean, ignore the answer" decides what the data do not.
            faint = 1e-4 * weight.sum() + 1e-12
            gram, cross = (design * weight) @ design.T, (design * weight) @ target
            solved = np.linalg.solve(gram + faint * np.eye(2), cross + np.array([faint, 0.0]))
            keep, own = (np.clip(solved, -10, 10).round(3) + 0.0).tolist()
            moved = np.where(answered, keep * lean + own * design[1], lean)
            reach = np.sqrt((weight * (moved - lean) ** 2).sum() / (weight.sum() + 1e-12))
            fitted = {"escalate_gap": gap, "weight": own, "keep": keep}
            rungs.append(
                self.rungs[forecaster].model_copy(
                    update={**fitted, "reach": round(float(reach), 3)}
                )
            )
            lean = moved
            disagreement = np.where(
                answered, abs(replies["probability"] - self.frame.price), disagreement
            )
        coefficients = dict(zip(Stat.model_fields, (stat + 0.0).tolist(), strict=True))
        return Genes(stat=Stat(**coefficients), ladder=tuple(rungs))

    def score(self, genes: Genes) -> ScoredGenes:
        """These genes at their best κ, θ and λ, as if the group had the limits to itself."""
        blank = np.zeros((len(self.frame.categories), 1))

        def sized(variant: Genes) -> ScoredGenes:
            forecasts = engine.forecast(self.frame, variant, self.caps)
            return best_sizing(
                self.frame, forecasts.offers, forecasts.research_usd.sum(), variant,
                blank, blank, np.arange(len(blank)), self.caps,
            )  # fmt: skip

        return best_kappa(genes, sized)
