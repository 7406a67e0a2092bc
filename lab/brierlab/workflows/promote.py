"""Promoting, rolling back and adding challengers."""

import contextlib
import os
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from brierlab.core.display import Message
from brierlab.genomes import GenomeLike, NamedGenome, load_genome
from brierlab.journal.promotion import Promotion, stored_recipe
from brierlab.record.lineup import lineup, recorded_recipes, with_live_recipes
from brierlab.record.trials import trials
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.genome import MARKET, Genome
from brierlab_strategy.recipe import Recipe
lazy from brierlab.packs.pack import PackLike
lazy from brierlab.workflows.run import Run

LIVE_TRIAL = "new live events"  # stands where a verdict has its pack


def promote(
    genome: GenomeLike | Run,
    *,
    pack: PackLike | None = None,
    force: bool = False,
    reason: str = "",
    workspace: WorkspaceLike = None,
) -> Message:
    """Make a genome, or a run's refit, the paper champion. A run is its id, or ``latest``.

    The first goes freely. A later one needs an ``improved`` verdict against the incumbent, already
    in the journal or made now on ``pack``; a live trial that it won against the incumbent; or else
    ``force`` and a ``reason``.
    """
    workspace = open_workspace(workspace)
    (named, doubts), journal = _promotable(workspace, genome), workspace.journal()
    if force and not reason.strip():
        raise InputError('A forced promotion needs a reason for the journal: add --reason "...".')
    with journal.lock():
        incumbent = lineup(workspace).champion
        # Checked first, so that no look is spent on a genome that could not run.
        promotion = frozen(workspace, named, "forced" if incumbent else "first", reason)
        if incumbent and not force and incumbent.id in (named.id, promotion.id):
            text = f"{named.name} is already the champion."
            if incumbent.recipes != promotion.recipes:
                text += ' Its recipes have changed since: take them up with --force --reason "...".'
            return Message(text, _keys(incumbent, False))
        if incumbent and not force:
            judged_on = _improved_on(workspace, named, incumbent, pack)
            promotion = frozen(workspace, named, "verdict", reason, judged_on)
            if pack is None and promotion.id != named.id:
                raise InputError(
                    f"The recipes of {named.name} have changed since it last ran, so its verdict "
                    'may not be theirs. Judge it with --pack NAME, or use --force --reason "...".'
                )
        if incumbent:
            # A forced one starts a line even if it has run before, so its line number is added.
            lineage = f"{promotion.id}.{journal.head().seq + 1}" if force else incumbent.line
            promotion = replace(promotion, replaces=incumbent.id, lineage=lineage)
        journal.append("promotion", vars(promotion))
    why = {
        "first": "as the first champion",
        "forced": f"by force ({reason})",
        "verdict": f"having improved on the incumbent on {promotion.pack}",
    }[promotion.basis]
    label = named.name + f" ({promotion.id})" * (named.name != promotion.id)
    text = f"Promoted {label} to paper trading, {why}."
    text += {
        "first": "",
        "forced": " Its evidence for real money starts from nothing.",
        "verdict": " It takes over the evidence for real money.",
    }[promotion.basis]
    text += " It never bets, so betting stops." * (named.id == MARKET.id)
    return Message("\n".join([text, *doubts, *_warnings(named, promotion)]), _keys(promotion, True))


def rollback(reason: str = "", *, workspace: WorkspaceLike = None) -> Message:
    """Undo the latest promotion. Its open bets stay open until they settle."""
    workspace = open_workspace(workspace)
    with (journal := workspace.journal()).lock():
        champions = lineup(workspace).champions
        if not champions:
            raise InputError("Nothing is promoted, so there is nothing to roll back.")
        undone, restored = champions[-1], champions[-2] if len(champions) > 1 else None
        data = {"id": undone.id, "to": restored.id if restored else None, "reason": reason}
        journal.append("rollback", data)
    now = f"{restored.name} is the champion again" if restored else "ticks now only take snapshots"
    return Message(f"Rolled back {undone.name}; {now}.", {**data, "champion": data["to"]})


def challenge(
    genome: GenomeLike, *, stop: bool = False, workspace: WorkspaceLike = None
) -> Message:
    """Have a genome shadow the champion on its own paper bankroll, or ``stop`` doing so."""
    workspace = open_workspace(workspace)
    with (journal := workspace.journal()).lock():
        current = lineup(workspace)
        if stop:
            # By name first: its file may have been edited or deleted since.
            ids = [p.id for p in current.challengers.values() if genome in (p.name, p.id)]
            id_ = ids[0] if ids else load_genome(genome, workspace=workspace).id
            if id_ not in current.challengers:
                raise InputError(f"{id_} is not a challenger. See them with: brierlab live status")
            journal.append("retirement", {"id": id_})
            return Message(f"{current.challengers[id_].name} stops shadowing.", {"id": id_})
        named = load_genome(genome, workspace=workspace)
        entry = frozen(workspace, named, "challenger")
        if current.champion and current.champion.id == entry.id:
            raise InputError(f"{named.name} is the champion, so it cannot also be a challenger.")
        if entry.id not in current.challengers:
            journal.append("challenger", vars(entry))
    text = f"{named.name} ({entry.id}) shadows the champion on paper."
    return Message("\n".join([text, *_warnings(named, entry)]), {"id": entry.id})


