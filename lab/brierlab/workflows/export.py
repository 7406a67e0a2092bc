"""A run as one portable file: a zip of the parts of a workspace that `reproduce` reads."""

import json
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from brierlab.core.display import Message, counted
from brierlab.core.expansion import check_parquet, check_unpacked
from brierlab.core.files import staged
from brierlab.genomes import genome_text
from brierlab.packs.pack import Pack
from brierlab.research.cache import Cache, cache_path
from brierlab.research.cached import match_rows
from brierlab.research.prompts import prompt_texts
from brierlab.research.rollouts import stored_rows
from brierlab.workflows.run import Run, RunLike, load_run
from brierlab.workflows.run_replies import changed_rollouts, run_replies
from brierlab.workspace import Workspace, WorkspaceLike
from brierlab_strategy.errors import InputError
from brierlab_strategy.rule import ANSWERED, FAILED

# Not research.toml: the run holds its recipes, and that file can name code and private servers.
CONFIG = ("limits", "cutoffs", "taxonomy")
_MEMBER = re.compile(
    rf"config/({'|'.join(CONFIG)})\.toml|journal/runs/\w+\.json|packs/rollouts\.sqlite"
    r"|packs/\w[^/\\]*/\w+\.(parquet|json)|genomes/\w[^/\\]*\.toml|genomes/prompts/\w+\.md"
)


def export(
    run: RunLike, out: str | os.PathLike[str] | None = None, *, workspace: WorkspaceLike = None
) -> Message:
    """Write a run with its pack, rollouts, prompts, champion and config, by default to RUN.zip."""
    run = load_run(run, workspace=workspace)
    home, inputs = run.workspace, run.inputs
    pack, path = run.open_pack(), Path(out or f"{run.id}.zip")
    if changed_rollouts(run, pack):
        raise InputError(
            f"The rollouts of run {run.id} have changed, so its export would not "
            "reproduce. Run optimize again, and export that run."
        )
    with (
        tempfile.TemporaryDirectory() as scratch,
        staged(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.writestr(f"journal/runs/{run.id}.json", json.dumps(run.manifest, indent=1))
        for name, genome in {own.name: own.genome for own in (run.champion, run.refit)}.items():
            archive.writestr(f"genomes/{name}.toml", genome_text(genome))
        for name in CONFIG:
            archive.write(home.file(f"config/{name}.toml"), f"config/{name}.toml")
        for file in sorted(pack.path.iterdir()):
            if _MEMBER.fullmatch(member := f"packs/{pack.name}/{file.name}"):
                archive.write(file, member)
        prompts = {
            recipe.prompts[name]: text
            for recipe in inputs.recipes.values()
            for name, text in prompt_texts(home, recipe).items()
        }
        for pin, text in prompts.items():
            archive.writestr(f"genomes/prompts/{pin}.md", text)
        count = _copy_rollouts(run, pack, Path(scratch) / "rollouts.sqlite")
        archive.write(Path(scratch) / "rollouts.sqlite", "packs/rollouts.sqlite")
    return Message(
        f"Wrote {path}, with the pack {pack.name} and {counted(count, 'cached rollout')}.\n"
        f"Check it anywhere, with no key: brierlab reproduce {path.name}",
        {"run": run.id, "path": str(path), "rollouts": count},
    )


def is_export(run: RunLike) -> bool:
    return not isinstance(run, Run) and (os.fspath(run).endswith(".zip") or zipfile.is_zipfile(run))


@contextmanager
def opened_export(path: str | os.PathLike[str]) -> Iterator[Run]:
    """The exported run, in a workspace of its own that lasts as long as the block."""
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(Path(scratch))
        try:
            with zipfile.ZipFile(path) as archive:
                members = [own for own in archive.infolist() if _MEMBER.fullmatch(own.filename)]
                check_unpacked(Path(path), sum(member.file_size for member in members))
                archive.extractall(scratch, members)
            for table in workspace.packs.glob("*/*.parquet"):
                check_parquet(table)
            (manifest,) = workspace.runs.glob("*.json")
        except InputError:
            raise
        except FileNotFoundError:
            raise InputError(f"No file {path}. Give the zip that export wrote.") from None
        except zipfile.BadZipFile, zlib.error, ValueError:
            raise InputError(f"{path} is damaged or not an export. Export the run again.") from None
        yield load_run(manifest, workspace=workspace)


def _copy_rollouts(run: Run, pack: Pack, target: Path) -> int:
    """Only the rollouts that this run had leave the workspace."""
    count, replies = 0, run_replies(run, pack)
    with Cache(target) as copy, Cache(cache_path(run.workspace)) as cache, copy.transaction():
        for name, recipe in run.inputs.recipes.items():
            made = match_rows(cache, pack, recipe)
            used = made[np.isin(replies[name]["state"][made.index], (ANSWERED, FAILED))]
            for subject, asked_at in zip(used["subject"], used["asked_at"], strict=True):
                copy.add("rollouts", stored_rows(cache, recipe, subject, asked_at))
                count += 1
    return count
