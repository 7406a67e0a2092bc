"""What the ``real`` stream adds up to: each spend and its fate, beside its paper twin."""

from dataclasses import asdict, dataclass, field, replace
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import Any, ClassVar

from brierlab.core.checkpoint import decode, derive
from brierlab.core.display import Result, counted, data_frame, usd
from brierlab.core.log import START, Cursor, JournalEntry
from brierlab.journal.real import (
    Activity,
    Audit,
    Dispute,
    Intent,
    OfAccount,
    Order,
    Outcome,
    Purpose,
    Refusal,
)
from brierlab.record.spends import Adopted, Spend, Totals, Wallet
from brierlab.record.spends import money as money
from brierlab.record.spent_tally import read_tally
from brierlab.record.timeline import LEAP_BACK, Timeline
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace

KEPT_REFUSALS = 100
KEPT_MECH_REQUESTS = timedelta(days=2)
# Longer than the paper loop watches a settled market for a correction.
KEPT_ORDERS = timedelta(days=45)
# Marks what was done while time stood still.
_MEANWHILE = timedelta(microseconds=1)
RECONCILE = "Run: brierlab live reconcile"


@dataclass
class RealBook:
    """What bears on spending now. Old orders and mech requests are kept only as totals.

    Totals, wallets, audits and disputes are kept by `OfAccount.ledger`. Practice money is counted
    apart from real money, so that neither uses up or frees the other's caps.
    """

    VERSION: ClassVar[int] = 6
    KINDS: ClassVar[tuple[str, ...]] = (
        "intent", "outcome", "unknown", "refusal", "payout", "transfer", "audit", "dispute",
        "adopted", "own", "clock", "repair",
    )  # fmt: skip
    KEEPS_ORDERS: ClassVar[bool] = False

    cursor: Cursor = START
    spends: dict[str, Spend] = field(default_factory=dict)
    intents: int = 0
    earlier_orders: dict[str, Totals] = field(default_factory=dict)
    earlier_mech_usd: float = 0.0
    pruned_on: dict[str, date] = field(default_factory=dict)
    refusals: int = 0
    recent_refusals: list[Refusal] = field(default_factory=list)
    wallets: dict[str, Wallet] = field(default_factory=dict)
    audits: dict[str, Audit] = field(default_factory=dict)
    spent_since_audit: dict[str, float] = field(default_factory=dict)
    disputes: dict[str, Dispute] = field(default_factory=dict)
    adopted: list[Adopted] = field(default_factory=list)
    timeline: Timeline = field(default_factory=Timeline)

    def wallet(self, account: OfAccount) -> Wallet:
        return self.wallets.setdefault(account.ledger, Wallet(account.owner))

    def today(self, clock: datetime) -> date:
        """The day whose caps apply. A clock that has just leapt does not begin a new one."""
        return self.timeline.now(clock).date()

    def apply(self, entry: JournalEntry) -> None:
        if stood := self.timeline.advance(entry.at):
            self._redate(stood, entry.at)
        data, at = entry.data, self.timeline.now(entry.at)
        if self.timeline.leapt_to:
            at += _MEANWHILE
        match entry.kind:
            case "intent":
                self._prune(data["purpose"], at)
                self.intents += 1
                intent = decode(Intent, data)
                self.spends[intent.id] = Spend(intent, at)
                self.wallet(intent).unswept |= intent.purpose == "order"
            case "outcome":
                self._note_outcome(decode(Outcome, data), at)
            case "unknown":
                self.spends[data["id"]].problem = data["problem"]
            case "refusal":
                self.refusals += 1
                self.recent_refusals.append(refusal := decode(Refusal, data))
                for name in self.spends.keys() & refusal.sells:
                    self.spends[name].sale_refusals.append(refusal)
                del self.recent_refusals[:-KEPT_REFUSALS]
            case "payout":
                spend, paid = self.spends[data["id"]], data["paid_usd"]
                spend.paid_usd, spend.settled_at = paid, None if paid is None else at
                spend.paid_by_broker = data.get("by_broker", False)
                if paid and spend.order.token_id:
                    self.wallet(spend.intent).unredeemed.append(spend.order.token_id)
            case "transfer":  # release 0.1.0 named no venue
                wallet = self.wallet(decode(OfAccount, {"venue": "polymarket", **data}))
                wallet.note_transfer(data["action"], data["done"], at)
            case "audit":
                self._note_audit(decode(Audit, data))
            case "dispute":
                dispute = decode(Dispute, data)
                self.disputes.pop(dispute.ledger, None)
                if dispute.problem:
                    self.disputes[dispute.ledger] = dispute
            case "adopted":
                self._note_adopted(data, entry.cursor.seq, at)
            case "repair" if data["lines_may_be_lost"] and not data["only_torn"]:
                # What an audit had accounted for may be among them.
                self.audits = {v: replace(a, since=None, seen=()) for v, a in self.audits.items()}
            case "own":
                for one in self.adopted:
                    one.own |= one.batch == data["batch"]

    def _note_outcome(self, outcome: Outcome, at: datetime) -> None:
        spend = self.spends[outcome.id]
        spend.outcome, ledger = outcome, spend.intent.ledger
        if spend.intent.purpose != "mech":  # mechs are paid from another wallet
            before = self.spent_since_audit.get(ledger, 0.0)
            self.spent_since_audit[ledger] = before + outcome.cost_usd - outcome.proceeds_usd
        if spend.status == "sold":
            spend.draw_from(self.purchases_of(spend), at)

    def _note_adopted(self, data: dict[str, Any], batch: int, at: datetime) -> None:
        self.intents += data["lost_intents"]
        for row in data["activity"]:
            found = decode(Activity, row)
            self.adopted.append(Adopted(found, found.at or at, batch, found.open))
        for row in data.get("sales", ()):
            sale = decode(Spend, {**row, "at": row["at"] or at.isoformat()})
            self.spends[sale.intent.id] = sale
            sale.draw_from(self.purchases_of(sale), sale.at)

    def _note_audit(self, audit: Audit) -> None:
        self.audits[audit.ledger], self.spent_since_audit[audit.ledger] = audit, 0.0
        # A broker that could not be opened had no account to name.
        for ledger in (audit.ledger, audit.broker_name):
            self.disputes.pop(ledger, None)
        for one in self.adopted:
            if one.activity.ledger == audit.ledger and one.activity.reference in audit.closed:
                one.open = False

    def _redate(self, stood: datetime, now: datetime) -> None:
        """A leap is over. What was done during it, or is dated far ahead, counts from now."""

        def mended(at: datetime) -> datetime:
            return now if at == stood + _MEANWHILE or at - now > LEAP_BACK else at

        for spend in self.spends.values():
            spend.at = mended(spend.at)
            spend.settled_at = spend.settled_at and mended(spend.settled_at)
        for one in self.adopted:
            one.at = mended(one.at)
        for wallet in self.wallets.values():
            wallet.topping_up_since = wallet.topping_up_since and mended(wallet.topping_up_since)

    def _prune(self, purpose: Purpose, now: datetime) -> None:
        """Orders go only as one is placed, when the tick has followed any paper correction."""
        if now.date() == self.pruned_on.get(purpose) or (purpose == "order" and self.KEEPS_ORDERS):
            return
        self.pruned_on[purpose] = now.date()
        for name, spend in list(self.spends.items()):
            if spend.intent.purpose != purpose or not spend.outcome:
                continue
            age, owner = now - (spend.settled_at or spend.at), spend.intent.owner
            if purpose == "mech" and age > KEPT_MECH_REQUESTS:
                self.earlier_mech_usd += self.spends.pop(name).cost_usd
            # A broker's first audit needs every order to tell ours from others'.
            ended = spend.status != "filled" and owner.ledger in self.audits
            if purpose == "order" and ended and age > KEPT_ORDERS:
                totals = self.earlier_orders.setdefault(owner.ledger, Totals(owner))
                totals.add(self.spends.pop(name))

    def unknown(self) -> list[Spend]:
        return [spend for spend in self.spends.values() if spend.outcome is None]

    def blocking(self, practice: bool = False) -> list[Spend]:
        """The unknown results that stop spending. One with practice money stops no real order."""
        return [spend for spend in self.unknown() if practice or not spend.intent.practice]

    def purchases_of(self, sale: Spend) -> list[Spend]:
        """A repair may have lost one of them."""
        return [self.spends[name] for name in sale.order.sells if name in self.spends]

    def orders(self, practice: bool = False) -> list[Spend]:
        """Purchases and sales, with real money unless practice is asked for."""
        return [spend for spend in self._spends(practice) if spend.intent.order]

    def every_order(self) -> list[Spend]:
        return [spend for spend in self.spends.values() if spend.intent.order]

    def open_orders(self, practice: bool = False) -> list[Order]:
        """Positions held, with the stake not yet sold, and orders that may have become one."""
        return [
            replace(spend.order, stake_usd=spend.order.stake_usd * spend.kept)
            for spend in self.orders(practice)
            if not spend.is_sale and spend.status in ("unknown", "filled")
        ]

    def adopted_positions(self, practice: bool = False) -> list[Activity]:
        found = [one.activity for one in self.adopted if one.open and not one.own]
        return [one for one in found if one.practice == practice]

    def spent_usd(self, day: date, *purposes: Purpose, practice: bool = False) -> float:
        """Later days count too, so that a clock set back frees nothing; so does all unknown.

        So do the operator's own trades, which cannot be told from orders that the journal lost.
        """
        found = [one.activity for one in self.adopted if one.at.date() >= day]
        adopted = sum(a.cost_usd for a in found if a.purpose in purposes and a.practice == practice)
        return adopted + sum(
            spend.cost_usd
            for spend in self._spends(practice)
            if spend.intent.purpose in purposes and (spend.at.date() >= day or not spend.outcome)
        )

    def lost_usd(self, day: date, practice: bool = False) -> float:
        """The net loss on what was sold or settled that day or later."""
        return -sum(
            spend.net_usd or 0.0
            for spend in self.orders(practice)
            if spend.settled_at and spend.settled_at.date() >= day
        )

    def totals(self) -> list[Totals]:
        found = {ledger: replace(totals) for ledger, totals in self.earlier_orders.items()}
        for spend in self.every_order():
            found.setdefault(spend.intent.ledger, Totals(spend.intent.owner)).add(spend)
        return [found[ledger] for ledger in sorted(found)]

    def _spends(self, practice: bool) -> list[Spend]:
        return [spend for spend in self.spends.values() if spend.intent.practice == practice]


