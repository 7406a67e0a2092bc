"""An evolution on disk, ``journal/evolutions/ID.json``, and its result in words."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from textwrap import shorten
from typing import Any

from pydantic_core import from_json
lazy import pandas as pd

from brierlab.core.display import Result, counted, data_frame, how_often, usd
from brierlab.core.files import read_text, write_text
from brierlab.research.budget import OVERRUN
from brierlab.search.evolution import Conclusion
from brierlab.search.evolution_nursery import Rewrite
from brierlab.search.evolving import FINALIST, KEPT, Offspring
from brierlab.search.racing import WON
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError, check_format
from brierlab_strategy.recipe import Recipe
from brierlab_strategy.schema import Model, digest, parse

FORMAT = 1
SHOWN_REWRITES, SHOWN_CHARS = 12, 60


class Setup(Model):
    """With the cache and the writer's replies, this fixes an evolution's path."""

    pack_hash: str
    original: str
    recipe: Recipe
    writer: Recipe
    instructions: str
    seed: int
    stake_usd: float
    rows: str

    @property
    def id(self) -> str:
        return "e" + digest(self.model_dump(mode="json", exclude_defaults=True))[:9]


class Record(Model):
    """``ending`` is absent until a generation has been judged."""

    format: int = FORMAT
    pack: str
    setup: Setup
    broods: list[list[Rewrite]] = []
    gaps: dict[str, list[int]] = {}
    ending: dict[str, Any] | None = None


def record_path(workspace: Workspace, id_: str) -> Path:
    return workspace.journal_dir / "evolutions" / f"{id_}.json"


def find_record(workspace: Workspace, name: str) -> Record | None:
    """``latest`` is an evolution if there has been one since the last run."""
    if name == "latest":
        for entry in workspace.journal().read({"run", "evolution"}):
            name = entry.data.get("evolution", "")
    path = record_path(workspace, name)
    return read_record(path) if name.isalnum() and path.is_file() else None


def read_record(path: Path) -> Record:
    try:
        fields = from_json(read_text(path))  # which refuses deep nesting
        check_format(fields["format"], FORMAT, str(path))
    except InputError:
        raise
    except ValueError, KeyError, TypeError:
        raise InputError(f"{path} is damaged. Restore it, or remove it to start over.") from None
    return parse(Record, fields, str(path))


def write_record(workspace: Workspace, record: Record) -> None:
    write_text(record_path(workspace, record.setup.id), record.model_dump_json(indent=1) + "\n")


class Evolved(Result):
    """What `evolve` found. ``forecaster`` is the winner: the original, unless a rewrite beat it.

    ``lineage`` has every rewrite with its diff from its parent, and ``diff`` is the finalist's from
    the original. ``unverified`` says that the model may have known held-out's outcomes.
    """

    id: str
    pack: str
    original: str
    generations: int
    conclusion: Conclusion
    offspring: list[Offspring]
    diff: str
    unverified: bool
    spent_usd: float
    max_usd: float | None
    generation_usd: float
    fill_usd: float
    stopped: str | None
    can_go_on: bool
    notes: list[str]

    @property
    def forecaster(self) -> str:
        return (self.conclusion.won and self.conclusion.finalist) or self.original

    @property
    def certified(self) -> bool:
        """Whether held-out's outcomes alone show the winner to be better than the original."""
        return self.conclusion.beyond_luck and not self.unverified

    @property
    def lineage(self) -> pd.DataFrame:
        return data_frame(map(asdict, self.offspring), list(Offspring.__dataclass_fields__))

    def to_pandas(self) -> pd.DataFrame:
        return self.lineage

    def to_dict(self) -> dict[str, Any]:
        end = self.conclusion
        return {
            "evolution": self.id,
            "pack": self.pack,
            "forecaster": self.forecaster,
            "original": self.original,
            "finalist": end.finalist,
            "improved": end.won,
            "certified": self.certified,
            "vetoed": end.vetoed,
            "gain_usd": end.gain_usd,
            "chance_better": end.chance if end.z is not None else None,
            "held_out_snapshots": end.stop.held_out,
            "p_value": end.p_value,
            "generations": self.generations,
            "spent_usd": round(self.spent_usd, 9),
            "max_usd": self.max_usd,
            "generation_usd": round(self.generation_usd, 9),
            "stopped": self.stopped,
            "diff": self.diff,
            "lineage": [asdict(row) for row in self.offspring],
            "notes": self.notes,
        }

    def sentences(self) -> list[str]:
        lines = list(self._verdict())
        if self.max_usd is None:
            lines.append("Nothing was spent.")
        else:
            lines.append(f"Spent {usd(self.spent_usd)} of {usd(self.max_usd)}.")
            lines += [OVERRUN] * (round(self.spent_usd, 9) > self.max_usd)
        if self.stopped:
            lines.append(f"Stopped: {self.stopped}.")
        return [*lines, *self.notes]

    def table(self) -> pd.DataFrame:
        """The finalist's rewrites, then the most promising of the rest. The original is 0."""
        rows = self.lineage
        numbers = {self.original: 0} | {name: n for n, name in enumerate(rows["name"], 1)}
        words = [
            shorten(row.hypothesis, SHOWN_CHARS, placeholder="...")
            if row.grafted_from is None
            else f"(adds the edit of {numbers[row.grafted_from]})"
            for row in self.offspring
        ]
        rows = rows.assign(
            rewrite=rows["name"].map(numbers), parent=rows["parent"].map(numbers),
            gain_on_parent=rows["gain_usd"].astype(float), hypothesis=words,
            kept=rows["fate"].isin((WON, FINALIST, KEPT)),
        )  # fmt: skip
        rows = rows.sort_values(["kept", "gain_on_parent"], ascending=False)[:SHOWN_REWRITES]
        columns = ["rewrite", "parent", "snapshots", "gain_on_parent", "fate", "hypothesis"]
        return rows.sort_index()[columns]

    def closing(self) -> list[str]:
        end = self.conclusion
        lines = [f"From {self.original} to {end.finalist}:", *self.diff.splitlines(), ""]
        more = len(self.offspring) - SHOWN_REWRITES
        key = "Gains are in dollars a snapshot, after costs. Parent 0 is the original."
        key += f" {more:,} more are in --json." * (more > 0)
        return [*[key] * bool(self.offspring), *lines * bool(end.finalist), *self._next()]

    def _verdict(self) -> Iterator[str]:
        end, old, tried = (
            self.conclusion,
            self.original,
            sum(r.snapshots > 0 for r in self.offspring),
        )
        among = f"{counted(tried, 'rewrite')} in {counted(self.generations, 'generation')}"
        if not tried:
            yield f"No rewrite of {old} has been tried on {self.pack}."
        elif end.finalist is None:
            yield f"Keep {old}: none of {among} looks better."
        elif end.gain_usd is None or end.p_value is None:
            yield f"Keep {old} for now: the best of {among} has not been checked on unseen markets."
        else:
            gain = f"about {usd(end.gain_usd, True)} a snapshot after its cost"
            unseen = counted(end.stop.held_out, "held-out snapshot")
            if end.won:
                yield f"{end.finalist} is the best of {among}, and beats {old} by {gain}."
            elif end.vetoed:
                yield f"Keep {old}: {end.finalist}, the best of {among}, did worse on {unseen}."
                return
            else:
                yield (
                    f"Keep {old}: {end.finalist}, the best of {among}, may add {gain}, but that is "
                    f"{end.chance:.1%} sure, and the best of so many must be "
                    f"{end.needed_chance:.1%}."
                )
                return
            luck = f"On {unseen}, luck alone does as well {how_often(end.p_value)} of the time"
            if self.certified:
                yield f"Certified. {luck}."
            elif end.beyond_luck:
                yield (
                    f"Not certified, as the model or its evidence may have known the outcomes. "
                    f"`brierlab rollout {old} --pack {self.pack}` says why."
                )
            else:
                yield (
                    f"Not certified: the lead rests partly on how its answers changed. {luck}, "
                    f"and certifying needs {how_often(end.needed_p)}."
                )

    def _next(self) -> Iterator[str]:
        name, pack = self.forecaster, self.pack
        if self.conclusion.won:
            yield (
                f"Next: brierlab rollout {name} --pack {pack} --max-usd DOLLARS (about "
                f"{usd(self.fill_usd)}), then brierlab optimize --pack {pack}. Only the pack's "
                "latest events can show that a rewrite beats the market."
            )
        elif self.conclusion.finalist and not self.conclusion.vetoed:
            yield f"To try it anyway, it is saved as the forecaster {self.conclusion.finalist}."
        if self.can_go_on:
            yield (
                f"A generation costs about {usd(self.generation_usd)}. To go on, run this again "
                "with --max-usd; what is done is not paid for twice."
            )
