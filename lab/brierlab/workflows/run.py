"""A finished run, and its manifest under ``journal/runs/``."""

import json
import os
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic_core import from_json, to_json

from brierlab.core.checkpoint import decode
from brierlab.core.display import Result, counted, listed, usd
from brierlab.core.files import read_text, write_text
from brierlab.gates.verdict import UNDECIDED, Verdict, stored_verdict
from brierlab.genomes import NamedGenome
from brierlab.packs.pack import Pack, load_pack
from brierlab.packs.replies import Replies
from brierlab.record.lineup import lineup
from brierlab.replay.engine import Ledger, replay
from brierlab.replay.frame import cached_part, covered, split_frame
from brierlab.replay.scorecard import Scorecard, stored_scorecard
from brierlab.replay.windows import held_apart
from brierlab.research.budget import OVERRUN
from brierlab.research.gaps import Gap, gaps_from
from brierlab.search.inputs import Inputs
from brierlab.search.racing import WON
from brierlab.studies.leaderboard import Leaderboard, stored_board
from brierlab.workflows.certify import Terms
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace
from brierlab_strategy.errors import InputError, check_format, did_you_mean
from brierlab_strategy.genome import MARKET, Genome
from brierlab_strategy.schema import parse

FORMAT = 2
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
        """Tuned on opt and vetoed by held-out, so that it can be compared with others there."""
        return self._genome("champion")

    @property
    def refit(self) -> NamedGenome:
        """The same search on every settled event, and what promoting the run promotes."""
        return self._genome("refit" if self.tested_forward else "champion")

    @property
    def tested_forward(self) -> bool:
        """False for a run in the first format, whose verdict was on its champion and transfer."""
        return "refit" in self.manifest

    @property
    def by_this_search(self) -> bool:
        """A run's id covers the method of search as well as the inputs."""
        return self.id == self.inputs.id

    def replayed(self, pack: Pack, replies: Mapping[str, Replies], split: str) -> Ledger:
        """The champion under the run's own limits. One that counts no sales netted nothing."""
        genome, frame = self.champion.genome, cached_part(split_frame(pack, split, replies))
        frame = frame if split == "transfer" else frame.take(covered(frame, genome))
        netted = "sales" in self.manifest["figures"]["opt"]
        return replay(frame if netted else held_apart(frame), genome, self.inputs.limits)

    @property
    def terms(self) -> Terms:
        return decode(Terms, self.manifest["terms"])

    def _genome(self, key: str) -> NamedGenome:
        name, genome = (
            self.manifest[f"{key}_name"],
            parse(Genome, self.manifest[key], f"run {self.id}"),
        )
        return NamedGenome(name, genome, self.workspace.genomes / f"{name}.toml")

    @property
    def verdict(self) -> Verdict:
        return stored_verdict(self.manifest["verdict"])

    @property
    def leaderboard(self) -> Leaderboard | None:
        """Of the forecasters that it searched."""
        return stored_board(self.manifest["leaderboard"]) if self.tested_forward else None

    @property
    def conclusion(self) -> str:
        """``edge``, ``no_edge``, ``undecided`` or ``withheld``."""
        return self.verdict.conclusion

    @property
    def evidence_events(self) -> int:
        return self.verdict.evidence_events

    @property
    def beats_market(self) -> bool:
        return self.verdict.beats_market

    @property
    def improved(self) -> bool:
        return self.verdict.improved

    @property
    def opt(self) -> Scorecard:
        return stored_scorecard(self.manifest["figures"]["opt"])

    @property
    def held_out(self) -> Scorecard:
        """Selected: held-out had a say in which changes were kept, so this flatters a little."""
        return stored_scorecard(self.manifest["figures"]["held_out"])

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
        """Each recipe's fate, with what it adds and what it costs in dollars a snapshot."""
        columns = ["name", "fate", "snapshots", "gain_usd", "cost_usd", "needs_usd", "categories"]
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

    @property
    def partial(self) -> tuple[Gap, ...]:
        """How much it had of each recipe that was partly cached."""
        return gaps_from(self.manifest.get("partial", ()))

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
            "refit": str(self.refit.path),
            "refit_id": self.refit.id,
            "conclusion": self.conclusion,
            "evidence_events": self.evidence_events,
            "more_events": self.verdict.more_events,
            "improved": self.improved,
            "beats_market": self.beats_market,
            **self.manifest["figures"],
            "held_out_is_selected": True,
            "verdict": self.manifest["verdict"],
            "opt_forecasts": self.manifest["opt_forecasts"],
            "spent_usd": self.spent_usd,
            **{key: self.manifest.get(key, []) for key in ("race", "findings", "notes", "partial")},
        }

    def sentences(self) -> list[str]:
        data, verdict = " (simulated data)" if self.manifest["simulated"] else "", self.verdict
        return [
            f"Run {self.id} on {self.pack}{data}.",
            verdict.answer(),
            *verdict.evidence(),
            *(gap.sentence() for gap in self.partial),
            *self.source_of_profit(),
            *verdict.against_start(),
            *self._search_sentences(),
            *spending_sentences(self.manifest),
            *self.manifest.get("notes", []),
            self.next_step(),
        ]

    def next_step(self) -> str:
        """As things stand now, since `promote` would refuse to replace a champion unasked."""
        step, current = self.verdict.next_step(self.id), lineup(self.workspace).champion
        if not self.beats_market and not self.inputs.forecasters:
            return (
                f"Next: only biases in the prices were tested, as {self.pack} has no forecasts. "
                f"To price some, run `brierlab rollout news --pack {shlex.quote(self.pack)}`."
            )
        if not self.beats_market:
            return self._fill_first() or step
        if current is None:
            refit = self.refit.genome
            imported = [name for name in refit.forecasters if name not in refit.recipes]
            how = (
                f" Live must first be told how to ask {listed(imported)}: run `brierlab init`, and "
                "fill in [bindings] in config/research.toml."
            )
            return step + how * bool(imported)
        if current.id == self.refit.id:
            return "Next: it is already the paper champion; see `brierlab live status`."
        if self.inputs.start.id == MARKET.id != current.id:
            return (
                f"Next: {current.name} is already trading on paper. To test whether this would do "
                f"better, run `brierlab optimize --pack {shlex.quote(self.pack)}`."
            )
        return (
            step if self.improved else f"Next: keep {current.name}, and try again with more events."
        )

    def _fill_first(self) -> str | None:
        """Events that only wait for their rollouts are nearer to hand than new ones."""
        gap = max(self.partial, key=lambda gap: gap.more_events, default=None)
        if self.conclusion != UNDECIDED or gap is None or not gap.more_events:
            return None
        short = (self.verdict.more_events or 0) - gap.more_events
        cost = "" if gap.fill_usd is None else f" for about {usd(gap.fill_usd)}"
        return (
            f"Next: fill the rest of {gap.forecaster}, which gives it "
            f"{counted(gap.more_events, 'more event')}{cost}: `{gap.command}`. Then run optimize "
            "again. Each such test makes the bar stricter, so fill in few steps."
            + f" It may also take about {counted(short, 'newly collected event')}."
            * (short > 0)
        )

    def source_of_profit(self) -> list[str]:
        """Where a certified strategy bets, and on whose word."""
        refit = self.refit.genome
        if not self.beats_market or refit.id == MARKET.id:
            return []
        where = [name for name, genes in refit.categories.items() if genes.trades]
        where += [
            "the other categories" if refit.categories else "every category"
        ] * refit.default.trades
        whom = (
            f"using {listed(refit.forecasters)}" if refit.forecasters else "on a bias in the prices"
        )
        return [f"The strategy to promote bets in {listed(where)}, {whom}."]

    def _search_sentences(self) -> list[str]:
        if self.champion.id != MARKET.id:
            found = [
                f"The champion, genomes/{self.champion.name}.toml, nets "
                f"{usd(self.opt.net_usd, True)} on opt (tuned on) and "
                f"{usd(self.held_out.net_usd, True)} on held-out (selected on)"
                + ", where its forecasters are cached" * bool(self.partial)
                + ".",
                *self._changes(),
            ]
        else:
            alone = "Having no usable forecast, the" if self.untested else "The"
            found = [
                f"{alone} search of the opt and held-out splits found nothing better than the "
                "price, so the champion is market, which never bets."
            ]
        if self.refit.id not in (MARKET.id, self.champion.id):
            found.append(
                f"Tuned on every settled event, the refit is genomes/{self.refit.name}.toml."
            )
        return found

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
        return lines + (
            [f"No change in {listed(same, LISTED_CHANGES)}."] if same and changed else []
        )


type RunLike = Run | str | os.PathLike[str]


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
        manifest = from_json(read_text(path))  # which refuses deep nesting
        check_format(manifest["format"], FORMAT, str(path))
        return Run(manifest["run"], manifest["pack"], manifest["spent_usd"], workspace, manifest)
    except InputError:
        raise
    except ValueError, KeyError, TypeError:
        raise InputError(f"{path} is not a run's manifest. Run optimize again.") from None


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
            where = listed(entrant.get("categories", ()))
            only = f" It is filled and charged only in {where}." * bool(where)
            yield (
                f"{entrant['name']} won its race: on {seen} it added about "
                f"{usd(entrant['gain_usd'])} a snapshot to the price and your other forecasters, "
                f"and cost {usd(entrant['cost_usd'])}.{only}"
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
