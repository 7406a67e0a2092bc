"""A git pre-commit hook that lets the journal grow and refuses any other change to it."""

import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from brierlab.core.display import Message
from brierlab.core.files import staged
from brierlab.core.lines import claimed_hash
from brierlab.core.log import Cursor, Journal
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
    changed = _paths(top, "diff", "--cached", "--name-only", "--no-renames", "-z", "--", folder)
    streams = {
        part.with_suffix(".jsonl")
        for path in changed
        for part in (path, path.parent)
        # A replay can be made again, and no gate reads one.
        if part.suffix in (".jsonl", ".head", ".segments")
        and not part.is_relative_to(folder / "replays")
    }
    found = ((path.as_posix(), _rewritten(top, Journal(path))) for path in sorted(streams))
    return {
        name: f"{name}: {problem}. The journal may only grow; undo it with: git restore --staged"
        for name, problem in found
        if problem
    }


def _rewritten(top: Path, stream: Journal) -> str | None:
    """An intact chain that holds the last committed line holds all those before it."""
    files = stream.path, stream.head_path, stream.segments_path
    with tempfile.TemporaryDirectory() as scratch:
        for path in _paths(top, "ls-files", "-z", "--", *files):
            (scratch / path).parent.mkdir(parents=True, exist_ok=True)
            (scratch / path).write_bytes(_blob(top, "", path))
        copy, committed = Journal(scratch / stream.path), _committed_end(top, stream)
        try:
            if committed.seq > copy.verify() or not copy.holds(committed):
                return "this commit would change or remove lines that are already committed"
        except InputError:
            problem = f"as staged, it is not an intact chain that ends where {files[1].name} says"
            if (top / stream.segments_path).exists():
                problem += f". If {stream.segments_path} has new files, git add them"
            return problem
    return None


def _committed_end(top: Path, stream: Journal) -> Cursor:
    """What a killed writer left after the acknowledged end is not history."""
    try:
        head = json.loads(_blob(top, "HEAD", stream.head_path))
        return Cursor(int(head["seq"]), str(head["hash"]), int(head["offset"]))
    except ValueError, KeyError, TypeError:
        log = _blob(top, "HEAD", stream.path)
        return Cursor(log.count(b"\n"), claimed_hash(log), len(log))


def _paths(top: Path, *arguments: str | Path) -> list[Path]:
    listed = _git(top, *map(str, arguments))
    return [Path(name) for name in listed.decode().split("\0") if name]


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
