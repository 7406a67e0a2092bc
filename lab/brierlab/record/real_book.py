"""What the ``real`` stream adds up to: each spend and its fate, beside its paper twin."""

from dataclasses import asdict, dataclass, field
from datetime import date, datetime, timedelta
from typing import Any, ClassVar

from brierlab.core.checkpoint import decode, derive
from brierlab.core.display import Result, counted, data_frame, usd
from brierlab.core.log import START, Cursor, JournalEntry
from brierlab.journal.real import Intent, Order, Outcome, Purpose, Refusal
from brierlab.venues.registry import currency
from brierlab.workspace import WorkspaceLike, open_workspace

KEPT_REFUSALS = 100
KEPT_MECH_REQUESTS = timedelta(days=2)


@dataclass
class Spend:
    """An intent and what became of it."""

    intent: Intent
    at: datetime
    outcome: Outcome | None = None
    problem: str = ""
    paid_usd: float | None = None
    settled_at: datetime | None = None

    @property
    def cost_usd(self) -> float:
        """While the result is unknown, the most that it can have cost."""
        return self.intent.max_cost_usd if self.outcome is None else self.outcome.cost_usd

    @property
    def status(self) -> str:
        if self.outcome is None:
            return "unknown"
        if not self.outcome.filled:
            return "unfilled"
        return "filled" if self.paid_usd is None else "settled"

    def beside_paper(self) -> dict[str, Any]:
        """An order's row. ``slippage`` is the real price less the paper one, fees included."""
        order, shares = self.intent.order, self.outcome.shares if self.outcome else 0.0
        assert order is not None
        price = self.cost_usd / shares if shares else None
        return {
            "id": self.intent.id,
            "at": self.at,
            **asdict(order),
            "status": self.status,
            "shares": shares,
            "cost_usd": self.cost_usd,
            "real_price": price,
            "slippage": None if price is None else round(price - order.paper_price, 6),
            "net_usd": None if self.paid_usd is None else round(self.paid_usd - self.cost_usd, 6),
        }


@dataclass
class Wallet:
    """A broker's trading wallet: funds left in it, a top-up never confirmed, and winning tokens."""

    unswept: bool = False
    topping_up_since: datetime | None = None
    unredeemed: list[str] = field(default_factory=list)

    def note_transfer(self, action: str, done: bool, at: datetime) -> None:
        if action == "top-up":
            self.unswept, self.topping_up_since = True, None if done else at
        elif action == "sweep" and done:
            self.unswept, self.topping_up_since = False, None
        elif action == "redeem" and done:
            self.unredeemed.clear()


@dataclass
class RealBook:
    VERSION: ClassVar[int] = 2
    KINDS: ClassVar[tuple[str, ...]] = (
        "intent", "outcome", "unknown", "refusal", "payout", "transfer",
    )  # fmt: skip

    cursor: Cursor = START
    spends: dict[str, Spend] = field(default_factory=dict)
    earlier_mech_usd: float = 0.0
    pruned_on: date | None = None
    refusals: int = 0
    recent_refusals: list[Refusal] = field(default_factory=list)
    wallets: dict[str, Wallet] = field(default_factory=dict)

    def wallet(self, venue: str) -> Wallet:
        return self.wallets.setdefault(venue, Wallet())

    def apply(self, entry: JournalEntry) -> None:
        data = entry.data
        match entry.kind:
            case "intent":
                self._prune(entry.at)
                self.spends[data["id"]] = Spend(decode(Intent, data), entry.at)
                self.wallet(data["venue"]).unswept |= data["purpose"] == "order"
            case "outcome":
                self.spends[data["id"]].outcome = decode(Outcome, data)
            case "unknown":
                self.spends[data["id"]].problem = data["problem"]
            case "refusal":
                self.refusals += 1
                self.recent_refusals.append(decode(Refusal, data))
                del self.recent_refusals[:-KEPT_REFUSALS]
            case "payout":
                spend, paid = self.spends[data["id"]], data["paid_usd"]
                spend.paid_usd, spend.settled_at = paid, None if paid is None else entry.at
                if paid and spend.intent.order and spend.intent.order.token_id:
                    self.wallet(spend.intent.venue).unredeemed.append(spend.intent.order.token_id)
            case "transfer":  # release 0.1.0 named no venue
                wallet = self.wallet(data.get("venue", "polymarket"))
                wallet.note_transfer(data["action"], data["done"], entry.at)

    def _prune(self, now: datetime) -> None:
        """Mech requests are many, so old ones are kept only as a total."""
        if now.date() != self.pruned_on:
            self.pruned_on = now.date()
            for name, spend in list(self.spends.items()):
                done = spend.outcome and now - spend.at > KEPT_MECH_REQUESTS
                if done and spend.intent.purpose == "mech":
                    self.earlier_mech_usd += self.spends.pop(name).cost_usd

    def unknown(self) -> list[Spend]:
        return [spend for spend in self.spends.values() if spend.outcome is None]

    def orders(self) -> list[Spend]:
        return [spend for spend in self.spends.values() if spend.intent.order]

    def open_orders(self) -> list[Order]:
        """Positions held, and orders that may have become one."""
        return [
            spend.intent.order
            for spend in self.spends.values()
            if spend.intent.order and spend.status in ("unknown", "filled")
        ]

    def spent_usd(self, day: date, *purposes: Purpose) -> float:
        """Later days count too, so that a clock set back frees nothing; so does all unknown."""
        return sum(
            spend.cost_usd
            for spend in self.spends.values()
            if spend.intent.purpose in purposes and (spend.at.date() >= day or not spend.outcome)
        )

    def lost_usd(self, day: date) -> float:
        """The net loss on positions that settled that day or later."""
        return sum(
            spend.cost_usd - (spend.paid_usd or 0.0)
            for spend in self.spends.values()
            if spend.settled_at and spend.settled_at.date() >= day
        )


