"""Reproduce: run a saved run again from its inputs alone, offline, and compare."""

import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from brierlab.core.display import Result
from brierlab.packs.pack import Pack
from brierlab.packs.replies import Replies
from brierlab.replay.scorecard import scorecard
from brierlab.replay.settled import settled_of
from brierlab.search.figures import figures
from brierlab.search.inputs import begin, conclude
from brierlab.workflows.certify import certify
from brierlab.workflows.evolution_record import Record, find_record
from brierlab.workflows.evolve import evolved_again
from brierlab.workflows.export import is_export, opened_export
from brierlab.workflows.run import Run, RunLike, as_stored, library_versions, load_run
from brierlab.workflows.run_replies import changed_rollouts, run_replies
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace
from brierlab_strategy.errors import InputError

# Sums of floats may differ in their last bits between processors.
TOLERANCE = 1e-9
LISTED_CHANGES = 10


class Reproduction(Result):
    run: str
    changed: tuple[str, ...]
    notes: tuple[str, ...] = ()
    result: str = "champion"

    @property
    def identical(self) -> bool:
        return not self.changed

    @property
    def failed(self) -> bool:
        return not self.identical

    def to_dict(self) -> dict[str, Any]:
        found = {"changed": self.changed, "notes": self.notes}
        return {"run": self.run, "identical": self.identical, **found}

    def sentences(self) -> list[str]:
        outcome = f"the same {self.result} and figures" if self.identical else "NOT the same"
        return [f"Run {self.run} reproduced offline: {outcome}.", *self.changed, *self.notes]


def reproduce(run: RunLike, *, workspace: WorkspaceLike = None) -> Reproduction:
    """Search again with no checkpoint. This writes nothing and is no new look.

    ``run`` may also be a file that `export` wrote, or an evolution's id.
    """
    if not isinstance(run, Run) and is_export(run):
        with opened_export(run) as exported:
            return reproduce(exported)
    if isinstance(run, str) and (record := find_record(open_workspace(workspace), run)):
        return _reproduce_evolution(open_workspace(workspace), record)
    run = load_run(run, workspace=workspace)
    try:
        changed = _differences(run)
    except InputError as error:
        changed = [f"An input has changed: {error}"]
    notes = [
        f"{name} was {run.manifest['versions'][name]} and is now {now}."
        for name, now in library_versions().items()
        if run.manifest["versions"][name] != now
    ]
    if not run.by_this_search:
        notes.append(
            "An earlier search made this run, so its champion was replayed, not found again."
        )
    if run.workspace.limits() != run.inputs.limits:
        notes.append("config/limits.toml has changed since; the run's own limits were used.")
    return Reproduction(run.id, tuple(changed), tuple(notes))


def _reproduce_evolution(workspace: Workspace, record: Record) -> Reproduction:
    if record.ending is None:
        raise InputError(f"Evolution {record.setup.id} was interrupted. Run evolve again first.")
    try:
        now = evolved_again(workspace, record, record.ending)
        changed = _compare("evolution", {key: record.ending[key] for key in now}, now)
    except InputError as error:
        changed = [f"An input has changed: {error}."]
    return Reproduction(record.setup.id, tuple(changed[:LISTED_CHANGES]), result="winner")


def _differences(run: Run) -> list[str]:
    inputs, pack = run.inputs, run.open_pack()
    if changed := changed_rollouts(run, pack):
        return [f"The cached rollouts of {name} have changed." for name in changed]
    replies = run_replies(run, pack)
    if not run.by_this_search:
        return _replayed(run, pack, replies)

    search = begin(pack, replies, inputs)
    for _ in search.generations():
        pass
    verdict, refit = certify(settled_of(pack, replies), inputs, run.terms)
    champion = conclude(search, inputs, verdict.beats_market)
    for name, now, was in (("champion", champion, run.champion), ("refit", refit, run.refit)):
        if now.id != was.id:
            return [f"The {name} is {now.id}, not {was.id}."]
    again = {"figures": figures(search, inputs.start, champion), "verdict": verdict.to_dict()}
    return [
        line for key in again for line in _compare(key, run.manifest[key], as_stored(again[key]))
    ]


def _replayed(run: Run, pack: Pack, replies: Mapping[str, Replies]) -> list[str]:
    """The stored champion's figures on each split, less its intervals, whose method differs."""
    stored, changed = run.manifest, []
    cards = {"opt": stored["figures"]["opt"], "held-out": stored["figures"]["held_out"]}
    if not run.tested_forward:
        cards["transfer"] = stored["verdict"]["champion"]
    for split, card in cards.items():
        now = as_stored(asdict(scorecard(run.replayed(pack, replies, split))))
        was = {key: value for key, value in card.items() if not re.search("_low|_high", key)}
        changed += _compare(split, was, now)
    return changed


def _compare(place: str, was: Any, now: Any) -> list[str]:
    if isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        was, now = dict(enumerate(was)), dict(enumerate(now))
    if isinstance(was, dict) and isinstance(now, dict):
        return [line for key in was for line in _compare(f"{place}.{key}", was[key], now.get(key))]
    close = isinstance(was, float) and isinstance(now, float) and abs(was - now) <= TOLERANCE
    return [] if close or was == now else [f"{place} was {was} and is now {now}."]
