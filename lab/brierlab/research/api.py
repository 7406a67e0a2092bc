"""``rollout``: price or make a forecaster's rollouts on a pack; ``rollouts``: read them."""

import sys
from collections.abc import Callable
from dataclasses import asdict, fields
from typing import Any

import numpy as np
import pandas as pd

from brierlab.core.arrays import Array
from brierlab.core.display import Result, counted, progress_bar, usd
from brierlab.genomes import GenomeLike, load_genome
from brierlab.packs.pack import Pack, PackLike, load_pack
from brierlab.packs.replies import PROVENANCES
from brierlab.research.abstaining import AbstentionScore
from brierlab.research.abstentions import abstentions
from brierlab.research.ask import Researcher
from brierlab.research.batches import BATCH_DISCOUNT
from brierlab.research.budget import OVERRUN
from brierlab.research.cached import CachedAnswers, CostEstimate
from brierlab.research.calls import OverBudget
from brierlab.research.functions import Function
from brierlab.research.jobs import Tally
from brierlab.research.lookup import find_recipe
from brierlab.research.outlook import Outlook, outlook
from brierlab.research.rollouts import Sample
from brierlab.research.sampling import in_category, in_order
from brierlab.research.settings import research_settings
from brierlab.workspace import Workspace, WorkspaceLike, check_name, open_workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.recipe import Recipe
from brierlab_strategy.records import Snapshot
from brierlab_strategy.rule import NOT_YET

type ForecasterLike = str | Function | Callable[[Snapshot], Any]


class RolloutJob(Result):
    """``left`` prices what is still missing. ``provenance`` counts the rollouts that exist.

    ``skipped`` snapshots would be contaminated. ``outlook`` is as it stood before the job.
    """

    forecaster: str
    recipe: Recipe
    pack: str
    snapshots: int
    max_usd: float | None
    tally: Tally
    left: CostEstimate
    provenance: dict[str, int]
    warnings: list[str]
    skipped: int
    outlook: Outlook
    abstaining: AbstentionScore  # of all that are cached; transfer's are counted but not scored
    with_evidence: int | None  # of all that are cached, for a recipe that reads any

    @property
    def failed(self) -> bool:
        """Stopped with nothing made, and not for want of budget."""
        halted = self.tally.halted
        return bool(halted and not isinstance(halted, OverBudget) and not self.tally.made)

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
            "abstained": tally.abstained,
            "abstaining": asdict(self.abstaining),
            "with_evidence": self.with_evidence,
            "unanswered": tally.unanswered,
            "missing": self.left.rollouts,
            "skipped": self.skipped,
            "spent_usd": round(tally.spent_usd, 9),
            "unconfirmed_usd": round(tally.unconfirmed_usd, 9),
            "max_usd": self.max_usd,
            "estimate_usd": round(self.left.expected_usd, 9),
            "worst_usd": round(self.left.worst_usd, 9),
            "stopped": str(tally.halted) if tally.halted else None,
            "problems": dict(tally.problems.most_common(10)),
            "provenance": self.provenance,
            "outlook": asdict(self.outlook),
            "warnings": self.warnings,
        }

    def sentences(self) -> list[str]:
        tally, left = self.tally, self.left
        job = f"{self.forecaster} on {counted(self.snapshots, 'snapshot')} of {self.pack}"
        if self.max_usd is None:
            lines = [f"{job}: {tally.cached:,} cached. Nothing was spent."]
        else:
            abstained = f"{tally.abstained:,} abstained, " * bool(tally.abstained)
            lines = [
                f"{job}: {tally.made:,} made, {abstained}{tally.failed:,} failed, "
                f"{tally.cached:,} cached. Spent {usd(tally.spent_usd)} of {usd(self.max_usd)}."
            ]
            if round(tally.spent_usd, 9) > self.max_usd:
                lines.append(OVERRUN)
        if self.with_evidence is not None and (done := sum(self.provenance.values())):
            lines.append(
                f"It had evidence to read on {self.with_evidence:,} of {counted(done, 'snapshot')}."
                + " So it forecast from the questions alone; check the recipe's sources."
                * (not self.with_evidence)
            )
        if self.abstaining.abstained:
            lines.append(self.abstaining.sentence(self.forecaster))
        if tally.unconfirmed_usd:
            lines.append(
                f"Calls whose reply never came may add up to {usd(tally.unconfirmed_usd)}, "
                "which was counted against the budget."
            )
        lines += [f"{count:,} × {problem}." for problem, count in tally.problems.most_common(3)]
        if tally.halted:
            lines.append(f"Stopped: {tally.halted}.")
        if left.rollouts:
            budget = "--max-usd" if left.worst_usd else "--max-usd 0"
            how = f"Give {budget} to make them" if self.max_usd is None else "Run again to go on"
            if isinstance(tally.halted, OverBudget):
                how = "Run again with a larger --max-usd"
            cost = "nothing"
            if left.worst_usd:
                cost = (
                    f"about {usd(left.expected_usd)}, or {usd(left.worst_usd)} if every reply ran "
                    "to its limit"
                )
            lines.append(f"The {left.rollouts:,} missing would cost {cost}. {how}.")
        if self.max_usd is None and left.rollouts:
            lines += self.outlook.sentences()
        elif left.rollouts and tally.made + tally.cached:
            lines.append(
                "What is cached is a fair sample of events: backtest, leaderboard and optimize "
                "use it as it is."
            )
        if self.skipped == self.snapshots > 0:
            lines = [f"{job}: all would be contaminated, so nothing was spent."]
        return [*lines, *self.warnings]


