"""A finished run, and its manifest under ``journal/runs/``."""

import json
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from pydantic_core import to_json

from brierlab.core.display import Result, counted, usd
from brierlab.core.files import read_text, write_text
from brierlab.gates.looks import Look
from brierlab.gates.verdict import Verdict
from brierlab.genomes import NamedGenome
from brierlab.packs.pack import Pack, load_pack
from brierlab.replay.scorecard import Scorecard
from brierlab.research.budget import OVERRUN
from brierlab.search.inputs import Inputs
from brierlab.search.racing import WON
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace
from brierlab_strategy.errors import InputError, check_format, did_you_mean
from brierlab_strategy.genome import MARKET, Genome
from brierlab_strategy.schema import parse

FORMAT = 1
LISTED_CHANGES = 10


class Run(Result):
    """``spent_usd`` is what it paid when last made. The journal has every time that it was."""

    id: str
    pack: str
    spent_usd: float
    workspace: Workspace
    manifest: dict[str, Any]

    @property
    def inputs(self) -> Inputs:
        return parse(Inputs, self.manifest["inputs"], f"run {self.id}")

    @property
    def champion(self) -> NamedGenome:
        name = self.manifest["champion_name"]
        genome = parse(Genome, self.manifest["champion"], f"run {self.id}")
        return NamedGenome(name, genome, self.workspace.genomes / f"{name}.toml")

    @property
    def verdict(self) -> Verdict:
        stored = {name: self.manifest["verdict"][name] for name in Verdict.__dataclass_fields__}
        stored.update({name: _scorecard(stored[name]) for name in ("champion", "start")})
        stored.update(look=Look(**stored["look"]), withheld=tuple(stored["withheld"]))
        return Verdict(**stored)

    @property
    def beats_market(self) -> bool:
        return self.verdict.beats_market

    @property
    def improved(self) -> bool:
        return self.verdict.improved

    @property
    def opt(self) -> Scorecard:
        return _scorecard(self.manifest["figures"]["opt"])

    @property
    def held_out(self) -> Scorecard:
        """Selected: held-out had a say in which changes were kept, so this flatters a little."""
        return _scorecard(self.manifest["figures"]["held_out"])

    @property
    def steps(self) -> pd.DataFrame:
        """Every proposal in order; ``rejected`` gives the reason for a tombstone."""
        columns = ["generation", "category", "genome", "gain_usd", "rejected"]
        return pd.DataFrame(self.manifest["figures"]["steps"], columns=columns)

    @property
    def untested(self) -> bool:
        """Whether every forecast on opt was missing, failed or contaminated."""
        return bool(self.manifest["opt_forecasts"] == 0)

    @property
    def race(self) -> pd.DataFrame:
        """Each recipe's fate, with its gain over the price and its cost in dollars a snapshot."""
        columns = ["name", "fate", "snapshots", "gain_usd", "cost_usd", "needs_usd"]
        return pd.DataFrame(self.manifest.get("race", []), columns=columns)

    @property
    def findings(self) -> pd.DataFrame:
        """The assessor's hypotheses, each with its gain on opt in dollars a snapshot."""
        columns = ["hypothesis", "change", "status", "gain_usd", "reason", "subject"]
        return pd.DataFrame(self.manifest.get("findings", []), columns=columns)

    def open_pack(self) -> Pack:
        pack, was = load_pack(self.pack, workspace=self.workspace), self.inputs.pack_hash
        if pack.hash != was:
            raise InputError(f"The pack {self.pack} has changed: its hash was {was[:12]}.")
        return pack

    def to_pandas(self) -> pd.DataFrame:
        """What changed in each category, and what that is worth in dollars a snapshot."""
        return pd.DataFrame(self.manifest["figures"]["changes"])

    def to_dict(self) -> dict[str, Any]:
        return {
            "run": self.id,
            "pack": self.pack,
            "simulated": self.manifest["simulated"],
            "champion": str(self.champion.path),
            "champion_id": self.champion.id,
            "improved": self.improved,
            "beats_market": self.beats_market,
            **self.manifest["figures"],
            "held_out_is_selected": True,
            "verdict": self.manifest["verdict"],
            "opt_forecasts": self.manifest["opt_forecasts"],
            "spent_usd": self.spent_usd,
            **{key: self.manifest.get(key, []) for key in ("race", "findings", "notes")},
        }

    def sentences(self) -> list[str]:
        data = " (simulated data)" if self.manifest["simulated"] else ""
        lines = [f"Run {self.id} on {self.pack}{data}.", *self._changes()]
        if self.champion.id == MARKET.id and self.untested:
            lines.append(
                "The opt split has no usable forecast, so none was tested and the champion is "
                "market. This run says nothing about any forecaster's skill."
            )
        elif self.champion.id == MARKET.id:
            lines.append(
                "No genome that bets on at least 5% of snapshots is better than taking the price "
                "as right, so the champion is market. Stop trading on these forecasts."
            )
        else:
            lines.append(
                f"The champion nets {usd(self.opt.net_usd, True)} on opt (tuned on) and "
                f"{usd(self.held_out.net_usd, True)} on held-out (selected on)."
            )
        lines += [*spending_sentences(self.manifest), *self.manifest.get("notes", [])]
        saved = f"The champion is saved as genomes/{self.champion.name}.toml."
        return [*lines, *self.verdict.sentences(), saved]

    def _changes(self) -> list[str]:
        changes = self.manifest["figures"]["changes"]
        changed = [change for change in changes if change["changed"]]
        changed.sort(key=lambda change: -change["expected_gain_usd"] * change["opt_snapshots"])
        lines = [
            f"{change['category']}: now {change['after']}. Expected gain "
            f"{usd(change['expected_gain_usd'], True)} a snapshot; held-out showed "
            f"{usd(change['held_out_gain_usd'], True)}."
            for change in changed[:LISTED_CHANGES]
        ]
        if len(changed) > LISTED_CHANGES:
            more = counted(len(changed) - LISTED_CHANGES, "more category", "more categories")
            lines.append(f"Smaller changes in {more}.")
        same = [change["category"] for change in changes if not change["changed"]]
        return lines + ([f"No change in {', '.join(same)}."] if same and changed else [])


