"""Everything that decides a run's result, and the search that those inputs define."""

import base64
import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import Field

from brierlab.core.arrays import Array
from brierlab.packs.pack import Pack, require_evidence
from brierlab.packs.replies import Replies
from brierlab.packs.splits import SPLITS
from brierlab.replay.frame import Frame, cached_part, split_frame
from brierlab.search.study import SearchSettings
from brierlab.search.tune import Search
from brierlab.search.workers import Mapper
from brierlab_strategy.errors import InputError
from brierlab_strategy.genome import MARKET, Genome
from brierlab_strategy.limits import Limits
from brierlab_strategy.recipe import Recipe
from brierlab_strategy.rule import NOT_YET
from brierlab_strategy.schema import Model, digest

PROPOSAL = "(proposal)"
# Part of a run's id, so that a run by another method never replaces one that is stored.
METHOD = 3


class Inputs(Model):
    """``forecasters`` maps each candidate to a hash of its replies.

    ``proposals`` are genomes from outside the search, considered in order once it has finished.
    ``uncached`` has the rows that each recipe lacked, so that filling them changes no earlier run.
    """

    pack_hash: str
    start: Genome
    limits: Limits
    settings: SearchSettings
    forecasters: dict[str, str]
    recipes: dict[str, Recipe] = {}
    proposals: tuple[Genome, ...] = ()
    uncached: dict[str, str] = Field({}, exclude_if=lambda rows: not rows)

    @property
    def id(self) -> str:
        return digest([METHOD, self.model_dump()])[:10]

    @property
    def study_id(self) -> str:
        """Shared by runs whose trials are the same, so that a longer run resumes a shorter one."""
        shaping = self.model_dump(include={"pack_hash", "limits", "forecasters"})
        return digest([METHOD, shaping, self.settings.model_dump(exclude={"trials", "tolerance"})])[
            :10
        ]


def split_rows(pack: Pack) -> Array:
    return np.concatenate([pack.rows(split) for split in SPLITS])


def require_splits(pack: Pack, splits: Sequence[str] = SPLITS) -> None:
    require_evidence(pack)
    if empty := [split for split in splits if not len(pack.rows(split))]:
        raise InputError(
            f"{pack.name} has too few resolved events to fill {' and '.join(empty)}. "
            f"See `brierlab pack audit {pack.name}`."
        )


def opt_until(search: Search) -> int:
    """The last decision in opt, in microseconds."""
    return int(search.opt.decided_at.max())


def fingerprints(replies: Mapping[str, Replies], rows: Array) -> dict[str, str]:
    return {
        name: hashlib.sha256(own.take(rows).tobytes()).hexdigest()[:16]
        for name, own in replies.items()
    }


def uncached_rows(replies: Mapping[str, Replies], rows: Array) -> dict[str, str]:
    """For each forecaster that lacks any of ``rows``: a bit for each row of the pack, as text."""
    waiting = {name: own["state"] == NOT_YET for name, own in replies.items()}
    return {
        name: base64.b64encode(np.packbits(own).tobytes()).decode()
        for name, own in waiting.items()
        if own[rows].any()
    }


def unpacked_rows(text: str, size: int) -> Array:
    try:
        bits = np.frombuffer(base64.b64decode(text), np.uint8)
    except ValueError:
        raise InputError(
            "The run's list of uncached rows is damaged. Run optimize again."
        ) from None
    return np.unpackbits(bits, count=size).astype(bool)


def begin(pack: Pack, replies: Mapping[str, Replies], inputs: Inputs) -> Search:
    opt, held_out = (cached_part(split_frame(pack, own, replies)) for own in ("opt", "held-out"))
    return Search(opt, held_out, inputs.start, inputs.limits, inputs.settings, inputs.recipes)


def conclude(search: Search, inputs: Inputs, certified: bool) -> Genome:
    """The champion of a search whose generations have run, as a child of the start."""
    for proposal in inputs.proposals:
        search.consider(proposal, PROPOSAL)
    best = search.champion(certified)
    if best.id == MARKET.id:
        return MARKET
    if best.id == inputs.start.id:
        return inputs.start
    categories = {name: genes for name, genes in best.categories.items() if genes != best.default}
    return inputs.start.child(default=best.default, categories=categories, recipes=best.recipes)


def refitted(frame: Frame, inputs: Inputs, certified: bool, mapper: Mapper = map) -> Genome:
    """The same search on every settled event, where nothing is left to veto it."""
    search = Search(
        frame, None, inputs.start, inputs.limits, inputs.settings, inputs.recipes, certified
    )
    for _ in search.generations(mapper):
        pass
    return conclude(search, inputs, certified)
