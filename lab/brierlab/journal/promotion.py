"""A genome as the ``lab`` stream freezes it, so that editing its file changes nothing live."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from brierlab_strategy.schema import digest
lazy from brierlab.genomes import NamedGenome
lazy from brierlab_strategy.genome import Genome
lazy from brierlab_strategy.recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class Promotion:
    """``basis`` is first, verdict, forced or challenger.

    ``recipes`` holds what the ladder's names meant in ``config/`` at the time, prompts pinned.
    A challenger with ``replaces`` is on trial against that champion, and runs only beside it.
    A champion that earned its place has the ``lineage`` of the one before it.
    """

    id: str
    name: str
    at: datetime
    genome: dict[str, Any]
    recipes: dict[str, Any]
    basis: str
    reason: str = ""
    replaces: str | None = None
    pack: str | None = None
    lineage: str = ""

    @property
    def line(self) -> str:
        """What its real-money evidence is kept under."""
        return self.lineage or self.id

    @property
    def is_retirement(self) -> bool:
        """Whether the evidence, and not the operator, chose to stop betting."""
        return self.basis == "verdict" and not self.named().genome.trades

    def named(self) -> NamedGenome:
        from brierlab.genomes import NamedGenome, parse_genome

        return NamedGenome(self.name, parse_genome(self.genome, f"The promotion of {self.name}"))

    def pinned(self) -> Genome:
        """The genome holding the recipes that it runs with."""
        return replace(self, genome={**self.genome, "recipes": self.recipes}).named().genome


def stored_recipe(recipe: Recipe) -> dict[str, Any]:
    return recipe.model_dump(mode="json", exclude_defaults=True)


def recipe_version(recipe: Recipe | dict[str, Any]) -> str:
    return digest(recipe if isinstance(recipe, dict) else stored_recipe(recipe))[:6]