class RealRecord(Result):
    book: RealBook

    def to_dict(self) -> dict[str, Any]:
        rows = [spend.beside_paper() for spend in self.book.orders()]
        spends = self.book.spends.values()
        mechs = sum(one.cost_usd for one in spends if one.intent.purpose == "mech")
        return {
            "venues": {
                venue: _totals([row for row in rows if row["venue"] == venue])
                for venue in sorted({row["venue"] for row in rows})
            },
            "unknown": [spend.intent.id for spend in self.book.unknown()],
            "mech_usd": round(self.book.earlier_mech_usd + mechs, 6),
            "comments": sum(one.cost_usd > 0 for one in spends if one.intent.purpose == "comment"),
            "refusals": self.book.refusals,
            "orders": rows,
            "recent_refusals": [asdict(refusal) for refusal in self.book.recent_refusals],
        }

    def to_pandas(self) -> Any:
        return data_frame([spend.beside_paper() for spend in self.book.orders()])

    def sentences(self) -> list[str]:
        data = self.to_dict()
        lines = [_sentence(venue, totals) for venue, totals in data["venues"].items()]
        lines = lines or ["No real order has been sent."]
        if data["unknown"]:
            lines.append(
                f"The result of {', '.join(data['unknown'])} is unknown, which blocks all "
                "spending. Run: brierlab live reconcile"
            )
        if data["mech_usd"]:
            lines.append(f"Mechs have cost {usd(data['mech_usd'])}.")
        if data["refusals"]:
            latest = self.book.recent_refusals[-1].reason
            lines.append(f"{counted(data['refusals'], 'refusal')}; the latest: {latest}")
        return lines


def real_record(*, workspace: WorkspaceLike = None) -> RealRecord:
    """Real orders beside their paper twins, with slippage, and what the guardrails refused."""
    return RealRecord(derive(open_workspace(workspace).journal("real"), RealBook))


def money(venue: str, value: float, signed: bool = False) -> str:
    return usd(value, signed).replace("$", currency(venue))


def _totals(rows: list[dict[str, Any]]) -> dict[str, Any]:
    fills = [row for row in rows if row["shares"]]
    shares = sum(row["shares"] for row in fills)
    slipped = sum(row["slippage"] * row["shares"] for row in fills)
    return {
        "orders": len(rows),
        "fills": len(fills),
        "open": sum(row["status"] == "filled" for row in rows),
        "net_usd": round(sum(row["net_usd"] or 0.0 for row in rows), 6),
        "slippage": round(slipped / shares, 6) if shares else None,
        "slippage_usd": round(slipped, 6),
    }


def _sentence(venue: str, totals: dict[str, Any]) -> str:
    text = (
        f"Real on {venue}: {totals['fills']} of {counted(totals['orders'], 'order')} filled, "
        f"{totals['open']} open, settled net {money(venue, totals['net_usd'], signed=True)}"
    )
    if totals["slippage"] is None:
        return f"{text}."
    return f"{text}; slippage against paper {totals['slippage'] * 100:+.2f} points a share."
