"""The parts of the real book: one spend and its fate, a wallet, and an account's totals."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime
from typing import Any

from brierlab.core.display import counted, usd
from brierlab.journal.real import Activity, Intent, OfAccount, Order, Outcome, Refusal
from brierlab.venues.registry import currency

# Venues trade in hundredths of a share at best, so a sale can leave less. That is written off.
DUST_SHARES = 0.01


@dataclass
class Spend:
    """An intent and what became of it.

    A purchase has ``kept`` that part of its shares, sold the rest for ``sold_usd``, and was
    ``paid_usd`` for what it kept. A sale's ``basis_usd`` is what its shares had cost.
    """

    intent: Intent
    at: datetime
    outcome: Outcome | None = None
    problem: str = ""
    paid_usd: float | None = None
    paid_by_broker: bool = False
    settled_at: datetime | None = None
    kept: float = 1.0
    sold_usd: float = 0.0
    basis_usd: float = 0.0
    sale_refusals: list[Refusal] = field(default_factory=list)

    @property
    def order(self) -> Order:
        assert self.intent.order is not None
        return self.intent.order

    @property
    def is_sale(self) -> bool:
        return self.intent.order is not None and self.order.action == "sell"

    @property
    def was_found(self) -> bool:
        """A sale that we never sent, and that has no paper twin."""
        return self.outcome is not None and self.outcome.source == "found"

    @property
    def cost_usd(self) -> float:
        """While the result is unknown, the most that it can have cost."""
        return self.intent.max_cost_usd if self.outcome is None else self.outcome.cost_usd

    @property
    def kept_shares(self) -> float:
        return self.outcome.shares * self.kept if self.outcome and not self.is_sale else 0.0

    @property
    def status(self) -> str:
        """A sale that filled is "sold", and a purchase that has been wholly sold is "closed"."""
        if self.outcome is None:
            return "unknown"
        if not self.outcome.filled:
            return "unfilled"
        if self.is_sale:
            return "sold"
        if not self.kept:
            return "closed"
        return "filled" if self.paid_usd is None else "settled"

    @property
    def net_usd(self) -> float | None:
        """A sale's gain on the shares that it sold, or a settled purchase's on those it kept."""
        if self.outcome and self.status == "sold":
            return round(self.outcome.proceeds_usd - self.basis_usd, 6)
        if self.paid_usd is None:
            return None
        return round(self.paid_usd - self.cost_usd * self.kept, 6)

    def draw_from(self, purchases: Sequence[Spend], at: datetime) -> None:
        """Take this sale's shares out of those purchases, pro rata."""
        assert self.outcome is not None
        held, self.settled_at = sum(one.kept_shares for one in purchases), at
        if not held:
            return
        fraction = 1.0 if held - self.outcome.shares < DUST_SHARES else self.outcome.shares / held
        for one in purchases:
            self.basis_usd += one.cost_usd * one.kept * fraction
            one.sold_usd += self.outcome.proceeds_usd * one.kept_shares / held
            one.kept *= 1.0 - fraction
            if one.paid_usd is not None:  # it was settled before the sale came to light
                one.paid_usd = round(one.paid_usd * (1.0 - fraction), 6) if one.kept else None
            if not one.kept:
                one.settled_at = at

    def beside_paper(self) -> dict[str, Any]:
        """An order's row. ``slippage`` is how much worse than paper it was, fees included."""
        order, shares = self.order, self.outcome.shares if self.outcome else 0.0
        proceeds_usd = self.outcome.proceeds_usd if self.outcome else 0.0
        price = (proceeds_usd if self.is_sale else self.cost_usd) / shares if shares else None
        worse = -1 if self.is_sale else 1
        paper_price = None if self.was_found else order.paper_price
        slippage = None
        if price is not None and paper_price is not None:
            slippage = round(worse * (price - paper_price), 6)
        return {
            "id": self.intent.id,
            "at": self.at,
            **asdict(order),
            **vars(self.intent.owner),
            "status": self.status,
            "found": self.was_found,
            "paper_price": paper_price,
            "shares": shares,
            "cost_usd": self.cost_usd,
            "proceeds_usd": proceeds_usd,
            "real_price": price,
            "slippage": slippage,
            "net_usd": self.net_usd,
        }


