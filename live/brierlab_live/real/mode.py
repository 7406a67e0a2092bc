"""Real mode: the state that one tick under ``--real`` shares."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from brierlab.core.checkpoint import catch_up
from brierlab.core.clock import Clock
from brierlab.core.vouched import vouched
from brierlab.gates.edge_test import State
from brierlab.gates.real_money import Gate
from brierlab.journal.paper import OfMarket
from brierlab.journal.real import Order, Purpose, Refusal
from brierlab.record.lineup import lineup
from brierlab.record.real_book import RealBook
from brierlab.workspace import Workspace
from brierlab_live.real.config import real_config
from brierlab_strategy.errors import InputError


@dataclass(eq=False)
class RealMode:
    """The book and the gate come from the journal itself, or a checkpoint that it vouches for."""

    workspace: Workspace
    clock: Clock
    doctor_passed: bool = False
    mech_refusals: set[str] = field(default_factory=set)
    _book: RealBook | None = None
    _gate: Gate | None = None

    @contextmanager
    def locked(self) -> Iterator[RealBook]:
        """The book, up to date, with every other spender shut out."""
        journal = self.workspace.journal("real")
        with journal.lock():
            self._book = self._book or vouched(journal, RealBook, self.clock())
            catch_up(journal, self._book)
            yield self._book

    def gate(self) -> Gate:
        journal = self.workspace.journal("live")
        self._gate = self._gate or vouched(journal, Gate, self.clock())
        catch_up(journal, self._gate)
        return self._gate

    def standing(self, order: Order) -> State:
        """The gate's word on an order, which only the champion can have earned."""
        champion = lineup(self.workspace).champion
        if champion is None or champion.id != order.genome:
            return "locked"
        return self.gate().state(order.venue, champion.line, order.category)

    def record(self, kind: str, data: Mapping[str, Any]) -> None:
        journal = self.workspace.journal("real")
        with self.locked() as book:
            journal.append(kind, data, self.clock())
            catch_up(journal, book)

    def refuse(
        self, purpose: Purpose, market: OfMarket, question: str, reason: str, **sale: Any
    ) -> None:
        refusal = Refusal(
            venue=market.venue, market_id=market.market_id, at=self.clock(),
            purpose=purpose, question=question, reason=reason, **sale,
        )  # fmt: skip
        self.record("refusal", vars(refusal))


# Not a context variable, because forecasters are called on the researcher's own threads.
_open: list[RealMode] = []


@contextmanager
def real_mode(workspace: Workspace, clock: Clock) -> Iterator[RealMode]:
    """What ``--real`` means. Paid forecasters answer only inside this block."""
    if not real_config(workspace).enabled:
        path = workspace.root / "config" / "real.toml"
        raise InputError(f"{path}: real money is off. Set enabled = true, or leave out --real.")
    real = RealMode(workspace, clock)
    _open.append(real)
    try:
        yield real
    finally:
        _open.remove(real)


def current() -> RealMode | None:
    """The real mode that is open. With two at once, neither is known to be the caller's."""
    return _open[0] if len(_open) == 1 else None