RunLike: TypeAlias = Run | str | os.PathLike[str]


def library_versions() -> dict[str, str]:
    return {name: version(name) for name in ("brierlab", "numpy", "scipy", "numba", "optuna")}


def as_stored(value: Any) -> Any:
    """A value as it reads back from a manifest."""
    return json.loads(to_json(value, inf_nan_mode="null"))


def save_run(workspace: Workspace, fields: dict[str, Any]) -> Run:
    manifest = as_stored({"format": FORMAT, **fields, "versions": library_versions()})
    write_text(workspace.runs / f"{manifest['run']}.json", json.dumps(manifest, indent=1) + "\n")
    return load_run(manifest["run"], workspace=workspace)


def earlier_race(workspace: Workspace, run: str) -> dict[str, Any]:
    """The race and findings in this run's saved manifest, which an offline rerun cannot remake."""
    try:
        manifest = load_run(run, workspace=workspace).manifest
    except InputError:  # none yet, or a damaged one that the rerun is about to replace
        return {}
    return {key: manifest[key] for key in ("race", "findings") if key in manifest}


def load_run(run: RunLike, *, workspace: WorkspaceLike = None) -> Run:
    """Open a run by its id or its manifest's path; ``latest`` is the most recent one."""
    if isinstance(run, Run):
        return run
    workspace, name = open_workspace(workspace), os.fspath(run)
    if name == "latest":
        name = [name, *(entry.data["run"] for entry in workspace.journal().read({"run"}))][-1]
    path = next((p for p in (workspace.runs / f"{name}.json", Path(name)) if p.is_file()), None)
    if path is None:
        known = [file.stem for file in workspace.runs.glob("*.json")]
        raise InputError(
            f"No run {name!r} under {workspace.runs}.{did_you_mean(name, known)} "
            "Give an id that optimize printed, or latest."
        )
    try:
        manifest = json.loads(read_text(path))
        check_format(manifest["format"], FORMAT, str(path))
        return Run(manifest["run"], manifest["pack"], manifest["spent_usd"], workspace, manifest)
    except (json.JSONDecodeError, KeyError, TypeError):
        raise InputError(f"{path} is not a run's manifest. Run optimize again.") from None


def _scorecard(stored: dict[str, Any]) -> Scorecard:
    values: dict[str, Any] = {k: math.nan if v is None else v for k, v in stored.items()}
    return Scorecard(**values)


def spending_sentences(manifest: Mapping[str, Any]) -> Iterator[str]:
    if "max_usd" not in manifest:
        return
    yield f"The run spent {usd(manifest['spent_usd'])} of its {usd(manifest['max_usd'])} budget."
    if manifest["spent_usd"] > manifest["max_usd"]:
        yield OVERRUN
    others = defaultdict(list)
    for entrant in manifest["race"]:
        if entrant["fate"] == WON:
            seen = counted(entrant["snapshots"], "opt snapshot")
            yield (
                f"{entrant['name']} won its race: on {seen} it added about "
                f"{usd(entrant['gain_usd'])} a snapshot to the price, and cost "
                f"{usd(entrant['cost_usd'])}."
            )
        else:
            needs = f" (needs {usd(entrant['needs_usd'])})" if entrant["needs_usd"] else ""
            others[entrant["fate"]].append(entrant["name"] + needs)
    for fate, names in others.items():
        yield f"{fate[0].upper()}{fate[1:]}: {', '.join(names)}."
    for finding in manifest["findings"]:
        gain, reason = finding["gain_usd"], finding["reason"]
        measured = "" if gain is None else f" ({usd(gain, True)} a snapshot on opt)"
        hypothesis = " ".join(finding["hypothesis"].split())
        yield f'Assessor: "{hypothesis}" is {finding["status"]}{measured}' + (
            f": {reason}." if reason else "."
        )
