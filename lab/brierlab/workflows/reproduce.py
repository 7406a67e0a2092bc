"""Reproduce: run a saved run again from its inputs alone, offline, and compare."""

from typing import Any

from brierlab.core.display import Result
from brierlab.gates.verdict import decide
from brierlab.prepare import find_replies
from brierlab.replay.engine import replay
from brierlab.replay.frame import split_frame
from brierlab.search.figures import figures
from brierlab.search.inputs import begin, conclude, fingerprints
from brierlab.workflows.export import is_export, opened_export
from brierlab.workflows.run import Run, RunLike, as_stored, library_versions, load_run
from brierlab.workspace import WorkspaceLike
from brierlab_strategy.errors import InputError

# Sums of floats may differ in their last bits between processors.
TOLERANCE = 1e-9


class Reproduction(Result):
    run: str
    changed: tuple[str, ...]
    notes: tuple[str, ...] = ()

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
        outcome = "the same champion and figures" if self.identical else "NOT the same"
        return [f"Run {self.run} reproduced offline: {outcome}.", *self.changed, *self.notes]


def reproduce(run: RunLike, *, workspace: WorkspaceLike = None) -> Reproduction:
    """Search again with no checkpoint. This writes nothing and is no new look.

    ``run`` may also be a file that `export` wrote.
    """
    if not isinstance(run, Run) and is_export(run):
        with opened_export(run) as exported:
            return reproduce(exported)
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
    if run.workspace.limits() != run.inputs.limits:
        notes.append("config/limits.toml has changed since; the run's own limits were used.")
    return Reproduction(run.id, tuple(changed), tuple(notes))


def _differences(run: Run) -> list[str]:
    inputs, pack = run.inputs, run.open_pack()
    replies = find_replies(run.workspace, pack, inputs.forecasters, inputs.recipes)
    now = fingerprints(pack, replies)
    if changed := [name for name, was in inputs.forecasters.items() if now[name] != was]:
        return [f"The cached rollouts of {name} have changed." for name in changed]

    search = begin(pack, replies, inputs)
    for _ in search.generations():
        pass
    champion = conclude(search, inputs)
    if champion.id != run.champion.id:
        return [f"The champion is {champion.id}, not {run.champion.id}."]
    transfer = split_frame(pack, "transfer", replies)
    ledgers = [replay(transfer, genome, inputs.limits) for genome in (champion, inputs.start)]
    verdict = decide(ledgers[0], ledgers[1], run.verdict.look, pack.split_method == "time")
    again = {"figures": figures(search, inputs.start, champion), "verdict": verdict.to_dict()}
    return [
        line for key in again for line in _compare(key, run.manifest[key], as_stored(again[key]))
    ]


def _compare(place: str, was: Any, now: Any) -> list[str]:
    if isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        was, now = dict(enumerate(was)), dict(enumerate(now))
    if isinstance(was, dict) and isinstance(now, dict):
        return [line for key in was for line in _compare(f"{place}.{key}", was[key], now.get(key))]
    close = isinstance(was, float) and isinstance(now, float) and abs(was - now) <= TOLERANCE
    return [] if close or was == now else [f"{place} was {was} and is now {now}."]
