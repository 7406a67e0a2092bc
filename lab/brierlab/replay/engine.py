"""Replaying genomes on a frame. Pure: no files, no journal, no model calls."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from brierlab.core.arrays import Array
from brierlab.core.compiled import THREADS
from brierlab.replay import kernel, trading
from brierlab.replay.frame import Frame
from brierlab.stats.accuracy import brier_delta, squared_error
from brierlab.stats.positions import Bets, netted
from brierlab_strategy.errors import InputError
from brierlab_strategy.genome import Genes, Genome
from brierlab_strategy.limits import Limits
from brierlab_strategy.rule import Caps, fee_per_share

_NO_DECISIONS = np.empty(0, trading.DECISION)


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
    offers: Array  # `kernel.OFFER` records

    @property
    def edge(self) -> Array:
        return self.offers["edge"]


@dataclass(frozen=True)
class Ledger:
    """One genome's decision on each snapshot of a frame.

    Selling a side is buying the other, so a snapshot has at most one order: ``shares`` of ``side``
    at ``ask``, of which ``closed`` end a position and the rest are a bet of ``stake_usd``. Each is
    valued as if held to the end, so that a market's nets add up to the cash that it made.
    """

    frame: Frame
    genes: tuple[Genes, ...]  # by the frame's category
    forecasts: Forecasts
    decisions: Array  # `trading.DECISION` records

    def take(self, chosen: Array) -> Ledger:
        """The same decisions, on the snapshots picked by a mask or ascending positions."""
        if chosen.dtype == bool and chosen.all():
            return self
        forecasts = Forecasts(**{name: own[chosen] for name, own in vars(self.forecasts).items()})
        return Ledger(self.frame.take(chosen), self.genes, forecasts, self.decisions[chosen])

    @property
    def stake_usd(self) -> Array:
        return self.decisions["stake_usd"]

    @property
    def bound(self) -> Array:
        return self.decisions["bound"]

    @property
    def closed(self) -> Array:
        return np.abs(self.decisions["sold"])

    @cached_property
    def side(self) -> Array:
        closing = -np.sign(self.decisions["sold"]) + 0.0
        return np.where(self.stake_usd > 0, self.forecasts.offers["side"], closing)

    @cached_property
    def ask(self) -> Array:
        markets = self.frame.markets
        return np.where(self.side > 0, markets["ask"], 1.0 - markets["bid"])

    @cached_property
    def shares(self) -> Array:
        return np.where(self.side != 0, self.stake_usd / self.ask + self.closed, 0.0)

    @cached_property
    def cost_usd(self) -> Array:
        """Of all the order's shares, before the fee."""
        return np.where(self.side != 0, self.stake_usd + self.closed * self.ask, 0.0)

    @cached_property
    def _fee_per_share(self) -> Array:
        terms: tuple[Any, Any] = self.ask, self.frame.markets["fee_rate"]
        return np.where(self.side != 0, fee_per_share(*terms), 0.0)

    @cached_property
    def fee_usd(self) -> Array:
        return np.asarray(self.shares * self._fee_per_share)

    @property
    def yes_shares(self) -> Array:
        """Negative for NO."""
        return np.asarray(self.shares * self.side)

    @cached_property
    def net_usd(self) -> Array:
        paid = self.shares * np.where(self.side > 0, self.frame.payout, 1.0 - self.frame.payout)
        return np.asarray(paid - self.cost_usd - self.fee_usd - self.forecasts.research_usd)

    @cached_property
    def yes_price(self) -> Array:
        return np.where(self.side > 0, self.ask, 1.0 - self.ask)

    @cached_property
    def bets(self) -> Bets:
        """Shares that were sold end at what they fetched after the fee."""
        return netted(self.yes_shares, self._after_fee, self.frame.payout, self.frame.position)

    @cached_property
    def _after_fee(self) -> Array:
        return np.where(self.side != 0, self.yes_price + self.side * self._fee_per_share, 0.0)

    @cached_property
    def bet_net_usd(self) -> Array:
        """The same total as ``net_usd``, with what a sale fetched credited to the bets it ended."""
        if not self.closed.any():
            return self.net_usd
        shares, ended_at = self.bets
        return np.asarray(shares * (ended_at - self._after_fee) - self.forecasts.research_usd)

    @cached_property
    def wanted(self) -> Array:
        """Where the genome wanted to bet, before the limits had their say."""
        min_edge, kelly, _ = sizing(self.genes)[:, self.frame.category, 0]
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


