"""What a running genome holds in each market, and how those bets end: sold, or settled."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from brierlab.journal.paper import PaperBet, PaperSale, Role, Settle, Sold
from brierlab.record.accounts import Account, PaperState
from brierlab_strategy.decide import Exposure
from brierlab_strategy.limits import Limits
from brierlab_strategy.records import Side


@dataclass(frozen=True)
class Position:
    """One market's shares on one side, and the bets that built it."""

    side: Side
    bets: tuple[str, ...]
    shares: float

    @property
    def holding(self) -> float:
        """In YES shares, as the rule takes it."""
        return self.shares if self.side == "yes" else -self.shares


@dataclass(frozen=True)
class Holdings:
    """A genome's account, and the bets that it has ``inherited`` from earlier champions.

    It may sell those, but they take none of its cash or slots, and bring it none.
    """

    account: Account
    inherited: Account = field(default_factory=Account)

    def for_sale(self, role: Role) -> dict[str, list[Position]]:
        """By market. Only a journal from before netting has both sides of one.

        A bet placed as champion may have a real twin, so no challenger sells it.
        """
        shares = defaultdict[tuple[str, Side], dict[str, float]](dict)
        for account in (self.inherited, self.account):
            for bet in account.open.values():
                if role == "champion" or bet.role == "challenger":
                    shares[bet.key, bet.side][bet.id] = account.shares_of(bet)
        found: dict[str, list[Position]] = {}
        for (key, side), own in shares.items():
            found.setdefault(key, []).append(Position(side, tuple(own), sum(own.values())))
        return found

    def note_sale(self, sale: PaperSale) -> Iterator[Settle]:
        """Gives a settle for each bet that it closes."""
        for account in (self.inherited, self.account):
            for bet in account.note_sale(sale):
                if sale.fraction == 1:
                    settle = ended(bet, account.sales_of(bet), "sold", 0.0, sale.decided_at)
                    account.note_settle(settle)
                    yield settle


def holdings_of(state: PaperState, genome: str, role: Role, line: str) -> Holdings:
    """A copy. A champion inherits what the other champions of its line have left open."""
    inherited = Account()
    for account in state.accounts.values() if role == "champion" else ():
        for bet in account.open.values():
            if bet.genome != genome and (bet.line, bet.role) == (line, "champion"):
                inherited.open[bet.id], inherited.sold[bet.id] = bet, account.sales_of(bet)
    return Holdings(state.account(genome).copy(), inherited)


def exposure_of(
    account: Account, event_id: str | None, now: datetime, limits: Limits, opened: int = 0
) -> Exposure:
    siblings = (bet for bet in account.open.values() if bet.event_id == event_id)
    return Exposure(
        cash_usd=limits.bankroll_usd + account.flow_usd,
        staked_usd=account.staked_usd,
        event_staked_usd=sum(bet.stake_usd * account.sales_of(bet).held for bet in siblings),
        spent_today_usd=account.spent_on(now.date()),
        open_count=len(account.markets()),
        opened_this_tick=opened,
    )


def holding_of(account: Account, key: str, buying: float) -> float:
    """A market's position in YES shares. Of two sides, it is the one in the way of ``buying``."""
    bets = [bet for bet in account.open.values() if bet.key == key]
    yes, no = (sum(account.shares_of(b) for b in bets if b.side == side) for side in ("yes", "no"))
    return (-no or yes) if buying > 0 else (yes or -no)


def ended(
    bet: PaperBet, sold: Sold, status: Literal["resolved", "void", "sold"], paid_usd: float,
    now: datetime, payout: float | None = None, resolved_at: datetime | None = None,
) -> Settle:  # fmt: skip
    returned_usd = paid_usd + sold.proceeds_usd - sold.fee_usd
    return Settle(
        **vars(bet),
        status=status,
        payout=payout,
        paid_usd=paid_usd,
        net_usd=returned_usd - bet.stake_usd - bet.fee_usd - bet.research_usd,
        resolved_at=resolved_at,
        settled_at=now,
        sold=sold.fraction,
        proceeds_usd=sold.proceeds_usd,
        sale_fee_usd=sold.fee_usd,
    )
