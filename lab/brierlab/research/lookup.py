"""The offline backend: forecasters by name, and their answers from the cache alone."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from brierlab.core.display import counted, usd
from brierlab.packs.cutoffs import Cutoff, load_cutoffs
from brierlab.packs.replies import REPLY, Replies, no_replies
from brierlab.research.briefs import recipe_key
from brierlab.research.cache import Cache, cache_path
from brierlab.research.estimate import CostEstimate, estimate
from brierlab.research.functions import Function, import_function
from brierlab.research.matching import match_rows
from brierlab.research.prompts import pin_prompts
from brierlab.research.rollouts import Rollout, assemble, provenance_codes, stored_samples
from brierlab.research.settings import FunctionSettings, ResearchSettings, research_settings
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.genome import Genome
from brierlab_strategy.recipe import Recipe
from brierlab_strategy.rule import ANSWERED, FAILED, NOT_YET
from brierlab_strategy.schema import did_you_mean, parse

if TYPE_CHECKING:
    from brierlab.packs.pack import Pack


def bound_function(workspace: Workspace, settings: ResearchSettings, name: str) -> Function | None:
    """The function that config gives this name, if it does."""
    target = settings.bindings.get(name, name)
    if target in settings.functions:
        return import_function(workspace, settings.functions[target])
    if name in settings.bindings and ":" in target:
        place = f"config/research.toml: bindings.{name}"
        return import_function(workspace, parse(FunctionSettings, {"function": target}, place))
    return None


def find_recipe(workspace: Workspace, name: str) -> Recipe | None:
    """The pinned recipe that config gives this name, or that of a function rolled out under it."""
    settings = research_settings(workspace)
    target = settings.bindings.get(name, name)
    if target in settings.recipes:
        return pin_prompts(workspace, settings.recipes[target])
    if function := bound_function(workspace, settings, name):
        return function.recipe(name)
    if name in settings.bindings:
        raise InputError(
            f"config/research.toml: bindings.{name}: no recipe {target!r}."
            f"{did_you_mean(target, settings.names)} Name a recipe, or give module:function."
        )
    source = _functions_run(workspace).get(name)
    return Recipe(stage="function", model=name, prompts={"source": source}) if source else None


def resolve_recipe(
    workspace: Workspace, name: str, recipe: Recipe | None = None, others: Iterable[str] = ()
) -> Recipe:
    """``recipe`` with its prompts pinned, else the one that ``name`` stands for."""
    found = find_recipe(workspace, name) if recipe is None else pin_prompts(workspace, recipe)
    if found is None:
        known = sorted({*others, *research_settings(workspace).names, *_functions_run(workspace)})
        raise InputError(
            f"No forecaster {name!r}.{did_you_mean(name, known)} The known ones are "
            f"{', '.join(known)}. Add your own in config/research.toml."
        )
    return found


def pin_recipes(workspace: Workspace, genome: Genome, skip: Collection[str] = ()) -> Genome:
    """The genome holding a pinned recipe for each rung that has one, apart from ``skip``."""
    recipes = {name: pin_prompts(workspace, recipe) for name, recipe in genome.recipes.items()}
    for name in genome.forecasters:
        if name not in recipes and name not in skip and (found := find_recipe(workspace, name)):
            recipes[name] = found
    return genome if recipes == genome.recipes else genome.model_copy(update={"recipes": recipes})


def cached_replies(
    workspace: Workspace, pack: "Pack", name: str, recipe: Recipe | None = None
) -> Replies:
    """One reply for each row of the pack, NOT_YET where the cache has none."""
    recipe = resolve_recipe(workspace, name, recipe, pack.forecasters)
    if not cache_path(workspace).exists():
        return no_replies(pack.size, NOT_YET)
    cutoff, key = cutoff_of(workspace, recipe), recipe_key(recipe)
    with Cache(cache_path(workspace)) as cache:
        # Rollouts are only ever added, so the newest one dates all that is derived from them.
        newest = cache.value("SELECT max(rowid) FROM rollouts WHERE recipe = ?", key)
        if newest is None:
            return no_replies(pack.size, NOT_YET)
        stored = cache.memo(
            f"replies:{pack.hash}:{key}:{recipe.samples}",
            f"{newest}:{cutoff}:{REPLY}",
            lambda: _replies(cache, pack, recipe, cutoff).tobytes(),
        )
    return np.frombuffer(stored, REPLY).copy()


def _replies(cache: Cache, pack: "Pack", recipe: Recipe, cutoff: Cutoff) -> Replies:
    made = match_rows(cache, pack, recipe)
    replies, rows = no_replies(pack.size, NOT_YET), made.index.to_numpy(int)
    for field in ("probability", "cost_usd", "closer_look"):
        replies[field][rows] = made[field]
    replies["state"][rows] = np.where(made["probability"].isna(), FAILED, ANSWERED)
    replies["cost_known"][rows] = True
    replies["provenance"][rows] = provenance_codes(
        cutoff, made["decided_at"], made["recorded_at"], made["evidence_at"]
    )
    return replies


def read_rollouts(
    workspace: Workspace, pack: "Pack", name: str, recipe: Recipe | None, rows: ArrayLike
) -> list[Rollout | None]:
    """The cached rollouts of these rows, with their traces; None where there is none."""
    recipe = resolve_recipe(workspace, name, recipe, pack.forecasters)
    cutoff, rows = cutoff_of(workspace, recipe), np.asarray(rows, np.int64)
    with Cache(cache_path(workspace)) as cache:
        subjects = match_rows(cache, pack, recipe)["subject"].to_dict()
        rollouts: list[Rollout | None] = [None] * len(rows)
        for place, snapshot in enumerate(pack.snapshots(rows)):
            if subject := subjects.get(int(rows[place])):
                samples = list(stored_samples(cache, recipe, subject).values())
                rollouts[place] = assemble(recipe, subject, samples, snapshot.decided_at, cutoff)
    return rollouts


def price_rows(
    workspace: Workspace,
    pack: "Pack",
    name: str,
    recipe: Recipe | None,
    rows: ArrayLike,
    function: Function | None = None,
) -> CostEstimate:
    """What it would cost to fill those of ``rows`` that are not cached."""
    recipe = resolve_recipe(workspace, name, recipe, pack.forecasters)
    settings, rows = research_settings(workspace), np.asarray(rows, np.int64)
    if recipe.stage == "function":
        function = function or bound_function(workspace, settings, recipe.model)
    replies = cached_replies(workspace, pack, name, recipe)
    missing = rows[replies["state"][rows] == NOT_YET]
    paid = replies["cost_usd"][replies["state"] != NOT_YET]
    return estimate(workspace, settings, pack, recipe, missing, paid, function)


def miss_error(
    workspace: Workspace, pack: "Pack", name: str, recipe: Recipe | None, rows: ArrayLike
) -> InputError:
    """The error for needing these rows offline, with what filling them would cost."""
    recipe = resolve_recipe(workspace, name, recipe, pack.forecasters)
    job = price_rows(workspace, pack, name, recipe, rows)
    warning = contamination_warning(workspace, pack, recipe, rows)
    genome = "" if find_recipe(workspace, name) == recipe else " --genome GENOME"
    return InputError(
        f"{name!r} has no cached rollout for {counted(job.rollouts, 'snapshot')} of {pack.name!r}, "
        f"and nothing is spent without a budget. Filling them would cost about "
        f"{usd(job.expected_usd)}: brierlab rollout {name} --pack {pack.name}{genome} "
        "--max-usd DOLLARS" + (f"\n{warning}" if warning else "")
    )


def trained_past(
    workspace: Workspace, pack: "Pack", recipe: Recipe, rows: ArrayLike
) -> NDArray[np.bool_]:
    """For each row, whether the recipe's model may have read how it ended."""
    trained, rows = cutoff_of(workspace, recipe).contaminated_before, np.asarray(rows, np.int64)
    if trained is None:
        return np.zeros(len(rows), bool)
    return np.asarray(pack.columns("decided_at")["decided_at"].iloc[rows] < trained)


def contamination_warning(
    workspace: Workspace, pack: "Pack", recipe: Recipe, rows: ArrayLike
) -> str | None:
    if not (early := int(trained_past(workspace, pack, recipe, rows).sum())):
        return None
    trained = cutoff_of(workspace, recipe).contaminated_before
    return (
        f"{recipe.model} was trained on text before {trained:%Y-%m-%d}, so rollouts made now for "
        f"the {counted(early, 'earlier snapshot')} are contaminated, and count only in --split all."
    )


def cutoff_of(workspace: Workspace, recipe: Recipe) -> Cutoff:
    # Nothing is known of what a function reads, whatever it is called.
    return Cutoff() if recipe.stage == "function" else load_cutoffs(workspace).of(recipe.model)


def _functions_run(workspace: Workspace) -> dict[str, str]:
    if not cache_path(workspace).exists():
        return {}
    with Cache(cache_path(workspace)) as cache:
        return dict(cache.run("SELECT name, source FROM functions"))