def rollout(
    forecaster: ForecasterLike,
    pack: PackLike,
    *,
    max_usd: float | None = None,
    split: str = "all",
    sample: int | None = None,
    category: str | None = None,
    batch: bool = False,
    genome: GenomeLike | None = None,
    name: str | None = None,
    workspace: WorkspaceLike = None,
) -> RolloutJob:
    """Make the rollouts that a pack lacks, for at most ``max_usd``. Without it, only price them.

    ``forecaster`` is a name in ``config/research.toml`` or in ``genome``, or a function of a
    snapshot, which backtests then know by ``name`` (by default its own). Free forecasters run
    with ``max_usd=0``.

    Events are taken in one fixed random order, so a job that stops early leaves a fair sample.
    ``sample`` keeps that many snapshots from the head of the order, after ``split`` and
    ``category``. Nothing contaminated is bought.
    """
    workspace = open_workspace(workspace)
    pack = load_pack(pack, workspace=workspace)
    answers, function = _identify(workspace, pack, forecaster, name, genome)
    name, recipe = answers.name, answers.recipe
    asked, rows = _job_rows(answers, split, category, sample)

    def price() -> CostEstimate:
        job, rate = answers.price(rows, function), BATCH_DISCOUNT if batch else 1.0
        return CostEstimate(job.rollouts, rate * job.expected_usd, rate * job.worst_usd)

    left, skipped = price(), answers.skipped(asked)
    tally = Tally(cached=len(rows) - left.rollouts - answers.skipped(rows))
    if max_usd is None:
        ahead = outlook(answers, rows, left, None)
    else:
        functions = {name: function} if function else {}
        with Researcher(workspace, max_usd, functions=functions) as researcher:
            ahead = outlook(answers, rows, left, max_usd)
            if left.expected_usd:
                print(*ahead.sentences(), sep="\n", file=sys.stderr)
            with progress_bar(f"Rolling out {name}", left.rollouts) as advance:
                tally = researcher.fill(answers, rows, batch=batch, advance=advance)
        left = price()
    replies = answers.replies()[rows]
    done = replies["state"] != NOT_YET
    counts = np.bincount(replies["provenance"][done], minlength=4).tolist()
    provenance: dict[str, int] = dict(zip(PROVENANCES, counts, strict=True))
    warnings = list(answers.contamination_warnings(asked))
    if provenance["contaminated"]:
        warnings.append(
            f"Cached but contaminated: {provenance['contaminated']:,}. {recipe.model} was trained "
            "past those decisions, so they count only in --split all."
        )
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
        name, recipe, pack.name, len(rows), max_usd, tally, left, provenance, warnings, skipped,
        ahead, abstentions(answers, rows, unscored=pack.rows("transfer"))[1],
        answers.with_evidence(rows) if recipe.reads_evidence else None,
    )  # fmt: skip


def _job_rows(
    answers: CachedAnswers, split: str, category: str | None, sample: int | None
) -> tuple[Array, Array]:
    """The rows that were asked for, and the job's own in the order that they are bought."""
    if sample is not None and (
        isinstance(sample, bool) or not isinstance(sample, int | np.integer) or sample < 1
    ):
        raise InputError(f"sample: give a whole number of snapshots, 1 or more, not {sample!r}.")
    pack, rows = answers.pack, answers.pack.rows(split)
    rows = in_order(pack, rows if category is None else in_category(pack, rows, category))
    clean = rows[~answers.trained_past(rows)]
    return rows, clean[:sample] if sample and len(clean) else rows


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
