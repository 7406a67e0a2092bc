"""The HALTED file: while it exists, no tick runs and nothing is sent."""

from contextlib import suppress
from datetime import UTC, datetime

from brierlab.core.display import Message
from brierlab.core.files import write_text
from brierlab.gates.halt import halt_file, is_halted
from brierlab.workspace import WorkspaceLike, open_workspace


def halt(reason: str = "", *, workspace: WorkspaceLike = None) -> Message:
    """Stop every tick and order. It reads no config and takes no lock, so nothing can delay it."""
    path = halt_file(open_workspace(workspace))
    if not path.exists():
        # An empty file fits on a full disk, and halts as well as one that gives the reason.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        with suppress(OSError):
            write_text(path, f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC {reason}".strip() + "\n")
    return Message(
        f"Halted: no tick runs and nothing is sent while {path} exists. Open positions stay open.\n"
        "Lift it with: brierlab live resume",
        {"halted": True, "path": path},
    )


def resume(*, workspace: WorkspaceLike = None) -> Message:
    """Lift a halt. An order whose result is unknown still blocks others until it is reconciled."""
    workspace = open_workspace(workspace)
    was_halted = is_halted(workspace)
    halt_file(workspace).unlink(missing_ok=True)
    text = "Resumed." if was_halted else "Nothing to lift: the workspace was not halted."
    return Message(text, {"halted": False, "was_halted": was_halted})
