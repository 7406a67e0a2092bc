"""What a Polymarket order did, from the venue's reply and its record of orders and trades.

A match is only a promise: its trade is then mined, and ends either confirmed or failed.
"""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

lazy from polymarket import ClobTrade, OpenOrder

from brierlab.journal.real import Intent, Outcome
from brierlab.venues.books import complement
from brierlab_live.real.broker import Stop, refused
from brierlab_strategy.records import Level

# Sizes may be shown to two decimals.
SLACK_SHARES = 0.011
# These come as errors too, though the order may be in the book or already matched.
_UNDECIDED = re.compile("duplicat|delay|timed? ?out|deadline|unmatched", re.IGNORECASE)
_PAUSED = re.compile("cancel-only|post-only mode|trading is currently disabled", re.IGNORECASE)


class Pending(Stop):
    """The venue's record is not final yet."""


class Traded(NamedTuple):
    shares: float
    worth_usd: float
    fee_usd: float


def proves_refusal(status: int, said: str) -> bool:
    if status == 503:
        return bool(_PAUSED.search(said))
    return status in (400, 401, 403) and not _UNDECIDED.search(said)


def fee_usd(levels: Iterable[Level], rate: float, exponent: float) -> float:
    """The venue's trades carry no fee, so this is its formula, rounded down as the chain shows."""
    fees = (shares * rate * (price * (1 - price)) ** exponent for price, shares in levels)
    return sum(math.floor(round(fee * 1e5, 6)) for fee in fees) / 1e5


def traded(trades: Iterable[ClobTrade], rate: float, exponent: float) -> Traded:
    """The total of one taker's confirmed trades."""
    levels = [level for one in trades if one.status == "CONFIRMED" for level in _levels(one)]
    return Traded(
        round(math.fsum(level.shares for level in levels), 6),
        round(math.fsum(level.price * level.shares for level in levels), 6),
        fee_usd(levels, rate, exponent),
    )


def outcome_of(
    intent: Intent, trades: Sequence[ClobTrade], placed: OpenOrder | None, all_listed: bool
) -> Outcome:
    """``all_listed`` says that no more trades can appear. Raises Pending until all are final."""
    order, before = intent.order, intent.before
    assert order is not None
    if waiting := sorted({one.status for one in trades} - {"CONFIRMED", "FAILED"}):
        stage = waiting[0].lower().replace("_", " ")
        raise Pending(f"Polymarket matched it, and the chain has not confirmed it ({stage}).")
    total = traded(trades, before["fee_rate"], before["fee_exponent"])
    if placed:
        status = placed.status.upper().removeprefix("ORDER_STATUS_")
        if status in ("LIVE", "DELAYED"):
            raise Pending("Polymarket is holding the order for its matching delay.")
        unlisted = set(placed.associate_trades) - {one.id for one in trades}
        if unlisted or (not trades and (placed.size_matched or status == "MATCHED")):
            raise Pending("Polymarket matched it, and has not listed all of its trades yet.")
        all_listed |= status.startswith(("CANCELED", "INVALID", "MATCHED"))
    buying = order.action == "buy"
    left = order.stake_usd - total.worth_usd if buying else order.shares - total.shares
    if not all_listed and left > 0.001:
        raise Pending("Polymarket's record does not show all of the order yet.")
    if not total.shares:
        return refused(intent, "Its trade failed on the chain." if trades else "")
    if buying:
        cost_usd = round(total.worth_usd + total.fee_usd, 6)
        return Outcome(id=intent.id, filled=True, shares=total.shares, cost_usd=cost_usd)
    proceeds_usd = round(total.worth_usd - total.fee_usd, 6)
    return Outcome(id=intent.id, filled=True, shares=total.shares, proceeds_usd=proceeds_usd)


def _levels(trade: ClobTrade) -> list[Level]:
    """A trade's own price may be no average. A maker of the opposite outcome quotes that one."""
    levels = []
    for maker in trade.maker_orders:
        price, same = float(maker.price), maker.asset_id == trade.asset_id
        levels.append(Level(price if same else complement(price), float(maker.matched_amount)))
    if abs(sum(level.shares for level in levels) - float(trade.size)) > SLACK_SHARES:
        return [Level(float(trade.price), float(trade.size))]
    return levels