def _promotable(workspace: Workspace, given: GenomeLike | Run) -> tuple[NamedGenome, list[str]]:
    """The genome, and any word of caution. A genome of that name comes before a run."""
    if isinstance(given, NamedGenome | Genome):
        return load_genome(given, workspace=workspace), []
    if isinstance(given, str | os.PathLike):
        name = os.fspath(given)
        is_run = (
            name == "latest"
            or name.endswith(".json")
            or (workspace.runs / f"{name}.json").is_file()
        )
        if not is_run or (workspace.genomes / f"{name}.toml").is_file():
            return load_genome(given, workspace=workspace), []
    from brierlab.workflows.run import load_run

    run = load_run(given, workspace=workspace)
    if run.refit.id == MARKET.id and lineup(workspace).champion is None:
        raise InputError(
            f"Run {run.id} found nothing to bet on, so there is nothing to promote. "
            f"{run.next_step()}"
        )
    caution = f"It has not been shown to beat the market. {run.verdict.answer()}"
    return run.refit, [caution] * (not run.beats_market)


def _improved_on(
    workspace: Workspace, named: NamedGenome, incumbent: Promotion, pack: PackLike | None
) -> str:
    """The pack of an improved verdict. The latest verdict on this pair is the one that counts."""
    if pack is not None:
        from brierlab.gates.judge import judge
        from brierlab.packs.pack import load_pack

        pack = load_pack(pack, workspace=workspace)
        verdict = judge(workspace, pack, named, incumbent.named())
        if not verdict.improved:
            raise InputError(
                " ".join(
                    [
                        *verdict.against_start(),
                        f"{incumbent.name} stays champion.",
                        *(f"The verdict is withheld: {why}." for why in verdict.withheld),
                        *verdict.evidence(),
                    ]
                )
            )
        return pack.name
    for trial in trials(workspace):
        pair = trial.hypothesis.id, trial.hypothesis.champion
        if trial.fate == "better" and pair == (named.id, incumbent.id):
            return LIVE_TRIAL
    verdicts = [
        entry.data
        for entry in workspace.journal().read(["verdict"])
        if entry.data["champion"] == named.id and _was_against(workspace, entry.data, incumbent)
    ]
    if verdicts and verdicts[-1]["improved"]:
        return str(verdicts[-1]["pack"])
    found = f"did not improve on it on {verdicts[-1]['pack']}" if verdicts else "has no verdict"
    raise InputError(
        f"Replacing {incumbent.name} needs an improved verdict against it, and {named.name} "
        f'{found}. Judge it with --pack NAME, or use --force --reason "...".'
    )


def _was_against(workspace: Workspace, verdict: dict[str, Any], incumbent: Promotion) -> bool:
    """A run's start has had its recipes pinned and its costs filled in, which changes its id."""
    if verdict["start"] == incumbent.id:
        return True
    from brierlab.packs.pack import load_pack
    from brierlab.prepare import prepare_genome

    with contextlib.suppress(InputError):  # the pack has been deleted
        pack, genome = load_pack(verdict["pack"], workspace=workspace), incumbent.named().genome
        return bool(prepare_genome(workspace, pack, genome).id == verdict["start"])
    return False


def frozen(
    workspace: Workspace, named: NamedGenome, basis: str, reason: str = "", pack: str | None = None
) -> Promotion:
    """The genome with a recipe for each rung; InputError if live could not call one."""
    from brierlab.research.ask import Researcher

    # In a refreshed pack a name means the recipe that was recorded, whatever config/ now says.
    genome, recorded = named.genome, {}
    for refreshed, recipes in recorded_recipes(workspace).items():
        for name, recipe in recipes.items():
            if name in genome.forecasters and ("@" in name or refreshed == pack):
                recorded[name] = Recipe(**recipe)
    pinned = with_live_recipes(
        workspace, genome.model_copy(update={"recipes": recorded | genome.recipes})
    )
    with Researcher(workspace, 0.0) as researcher:
        missing = [name for name in genome.forecasters if not researcher.can_call(name, pinned)]
    if missing:
        raise InputError(
            f"Live cannot call {', '.join(map(repr, missing))} on the ladder of {named.name}. "
            "Bind each to a recipe or a function under [bindings] in config/research.toml, as in "
            'mine = "my_module:forecast"; `brierlab init` writes that file.'
        )
    recipes = {name: stored_recipe(recipe) for name, recipe in pinned.recipes.items()}
    if lineup(workspace).recipes.get(genome.id, recipes) != recipes:
        # A record is kept by id, so an edited prompt must not inherit what the old one earned.
        genome = pinned
    return Promotion(
        id=genome.id,
        name=named.name,
        at=datetime.now(UTC),
        genome=genome.model_dump(mode="json"),
        recipes=recipes,
        basis=basis,
        reason=reason,
        pack=pack,
    )


def _warnings(named: NamedGenome, promotion: Promotion) -> list[str]:
    rungs = (rung for genes in named.genome.tables if genes.cost_multiple for rung in genes.ladder)
    names = sorted({rung.forecaster for rung in rungs if rung.mean_cost_usd is None})
    text = "has no mean_cost_usd, so cost_multiple will not hold it back. Set one, or optimize."
    anew = "It ran before with other recipes, so its paper bankroll starts afresh."
    return [anew] * (promotion.id != named.id) + [f"The rung {name!r} {text}" for name in names]


def _keys(promotion: Promotion, changed: bool) -> dict[str, Any]:
    return {
        "champion": promotion.id,
        "name": promotion.name,
        "basis": promotion.basis,
        "replaces": promotion.replaces,
        "promoted": changed,
    }
