"""Readying a genome to replay on a pack: its recipes, its costs and its forecasters' replies."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from brierlab.core.arrays import Array
from brierlab.packs.pack import Pack
from brierlab.packs.replies import Replies, mean_cost
from brierlab.record.lineup import as_recorded
from brierlab.replay.engine import Ledger, UncachedError, replay
from brierlab.replay.frame import Frame, covered, split_frame
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.genome import Genes, Genome
from brierlab_strategy.limits import Limits
from brierlab_strategy.recipe import Recipe


@dataclass(frozen=True)
class GenomeOnPack:
    """``genome`` has been through `prepare_genome`, as it has when it comes from `on_pack`."""

    workspace: Workspace
    pack: Pack
    genome: Genome

    @cached_property
    def replies(self) -> dict[str, Replies]:
        return find_replies(self.workspace, self.pack, self.genome.forecasters, self.genome.recipes)

    def frame(self, split: str) -> Frame:
        return split_frame(self.pack, split, self.replies)

    def scored_frame(self, split: str) -> Frame:
        """The snapshots of a split that the genome covers."""
        frame = self.frame(split)
        keep = covered(frame, self.genome)
        require_snapshots(self.pack, split, keep)
        return frame if keep.all() else frame.take(keep)

    def replay(self, frame: Frame, limits: Limits | None = None) -> Ledger:
        with self.pricing_misses():
            return replay(frame, self.genome, limits or self.workspace.limits())

    @contextmanager
    def pricing_misses(self) -> Iterator[None]:
        """Turn a cache miss in the block into an error that says what filling it would cost."""
        try:
            yield
        except UncachedError as miss:
            from brierlab.research.cached import CachedAnswers

            recipe = self.genome.recipes.get(miss.forecaster)
            answers = CachedAnswers(self.workspace, self.pack, miss.forecaster, recipe)
            raise answers.miss_error(miss.rows) from None


def on_pack(workspace: Workspace, pack: Pack, genome: Genome, costs: bool = False) -> GenomeOnPack:
    return GenomeOnPack(workspace, pack, prepare_genome(workspace, pack, genome, costs))


def find_replies(
    workspace: Workspace, pack: Pack, names: Iterable[str], recipes: Mapping[str, Recipe]
) -> dict[str, Replies]:
    """Pack-long replies: a pinned recipe's from the cache, else the pack's, else the config's."""
    found = {}
    for name in names:
        if name in pack.forecasters and name not in recipes:
            found[name] = pack.replies(name)
        else:
            from brierlab.research.cached import CachedAnswers

            found[name] = CachedAnswers(workspace, pack, name, recipes.get(name)).replies()
    return found


def prepare_genome(workspace: Workspace, pack: Pack, genome: Genome, costs: bool = False) -> Genome:
    """Pin the recipes that a genome only names, and fill in the rung costs that κ needs from opt.

    With ``costs``, they are filled in even where κ is 0.
    """
    if genome.recipes or any(name not in pack.forecasters for name in genome.forecasters):
        from brierlab.research.lookup import pin_recipes

        pinned = pin_recipes(workspace, genome, skip=pack.forecasters)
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


def require_snapshots(pack: Pack, split: str, keep: Array) -> None:
    if not keep.any():
        why = "none"
        if len(keep):
            why = "none with an answer from every forecaster named"
        if len(keep) and split != "all":
            why += (
                ". Answers from a model trained past the decision are contaminated and stay out "
                "of the splits; --split all scores them"
            )
        raise InputError(
            f"No snapshots to score: the {split} split of {pack.name} has {why}. "
            f"See `brierlab pack audit {pack.name}`."
        )
