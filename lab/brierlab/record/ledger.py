"""Every paper bet and what became of it."""

from dataclasses import dataclass, field
from typing import ClassVar

from brierlab.core.checkpoint import decode, derive
from brierlab.core.log import START, Cursor, JournalEntry
from brierlab.journal.paper import PaperBet, Settle
from brierlab.workspace import Workspace


@dataclass
class Ledger:
    VERSION: ClassVar[int] = 1
    KINDS: ClassVar[tuple[str, ...]] = ("bet", "settle", "correction")

    cursor: Cursor = START
    open: dict[str, PaperBet] = field(default_factory=dict)
    settled: dict[str, Settle] = field(default_factory=dict)

    def apply(self, entry: JournalEntry) -> None:
        if entry.kind == "bet":
            self.open[entry.data["id"]] = decode(PaperBet, entry.data)
        elif entry.kind == "settle":
            del self.open[entry.data["id"]]
            self.settled[entry.data["id"]] = decode(Settle, entry.data)
        else:
            for bet in entry.data["bets"]:
                self.open[bet] = decode(PaperBet, vars(self.settled.pop(bet)))


def positions(workspace: Workspace) -> Ledger:
    """Bets by id: the open ones, and the settled ones in the order that they settled.

    This grows with the record. What must stay instant folds its own state with `derive`.
    """
    return derive(workspace.journal("live"), Ledger)
