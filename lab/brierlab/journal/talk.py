"""The ``talk`` stream: one ``turn`` entry for each question. No tick reads it."""

from dataclasses import dataclass
from datetime import datetime

from brierlab.core.checkpoint import decode
from brierlab.workspace import Workspace

OPERATOR = "operator"


@dataclass(frozen=True, kw_only=True)
class Turn:
    """``asker`` is ``operator`` or ``manifold:USER_ID``, so no stranger can be the operator.

    An answer that was not ``delivered`` was paid for, but is not remembered.
    """

    at: datetime
    asker: str
    question: str
    answer: str
    markets: tuple[str, ...]
    spent_usd: float
    delivered: bool = True


def turns(workspace: Workspace) -> list[Turn]:
    return [decode(Turn, entry.data) for entry in workspace.journal("talk").read(["turn"])]


def remember(workspace: Workspace, turn: Turn) -> None:
    workspace.journal("talk").append("turn", vars(turn), turn.at)
