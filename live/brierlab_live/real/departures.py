"""Shares of a twin that left the account without us: sold by hand, moved, or missing.

The account owner's own shares of a market are taken to go first, so a twin loses only what the
account no longer has.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from brierlab.journal.real import Activity, Intent, Outcome
from brierlab.record.real_book import RealBook, money
from brierlab.record.spends import Spend
from brierlab_live.real.comparison import OVERLAP, SLACK_SHARES
from brierlab_strategy.records import Side
from brierlab_strategy.schema import digest


@dataclass(frozen=True)
class Departure:
    """A sale that we did not send. ``priced`` is whether the broker said what it brought in."""

    intent: Intent
    outcome: Outcome
    sells: tuple[str, ...]
    at: datetime | None
    priced: bool

    def to_dict(self) -> dict[str, object]:
        return {"intent": self.intent, "outcome": self.outcome, "at": self.at}

    def sentence(self) -> str:
        intent, shares = self.intent, self.outcome.shares
        left = f"{shares:.2f} shares leave the twin on {intent.key}"
        if self.priced:
            proceeds = money(intent.venue, self.outcome.proceeds_usd)
            return f"{left}, for the {proceeds} that the broker shows."
        return (
            f"{left} for nothing, since the broker shows no proceeds. So their whole cost counts "
            "as lost, in live score and against max_daily_loss_usd."
        )


def departures(book: RealBook, found: Sequence[Activity]) -> tuple[list[Activity], list[Departure]]:
    """The differences as they are to be recorded, and what they take out of twins."""
    earlier, recorded = [one.activity for one in book.adopted], list[Activity]()
    gone: list[Departure] = []
    for one in sorted(found, key=lambda one: one.at.timestamp() if one.at else 0.0):
        twins = list(_twins_behind(book, one))
        names = tuple(twin.intent.id for twin in twins)
        held = sum(twin.kept_shares for twin in twins)
        held -= sum(other.outcome.shares for other in gone if set(other.sells) & set(names))
        shares = min(_taken(one, twins[0], [*earlier, *recorded]), held) if twins else 0.0
        if shares > 1e-6:
            gone.append(_departure(one, twins[0], names, shares, [book.cursor.seq, len(gone)]))
            if one.reference == twins[0].order.token_id:  # the twin's own figure now has this
                one = replace(one, shares=round(one.shares + shares, 6))
            one = replace(one, open=one.open and one.shares - shares > SLACK_SHARES)
        recorded.append(one)
    return recorded, gone


def _twins_behind(book: RealBook, one: Activity) -> Iterator[Spend]:
    """A tick can settle a twin before any audit has seen that it was sold."""
    here = [
        spend
        for spend in book.every_order()
        if (spend.intent.ledger, spend.intent.key) == (one.ledger, one.key) and spend.kept_shares
    ]
    named = [spend for spend in here if _is_named(one, spend)]
    for spend in named or here:
        other_asset = spend.order.token_id not in (None, one.reference)
        bought_later = one.at is not None and one.at < spend.at - OVERLAP
        if not (other_asset or bought_later) and (one.at or spend.status == "filled"):
            yield spend


def _is_named(one: Activity, twin: Spend) -> bool:
    """Then the difference is the twin's own shortfall, and no trade on its market."""
    assert twin.outcome is not None
    return one.reference in (twin.order.token_id, twin.outcome.reference)


def _taken(one: Activity, twin: Spend, earlier: Sequence[Activity]) -> float:
    if _is_named(one, twin):
        return -one.shares
    own = 0.0
    for other in earlier:
        if (other.ledger, other.key) == (one.ledger, one.key):
            own = max(own + _change(other, twin.order.side), 0.0)
    return -_change(one, twin.order.side) - own


def _change(one: Activity, side: Side) -> float:
    """In what is held of ``side``. Where a line names a side, buying the other nets against it."""
    return one.shares if one.side in (None, side) else -one.shares


def _departure(
    one: Activity, twin: Spend, sells: tuple[str, ...], shares: float, place: list[int]
) -> Departure:
    name, shares = f"found-{digest([sells[0], *place])[:16]}", round(shares, 6)
    # Each share of the other side pairs off with one of ours, for $1.
    whole_usd = one.shares - one.cost_usd if one.shares > 0 else one.proceeds_usd
    order = replace(twin.order, action="sell", sells=sells, stake_usd=0.0, shares=shares)
    intent = replace(twin.intent, id=name, max_cost_usd=0.0, order=order, before={})
    outcome = Outcome(
        id=name, filled=True, shares=shares, source="found",
        proceeds_usd=round(whole_usd * shares / abs(one.shares), 6),
    )  # fmt: skip
    return Departure(intent, outcome, sells, one.at, priced=bool(whole_usd))
