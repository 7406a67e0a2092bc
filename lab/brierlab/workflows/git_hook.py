"""A git pre-commit hook that lets the journal grow and refuses any other change to it."""

import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from brierlab.core.display import Message
from brierlab.core.files import staged
from brierlab.core.log import Journal
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace
from brierlab_strategy.errors import InputError

MARK = "# Written by brierlab validate --install-hook."


def install_hook(*, workspace: WorkspaceLike = None) -> Message:
    """Install the hook in the workspace's repository. It never replaces someone else's."""
    workspace = open_workspace(workspace)
    top = _top(workspace)
    path = top / _git(top, "rev-parse", "--git-path", "hooks/pre-commit").decode().strip()
    folder = workspace.root.relative_to(top).as_posix()
    command = shlex.join(
        [sys.executable, "-m", "brierlab", "validate", "--staged", "--workspace", folder]
    )
    lines = path.read_text(errors="replace").splitlines() if path.exists() else []
    if lines and MARK not in lines:
        raise InputError(f"{path} is another program's hook. Add this line to it: {command}")
    # Other workspaces in this repository keep their lines.
    ending = f" --workspace {shlex.quote(folder)} || exit 1"
    kept = [line for line in lines or ["#!/bin/sh", MARK] if not line.endswith(ending)]
    with staged(path) as draft:
        draft.write_text("\n".join([*kept, f"{command} || exit 1", ""]))
        draft.chmod(0o755)
    return Message(f"Installed {path}: commits may only add to the journal.", {"path": path})


def staged_problems(workspace: Workspace) -> dict[str, str]:
    """For each stream with staged changes, what they would do to its committed history, if harm."""
    top = _top(workspace)
    folder = workspace.journal_dir.relative_to(top)
    listed = _git(top, "diff", "--cached", "--name-only", "--no-renames", "-z", "--", str(folder))
    changed = (Path(name) for name in listed.decode().split("\0") if name)
    streams = {
        path.with_suffix(".jsonl")
        for path in changed
        # A replay can be made again, and no gate reads one.
        if path.suffix in (".jsonl", ".head") and not path.is_relative_to(folder / "replays")
    }
    found = ((stream.as_posix(), _rewritten(top, stream)) for stream in sorted(streams))
    return {
        name: f"{name}: {problem}. The journal may only grow; undo it with: git restore --staged"
        for name, problem in found
        if problem
    }


def _rewritten(top: Path, stream: Path) -> str | None:
    head = stream.with_suffix(".head")
    old, new, new_head = _blob(top, "HEAD", stream), _blob(top, "", stream), _blob(top, "", head)
    # What a killed writer left after the acknowledged end is not history.
    history = old[: _acknowledged(_blob(top, "HEAD", head), len(old))]
    if not new[: _acknowledged(new_head, len(new))].startswith(history):
        return "this commit would change or remove lines that are already committed"
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch) / stream.name
        for path, content in ((copy, new), (copy.with_suffix(".head"), new_head)):
            if content:
                path.write_bytes(content)
        try:
            Journal(copy).verify()
        except InputError:
            return f"as staged, it is not an intact chain that ends where {head.name} says"
    return None


def _acknowledged(head: bytes, otherwise: int) -> int:
    try:
        return int(json.loads(head)["offset"])
    except (ValueError, KeyError, TypeError):
        return otherwise


def _blob(top: Path, revision: str, path: Path) -> bytes:
    """A file as committed, or with no revision as staged; empty if it is not there."""
    name = f"{revision}:{path.as_posix()}"
    there = _git(top, "rev-parse", "--verify", "--quiet", name, may_fail=True)
    return _git(top, "cat-file", "blob", name) if there else b""


def _top(workspace: Workspace) -> Path:
    for folder in (workspace.root, *workspace.root.parents):
        if (folder / ".git").exists():
            return folder
    raise InputError(f"{workspace.root} is not in a git repository. Run git init there first.")


def _git(top: Path, *arguments: str, may_fail: bool = False) -> bytes:
    done = subprocess.run(["git", *arguments], cwd=top, capture_output=True)
    if done.returncode and not may_fail:
        raise InputError(
            f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}"
        )
    return done.stdout
