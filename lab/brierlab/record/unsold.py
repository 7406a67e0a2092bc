"""Real twins that hold more than their paper bets do, from the two journals alone."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import prod

from brierlab.core.display import counted
from brierlab.journal.paper import PaperSale
from brierlab.record.book import PaperBook
from brierlab.record.real_book import RealBook
from brierlab.record.spends import DUST_SHARES, Spend

# The forecast behind a paper sale, and so its limit, is trusted for this long.
SOLD_WITHIN = timedelta(days=1)
CLOCK_SLACK = timedelta(minutes=10)


@dataclass(frozen=True)
class Unsold:
    """One account's ``twins`` hold ``shares`` too many, since their bets' latest paper ``sale``."""

    sale: PaperSale
    twins: tuple[Spend, ...]
    shares: float

    @property
    def until(self) -> datetime:
        return self.sale.decided_at + SOLD_WITHIN

    def is_due(self, now: datetime) -> bool:
        """Otherwise they are held to settlement, unless a later paper sale takes them along."""
        refusals = (one for twin in self.twins for one in twin.sale_refusals)
        too_small = any(one.lasting and one.paper_id == self.sale.id for one in refusals)
        return not too_small and self.sale.decided_at - CLOCK_SLACK <= now <= self.until


def unsold(real: RealBook, paper: PaperBook) -> list[Unsold]:
    """The oldest sale first. A sale whose result is unknown has not yet taken any shares off."""
    found: dict[tuple[str, PaperSale], list[tuple[Spend, float]]] = {}
    for twin in real.every_order():
        if twin.status != "filled" or twin.outcome is None:
            continue
        sales = [one for one in paper.sales_on(twin.intent.key) if twin.order.paper_id in one.bets]
        if sales:
            over = twin.outcome.shares * (twin.kept - prod(1.0 - one.fraction for one in sales))
            found.setdefault((twin.intent.ledger, sales[-1]), []).append((twin, over))
    groups = [
        Unsold(sale, tuple(twin for twin, _ in own), sum(over for _, over in own))
        for (_, sale), own in found.items()
    ]
    owed = (one for one in groups if one.shares >= DUST_SHARES - 1e-9)
    return sorted(owed, key=lambda one: one.sale.decided_at)


def unsold_counts(found: Iterable[Unsold], now: datetime) -> dict[str, int]:
    """Twins with real money: those that ticks still try to sell, and the rest."""
    real = (one for one in found if not one.twins[0].intent.practice)
    due = Counter(one.is_due(now) for one in real for _ in one.twins)
    return {"to_be_sold": due[True], "held_to_settlement": due[False]}


def unsold_sentences(counts: dict[str, int]) -> list[str]:
    fates = {
        "to_be_sold": "still to be sold, which ticks under --real try for a day",
        "held_to_settlement": "held to settlement",
    }
    lines = []
    for name, count in counts.items():
        outlived = "its paper bet, and is" if count == 1 else "their paper bets, and are"
        lines += [f"{counted(count, 'real twin')} outlived {outlived} {fates[name]}."] * bool(count)
    return lines
