"""Replaying genomes on a frame. Pure: no files, no journal, no model calls."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from brierlab.core.arrays import Array
from brierlab.core.compiled import THREADS
from brierlab.replay import kernel
from brierlab.replay.frame import Frame
from brierlab.stats.accuracy import brier_delta, squared_error
from brierlab_strategy.errors import InputError
from brierlab_strategy.genome import Genes, Genome
from brierlab_strategy.limits import Limits
from brierlab_strategy.rule import Caps

# Genomes replayed together: enough to spread each row's bookkeeping, few enough to stay in cache.
BLOCK = 256
_NO_STAKES, _NO_BOUNDS = np.empty(0), np.empty(0, np.int8)


class UncachedError(InputError):
    """A ladder reached a recipe whose rollouts for ``rows`` of the pack are not in the cache."""

    def __init__(self, forecaster: str, rows: Array) -> None:
        super().__init__(forecaster, rows)  # as its arguments, so that it returns from a worker
        self.forecaster, self.rows = forecaster, rows

    def __str__(self) -> str:
        return f"{len(self.rows):,} rollouts of {self.forecaster} are not cached. Run rollout."


@dataclass(frozen=True)
class Forecasts:
    """All that is settled before cash comes into it, and so is shared by every sizing."""

    probability: Array
    research_usd: Array
    bought: Array  # bit masks of rungs
    skipped: Array
    offers: Array  # records with the fields of `rule.Offer`

    @property
    def edge(self) -> Array:
        return self.offers["edge"]


@dataclass(frozen=True)
class Ledger:
    """One genome's decision on each snapshot of a frame."""

    frame: Frame
    genes: tuple[Genes, ...]  # by the frame's category
    forecasts: Forecasts
    stake_usd: Array
    bound: Array  # an index into `rule.BOUNDS`; −1 where neither side has an edge

    def take(self, chosen: Array) -> Ledger:
        """The same decisions, on the snapshots picked by a mask."""
        if chosen.all():
            return self
        forecasts = Forecasts(**{name: own[chosen] for name, own in vars(self.forecasts).items()})
        return Ledger(
            self.frame.take(chosen),
            self.genes,
            forecasts,
            self.stake_usd[chosen],
            self.bound[chosen],
        )

    @cached_property
    def side(self) -> Array:
        return np.where(self.stake_usd > 0, self.forecasts.offers["side"], 0.0)

    @property
    def ask(self) -> Array:
        return self.forecasts.offers["ask"]

    @cached_property
    def shares(self) -> Array:
        return np.where(self.stake_usd > 0, self.stake_usd / self.ask, 0.0)

    @cached_property
    def fee_usd(self) -> Array:
        return np.asarray(self.stake_usd * self.forecasts.offers["fee_per_usd"])

    @property
    def yes_shares(self) -> Array:
        """Negative for NO."""
        return np.asarray(self.shares * self.side)

    @cached_property
    def net_usd(self) -> Array:
        paid = self.shares * np.where(self.side > 0, self.frame.payout, 1.0 - self.frame.payout)
        return np.asarray(paid - self.stake_usd - self.fee_usd - self.forecasts.research_usd)

    @cached_property
    def wanted(self) -> Array:
        """Where the genome wanted to bet, before the limits had their say."""
        min_edge, kelly = (own.ravel()[self.frame.category] for own in sizing(self.genes))
        return np.asarray(
            (self.forecasts.edge > 0) & (self.forecasts.edge >= min_edge) & (kelly > 0)
        )

    @cached_property
    def brier(self) -> Array:
        return squared_error(self.forecasts.probability, self.frame.payout)

    @cached_property
    def brier_delta(self) -> Array:
        return brier_delta(self.forecasts.probability, self.frame.price, self.frame.payout)

    @property
    def unpriced(self) -> Array:
        """Snapshot by forecaster: the answers that were bought at an unknown cost."""
        return np.asarray(self.used & ~self.frame.replies["cost_known"])

    @cached_property
    def used(self) -> Array:
        """Snapshot by forecaster: whose answers were bought."""
        used = np.zeros(self.frame.replies.shape, bool)
        for rung in range(max((len(genes.ladder) for genes in self.genes), default=0)):
            names = [g.ladder[rung].forecaster if rung < len(g.ladder) else "" for g in self.genes]
            column = np.array([self.frame.forecasters.index(n) if n else 0 for n in names])
            at = np.flatnonzero(self.forecasts.bought >> rung & 1)
            used[at, column[self.frame.category[at]]] = True
        return used


