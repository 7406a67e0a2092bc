"""The price of a job, before any of it is sent."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING

from brierlab.core.arrays import Array
from brierlab.research.backends.calls import Misconfigured
from brierlab.research.backends.tariff import Tariff
from brierlab.research.briefs import as_known, evidence_brief, market_brief
from brierlab.research.functions import Function
from brierlab.research.prompts import prompt_texts
from brierlab.research.settings import ResearchSettings
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.recipe import PERSONAS, Recipe
from brierlab_strategy.records import Snapshot

if TYPE_CHECKING:
    from brierlab.packs.pack import Pack

PRICED_SNAPSHOTS = 100
MEASURED_AFTER = 5
BYTES_PER_TOKEN = 3.5
TYPICAL_OUTPUT_SHARE = 0.3
BYTES_PER_SOURCE = 4_000
BYTES_PER_EARLIER_REPLY = 2_000
SCHEMA_BYTES = 400


@dataclass(frozen=True)
class CostEstimate:
    """``worst_usd`` is about what the job would cost if every reply ran to its token limit."""

    rollouts: int
    calls: int
    expected_usd: float
    worst_usd: float


def estimate(
    workspace: Workspace,
    settings: ResearchSettings,
    pack: "Pack",
    recipe: Recipe,
    rows: Array,
    paid_usd: Array,
    function: Function | None,
) -> CostEstimate:
    """Prices a spread of ``rows``; by what the recipe's rollouts have cost, once it has a few."""
    if not len(rows):
        return CostEstimate(0, 0, 0.0, 0.0)
    if recipe.stage == "function":
        expected = worst = function.max_cost_usd if function else 0.0
    else:
        tariff, texts = settings.tariff(recipe.backend), prompt_texts(workspace, recipe)
        spread = rows[:: max(1, len(rows) // PRICED_SNAPSHOTS)]
        try:
            costs = [rollout_usd(tariff, recipe, texts, s) for s in pack.snapshots(spread)]
        except Misconfigured as problem:
            raise InputError(f"Cannot price this job: {problem}.") from None
        expected, worst = (fmean(column) for column in zip(*costs, strict=True))
    if len(paid_usd) >= MEASURED_AFTER:
        expected = float(paid_usd.mean())
    elif len(paid_usd):  # too few to lower the estimate, but enough to warn
        expected = max(expected, float(paid_usd.mean()))
    count = len(rows)
    calls = count * recipe.samples * len(_calls(recipe))
    return CostEstimate(count, calls, count * expected, count * max(worst, expected))


def rollout_usd(
    tariff: Tariff, recipe: Recipe, texts: Mapping[str, str], snapshot: Snapshot
) -> tuple[float, float]:
    """The typical and the worst cost of one rollout, web search aside."""
    data = len(market_brief(snapshot, recipe.show_price).encode()) + SCHEMA_BYTES
    if recipe.reads_evidence:
        data += len(evidence_brief(as_known(snapshot).evidence, comments=True).encode())
        data += BYTES_PER_SOURCE * len(recipe.sources)
    typical = worst = 0.0
    for prompts, earlier in _calls(recipe):
        size = data + sum(len(texts[name].encode()) for name in ("guard", *prompts))
        size += earlier * BYTES_PER_EARLIER_REPLY
        tokens = int(size / BYTES_PER_TOKEN), int(recipe.max_tokens * TYPICAL_OUTPUT_SHARE)
        typical += tariff.cost_usd(recipe.model, *tokens)
        worst += tariff.worst_of_size(recipe.model, size, recipe.max_tokens)
    return typical * recipe.samples, worst * recipe.samples


def _calls(recipe: Recipe) -> list[tuple[tuple[str, ...], int]]:
    """Each call's prompts, and how many earlier replies it reads."""
    if recipe.stage == "deep":
        rounds = [(("research",), earlier) for earlier in range(recipe.rounds)]
        return [*rounds, (("decision", "playbook"), recipe.rounds)]
    if recipe.stage == "council":
        return [*(((name,), 0) for name in PERSONAS), (("critic", "playbook"), len(PERSONAS))]
    return [((recipe.stage,), 0)]
