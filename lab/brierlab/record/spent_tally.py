"""``journal/spent.json``: a count of spends kept beside the ``real`` stream, to show its loss.

Brokers show most of what a lost stream held, but none shows a mech request, and some lag.
"""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

from brierlab.core.checkpoint import adapter
from brierlab.core.files import write_text
from brierlab.journal.real import Purpose
from brierlab.workspace import Workspace


@dataclass(frozen=True)
class Tally:
    """``intents`` counts all that were ever sent, and ``spent_usd`` is for the ``day``."""

    intents: int
    day: date
    spent_usd: dict[Purpose, float]


def read_tally(workspace: Workspace) -> Tally | None:
    """It is only a witness, so one that is missing or damaged has nothing to say."""
    try:
        tally: Tally = adapter(Tally).validate_json(_path(workspace).read_bytes())
    except OSError, ValueError:
        return None
    return tally


def write_tally(workspace: Workspace, tally: Tally) -> None:
    write_text(_path(workspace), adapter(Tally).dump_json(tally).decode() + "\n")


def _path(workspace: Workspace) -> Path:
    return workspace.journal_dir / "spent.json"