def sizing(genes: Sequence[Genes]) -> Array:
    """One genome's sizings, as `totals` takes them."""
    return np.array([own.sizing() for own in genes]).T[:, :, None].copy()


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


def totals(
    frame: Frame, offers: Array, sizings: Array, caps: Caps, with_risk: bool = True
) -> dict[str, Array]:
    """Replay many sizings of one set of offers, and give each of `trading.TOTALS` by genome.

    ``sizings`` is by field of `rule.Sizing`, category and genome. No result depends on the thread
    count. Without risk, turnover and variance are left at zero, which is quicker.
    """
    count, size = sizings.shape[2], trading.BLOCK
    order, closing = _queue(frame, offers, sizings.min(axis=2))
    # Copied in order, so that each block can quickly pass over the rows that are no use to it.
    edge, bid_edge, category = (
        offers["edge"][order],
        offers["bid_edge"][order],
        frame.category[order],
    )

    def block(columns: Array) -> Array:
        own = sizings.take(columns, axis=2)
        min_edge, _, exit_edge = own.min(axis=2)
        useful = (edge >= min_edge.take(category)) | (bid_edge >= exit_edge.take(category))
        (accounts,) = trading.trade(
            frame.markets, offers, order[useful], closing, frame.schedule, frame.payout, own, caps,
            with_risk, _NO_DECISIONS,
        )  # fmt: skip
        return np.array([accounts[name][: len(columns)] for name in trading.TOTALS])

    if count <= size:
        return dict(zip(trading.TOTALS, block(np.arange(count)), strict=True))
    # Genomes with like thresholds skip the same rows, so they go in the same block.
    alike = np.argsort(sizings[0].sum(axis=0), kind="stable")
    result = np.empty((len(trading.TOTALS), count))
    with ThreadPoolExecutor(THREADS) as pool:
        result[:, alike] = np.hstack(
            list(pool.map(block, np.split(alike, range(size, count, size))))
        )
    return dict(zip(trading.TOTALS, result, strict=True))


def replay(frame: Frame, genome: Genome, limits: Limits) -> Ledger:
    return replay_genes(frame, genes_by_category(frame, genome), limits.caps())


def replay_genes(frame: Frame, genes: Sequence[Genes], caps: Caps) -> Ledger:
    """``genes`` are by the frame's category."""
    forecasts = forecast(frame, genes, caps)
    sizings, decisions = sizing(genes), np.zeros(len(frame), trading.DECISION)
    decisions["bound"] = -1
    least = sizings[..., 0].copy()
    least[0] = 0.0  # every offer is told what ruled it out
    trading.trade(
        frame.markets, forecasts.offers, *_queue(frame, forecasts.offers, least), frame.schedule,
        frame.payout, sizings, caps, False, decisions,
    )  # fmt: skip
    return Ledger(frame, tuple(genes), forecasts, decisions)


def _queue(frame: Frame, offers: Array, least: Array) -> tuple[Array, Array]:
    """The rows where the ``least`` sizing could trade, in order; and their positions, to settle."""
    min_edge, _, exit_edge = least
    live = (offers["side"] != 0) & (offers["edge"] >= min_edge[frame.category])
    bought = np.zeros(len(frame), bool)
    bought[frame.position[live]] = True
    if np.isfinite(exit_edge).any():
        live |= bought[frame.position] & (offers["bid_edge"] >= exit_edge[frame.category])
    order = np.flatnonzero(live)
    tick = frame.schedule["tick"][order]
    if np.any(tick[1:] == tick[:-1]):
        # Largest edge first within a tick. Complex numbers sort by both parts in a single pass.
        order = order[np.argsort(tick - 1j * offers["edge"][order], kind="stable")]
    return order, frame.settling_order[bought[frame.settling_order]]
