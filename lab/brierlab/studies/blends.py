"""The reference fit on chosen forecasters, carried from opt to other snapshots."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from brierlab.core.arrays import Array
from brierlab.replay.frame import Frame
from brierlab.search.fit import Fit
from brierlab.search.shapes import FORECASTERS, signals
from brierlab.search.tune import Search
from brierlab_strategy.features import FEATURES
from brierlab_strategy.genome import MARKET, Genes, Genome, Stat
from brierlab_strategy.limits import Limits


@dataclass(frozen=True)
class FittedBlend:
    """``group_of`` gives each of the pack's categories its row of the fit's weights."""

    fit: Fit
    group_of: Array
    categories: tuple[str, ...]

    def probability(self, frame: Frame) -> Array:
        weights = self.fit.weights[self.group_of[frame.category]]
        shift = (signals(frame, self.fit.rungs) * weights).sum(axis=1)
        return np.asarray(expit(logit(frame.price) + shift))

    def genome(self) -> Genome:
        """Always buys every forecaster of the blend, and bets with the default sizing."""

        def genes(weights: list[float]) -> Genes:
            stat = Stat(**dict(zip(FEATURES, weights, strict=False)))
            own = zip(self.fit.rungs, weights[FORECASTERS], strict=True)
            ladder = tuple(rung.model_copy(update={"weight": weight}) for rung, weight in own)
            return Genes(stat=stat, ladder=ladder)

        tables = [genes(weights) for weights in self.fit.weights.tolist()]
        own = zip(self.categories, self.group_of, strict=True)
        return Genome(default=tables[-1], categories={name: tables[at] for name, at in own})


def fit_blend(opt: Frame, forecasters: Sequence[str]) -> FittedBlend:
    """Fit as a search would that could use only these forecasters."""
    columns = np.array([opt.forecasters.index(name) for name in forecasters], int)
    replies = opt.replies.take(columns, axis=1)
    seen = replace(opt, replies=replies, forecasters=tuple(forecasters))
    search = Search(seen, seen, MARKET, Limits())
    return FittedBlend(search.fit, search.group_of, opt.categories)
