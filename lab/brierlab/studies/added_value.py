"""What one forecaster adds beyond the price, and beyond the pack's other forecasters."""

from typing import Any

import numpy as np
import pandas as pd

from brierlab.core.display import Result, counted, interval_text
from brierlab.packs.pack import Pack, PackLike, load_pack
from brierlab.prepare import find_replies
from brierlab.replay.frame import split_frame
from brierlab.stats.accuracy import squared_error
from brierlab.stats.intervals import event_mean
from brierlab.studies.blends import fit_blend
from brierlab.workspace import WorkspaceLike, open_workspace
from brierlab_strategy.rule import ANSWERED, FAILED

# With fewer events than this on either side, neither a fit nor an interval means much.
FEWEST_EVENTS = 10
_COLUMNS = ["beyond", "brier_without", "brier_with", "brier_gap", "brier_gap_low", "brier_gap_high"]


class AddedValue(Result):
    """``gaps`` has a row for each baseline, or none if there is too little to measure.

    A negative ``brier_gap`` means that the forecaster adds something. Intervals are 95%, by event.
    """

    pack: Pack
    forecaster: str
    opt_events: int
    snapshots: int
    events: int
    gaps: pd.DataFrame

    rows_in = "gaps"

    def to_dict(self) -> dict[str, Any]:
        gaps = self.gaps.to_dict("records")
        return {**vars(self), "pack": self.pack.name, "gaps": gaps}

    def sentences(self) -> list[str]:
        if self.gaps.empty:
            return [
                f"What {self.forecaster} adds cannot be measured: it was asked about "
                f"{counted(self.opt_events, 'opt event')} and "
                f"{counted(self.events, 'held-out event')}, and needs {FEWEST_EVENTS} of each."
            ]
        lines = []
        for gap in self.gaps.to_dict("records"):
            low, high = gap["brier_gap_low"], gap["brier_gap_high"]
            reading = "adds to" if high < 0 else "has not been shown to add to"
            lines.append(
                f"{self.forecaster} {reading} {gap['beyond']}: Brier {gap['brier_gap']:+.4f}"
                f"{interval_text(low, high)}; below zero is better."
            )
        return [
            *lines,
            f"Blends were fitted on opt and scored on the {counted(self.snapshots, 'snapshot')} in "
            f"{counted(self.events, 'held-out event')} of {self.pack.label} that it was "
            "asked about.",
        ]


def added_value(pack: PackLike, forecaster: str, *, workspace: WorkspaceLike = None) -> AddedValue:
    """Held-out Brier of blends fitted on opt, with and without the forecaster.

    Both blends may recalibrate the price, so the forecaster gets no credit for that.
    """
    workspace = open_workspace(workspace)
    pack = load_pack(pack, workspace=workspace)
    others = [name for name in pack.forecasters if name != forecaster]
    replies = find_replies(workspace, pack, [forecaster, *others], {})
    opt, held_out = (split_frame(pack, split, replies) for split in ("opt", "held-out"))
    taught, scored = (
        frame.take(np.isin(frame.replies["state"][:, 0], (ANSWERED, FAILED)) & frame.binary)
        for frame in (opt, held_out)
    )
    baselines: dict[str, list[str]] = {"the price": []}
    if others:
        baselines["the price and the other forecasters"] = others
    gaps = []
    if min(taught.events, scored.events) >= FEWEST_EVENTS:
        for beyond, names in baselines.items():
            without, with_it = (
                squared_error(fit_blend(opt, blended).probability(scored), scored.payout)
                for blended in (names, [*names, forecaster])
            )
            gap = event_mean(with_it - without, scored.event)
            gaps.append((beyond, without.mean(), with_it.mean(), gap.mean, *gap.interval()))
    table = pd.DataFrame(gaps, columns=_COLUMNS)
    return AddedValue(pack, forecaster, taught.events, len(scored), scored.events, table)
