"""Readying a genome to replay on a pack: its recipes, its costs and its forecasters' replies."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from brierlab.core.arrays import Array
from brierlab.core.display import counted
from brierlab.packs.pack import Pack
from brierlab.packs.replies import CONTAMINATED, Replies, mean_cost
from brierlab.packs.splits import SPLITS
from brierlab.record.lineup import as_recorded, with_live_recipes
from brierlab.replay.engine import Ledger, UncachedError, forecast, genes_by_category, replay
from brierlab.replay.frame import Frame, covered, frame_of, on_ladders, split_frame
from brierlab.research.gaps import Gap
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.genome import Genes, Genome
from brierlab_strategy.limits import Limits
from brierlab_strategy.recipe import Recipe
from brierlab_strategy.rule import NEVER_ASKED, NOT_YET
from brierlab_strategy.schema import digest
lazy from brierlab.research.cached import CachedAnswers


@dataclass(frozen=True)
class GenomeOnPack:
    """``genome`` has been through `prepare_genome`, as it has when it comes from `on_pack`."""

    workspace: Workspace
    pack: Pack
    genome: Genome

    @cached_property
    def replies(self) -> dict[str, Replies]:
        """A rollout that was cut off under a lower ``max_tokens`` stands until it is made again."""
        found = find_replies(
            self.workspace, self.pack, self.genome.forecasters, self.genome.recipes
        )
        for name, cut_off in self._cut_off.items():
            found[name] = np.where(cut_off["state"] == NOT_YET, found[name], cut_off)
        return found

    @cached_property
    def _answers(self) -> dict[str, CachedAnswers]:
        return _from_cache(self.workspace, self.pack, self.genome.forecasters, self.genome.recipes)

    @cached_property
    def _cut_off(self) -> dict[str, Replies]:
        return {name: answers.cut_off() for name, answers in self._answers.items()}

    def frame(self, split: str) -> Frame:
        return split_frame(self.pack, split, self.replies)

    def cached(self, frame: Frame, miss: UncachedError | None = None) -> Array:
        """The snapshots that can be replayed offline, or the error that prices them if none can.

        Keeping just those on which the ladder happens to stop early would choose them by its
        answers. So they are all those that have its first few rungs, where that is enough for
        every one. Given the ``miss`` of a variant of the genome, they have every rung.
        """
        waiting = np.zeros(frame.replies.shape, bool)
        for name, answers in self._answers.items():
            absent = answers.sampled()["state"] == NOT_YET
            absent &= self._cut_off[name]["state"] == NOT_YET
            waiting[:, frame.forecasters.index(name)] = absent[frame.rows]
        keep = np.ones(len(frame), bool)
        if not waiting.any():
            return keep
        genes, caps = genes_by_category(frame, self.genome), self.workspace.limits().caps()
        tallest = max(len(own.ladder) for own in genes)
        for rungs in range(tallest if miss else 0, tallest + 1):
            keep = np.asarray(~(waiting & on_ladders(frame, self.genome, rungs)).any(axis=1))
            try:
                forecast(frame.take(keep), genes, caps)
                break
            except UncachedError as error:
                miss = error
        recipes = np.isin(frame.forecasters, list(self._answers))
        if miss and not (on_ladders(frame, self.genome) & recipes & ~waiting)[keep].any():
            with self.pricing_misses():
                raise miss
        return keep

    def scored_frame(self, split: str) -> Frame:
        """The snapshots of a split that the genome covers, and has the rollouts for."""
        return self.scored(split)[0]

    def scored(self, split: str, miss: UncachedError | None = None) -> tuple[Frame, int]:
        """Also how many snapshots were left out for want of a rollout."""
        frame = self.frame(split)
        cached = self.cached(frame, miss)
        keep = covered(frame, self.genome) & cached
        require_snapshots(self.pack, split, keep, [self])
        return frame if keep.all() else frame.take(keep), int((~cached).sum())

    def gaps(self, split: str, uncached: int) -> list[Gap]:
        """The recipes that are why ``uncached`` snapshots were left out, or that were cut off."""
        if not self._answers:
            return []
        frame, found = self.frame(split), []
        listed = on_ladders(frame, self.genome)
        for name, answers in self._answers.items():
            rows, used = frame.rows[listed[:, frame.forecasters.index(name)]], answers.sampled()
            cut_off = int((self._cut_off[name]["state"][rows] != NOT_YET).sum())
            if cut_off or (uncached and (used["state"][rows] == NOT_YET).any()):
                found.append(answers.gap(rows, used, cut_off, split))
        return found

    def look_id(self, split: str) -> str:
        """What a look at the split is known by. With more of transfer cached, it is another."""
        if not self._answers:
            return self.genome.id
        frame, whole = self.frame("transfer"), self.frame(split)
        scored = np.isin(frame.rows, whole.rows[self.cached(whole)])
        recut = [int((own["state"][frame.rows] != NOT_YET).sum()) for own in self._cut_off.values()]
        if scored.all() and not any(recut):
            return self.genome.id
        return digest([self.genome.id, frame.rows[scored].tolist(), recut])[:12]

    def replay(self, frame: Frame, limits: Limits | None = None) -> Ledger:
        with self.pricing_misses():
            return replay(frame, self.genome, limits or self.workspace.limits())

    @contextmanager
    def pricing_misses(self) -> Iterator[None]:
        """Turn a cache miss in the block into an error that says what filling it would cost."""
        try:
            yield
        except UncachedError as miss:
            raise self._answers[miss.forecaster].miss_error(miss.rows) from None


def on_pack(workspace: Workspace, pack: Pack, genome: Genome, costs: bool = False) -> GenomeOnPack:
    return GenomeOnPack(workspace, pack, prepare_genome(workspace, pack, genome, costs))


def find_replies(
    workspace: Workspace, pack: Pack, names: Iterable[str], recipes: Mapping[str, Recipe]
) -> dict[str, Replies]:
    """Pack-long replies: a pinned recipe's from the cache, else the pack's, else the config's."""
    names = list(names)
    cached = _from_cache(workspace, pack, names, recipes)
    return {n: cached[n].replies() if n in cached else pack.replies(n) for n in names}


