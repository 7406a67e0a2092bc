"""The search for an exit, a longest horizon and a price band: what is worth a slot, and until when.

A slot has no price of its own here. The replay gives it one, as a bet that waits in a slot keeps
out the bets that come after it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from brierlab.core.arrays import Array
from brierlab.replay import engine
from brierlab.search.beliefs import HORIZON_DAYS, Beliefs
from brierlab.search.objective import MIN_EDGES, JointObjective
from brierlab_strategy.genome import OPTIONAL_GENES, Genes
from brierlab_strategy.rule import BOUNDS

# Below zero, a sale gives up that much a share to free its slot.
EXIT_EDGES = (0.05, 0.02, 0.0, -0.015, -0.03, -0.05, -0.08)
BANDS = (
    (0.1, 0.9), (0.2, 0.8), (0.3, 0.7),
    (0.1, None), (0.25, None), (0.5, None), (None, 0.75), (None, 0.5),
)  # fmt: skip
# Each of these genes gives up this share of the objective, so that it is set only for a clear gain.
GENE_TOLL = 0.02
# Terms replace others only if they add this share of the objective.
LEAST_GAIN = 0.01
# Bets compete once this share of the snapshots have been held back by a limit that they share.
CROWDED = 0.01
_SHARED = [BOUNDS.index(name) for name in ("max_open", "max_new_per_tick", "max_daily_usd")]


class Terms(NamedTuple):
    """The optional genes."""

    exit_edge: float | None = None
    min_price: float | None = None
    max_price: float | None = None
    max_days: float | None = None

    @classmethod
    def of(cls, genes: Genes) -> Terms:
        return cls(**{name: getattr(genes, name) for name in OPTIONAL_GENES})

    @property
    def count_set(self) -> int:
        """A band counts once."""
        band = self.max_price if self.min_price is None else self.min_price
        return sum(own is not None for own in (self.exit_edge, band, self.max_days))

    def on(self, genes: Genes, **more: float) -> Genes:
        return genes.model_copy(update=self._asdict() | more) if genes.trades else genes


NO_TERMS = Terms()


class Choice(NamedTuple):
    """Terms with their best θ, and the objective before any toll."""

    terms: Terms
    min_edge: float
    value: float

    def on(self, genes: Genes) -> Genes:
        return self.terms.on(genes, min_edge=self.min_edge)


def is_crowded(ledger: engine.Ledger) -> bool:
    return bool(np.isin(ledger.bound, _SHARED).mean() > CROWDED)


def may_gain(joint: JointObjective, genes: Sequence[Genes], beliefs: Beliefs) -> bool:
    """Terms can gain only by a sale, by leaving out where the edge is not, or by freeing a slot."""
    if not any(own.trades for own in genes):
        return False
    if beliefs.revisited or beliefs.uneven:
        return True
    return is_crowded(engine.replay_genes(joint.frame, genes, joint.caps))


def shared_terms(joint: JointObjective, genes: Sequence[Genes], beliefs: Beliefs) -> Terms:
    """The best terms for every category at once, since a scarce slot has one price everywhere."""
    if not may_gain(joint, genes, beliefs):
        return NO_TERMS
    return best_terms(joint, genes, np.arange(len(genes)), beliefs.revisited).terms


def better_terms(
    joint: JointObjective, genes: Sequence[Genes], categories: Array, beliefs: Beliefs
) -> Choice | None:
    """Other terms for ``categories``, if any are clearly better than those that they have."""
    if not len(categories) or not may_gain(joint, genes, beliefs):
        return None
    best, now = best_terms(joint, genes, categories, beliefs.revisited), joint.worth(genes).value
    same = all(Terms.of(genes[own]) == best.terms for own in categories)
    return None if same or best.value <= now + LEAST_GAIN * abs(now) else best


def best_terms(
    joint: JointObjective, genes: Sequence[Genes], categories: Array, exits: bool
) -> Choice:
    """One set of terms and one θ for ``categories``, beside the others' genes.

    Every horizon is tried with every exit, since either can free a slot. Then the bands are.
    """
    inside = set(categories.tolist())

    def tried(terms: Terms, exit_edges: Sequence[float | None]) -> list[Choice]:
        changed = [terms.on(own) if at in inside else own for at, own in enumerate(genes)]
        sizings = np.repeat(engine.sizing(changed), len(exit_edges) * len(MIN_EDGES), axis=2)
        sizings[0, categories] = np.tile(MIN_EDGES[::-1], len(exit_edges))
        sizings[2, categories] = np.repeat(
            [math.inf if own is None else own for own in exit_edges], len(MIN_EDGES)
        )
        values = joint.values(changed, sizings)[0].reshape(len(exit_edges), -1)
        return [
            Choice(terms._replace(exit_edge=own), MIN_EDGES[::-1][row.argmax()], float(row.max()))
            for own, row in zip(exit_edges, values, strict=True)
        ]

    days = joint.frame.markets["minutes_left"][np.isin(joint.frame.category, categories)] / 1440.0
    horizons = [most for most in HORIZON_DAYS[::-1] if 0.02 < np.mean(days <= most) < 0.98]
    exit_edges = (None, *EXIT_EDGES) if exits else (None,)
    choices = [
        choice for most in (None, *horizons) for choice in tried(Terms(max_days=most), exit_edges)
    ]
    toll = GENE_TOLL * abs(max(choice.value for choice in choices))

    def after_toll(choice: Choice) -> float:
        return choice.value - toll * choice.terms.count_set

    best = max(choices, key=after_toll).terms
    # An exit buys research outside the band, so the band may be worth more without one.
    for exit_edge in dict.fromkeys((best.exit_edge, None)):
        for low, high in BANDS:
            choices += tried(Terms(exit_edge, low, high, best.max_days), [exit_edge])
    return max(choices, key=after_toll)
