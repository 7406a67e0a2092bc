"""Comparing every broker that is on with the journal, and recording how that came out."""

from collections.abc import Iterator

from brierlab.journal.real import Audit, OfAccount
from brierlab.record.real_book import RECONCILE, RealBook, loss_problem, unknown_problem
from brierlab_live.real.broker import problem
from brierlab_live.real.comparison import Comparison, compare, titled
from brierlab_live.real.config import BROKERS, real_config
from brierlab_live.real.mode import RealMode


def audit_problems(real: RealMode, record: bool) -> list[str]:
    """Why nothing may be spent, if anything is unaccounted for or a broker cannot be asked."""
    with real.locked() as book:
        if why := unknown_problem(book):  # until then, neither record is final
            return [why]
        lost = loss_problem(real.workspace, book)
        problems = [lost] if lost else []
        compared = dict(compare_all(real))
        # Or switching a broker off, or to another account, would free the caps.
        for owner in abandoned(book, list(compared)):
            compared[owner] = f"{titled(owner)} was switched off unaccounted for. {RECONCILE}"
        for owner, found in compared.items():
            said = found if isinstance(found, str) else found.problem
            problems += [said] if said else []
            if record and said:
                record_dispute(real, book, owner, said)
            elif record and not lost and isinstance(found, Comparison):
                record_audit(real, book, found.audit)
        return problems


def compare_all(real: RealMode) -> Iterator[tuple[OfAccount, Comparison | str]]:
    """Each broker that is on, or why it could not be asked.

    No real order may be in flight. A practice account that has one is left until it is known.
    """
    config = real_config(real.workspace)
    with real.locked() as book:
        for kind in (kind for venue in BROKERS for kind in config.brokers_on(venue)):
            owner = OfAccount(venue=kind.venue, broker=kind.name)
            found: Comparison | str
            try:
                broker = kind(real.workspace, config.of(kind))
                owner = broker.owner
                if any(spend.intent.ledger == owner.ledger for spend in book.unknown()):
                    continue
                found = compare(broker, book, book.timeline.now(real.clock()))
            except Exception as error:  # an account that cannot be read is not accounted for
                found = f"{titled(owner)}'s record could not be read. {problem(error)}"
            yield owner, found


def abandoned(book: RealBook, on: list[OfAccount]) -> list[OfAccount]:
    """Accounts in dispute that are not among those switched on."""
    names = {name for owner in on for name in (owner.ledger, owner.broker)}
    names |= {spend.intent.ledger for spend in book.unknown()}  # left out of the comparison
    return [dispute.owner for ledger, dispute in book.disputes.items() if ledger not in names]


def record_dispute(real: RealMode, book: RealBook, owner: OfAccount, said: str) -> None:
    known = book.disputes.get(owner.ledger)
    if known is None or known.problem != said:
        real.record("dispute", {**vars(owner), "problem": said})


def record_audit(real: RealMode, book: RealBook, audit: Audit) -> None:
    ledger, disputed = audit.ledger, book.disputes.keys() & {audit.ledger, audit.broker}
    if audit != book.audits.get(ledger) or book.spent_since_audit[ledger] or disputed:
        real.record("audit", vars(audit))
