"""Some of a pack's resolved snapshots, as the arrays that the kernel replays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from brierlab.core.arrays import Array
from brierlab.packs.pack import Pack
from brierlab.packs.replies import CONTAMINATED, REPLY, Replies, no_replies
from brierlab.replay.kernel import MARKET
from brierlab.replay.trading import SCHEDULE
from brierlab.stats.accuracy import is_binary
from brierlab_strategy.genome import Genome
from brierlab_strategy.rule import NEVER_ASKED, NOT_YET

_DAY = 86_400_000_000
_QUOTE = ("price", "bid", "ask", "yes_depth_usd", "no_depth_usd", "fee_rate", "earlier_price")
_BYTES = np.dtype((np.void, REPLY.itemsize))  # copied whole, which is far faster than by field


@dataclass(frozen=True)
class Frame:
    """Snapshots in time order. Times are microseconds; ``replies`` is snapshot by forecaster.

    So is ``uncached``, where `as_sparse` has marked the replies that it made never asked.
    The snapshots of one ``market`` have one ``settles_at``.
    """

    rows: Array
    markets: Array
    decided_at: Array
    settles_at: Array
    event: Array
    market: Array
    category: Array
    payout: Array
    replies: Array
    categories: tuple[str, ...]
    forecasters: tuple[str, ...]
    uncached: Array | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def price(self) -> Array:
        return self.markets["price"]

    @property
    def binary(self) -> Array:
        return is_binary(self.payout)

    @cached_property
    def events(self) -> int:
        return int(np.count_nonzero(np.bincount(self.event)))

    def take(self, chosen: Array | slice) -> Frame:
        """The snapshots picked by a mask, a slice or ascending positions."""
        at = np.arange(*chosen.indices(len(self))) if isinstance(chosen, slice) else chosen
        at = np.flatnonzero(at) if at.dtype == bool else at
        arrays = {
            name: value.take(at, axis=0)
            for name in self.__dataclass_fields__
            if isinstance(value := getattr(self, name), np.ndarray)
        }
        return replace(self, **arrays)  # type: ignore[arg-type]

    def with_payout(self, payout: Array) -> Frame:
        return replace(self, payout=np.array(payout, float))

    @cached_property
    def position(self) -> Array:
        """By snapshot: its market's first. One taken once the market had settled stands alone."""
        own, first = np.arange(len(self)), np.empty(self.market.max(initial=0) + 1, np.int64)
        first[self.market] = len(self)
        np.minimum.at(first, self.market, own)
        return np.where(self.decided_at < self.settles_at, first[self.market], own)

    @cached_property
    def schedule(self) -> Array:
        """A `trading.SCHEDULE` record for each snapshot."""
        moments, tick = np.unique(self.decided_at, return_inverse=True)
        schedule = np.empty(len(self), SCHEDULE)
        schedule["tick"], schedule["event"], schedule["category"] = tick, self.event, self.category
        schedule["settling_tick"] = np.maximum(np.searchsorted(moments, self.settles_at), tick + 1)
        schedule["day"] = self.decided_at // _DAY - self.decided_at[:1] // _DAY
        schedule["position"] = self.position
        return schedule

    @cached_property
    def settling_order(self) -> Array:
        """The positions."""
        first = np.flatnonzero(self.position == np.arange(len(self)))
        return first[np.lexsort((self.settles_at[first], self.schedule["settling_tick"][first]))]


def frame_of(pack: Pack, rows: Array, replies: Mapping[str, Replies]) -> Frame:
    """The given rows of a pack, with those forecasters' pack-long replies."""
    times = ("decided_at", "deadline", "starts_at", "resolved_at")
    table = pack.columns(*_QUOTE, *times, "event", "category", "payout")
    moments = [table[name].dt.tz_localize(None).to_numpy("datetime64[us]") for name in times]
    decided, deadline, starts, _ = (own[rows] for own in moments)
    markets = np.empty(len(rows), MARKET)
    for name in _QUOTE:
        markets[name] = table[name].to_numpy(float)[rows]
    second = np.timedelta64(1, "s")
    markets["minutes_left"] = (deadline - decided) / second / 60.0
    markets["minutes_to_start"] = (starts - decided) / second / 60.0
    category, categories = pd.factorize(table["category"], sort=True)
    return Frame(
        rows=rows,
        markets=markets,
        decided_at=decided.astype(np.int64),
        settles_at=_settling_times(pack.market, moments[0], moments[1], moments[3])[rows],
        event=table["event"].to_numpy(np.int32)[rows],
        market=pack.market[rows],
        category=category[rows].astype(np.int32),
        payout=table["payout"].to_numpy(float)[rows],
        replies=_side_by_side(list(replies.values()), rows),
        categories=tuple(categories),
        forecasters=tuple(replies),
    )


