"""Walking through a frame in windows, each traded by genes of its own. No payout is read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from brierlab.core.arrays import Array
from brierlab.replay.engine import Ledger, genes_by_category, replay_genes
from brierlab.replay.frame import Frame
from brierlab_strategy.genome import Genes, Genome
from brierlab_strategy.rule import Caps

NEVER = np.iinfo(np.int64).max
# Cash is made endless by scaling the bankroll up and every λ down by this, which floats do exactly.
_ENDLESS = 2.0**30
_GROWTH = 1.3
# Genes by window, and then by the frame's category.
Schedule = Sequence[Sequence[Genes]]


@dataclass(frozen=True)
class Window:
    """Positions in a frame. ``settled`` marks the snapshots whose outcomes were known by then."""

    at: Array
    settled: Array


def make_windows(frame: Frame, dated: Array, traded: Array, count: int) -> list[Window]:
    """Up to ``count`` windows over the ``traded`` snapshots, cut between ticks.

    Early ones are shorter, as that is when most is learned. An outcome is known once all of its
    event has settled; if a snapshot of it is not ``dated``, never.
    """
    rows, known = np.flatnonzero(traded), known_at(frame, dated)
    if not len(rows):
        return []
    times = frame.decided_at[rows]
    begins = np.unique(times[((np.arange(count) / count) ** _GROWTH * len(rows)).astype(int)])
    parts = np.split(rows, np.searchsorted(times, begins[1:]))
    return [Window(at, known <= begin) for at, begin in zip(parts, begins, strict=True)]


def known_at(frame: Frame, dated: Array) -> Array:
    """By snapshot: when its whole event had settled."""
    # What settles in the tick that it is decided in is known only after that tick.
    settled = np.where(dated, np.maximum(frame.settles_at, frame.decided_at + 1), NEVER)
    latest = np.zeros(frame.event.max(initial=0) + 1, np.int64)
    np.maximum.at(latest, frame.event, settled)
    return np.asarray(latest[frame.event])


def stitched(frame: Frame, windows: Sequence[Window], genes: Schedule, caps: Caps) -> Ledger:
    """One account through all the windows. Its frame has a category for each table of genes."""
    walked = frame.take(np.concatenate([window.at for window in windows]))
    window = np.repeat(np.arange(len(windows)), [len(own.at) for own in windows])
    category = (window * len(frame.categories) + walked.category).astype(np.int32)
    walked = replace(walked, category=category, categories=frame.categories * len(windows))
    return replay_genes(walked, [own for tables in genes for own in tables], caps)


def unqueued(frame: Frame, windows: Sequence[Window], genes: Schedule, caps: Caps) -> Ledger:
    """As `stitched`, with only the limits on a bet and an event. Stakes go by the first bankroll.

    Cash and the counts of positions make one bet wait for another, which only loses evidence.
    """
    scaled = [[endless(own) for own in tables] for tables in genes]
    return stitched(frame, windows, scaled, lifted(caps))


def held_apart(frame: Frame) -> Frame:
    """With each snapshot as a market of its own, so that every bet is held to the end.

    A bet against an earlier one pays just as a sale would, but frees none of the event's cap. So
    noisy forecasts cannot trade a market back and forth, which would add costs and no evidence.
    """
    return replace(frame, market=np.arange(len(frame)))


def lifted(caps: Caps) -> Caps:
    """For genes that have been through `endless`."""
    counts = dict.fromkeys(("max_open", "max_new_per_tick", "max_daily_usd"), math.inf)
    return caps._replace(bankroll_usd=caps.bankroll_usd * _ENDLESS, **counts)


def endless(genes: Genes) -> Genes:
    return genes.model_copy(update={"kelly": genes.kelly / _ENDLESS})


class Books(NamedTuple):
    """One walk three ways: staked to be tested, and as an operator would stake it, without and
    with the limits that queue bets."""

    windows: Sequence[Window]
    tested: Ledger
    sized: Ledger
    limited: Ledger

    @property
    def at(self) -> Array:
        """The positions of the ledgers' snapshots in the frame that was walked."""
        return np.concatenate([window.at for window in self.windows])


def books_of(
    frame: Frame, windows: Sequence[Window], tested: Schedule, sized: Schedule, caps: Caps
) -> Books:
    """The ``tested`` genes hold every bet to the end."""
    held = unqueued(held_apart(frame), windows, tested, caps)
    free = unqueued(frame, windows, sized, caps)
    return Books(windows, held, free, stitched(frame, windows, sized, caps))


def fixed_books(frame: Frame, at: Array, genome: Genome, caps: Caps) -> Books:
    """Of one genome, unchanged, on the snapshots ``at``. It is tested as it trades, sales too."""
    genes, windows = [genes_by_category(frame, genome)], [Window(at, np.zeros(len(frame), bool))]
    free = unqueued(frame, windows, genes, caps)
    return Books(windows, free, free, stitched(frame, windows, genes, caps))
