"""A workspace: the folder that holds a user's packs, genomes, journal, config and prompts."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from brierlab.core.files import read_toml
from brierlab.core.log import Journal
from brierlab_strategy.errors import InputError
from brierlab_strategy.limits import Limits
from brierlab_strategy.schema import parse


@dataclass(frozen=True)
class Workspace:
    """Folders are made by whatever first writes to them."""

    root: Path

    @property
    def packs(self) -> Path:
        return self.root / "packs"

    @property
    def genomes(self) -> Path:
        return self.root / "genomes"

    @property
    def journal_dir(self) -> Path:
        return self.root / "journal"

    @property
    def runs(self) -> Path:
        return self.journal_dir / "runs"

    def journal(self, stream: str = "lab") -> Journal:
        """One hash chain: ``lab``, ``live``, ``real`` or ``replays/NAME``."""
        # A line in ``real`` may be an order that was sent, whatever the head says.
        return Journal(self.journal_dir / f"{stream}.jsonl", every_line_counts=stream == "real")

    def streams(self) -> list[str]:
        """A stream is known by any of its files, so that deleting one does not hide it."""
        folder = self.journal_dir
        found = (
            path.relative_to(folder).with_suffix("")
            for suffix in ("jsonl", "head", "segments")
            for path in folder.rglob(f"*.{suffix}")
        )
        shown = (path for path in found if not any(part[0] == "." for part in path.parts))
        return sorted({path.as_posix() for path in shown})

    def file(self, relative: str) -> Path:
        """The workspace's copy of an editable file, else the bundled one."""
        own = self.root / relative
        return own if own.exists() else bundled() / relative

    def config[ModelT: BaseModel](self, name: str, model: type[ModelT]) -> ModelT:
        """Read ``config/NAME.toml`` afresh."""
        path = self.file(f"config/{name}.toml")
        return parse(model, read_toml(path), str(path))

    def limits(self) -> Limits:
        return self.config("limits", Limits)


type WorkspaceLike = Workspace | str | os.PathLike[str] | None


def open_workspace(workspace: WorkspaceLike = None) -> Workspace:
    """The given workspace; by default, the current folder."""
    if isinstance(workspace, Workspace):
        return workspace
    root = Path(workspace or ".").expanduser().resolve()
    if root.is_file():
        raise InputError(f"The workspace {root} is a file. Give a folder.")
    return Workspace(root)


def bundled() -> Path:
    """The read-only defaults: the checkout's own files, or their copy in the wheel."""
    beside = Path(__file__).resolve().parents[1]
    return beside.parent if beside.name == "lab" else beside / "brierlab_defaults"


def check_name(name: str, kind: str) -> str:
    """Refuse a name that would not be one plain file name."""
    if not re.fullmatch(r"\w[\w.+ -]{0,99}", name):
        raise InputError(
            f"{name!r} cannot name a {kind}. Use letters, digits, dots, dashes and underscores."
        )
    return name