def _settling_times(market: Array, decided: Array, deadline: Array, resolved: Array) -> Array:
    """When each row's market resolved; else its deadline, though not before its last snapshot."""
    unresolved = np.fmax(deadline, decided + np.timedelta64(1, "us"))
    latest = np.full(market.max(initial=0) + 1, np.iinfo(np.int64).min)
    np.maximum.at(latest, market, np.where(np.isnat(resolved), unresolved, resolved).view(np.int64))
    return np.asarray(latest[market])


def _side_by_side(replies: Sequence[Replies], rows: Array) -> Array:
    matrix = np.empty((len(rows), len(replies)), _BYTES)
    for column, own in enumerate(replies):
        matrix[:, column] = own.view(_BYTES)[rows]
    return matrix.view(REPLY)


def split_frame(pack: Pack, split: str, replies: Mapping[str, Replies]) -> Frame:
    """A split with those replies. Contaminated ones count as never asked, except in ``all``."""
    frame = frame_of(pack, pack.rows(split), replies)
    return frame if split == "all" else uncontaminated(frame)


def uncontaminated(frame: Frame) -> Frame:
    frame.replies[frame.replies["provenance"] == CONTAMINATED] = no_replies(1, NEVER_ASKED)
    return frame


def researched(frame: Frame) -> Array:
    """All but the snapshots that wait for a rollout and have nobody's reply; or all, if none is
    left. So part of a job is judged on that part."""
    state = frame.replies["state"]
    waiting = state == NOT_YET
    keep = ~waiting.any(axis=1) | (~waiting & (state != NEVER_ASKED)).any(axis=1)
    return np.asarray(keep if keep.any() else ~keep)


def as_sparse(frame: Frame) -> Frame:
    """With each partly cached recipe read as a forecaster that was asked about some snapshots."""
    uncached = frame.replies["state"] == NOT_YET
    if not uncached.any():
        return frame
    replies = frame.replies.copy()
    replies[uncached] = no_replies(1, NEVER_ASKED)
    return replace(frame, replies=replies, uncached=uncached)


def cached_part(frame: Frame) -> Frame:
    """What a search may read of a frame."""
    keep = researched(frame)
    return as_sparse(frame if keep.all() else frame.take(keep))


def on_ladders(frame: Frame, genome: Genome, rungs: int | None = None) -> Array:
    """Snapshot by forecaster: who is on the ladder of its category, or on its first ``rungs``."""
    listed = np.zeros((len(frame.categories), len(frame.forecasters)), bool)
    for code, category in enumerate(frame.categories):
        for rung in genome.genes(category).ladder[:rungs]:
            listed[code, frame.forecasters.index(rung.forecaster)] = True
    return np.asarray(listed[frame.category])


def fully_cached(frame: Frame, genome: Genome) -> Array:
    """Where the genome has every rollout that it could need, whatever any of them says."""
    if frame.uncached is None:
        return np.ones(len(frame), bool)
    return np.asarray(~(frame.uncached & on_ladders(frame, genome)).any(axis=1))


def covered(frame: Frame, genome: Genome) -> Array:
    """Which snapshots to score: an unblended forecaster answers only for those it was asked."""
    keep = fully_cached(frame, genome)
    if not all(genes.blend == "last" and genes.ladder for genes in genome.tables):
        return keep
    columns = [frame.forecasters.index(name) for name in genome.forecasters]
    return np.asarray(keep & (frame.replies["state"][:, columns] != NEVER_ASKED).any(axis=1))
