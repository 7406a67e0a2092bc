"""Genomes: a default set of genes, and one for each category that differs."""

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, create_model, field_validator, model_serializer, model_validator

from brierlab_strategy.errors import InputError, did_you_mean
from brierlab_strategy.features import FEATURES
from brierlab_strategy.recipe import Recipe
from brierlab_strategy.rule import Blend, Scope, Sizing, Step
from brierlab_strategy.schema import Model, digest, parse

# The genes that turn offers into orders, of which a replay can try many at once.
SIZING_GENES = Sizing._fields
# These are off unless set. A category that goes without one of the default's says so in words.
OPTIONAL_GENES, OFF = ("exit_edge", "min_price", "max_price", "max_days"), "off"


# The free first rung: a log-odds shift of the price, with a weight for each price feature.
if TYPE_CHECKING:
    Stat = Model
else:
    Stat = create_model("Stat", __base__=Model, **dict.fromkeys(FEATURES, (float, 0.0)))


class Rung(Model):
    """One forecaster on a ladder: when to buy its answer and how far to trust it."""

    forecaster: str = Field(min_length=1)
    escalate_gap: float = Field(0.0, ge=0, le=1)
    weight: float = Field(0.5, ge=-10, le=10)
    keep: float = Field(1.0, ge=-10, le=10)
    squash: float | None = Field(None, gt=0)
    junk_gap: float | None = Field(None, gt=0)
    offset: float = 0.0
    stretch: float = 1.0
    mean_cost_usd: float | None = Field(None, ge=0)
    reach: float = Field(0.5, ge=0)

    def step(self, column: int) -> Step:
        return Step(
            column, self.escalate_gap, self.weight, self.keep, self.squash or math.inf,
            self.junk_gap or math.inf, self.offset, self.stretch, self.mean_cost_usd or 0.0,
            self.reach,
        )  # fmt: skip


def _optional(**bounds: Any) -> Any:
    return Field(None, exclude_if=lambda value: value is None, **bounds)


class Genes(Model):
    """How one category forecasts and bets."""

    min_edge: float = Field(0.04, ge=0, le=1)
    kelly: float = Field(0.25, ge=0, le=1)
    cost_multiple: float = Field(0.0, ge=0)
    exit_edge: float | None = _optional(ge=-1, le=1)
    min_price: float | None = _optional(ge=0, le=1)
    max_price: float | None = _optional(gt=0, le=1)
    max_days: float | None = _optional(gt=0)
    blend: Literal["logit", "last"] = "logit"
    stat: Stat = Stat()
    ladder: tuple[Rung, ...] = Field((), max_length=8)

    @field_validator(*OPTIONAL_GENES, mode="before")
    @classmethod
    def _read_off(cls, value: Any) -> Any:
        if value is True:
            raise ValueError(f'give a number, or "{OFF}"')
        return None if value is False or value == OFF else value

    @model_validator(mode="after")
    def _prices_in_order(self) -> Self:
        if (scope := self.scope()).min_price > scope.max_price:
            raise ValueError("min_price is above max_price; swap them")
        return self

    @model_validator(mode="after")
    def _each_forecaster_once(self) -> Self:
        if len({rung.forecaster for rung in self.ladder}) < len(self.ladder):
            raise ValueError("a forecaster is on the ladder twice; remove one of its rungs")
        return self

    @property
    def trades(self) -> bool:
        return self.kelly > 0 and (bool(self.ladder) or self.stat != Stat())

    def terms(self) -> Blend:
        weights = tuple(getattr(self.stat, name) for name in FEATURES)
        return Blend(weights, any(weights), self.cost_multiple, self.blend == "last")

    def scope(self) -> Scope:
        dearest = 1.0 if self.max_price is None else self.max_price
        sells = self.exit_edge is not None
        return Scope(self.min_price or 0.0, dearest, self.max_days or math.inf, sells)

    def sizing(self) -> Sizing:
        exit_edge = math.inf if self.exit_edge is None else self.exit_edge
        return Sizing(self.min_edge, self.kelly, exit_edge)


