"""What each real position was paid when its market ended."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta

from brierlab.journal.real import OfAccount
from brierlab.record.book import open_book
from brierlab.record.real_book import money
from brierlab.record.spends import Spend
from brierlab.venues.registry import open_venue
from brierlab_live.real.broker import Stop
from brierlab_live.real.config import open_account, real_config
from brierlab_live.real.mode import RealMode
from brierlab_strategy.records import Resolution

# How long a result that came from the venue itself is watched for a correction.
WATCHED = timedelta(days=7)


def record_payouts(real: RealMode) -> Iterator[str]:
    """Settle as the paper bet did, and reopen when a correction reopened it.

    The venue is asked instead about a twin that has outlived its paper bet: one that was sold on
    paper alone, or that the live journal has lost. A rehearsal's shares never had one.
    """
    with real.locked() as book, open_book(real.workspace) as paper:
        open_bets = {id_ for account in paper.state.accounts.values() for id_ in account.open}
        due: list[tuple[Spend, float | None]] = []
        orphans = []
        maybe_sold = {id_ for one in book.unknown() if one.is_sale for id_ in one.order.sells}
        for one in book.every_order():
            if one.status not in ("filled", "settled") or one.paid_by_broker:
                continue
            if one.intent.id in maybe_sold:  # until that is known, what is left to pay for is not
                continue
            if one.order.paper_id in open_bets:
                due.append((one, None))
            elif (settle := paper.settle_of(one.order.paper_id)) and settle.status != "sold":
                due.append((one, _paid_usd(one, settle.payout)))
            elif one.settled_at is None or real.clock() - one.settled_at < WATCHED:
                orphans.append(one)
        results = _asked_of_venues(real, orphans)
        for one in orphans:
            if news := results.get((one.intent.ledger, one.intent.market_id)):
                due.append((one, None if news.status == "pending" else _paid_usd(one, news.payout)))
        for one, paid in due:
            if paid != one.paid_usd:
                real.record("payout", {"id": one.intent.id, "paid_usd": paid})
                yield describe_payout(one)


def describe_payout(position: Spend) -> str:
    intent, paid = position.intent, position.paid_usd
    news = "is open again" if paid is None else f"paid {money(intent.venue, paid)}"
    return f"{intent.id} on {intent.key} {news}{' of practice money' * intent.practice}."


def _asked_of_venues(
    real: RealMode, positions: Sequence[Spend]
) -> dict[tuple[str, str], Resolution]:
    """By account and market."""
    results: dict[tuple[str, str], Resolution] = {}
    for owner in dict.fromkeys(one.intent.owner for one in positions):
        ids = sorted({one.intent.market_id for one in positions if one.intent.owner == owner})
        with suppress(Exception):  # the tick reports a venue that is down, and the next asks again
            found = _resolutions(real, owner, ids)
            results |= {(owner.ledger, market_id): news for market_id, news in found.items()}
    return results


def _resolutions(real: RealMode, owner: OfAccount, ids: Sequence[str]) -> dict[str, Resolution]:
    """A practice exchange speaks for itself, while it is switched on."""
    if owner.practice:
        with suppress(Stop):
            return open_account(real.workspace, real_config(real.workspace), owner).resolutions(ids)
    return open_venue(real.workspace, owner.venue).resolutions(ids)


def _paid_usd(position: Spend, payout: float | None) -> float:
    """A void market gives back what was staked, less what sales have brought in."""
    order = position.order
    if payout is None:
        return round(min(position.cost_usd, order.stake_usd) - position.sold_usd, 6)
    return round(position.kept_shares * (payout if order.side == "yes" else 1 - payout), 6)