def _from_cache(
    workspace: Workspace, pack: Pack, names: Iterable[str], recipes: Mapping[str, Recipe]
) -> dict[str, CachedAnswers]:
    if not (run := [name for name in names if name in recipes or name not in pack.forecasters]):
        return {}
    return {name: CachedAnswers(workspace, pack, name, recipes.get(name)) for name in run}


def prepare_genome(workspace: Workspace, pack: Pack, genome: Genome, costs: bool = False) -> Genome:
    """Pin the recipes that a genome only names, and fill in the rung costs that κ needs from opt.

    With ``costs``, they are filled in even where κ is 0.
    """
    if genome.recipes or any(name not in pack.forecasters for name in genome.forecasters):
        pinned = with_live_recipes(workspace, genome, skip=pack.forecasters)
        genome = as_recorded(workspace, pack.name, pinned)

    def costed(genes: Genes) -> Genes:
        missing = [rung.forecaster for rung in genes.ladder if rung.mean_cost_usd is None]
        if not missing or not (costs or genes.cost_multiple > 0):
            return genes
        replies, opt = find_replies(workspace, pack, missing, genome.recipes), pack.rows("opt")
        ladder = tuple(
            rung.model_copy(update={"mean_cost_usd": mean_cost(replies[rung.forecaster][opt])})
            if rung.mean_cost_usd is None
            else rung
            for rung in genes.ladder
        )
        return genes.model_copy(update={"ladder": ladder})

    return genome.mapped(costed)


def require_snapshots(
    pack: Pack, split: str, keep: Array, genomes: Sequence[GenomeOnPack] = ()
) -> None:
    """``keep`` marks the snapshots of the split that all of ``genomes`` cover."""
    if not keep.any():
        why = _why_uncovered(pack, split, genomes) if len(keep) else _why_empty(pack, split)
        raise InputError(f"{why}. See `brierlab pack audit {pack.name}`.")


def _why_empty(pack: Pack, split: str) -> str:
    if not len(pack.rows("all")):
        return f"No market of {pack.name} has resolved, so there are no snapshots to score"
    return f"The {split} split of {pack.name} has no snapshots; {_scored_with('all')}"


def _why_uncovered(pack: Pack, split: str, genomes: Sequence[GenomeOnPack]) -> str:
    cached = np.logical_and.reduce([own.cached(own.frame(split)) for own in genomes])
    if genomes and not np.all(cached):
        gaps = " ".join(gap.sentence() for own in genomes for gap in own.gaps(split, 1))
        return f"No snapshot in the {split} split of {pack.name} has every rollout. {gaps[:-1]}"
    bare = [own for own in genomes if not covered(own.frame(split), own.genome).any()]
    if absent := {name: replies for own in bare for name, replies in own.replies.items()}:
        return ". ".join(_why_absent(pack, split, *own) for own in absent.items())
    as_asked = [covered(frame_of(pack, pack.rows(split), g.replies), g.genome) for g in genomes]
    needed = [own for own in genomes if not covered(own.frame(split), own.genome).all()]
    names = " and ".join(dict.fromkeys(name for own in needed for name in own.replies))
    lead = f"In the {split} split of {pack.name}, {names} share"
    if np.logical_and.reduce(as_asked).any():
        return f"{lead} only snapshots with a contaminated answer, {_contamination()}"
    return f"{lead} no snapshot; `brierlab arena --by brier` ranks each on those that it answered"


def _why_absent(pack: Pack, split: str, name: str, replies: Replies) -> str:
    """One sentence, with its remedy, since the arena quotes no more."""
    asked = replies["state"] != NEVER_ASKED
    where = f"the {split} split of {pack.name}"
    if asked[pack.rows(split)].any():
        return f"Every answer of {name} in {where} is contaminated, {_contamination()}"
    resolved = int(asked[pack.rows("all")].sum())
    if not resolved:
        return f"{name} was never asked about a market of {pack.name} that has resolved"
    usable = asked & (replies["provenance"] != CONTAMINATED)
    counts = {own: int(asked[pack.rows(own)].sum()) for own in SPLITS}
    counts["no split"] = resolved - sum(counts.values())
    places = [f"{counted(count, 'snapshot')} in {own}" for own, count in counts.items() if count]
    instead = next((own for own in SPLITS if usable[pack.rows(own)].any()), "all")
    return (
        f"{name} was never asked in {where}, only about {', '.join(places)}; "
        f"{_scored_with(instead)}"
    )


def _contamination() -> str:
    return (
        f"meaning that it may have seen the outcome; to score those anyway, {_scored_with('all')}"
    )


def _scored_with(split: str) -> str:
    # The commands are named because sweep and frontier, which also say this, have no --split.
    look = ", which counts as a look at transfer" * (split not in ("opt", "held-out"))
    return f"use --split {split} with backtest, compare or arena{look}"
