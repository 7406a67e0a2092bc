"""The price of a rollout, before any of it is sent."""

from collections.abc import Mapping

from brierlab.research.backends.tariff import Tariff
from brierlab.research.briefs import as_known, evidence_brief, market_brief
from brierlab_strategy.recipe import PERSONAS, Recipe
from brierlab_strategy.records import Snapshot

BYTES_PER_TOKEN = 3.5
TYPICAL_OUTPUT_SHARE = 0.3
BYTES_PER_SOURCE = 4_000
BYTES_PER_EARLIER_REPLY = 2_000
SCHEMA_BYTES = 400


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