@dataclass
class RealHistory(RealBook):
    """The book with every order that was ever sent."""

    KEEPS_ORDERS: ClassVar[bool] = True


def unknown_problem(book: RealBook, practice: bool = False) -> str | None:
    unknown = book.blocking(practice)
    return f"The result of {unknown[0].intent.id} is unknown. {RECONCILE}" if unknown else None


def practice_problems(book: RealBook) -> list[str]:
    return [
        f"The result of {one.intent.id} is unknown, which stops practice orders and no real one. "
        f"To resume those, switch {one.intent.ledger} on and run: brierlab live reconcile"
        for one in book.unknown()
        if one.intent.practice
    ]


def loss_problem(workspace: Workspace, book: RealBook) -> str | None:
    """What shows, without asking a broker, that the stream has lost spends."""
    tally = read_tally(workspace)
    if tally is None or tally.intents <= book.intents:
        return None
    lost = counted(tally.intents - book.intents, "spend")
    return (
        f"journal/real.jsonl lacks {lost} that this workspace made: it was deleted, or put back "
        f"from an older copy. Restore the newest one, or else run: brierlab live reconcile"
    )


class RealRecord(Result):
    """``blocked`` says why nothing may be spent, as far as the journal knows, and the remedy.

    Only ``book`` and the rows of orders cost more as the record grows.
    """

    recent: RealBook
    blocked: str | None
    workspace: Workspace

    @cached_property
    def book(self) -> RealBook:
        return derive(self.workspace.journal("real"), RealHistory)

    def summary(self) -> dict[str, Any]:
        """``venues`` adds up real money alone. ``accounts`` has each account by itself."""
        recent, accounts = self.recent, self.recent.totals()
        venues: dict[str, Totals] = {}
        for one in accounts:
            if not one.owner.practice:
                venues[one.owner.venue] = venues.get(one.owner.venue, Totals(one.owner)) + one
        spends = recent.spends.values()
        mechs = sum(one.cost_usd for one in spends if one.intent.purpose == "mech")
        return {
            "venues": {venue: venues[venue].to_dict() for venue in sorted(venues)},
            "accounts": [vars(one.owner) | one.to_dict() for one in accounts],
            "unredeemed": [one.sentence() for one in recent.wallets.values() if one.stuck],
            "unknown": [spend.intent.id for spend in recent.unknown()],
            "blocked": self.blocked,
            "mech_usd": round(recent.earlier_mech_usd + mechs, 6),
            "comments": sum(one.cost_usd > 0 for one in spends if one.intent.purpose == "comment"),
            "refusals": recent.refusals,
        }

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.summary(),
            "orders": [spend.beside_paper() for spend in self.book.orders()],
            "practice_orders": [spend.beside_paper() for spend in self.book.orders(practice=True)],
            "recent_refusals": [asdict(refusal) for refusal in self.recent.recent_refusals],
        }

    def to_pandas(self) -> Any:
        return data_frame([spend.beside_paper() for spend in self.book.orders()])

    def sentences(self) -> list[str]:
        data, doubted = self.summary(), self.blocked or self.recent.adopted
        lines = [totals.sentence() for totals in self.recent.totals()]
        lines = lines or [f"No real order {'is on record' if doubted else 'has been sent'}."]
        lines += [*data["unredeemed"], *practice_problems(self.recent)]
        if self.blocked:
            lines.append(f"All spending is blocked. {self.blocked}")
        if held := self.recent.adopted_positions():
            lines.append(f"The caps also count {counted(len(held), 'position')} found at a broker.")
        if data["mech_usd"]:
            lines.append(f"Mechs have cost {usd(data['mech_usd'])}.")
        if data["refusals"]:
            latest = self.recent.recent_refusals[-1]
            lifted = "brierlab live reconcile" in latest.reason and not (
                self.blocked or self.recent.unknown()
            )
            why = "a block that has since been lifted." if lifted else latest.reason
            count = counted(data["refusals"], "refusal")
            lines.append(f"{count}; the latest, at {latest.at:%F %H:%M} UTC: {why}")
        return lines


def real_record(*, workspace: WorkspaceLike = None) -> RealRecord:
    """Real orders beside their paper twins, with slippage, and what the guardrails refused."""
    workspace = open_workspace(workspace)
    journal = workspace.journal("real")
    book = derive(journal, RealBook)
    if loss_problem(workspace, book):  # or a spend was made since the book was read
        book = derive(journal, RealBook)
    disputed = next((one.problem for one in book.disputes.values()), None)
    blocked = unknown_problem(book) or loss_problem(workspace, book) or disputed
    return RealRecord(book, blocked, workspace)