@dataclass
class Wallet:
    """A broker's trading wallet: funds left in it, a top-up never confirmed, and winning tokens.

    It is ``stuck`` once redeeming those has been tried and has left some.
    """

    owner: OfAccount
    unswept: bool = False
    topping_up_since: datetime | None = None
    unredeemed: list[str] = field(default_factory=list)
    stuck: bool = False

    def note_transfer(self, action: str, done: bool, at: datetime) -> None:
        if action == "top-up":
            self.unswept, self.topping_up_since = True, None if done else at
        elif action == "sweep" and done:
            self.unswept, self.topping_up_since = False, None
        elif action == "redeem":
            self.stuck = not done
            if done:
                self.unredeemed.clear()

    def sentence(self) -> str:
        return (
            f"{self.owner.broker_name.capitalize()} has not redeemed the winning shares of "
            f"{counted(len(set(self.unredeemed)), 'market')}, so that money is not yet cash. Each "
            "tick under --real tries again; if this lasts, redeem them by hand."
        )


@dataclass
class Adopted:
    """What `live reconcile` found at a broker and not in the journal. ``own`` is the operator's."""

    activity: Activity
    at: datetime
    batch: int
    open: bool
    own: bool = False


@dataclass
class Totals:
    """One account's orders. ``orders``, ``fills`` and ``shares`` count purchases."""

    owner: OfAccount
    orders: int = 0
    fills: int = 0
    open: int = 0
    net_usd: float = 0.0
    shares: float = 0.0
    slippage_usd: float = 0.0
    sale_orders: int = 0
    sales: int = 0
    sold_shares: float = 0.0
    sale_slippage_usd: float = 0.0

    def add(self, spend: Spend) -> None:
        row = spend.beside_paper()
        shares, slippage_usd = row["shares"], (row["slippage"] or 0.0) * row["shares"]
        self.net_usd += row["net_usd"] or 0.0
        if spend.was_found:
            return
        if spend.is_sale:
            self.sale_orders += 1
            self.sales += bool(shares)
            self.sold_shares += shares
            self.sale_slippage_usd += slippage_usd
        else:
            self.orders += 1
            self.fills += bool(shares)
            self.open += row["status"] == "filled"
            self.shares += shares
            self.slippage_usd += slippage_usd

    def __add__(self, other: Totals) -> Totals:
        names = [one.name for one in fields(self) if one.name != "owner"]
        return Totals(self.owner, *(getattr(self, name) + getattr(other, name) for name in names))

    def to_dict(self) -> dict[str, Any]:
        sold = self.sold_shares
        return {
            "orders": self.orders,
            "fills": self.fills,
            "open": self.open,
            "net_usd": round(self.net_usd, 6),
            "slippage": round(self.slippage_usd / self.shares, 6) if self.shares else None,
            "slippage_usd": round(self.slippage_usd, 6),
            "sale_orders": self.sale_orders,
            "sales": self.sales,
            "sale_slippage": round(self.sale_slippage_usd / sold, 6) if sold else None,
            "sale_slippage_usd": round(self.sale_slippage_usd, 6),
        }

    def sentence(self) -> str:
        owner, data = self.owner, self.to_dict()
        through = f" through {owner.ledger}" * (owner.ledger != owner.venue)
        text = (
            f"{'Practice money' if owner.practice else 'Real'} on {owner.venue}{through}: "
            f"{self.fills} of {counted(self.orders, 'order')} filled, "
            + f"{self.sales} of {counted(self.sale_orders, 'sale')} filled, "
            * bool(self.sale_orders)
            + f"{self.open} open, settled net {money(owner.venue, data['net_usd'], signed=True)}"
        )
        if data["slippage"] is not None:
            text += f"; slippage against paper {data['slippage'] * 100:+.2f} points a share"
        if data["sale_slippage"] is not None:
            text += f" bought, and {data['sale_slippage'] * 100:+.2f} a share sold"
        return f"{text}."


def money(venue: str, value: float, signed: bool = False) -> str:
    return usd(value, signed).replace("$", currency(venue))
