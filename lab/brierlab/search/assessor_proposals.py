"""What the assessor may propose. A reply is untrusted, and this schema is all that it can say.

It has no word for a limit, a path, a model or code: only genes, known forecasters and a passage of
a prompt.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from pydantic import Field, model_validator

from brierlab.research.edits import Edit, Text, edited_recipe
from brierlab.search.evolution_nursery import HYPOTHESIS_CHARS, change_text
from brierlab.search.fit import DEFAULT
from brierlab.search.ladders import LadderProblem
from brierlab.search.scopes import Terms
from brierlab.search.tune import Search
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.genome import NUMERIC_GENES, OFF, OPTIONAL_GENES, Genes, Genome
from brierlab_strategy.recipe import Recipe
from brierlab_strategy.schema import Model, parse

# A rung's mean cost is a measurement, so it is not the assessor's to set.
GENES = tuple(gene for gene in NUMERIC_GENES if gene != "mean_cost_usd")
LARGEST_GENE = 100.0


class Gene(Model):
    name: str = Field(json_schema_extra={"enum": list(GENES)})
    value: float | None = Field(ge=-LARGEST_GENE, le=LARGEST_GENE, strict=True)

    @model_validator(mode="after")
    def _off_only_if_optional(self) -> Self:
        if self.value is None and self.name not in OPTIONAL_GENES:
            raise ValueError(f"only {', '.join(OPTIONAL_GENES)} can be switched off")
        return self

    @property
    def text(self) -> str:
        return f"{self.name} = {OFF if self.value is None else format(self.value, 'g')}"


class Passage(Edit):
    forecaster: str


class Proposal(Model):
    hypothesis: Text = Field(min_length=1, max_length=HYPOTHESIS_CHARS)
    category: str | None = None
    ladder: list[str] | None = Field(None, max_length=8)
    genes: list[Gene] = Field([], max_length=len(GENES))
    rewrite: Passage | None = None

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        if (self.rewrite is None) == (self.ladder is None and not self.genes):
            raise ValueError("must either change genes or rewrite a prompt")
        return self

    @property
    def change(self) -> str:
        """In a line, for the ledger."""
        if own := self.rewrite:
            return f"{own.forecaster}, {change_text([own])}"
        ladder = [] if self.ladder is None else [" > ".join(self.ladder) or "no forecaster"]
        genes = [gene.text for gene in self.genes]
        return f"{self.category or 'every category'}: {', '.join([*ladder, *genes])}"


class Proposals(Model):
    proposals: list[Proposal]


def read_proposals(fields: dict[str, Any], most: int) -> Iterator[Proposal | InputError]:
    """Each item of a reply, or why it is refused."""
    items = fields.get("proposals")
    if not isinstance(items, list):
        yield InputError("the reply held no list of proposals")
        return
    for item in items[:most]:
        try:
            yield parse(Proposal, item, "")
        except InputError as error:
            yield error


def edited_genome(proposal: Proposal, search: Search) -> Genome:
    """The incumbent with a proposal's ladder and genes."""
    genome, category = search.incumbent, proposal.category
    _known("category", [] if category is None else [category], search.opt.categories)
    _known("gene", [gene.name for gene in proposal.genes], GENES)
    if proposal.ladder is not None:
        _known("forecaster", proposal.ladder, search.opt.forecasters)
        if len(set(proposal.ladder)) < len(proposal.ladder):
            raise InputError("a forecaster is on the ladder twice")
        genome = _with_ladder(search, category, proposal.ladder)
    prefix = "" if category is None else f"{category}."
    genome = genome.with_genes({prefix + gene.name: gene.value for gene in proposal.genes})
    if all(genome.genes(name) == search.incumbent.genes(name) for name in search.opt.categories):
        raise InputError("it changes nothing")
    return genome.model_copy(update={"parent": search.incumbent.id})


def rewritten_recipe(workspace: Workspace, passage: Passage, search: Search) -> Recipe:
    _known("recipe", [passage.forecaster], list(search.recipes))
    return edited_recipe(workspace, search.recipes[passage.forecaster], [passage])


def _with_ladder(search: Search, category: str | None, names: Sequence[str]) -> Genome:
    """Weights and sizing come from the reference fit, as they do for the search's own ladders.

    The exit, band and horizon stay as they are.
    """
    old, ladder = search.incumbent, [search.opt.forecasters.index(name) for name in names]
    group = category if category in search.groups else DEFAULT

    def sized(problem: LadderProblem, before: Genes) -> Genes:
        terms = Terms.of(before) if before.trades else problem.terms
        return problem.score(terms.on(problem.genes(ladder, [0.0] * len(ladder)))).genes

    fitted = {
        name: sized(problem, old.genes(category or name))
        for name, problem in search.problems.items()
        if category is None or name == group
    }
    if category is not None and group in fitted:
        fitted = {category: fitted[group]}
    default = fitted.pop(DEFAULT, old.default)
    recipes = {**old.recipes, **search.recipes}
    return old.child(default=default, categories={**old.categories, **fitted}, recipes=recipes)


def _known(kind: str, names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"{name[:40]!r} is no {kind} that it may name")
