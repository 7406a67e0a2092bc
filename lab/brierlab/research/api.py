"""``rollout``: price or make a forecaster's rollouts on a pack; ``rollouts``: read them."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from brierlab.core.display import Result, counted, progress_bar, usd
from brierlab.genomes import GenomeLike, load_genome
from brierlab.packs.pack import Pack, PackLike, load_pack
from brierlab.packs.replies import PROVENANCES
from brierlab.research.ask import Researcher
from brierlab.research.batches import BATCH_DISCOUNT
from brierlab.research.budget import OVERRUN
from brierlab.research.cached import CachedAnswers, CostEstimate
from brierlab.research.calls import OverBudget
from brierlab.research.functions import Function
from brierlab.research.jobs import Tally
from brierlab.research.lookup import find_recipe
from brierlab.research.rollouts import Sample
from brierlab.research.settings import research_settings
from brierlab.workspace import Workspace, WorkspaceLike, check_name, open_workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.recipe import Recipe
from brierlab_strategy.records import Snapshot
from brierlab_strategy.rule import NOT_YET

ForecasterLike: TypeAlias = str | Function | Callable[[Snapshot], Any]


class RolloutJob(Result):
    """``left`` prices what is still missing. ``provenance`` counts the rollouts that exist."""

    forecaster: str
    recipe: Recipe
    pack: str
    snapshots: int
    max_usd: float | None
    tally: Tally
    left: CostEstimate
    provenance: dict[str, int]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        tally = self.tally
        return {
            "forecaster": self.forecaster,
            "model": self.recipe.model,
            "pack": self.pack,
            "snapshots": self.snapshots,
            "cached": tally.cached,
            "made": tally.made,
            "failed": tally.failed,
            "unanswered": tally.unanswered,
            "missing": self.left.rollouts,
            "spent_usd": round(tally.spent_usd, 9),
            "unconfirmed_usd": round(tally.unconfirmed_usd, 9),
            "max_usd": self.max_usd,
            "estimate_usd": round(self.left.expected_usd, 9),
            "worst_usd": round(self.left.worst_usd, 9),
            "stopped": str(tally.halted) if tally.halted else None,
            "problems": dict(tally.problems.most_common(10)),
            "provenance": self.provenance,
            "warnings": self.warnings,
        }

    def sentences(self) -> list[str]:
        tally, left = self.tally, self.left
        job = f"{self.forecaster} on {counted(self.snapshots, 'snapshot')} of {self.pack}"
        if self.max_usd is None:
            lines = [f"{job}: {tally.cached:,} cached. Nothing was spent."]
        else:
            lines = [
                f"{job}: {tally.made:,} made, {tally.failed:,} failed, {tally.cached:,} cached. "
                f"Spent {usd(tally.spent_usd)} of {usd(self.max_usd)}."
            ]
            if round(tally.spent_usd, 9) > self.max_usd:
                lines.append(OVERRUN)
        if tally.unconfirmed_usd:
            lines.append(
                f"Calls whose reply never came may add up to {usd(tally.unconfirmed_usd)}, "
                "which was counted against the budget."
            )
        lines += [f"{count:,} × {problem}." for problem, count in tally.problems.most_common(3)]
        if tally.halted:
            lines.append(f"Stopped: {tally.halted}.")
        if left.rollouts:
            how = "Give --max-usd to make them" if self.max_usd is None else "Run again to go on"
            if isinstance(tally.halted, OverBudget):
                how = "Run again with a larger --max-usd"
            lines.append(
                f"The {left.rollouts:,} missing would cost about {usd(left.expected_usd)}, or "
                f"{usd(left.worst_usd)} if every reply ran to its limit. {how}."
            )
        return [*lines, *self.warnings]


def rollout(
    forecaster: ForecasterLike,
    pack: PackLike,
    *,
    max_usd: float | None = None,
    split: str = "all",
    batch: bool = False,
    genome: GenomeLike | None = None,
    name: str | None = None,
    workspace: WorkspaceLike = None,
) -> RolloutJob:
    """Make the rollouts that a pack lacks, for at most ``max_usd``. Without it, only price them.

    ``forecaster`` is a name in ``config/research.toml`` or in ``genome``, or a function of a
    snapshot, which backtests then know by ``name`` (by default its own). Free forecasters run
    with ``max_usd=0``.
    """
    workspace = open_workspace(workspace)
    pack = load_pack(pack, workspace=workspace)
    answers, function = _identify(workspace, pack, forecaster, name, genome)
    name, recipe, rows = answers.name, answers.recipe, pack.rows(split)
    left = answers.price(rows, function)
    tally = Tally(cached=len(rows) - left.rollouts)
    if max_usd is not None:
        functions = {name: function} if function else {}
        with (
            Researcher(workspace, max_usd, functions=functions) as researcher,
            progress_bar(f"Rolling out {name}", left.rollouts) as advance,
        ):
            tally = researcher.fill(answers, rows, batch=batch, advance=advance)
        left = answers.price(rows, function)
    if batch:
        halved = (BATCH_DISCOUNT * cost for cost in (left.expected_usd, left.worst_usd))
        left = CostEstimate(left.rollouts, *halved)
    replies = answers.replies()[rows]
    done = replies["state"] != NOT_YET
    counts = np.bincount(replies["provenance"][done], minlength=4).tolist()
    provenance = dict(zip(PROVENANCES, counts, strict=True))
    warnings = list(answers.contamination_warnings(rows))
    if provenance["unverified"]:
        warnings.append(
            f"Unverified rollouts: {provenance['unverified']:,}. They cannot earn beats_market, "
            "as the forecaster's cutoff is not known to precede them or their evidence came later."
        )
    if name in pack.forecasters:
        warnings.append(
            f"The pack has imported forecasts named {name!r}, which raw:{name} reads instead. "
            "A genome that holds the recipe reads these."
        )
    return RolloutJob(
        name, recipe, pack.name, len(rows), max_usd, tally, left, provenance, warnings
    )


def rollouts(
    forecaster: str,
    pack: PackLike,
    *,
    split: str = "all",
    genome: GenomeLike | None = None,
    workspace: WorkspaceLike = None,
) -> pd.DataFrame:
    """The cached rollouts of a pack, one row for each sample, with its memo and trace."""
    workspace = open_workspace(workspace)
    pack = load_pack(pack, workspace=workspace)
    answers, _ = _identify(workspace, pack, forecaster, None, genome)
    rows = pack.rows(split)
    columns = ["venue", "market_id", "decided_at", "sample", "provenance"]
    return pd.DataFrame(
        [
            (s.venue, s.market_id, s.decided_at, number, made.provenance, *vars(sample).values())
            for s, made in zip(pack.snapshots(rows), answers.rollouts(rows), strict=True)
            if made
            for number, sample in enumerate(made.samples)
        ],
        columns=[*columns, *(field.name for field in fields(Sample))],
    )


def _identify(
    workspace: Workspace,
    pack: Pack,
    forecaster: ForecasterLike,
    name: str | None,
    genome: GenomeLike | None,
) -> tuple[CachedAnswers, Function | None]:
    if isinstance(forecaster, str):
        recipes = {} if genome is None else load_genome(genome, workspace=workspace).genome.recipes
        recipe = recipes.get(forecaster) or find_recipe(workspace, forecaster)
        if recipe is None and forecaster in pack.forecasters:
            raise InputError(
                f"{forecaster!r} was imported with {pack.name!r}, so the lab cannot run it. Bind "
                "it to a recipe or function in config/research.toml."
            )
        return CachedAnswers(workspace, pack, forecaster, recipe), None
    function = forecaster if isinstance(forecaster, Function) else Function(forecaster)
    name = name or getattr(function.call, "__name__", "<unnamed>")
    if name.startswith("<") or name in {*pack.forecasters, *research_settings(workspace).names}:
        raise InputError(f"The function needs a name of its own, not {name!r}. Pass name=...")
    check_name(name, "forecaster")
    return CachedAnswers(workspace, pack, name, function.recipe(name)), function