def genes_by_category(frame: Frame, genome: Genome) -> tuple[Genes, ...]:
    return tuple(genome.genes(category) for category in frame.categories)


def sizing(genes: Sequence[Genes]) -> tuple[Array, Array]:
    """θ and λ as one-genome blocks."""
    return np.array([[g.min_edge] for g in genes]), np.array([[g.kelly] for g in genes])


def forecast(frame: Frame, genes: Genes | Sequence[Genes], caps: Caps) -> Forecasts:
    """Forecast with one set of genes throughout, or with one for each of the frame's categories."""
    ladder = np.zeros(len(frame), np.int32) if isinstance(genes, Genes) else frame.category
    tables = [genes] if isinstance(genes, Genes) else genes
    steps = [r.step(frame.forecasters.index(r.forecaster)) for g in tables for r in g.ladder]
    probability, research_usd, bought, skipped, needs, offers = kernel.forecast(
        frame.markets, ladder, np.array([g.terms() for g in tables], kernel.BLEND),
        np.array([g.scope() for g in tables], kernel.SCOPE),
        np.array(steps, kernel.STEP), np.cumsum([0, *(len(g.ladder) for g in tables)]),
        frame.replies, caps,
    )  # fmt: skip
    stuck = np.flatnonzero(needs >= 0)
    if len(stuck):
        names = np.array([tables[ladder[at]].ladder[needs[at]].forecaster for at in stuck])
        raise UncachedError(str(names[0]), frame.rows[stuck[names == names[0]]])
    return Forecasts(probability, research_usd, bought, skipped, offers)


def totals(frame: Frame, offers: Array, min_edge: Array, kelly: Array, caps: Caps) -> Array:
    """Replay many sizings of one set of offers. Rows are kernel.PNL and the rest; columns genomes.

    ``min_edge`` and ``kelly`` are by category and genome. No result depends on the thread count.
    """
    order, closing = _queue(frame, offers, offers["edge"] >= min_edge.min(axis=1)[frame.category])

    def block(columns: Array) -> Array:
        thresholds, fractions = min_edge.take(columns, axis=1), kelly.take(columns, axis=1)
        live = offers["edge"] >= thresholds.min(axis=1)[frame.category]
        return kernel.trade(
            offers, order[live[order]], closing[live[closing]], frame.schedule, frame.payout,
            thresholds, fractions, caps, _NO_STAKES, _NO_BOUNDS,
        )  # fmt: skip

    count = min_edge.shape[1]
    if count <= BLOCK:
        return block(np.arange(count))
    # Genomes with like thresholds skip the same rows, so they go in the same block.
    alike = np.argsort(min_edge.sum(axis=0), kind="stable")
    result = np.empty((kernel.TOTALS, count))
    with ThreadPoolExecutor(THREADS) as pool:
        result[:, alike] = np.hstack(
            list(pool.map(block, np.split(alike, range(BLOCK, count, BLOCK))))
        )
    return result


def replay(frame: Frame, genome: Genome, limits: Limits) -> Ledger:
    return replay_genes(frame, genes_by_category(frame, genome), limits.caps())


def replay_genes(frame: Frame, genes: Sequence[Genes], caps: Caps) -> Ledger:
    """``genes`` are by the frame's category."""
    forecasts = forecast(frame, genes, caps)
    order, closing = _queue(frame, forecasts.offers, np.ones(len(frame), bool))
    stakes, bounds = np.zeros(len(frame)), np.full(len(frame), -1, np.int8)
    kernel.trade(
        forecasts.offers, order, closing, frame.schedule, frame.payout, *sizing(genes), caps,
        stakes, bounds,
    )  # fmt: skip
    return Ledger(frame, tuple(genes), forecasts, stakes, bounds)


def _queue(frame: Frame, offers: Array, considered: Array) -> tuple[Array, Array]:
    """The rows with an edge: in the order they are sized, and in the order they settle."""
    live = considered & (offers["side"] != 0)
    order = np.flatnonzero(live)
    tick = frame.schedule["tick"][order]
    if np.any(tick[1:] == tick[:-1]):
        # Largest edge first within a tick. Complex numbers sort by both parts in a single pass.
        order = order[np.argsort(tick - 1j * offers["edge"][order], kind="stable")]
    return order, frame.settling_order[live[frame.settling_order]]
