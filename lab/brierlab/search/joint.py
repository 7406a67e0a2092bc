"""Expected net with every category at once, since they share the cash and the open positions."""

from collections.abc import Sequence

import numpy as np

from brierlab.core.arrays import Array
from brierlab.replay import engine
from brierlab.replay.frame import Frame
from brierlab.replay.kernel import OFFER
from brierlab.search.objective import ScoredGenes, Worth, best_kappa, best_sizing, values
from brierlab_strategy.genome import Genes
from brierlab_strategy.rule import Caps


class JointObjective:
    """A frame that pays the fit's probabilities. Genes are given by the frame's categories."""

    def __init__(self, frame: Frame, caps: Caps) -> None:
        self.frame, self.caps = frame, caps
        self.rows = [np.flatnonzero(frame.category == c) for c in range(len(frame.categories))]
        self._parts = [frame.take(rows) for rows in self.rows]
        # Most calls change one category, so the others' forecasts are kept from the call before.
        self._genes: list[Genes | None] = [None] * len(self.rows)
        self._offers, self._research = np.zeros(len(frame), OFFER), np.zeros(len(self.rows))

    def worth(self, genes: Sequence[Genes]) -> Worth:
        self._forecast(genes)
        totals = engine.totals(self.frame, self._offers, *engine.sizing(genes), self.caps)
        value, expected = values(totals, self._research.sum(), self.caps)
        return Worth(value.item(), expected.item())

    def size(self, own: Genes, categories: Array, others: Sequence[Genes]) -> ScoredGenes:
        """``own`` at its best κ, θ and λ in ``categories``, beside the others' genes."""
        sizing, inside = engine.sizing(others), set(categories.tolist())

        def sized(variant: Genes) -> ScoredGenes:
            self._forecast([variant if c in inside else genes for c, genes in enumerate(others)])
            research = self._research.sum()
            return best_sizing(
                self.frame, self._offers, research, variant, *sizing, categories, self.caps
            )

        return best_kappa(own, sized)

    def _forecast(self, genes: Sequence[Genes]) -> None:
        for category, own in enumerate(genes):
            if own is not self._genes[category]:
                forecasts = engine.forecast(self._parts[category], own, self.caps)
                self._offers[self.rows[category]] = forecasts.offers
                self._research[category], self._genes[category] = forecasts.research_usd.sum(), own