class Genome(Model):
    """A whole strategy. A category's table needs only the genes that differ from the default."""

    parent: str | None = None
    note: str = ""
    default: Genes = Genes()
    categories: dict[str, Genes] = {}
    recipes: dict[str, Recipe] = {}

    @model_validator(mode="before")
    @classmethod
    def _inherit_default(cls, data: Any) -> Any:
        if not isinstance(data, dict) or not isinstance(data.get("categories"), dict):
            return data
        default = data.get("default", {})
        if not isinstance(default, dict | Genes):
            return data
        categories = {
            name: {**dict(default), **genes} if isinstance(genes, dict) else genes
            for name, genes in data["categories"].items()
        }
        return {**data, "categories": categories}

    @model_serializer(mode="wrap")
    def _write_off(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        data = dump(self)
        for gene in OPTIONAL_GENES:
            if gene in data.get("default", ()):
                for genes in data.get("categories", {}).values():
                    genes.setdefault(gene, OFF)
        return data

    @property
    def id(self) -> str:
        """A hash of everything that shapes a decision, so not of the parent or the note."""
        return digest(self.model_dump(exclude={"parent", "note"}, exclude_defaults=True))[:12]

    @property
    def trades(self) -> bool:
        return any(genes.trades for genes in self.tables)

    @property
    def tables(self) -> tuple[Genes, ...]:
        return self.default, *self.categories.values()

    @property
    def forecasters(self) -> tuple[str, ...]:
        return tuple(sorted({rung.forecaster for genes in self.tables for rung in genes.ladder}))

    def mapped(self, change: Callable[[Genes], Genes]) -> Self:
        """This genome with every table changed."""
        categories = {name: change(genes) for name, genes in self.categories.items()}
        return self.model_copy(update={"default": change(self.default), "categories": categories})

    def genes(self, category: str) -> Genes:
        return self.categories.get(category, self.default)

    def child(self, **changes: Any) -> Genome:
        """A genome descended from this one, holding only the recipes that its ladders name."""
        child = Genome(**{**dict(self), "parent": self.id, "note": "", **changes})
        used = {name: child.recipes[name] for name in child.forecasters if name in child.recipes}
        return Genome(**{**dict(child), "recipes": used})

    def with_genes(self, values: Mapping[str, float | str | None]) -> Genome:
        """A child with genes set: ``min_edge`` in every category, ``sports.min_edge`` in one.

        A rung's gene is set on every rung of the ladder. None or ``"off"`` unsets an optional one.
        """
        default = _spelled_out(self.default)
        categories = {name: _spelled_out(genes) for name, genes in self.categories.items()}
        for name, value in sorted(values.items(), key=lambda item: bool(split_gene(item[0])[0])):
            category, gene = split_gene(name)
            if category is None:
                tables = [default, *categories.values()]
            else:
                tables = [categories.setdefault(category, deepcopy(default))]
            for genes in tables:
                for table in (genes, genes["stat"], *genes["ladder"]):
                    if gene in table:
                        table[gene] = (
                            value if isinstance(value, str | bool | None) else float(value)
                        )
        data = {"default": default, "categories": categories}
        changed = parse(Genome, data, "genes")
        return self.child(default=changed.default, categories=changed.categories)


def _spelled_out(genes: Genes) -> dict[str, Any]:
    return dict.fromkeys(OPTIONAL_GENES) | genes.model_dump()


NUMERIC_GENES = tuple(
    name
    for table in (Genes, Stat, Rung)
    for name in table.model_fields
    if name not in {"blend", "stat", "ladder", "forecaster"}
)
for _name, _feature in FEATURES.items():
    if _name in Genes.model_fields | Rung.model_fields or not 0 < _feature.prior_chance < 1:
        raise TypeError(f"The feature {_name} needs a name that no gene has, and a prior chance.")
IDLE = Genes(kelly=0.0)
MARKET = Genome(default=IDLE, note="Takes the price as its forecast and never bets.")


def split_gene(name: str) -> tuple[str | None, str]:
    """``sports.min_edge`` as its category, if any, and its gene. A file's table names may stay."""
    *tables, gene = name.split(".")
    if gene not in NUMERIC_GENES:
        raise InputError(
            f"Unknown gene {gene!r}.{did_you_mean(gene, NUMERIC_GENES)} "
            f"The genes are {', '.join(NUMERIC_GENES)}."
        )
    if "default" in tables:
        raise InputError(f"Write {gene} for every category, or CATEGORY.{gene} for one.")
    return ".".join(t for t in tables if t not in ("categories", "stat", "ladder")) or None, gene


def raw(forecaster: str, recipe: Recipe | None = None) -> Genome:
    """Always buys one forecaster and takes its probability unblended."""
    genes = Genes(blend="last", ladder=(Rung(forecaster=forecaster),))
    recipes = {} if recipe is None else {forecaster: recipe}
    return Genome(default=genes, recipes=recipes, note=f"raw:{forecaster}")
