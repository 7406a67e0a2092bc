"""What the search maximises: expected net under the reference fit, through the exact replay."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from brierlab.core.arrays import Array, positions
from brierlab.replay import engine
from brierlab.replay.frame import Frame
from brierlab.replay.kernel import OFFER
from brierlab_strategy.genome import Genes
from brierlab_strategy.rule import Caps

MIN_EDGES = (
    0.0, 0.005, 0.01, 0.015, 0.02, 0.03, 0.04, 0.05, 0.065, 0.08, 0.1, 0.13, 0.17, 0.22, 0.3,
)  # fmt: skip
KELLYS = (0.016, 0.031, 0.0625, 0.125, 0.25, 0.5, 1.0)
COST_MULTIPLES = (0.4, 1.0, 2.5, 6.0, 15.0)
# The fit is itself uncertain, so a bet must be expected to return this much on its stake.
HURDLE = 0.002
# The weight on variance, as a share of what an investor with log utility would give it.
RISK_AVERSION = 0.2
# A replay should list new markets for this many lives of a slow one.
STEADY_LIVES = 4
# Every pair of θ and λ.
_THETAS, _LAMBDAS = (axis.ravel() for axis in np.meshgrid(MIN_EDGES[::-1], KELLYS))


class Worth(NamedTuple):
    """A genome's objective and its expected net, both in dollars over a whole frame."""

    value: float
    expected_usd: float


@dataclass(frozen=True)
class ScoredGenes:
    """Genes with their `Worth`."""

    genes: Genes
    value: float
    expected_usd: float


def values(totals: dict[str, Array], research_usd: float, caps: Caps) -> tuple[Array, Array]:
    """The objective and the expected net of each genome in the kernel's totals."""
    expected = totals["pnl_usd"] - research_usd
    risk = RISK_AVERSION * totals["variance"] / (2.0 * caps.bankroll_usd)
    # Rounded, so that the last bits of a sum cannot reorder two candidates.
    return (expected - HURDLE * totals["turnover_usd"] - risk).round(6), expected


def best_sizing(
    frame: Frame, offers: Array, research_usd: float, genes: Genes, others: Array,
    categories: Array, caps: Caps,
) -> ScoredGenes:  # fmt: skip
    """The best θ and λ for ``categories``, with the rest held at ``others``, an `engine.sizing`."""
    sizings = np.repeat(others, len(_THETAS), axis=2)
    sizings[0, categories], sizings[1, categories] = _THETAS, _LAMBDAS
    sizings[2, categories] = genes.sizing().exit_edge
    value, expected = values(engine.totals(frame, offers, sizings, caps), research_usd, caps)
    best = int(value.argmax())  # among equals, the smallest λ and the largest θ
    sized = {"min_edge": float(_THETAS[best]), "kelly": float(_LAMBDAS[best])}
    return ScoredGenes(genes.model_copy(update=sized), float(value[best]), float(expected[best]))


def best_kappa(genes: Genes, sized: Callable[[Genes], ScoredGenes]) -> ScoredGenes:
    """The best of the genes' κ, each at the sizing that ``sized`` finds."""
    best = sized(genes.model_copy(update={"cost_multiple": 0.0}))
    for kappa in COST_MULTIPLES if any(rung.mean_cost_usd for rung in genes.ladder) else ():
        scored = sized(genes.model_copy(update={"cost_multiple": kappa}))
        if scored.value > best.value:
            best = scored
        elif scored.value < best.value - 0.002 * abs(best.value):
            break  # the objective rises with κ, then falls
    return best


def steadied(frame: Frame, most_rows: int) -> Frame:
    """The frame with its markets listed again and again, if it is short beside their lives.

    A replay starts with every slot free, and ends with no new market wanting one. In a short
    frame of slow markets, that makes a slot look far cheaper than it will be.
    """
    first = np.unique(frame.position)
    listed, life = frame.decided_at[first], (frame.settles_at - frame.decided_at)[first]
    slow = max(int(np.quantile(life, 0.75)), 1)
    period = max(int(np.ptp(listed)), slow)
    copies = min(math.ceil(STEADY_LIVES * slow / period), most_rows // len(frame))
    if copies < 2:
        return frame
    copy, row = np.divmod(np.arange(copies * len(frame)), len(frame))
    order = np.argsort(frame.decided_at[row] + copy * period, kind="stable")
    copy, again = copy[order], frame.take(row[order])
    return replace(
        again,
        decided_at=again.decided_at + copy * period,
        settles_at=again.settles_at + copy * period,
        event=(again.event * copies + copy).astype(frame.event.dtype),
        market=(again.market * copies + copy).astype(frame.market.dtype),
    )


class JointObjective:
    """Every category at once, since they share the cash and the open positions.

    ``frame`` pays the fit's probabilities. Genes are given by the frame's categories.
    """

    def __init__(self, frame: Frame, caps: Caps) -> None:
        self.frame, self.caps = frame, caps
        self.rows = positions(frame.category, len(frame.categories))
        self._parts = [frame.take(rows) for rows in self.rows]
        # Most calls change one category, so the others' forecasts are kept from the call before.
        self._genes: list[Genes | None] = [None] * len(self.rows)
        self._offers, self._research = np.zeros(len(frame), OFFER), np.zeros(len(self.rows))

    def worth(self, genes: Sequence[Genes]) -> Worth:
        value, expected = self.values(genes, engine.sizing(genes))
        return Worth(value.item(), expected.item())

    def values(self, genes: Sequence[Genes], sizings: Array) -> tuple[Array, Array]:
        """The objective and the expected net of these genes' forecasts, under each sizing."""
        self._forecast(genes)
        totals = engine.totals(self.frame, self._offers, sizings, self.caps)
        return values(totals, self._research.sum(), self.caps)

    def size(self, own: Genes, categories: Array, others: Sequence[Genes]) -> ScoredGenes:
        """``own`` at its best κ, θ and λ in ``categories``, beside the others' genes."""
        sizing, inside = engine.sizing(others), set(categories.tolist())

        def sized(variant: Genes) -> ScoredGenes:
            self._forecast([variant if c in inside else genes for c, genes in enumerate(others)])
            research = self._research.sum()
            return best_sizing(
                self.frame, self._offers, research, variant, sizing, categories, self.caps
            )

        return best_kappa(own, sized)

    def _forecast(self, genes: Sequence[Genes]) -> None:
        for category, own in enumerate(genes):
            if own is not self._genes[category]:
                forecasts = engine.forecast(self._parts[category], own, self.caps)
                self._offers[self.rows[category]] = forecasts.offers
                self._research[category], self._genes[category] = forecasts.research_usd.sum(), own
