"""Every settled snapshot of a pack that can count as evidence, whatever its split."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from brierlab.core.arrays import Array
from brierlab.packs import quotes
from brierlab.packs.pack import Pack, evidence_rows
from brierlab.packs.replies import UNVERIFIED, Replies, no_replies
from brierlab.replay.frame import Frame, as_sparse, cached_part, frame_of, uncontaminated
from brierlab.stats.information import Lean, consensus_of, lean_of
from brierlab.stats.siblings import merged_siblings
from brierlab_strategy.rule import ANSWERED, NEVER_ASKED

# A forecaster with this many answers that cannot have seen the outcome is judged on those alone.
ENOUGH_VERIFIED = 100


@dataclass(frozen=True)
class Settled:
    """A frame, and by its snapshots: whether the settling time, the book and the event were given.

    ``filler_share`` is how much of the source stood at filler prices, and is not here.
    """

    frame: Frame
    dated: Array
    quoted: Array
    named: Array
    filler_share: float

    def take(self, chosen: Array) -> Settled:
        masks = {name: getattr(self, name)[chosen] for name in ("dated", "quoted", "named")}
        return replace(self, frame=self.frame.take(chosen), **masks)

    @cached_property
    def began_at(self) -> Array:
        """By snapshot: its event's first decision."""
        _, first, event = np.unique(self.frame.event, return_index=True, return_inverse=True)
        return np.asarray(self.frame.decided_at[first][event])

    @cached_property
    def independent(self) -> Array:
        """The events, merged where unnamed siblings show that they share their luck."""
        frame = self.frame
        moments, surprise = (frame.settles_at, frame.decided_at), frame.payout - frame.price
        return merged_siblings(frame.event, ~self.named, moments, frame.category, surprise)

    @cached_property
    def answered(self) -> Array:
        return np.asarray(self.frame.replies["state"] == ANSWERED)

    @cached_property
    def unverified(self) -> Array:
        """Snapshot by forecaster: the answers that may have been made knowing the outcome."""
        return np.asarray(self.answered & (self.frame.replies["provenance"] >= UNVERIFIED))

    @cached_property
    def leans(self) -> list[Lean]:
        frame = self.frame
        answers = np.where(self.answered, frame.replies["probability"], np.nan)
        return [lean_of(own, frame.price, frame.payout, self.independent) for own in answers.T]

    @cached_property
    def consensus(self) -> Lean | None:
        if sum(bool(lean.values.any()) for lean in self.leans) < 2:
            return None
        frame = self.frame
        return consensus_of(self.leans, frame.price, frame.payout, self.independent, frame.category)

    def without_backfill(self) -> tuple[Settled, int]:
        """Less the unverified answers of forecasters that have enough others; and their count."""
        doubtful = self.unverified.sum(axis=0)
        hidden: Array = self.unverified & enough_verified(
            self.answered.sum(axis=0) - doubtful, doubtful
        )
        if not hidden.any():
            return self, 0
        replies = self.frame.replies.copy()
        replies[hidden] = no_replies(1, NEVER_ASKED)
        kept = np.asarray(~hidden.any(axis=1) | (self.answered & ~hidden).any(axis=1))
        return replace(self, frame=replace(self.frame, replies=replies)).take(kept), int(
            hidden.sum()
        )


def enough_verified(sound: Array, doubtful: Array) -> Array:
    """Whether a forecaster with these counts of answers is judged on the sound ones alone."""
    return np.asarray((sound >= ENOUGH_VERIFIED) | (sound > doubtful))


def settled_of(pack: Pack, replies: Mapping[str, Replies], whole: bool = False) -> Settled:
    """Contaminated answers, and rollouts that were never made, count as never asked.

    Unless it is to be ``whole``, it leaves out what a part of a job has not reached.
    """
    rows, dropped = evidence_rows(pack), pack.manifest["not_imported"].get(quotes.FILLER, 0)
    fillers = (dropped + int(pack.unusable.reasons[quotes.FILLER].sum())) / (dropped + pack.size)
    frame = uncontaminated(frame_of(pack, rows, replies))
    frame = as_sparse(frame) if whole else cached_part(frame)
    table = pack.columns(
        "resolved_at",
        "deadline",
        "quote_assumed",
        "event_inferred",
        "event_id",
        "venue",
        "market_id",
    )
    own_name = table["event_id"] == table["venue"] + ":" + table["market_id"]
    dated = table["resolved_at"].notna() | table["deadline"].notna()
    masks = (dated, ~table["quote_assumed"], ~(table["event_inferred"] | own_name))
    is_dated, quoted, named = (mask.to_numpy(bool)[frame.rows] for mask in masks)
    return Settled(frame, is_dated, quoted, named, fillers)
