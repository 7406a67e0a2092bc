"""The tuning procedure and its data without transfer, for studies that run it many times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypedDict, Unpack

import numpy as np

from brierlab.core.arrays import Array
from brierlab.core.display import progress_bar
from brierlab.genomes import GenomeLike
from brierlab.packs.pack import Pack
from brierlab.prepare import GenomeOnPack
from brierlab.replay.frame import Frame, as_sparse, frame_of, researched, uncontaminated
from brierlab.replay.scorecard import unpriced_notes
from brierlab.research.chosen import RacedRows
from brierlab.search.candidates import find_candidates, search_inputs
from brierlab.search.study import SearchSettings
from brierlab.search.tune import tune
from brierlab.search.workers import workers
from brierlab.workspace import Workspace
from brierlab_strategy.genome import MARKET, Genome
from brierlab_strategy.limits import Limits
from brierlab_strategy.schema import parse


@dataclass(frozen=True)
class Procedure:
    """``frame`` is opt and held-out together, in time order; ``is_opt`` tells them apart."""

    frame: Frame
    is_opt: Array
    start: Genome
    limits: Limits
    settings: SearchSettings

    def champion(self, opt: Frame, held_out: Frame) -> Genome:
        return tune(opt, held_out, self.start, self.limits, self.settings)


class SearchOptions(TypedDict, total=False):
    """As for ``optimize``, but ``start`` defaults to ``market`` even when a genome is promoted."""

    start: GenomeLike
    seed: int
    trials: int
    tolerance: float
    forecasters: Sequence[str] | None


def procedure_of(workspace: Workspace, pack: Pack, **search: Unpack[SearchOptions]) -> Procedure:
    start, forecasters = search.pop("start", MARKET), search.pop("forecasters", None)
    settings = parse(SearchSettings, search, "the search")
    inputs, replies = search_inputs(
        find_candidates(workspace, pack, start, forecasters, racing=False), settings
    )
    replies |= RacedRows(workspace, pack).unseen(replies, inputs.recipes)
    opt = pack.rows("opt")
    frame = uncontaminated(frame_of(pack, np.union1d(opt, pack.rows("held-out")), replies))
    # Each split as `optimize` reads it.
    is_opt, keep = np.isin(frame.rows, opt), np.ones(len(frame), bool)
    for split in (is_opt, ~is_opt):
        keep[split] = researched(frame.take(split))
    keep &= GenomeOnPack(workspace, pack, inputs.start).cached(frame)
    frame = as_sparse(frame.take(keep))
    return Procedure(frame, is_opt[keep], inputs.start, inputs.limits, settings)


def run_jobs[Job, Output](
    label: str, function: Callable[[Job], Output], jobs: Sequence[Job], scheduler: str | None
) -> list[Output]:
    outcomes = []
    with progress_bar(label, len(jobs)) as advance, workers(scheduler) as mapper:
        for outcome in mapper(function, jobs):
            outcomes.append(outcome)
            advance()
    return outcomes


def caveats(start: Genome, unpriced: int) -> list[str]:
    flattered = (
        "If the starting genome was tuned on this pack, it has seen these outcomes and the result "
        "is flattered."
    )
    return [flattered] * (start.id != MARKET.id) + unpriced_notes(unpriced)
