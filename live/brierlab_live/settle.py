"""Ask the venues how markets resolved; settle bets, and take back what a venue takes back."""

import zlib
from collections.abc import Iterator
from dataclasses import asdict
from datetime import timedelta

from brierlab.core.checkpoint import decode
from brierlab.core.display import counted, listed
from brierlab.journal.paper import Correction, PaperBet, Resolved, Settle, Trouble, line, split_key
from brierlab.record.book import PaperBook
from brierlab.record.failures import as_cause
from brierlab_live.context import TickContext
from brierlab_live.trade import settlement
from brierlab_strategy.records import Resolution

# Held markets are asked about at every tick, and the others in turns of this many.
POLLED_PER_TICK = 500
# A held market is overdue this long after its deadline if it has closed, or if it still trades.
CLOSED_PATIENCE, OPEN_PATIENCE = timedelta(days=3), timedelta(days=7)
NAMED_MARKETS = 5


def settle(context: TickContext) -> int:
    """Returns the number of bets settled."""
    held = context.book.state.held()
    keys = [*sorted(held), *_turn(context.book, held)]
    found = context.by_venue(keys, "settling", lambda venue, ids: venue.resolutions(ids))
    for key in sorted(held - found.keys()):
        venue = split_key(key)[0]
        context.outage(venue, "settling", f"No readable status for {key}, which is held.")
        if all(context.calls[venue, "settling"]):
            context.unreadable.add(key)
    records = [record for key, news in found.items() for record in _changes(context, key, news)]
    context.record(map(line, records))
    return sum(isinstance(record, Settle) for record in records)


def held_troubles(context: TickContext) -> Iterator[Trouble]:
    """Name the held markets that are not settling. Call it after the tick's lookups."""
    accounts, now = context.book.state.accounts.values(), context.clock()
    stuck, closed = [], []
    for key, bet in sorted({b.key: b for own in accounts for b in own.open.values()}.items()):
        listing, name = context.looked_up.get(key), f'{key} "{bet.question[:50]}"'
        has_closed = listing is not None and not listing.is_open
        late = now - ((listing.deadline if listing else None) or bet.deadline or now)
        if key in context.unreadable:
            stuck.append(f"{name} (no readable status)")
        elif late > (CLOSED_PATIENCE if has_closed else OPEN_PATIENCE):
            stuck.append(f"{name} ({'closed, ' * has_closed}{late.days} days past its deadline)")
        elif has_closed:
            closed.append(name)
    if stuck:
        cause = f"{counted(len(stuck), 'held market')} not settling: {listed(stuck, NAMED_MARKETS)}"
        remedy = "Look at the venue. A bet stays open until the venue gives a final result."
        yield Trouble("held", as_cause(cause), remedy)
    if closed:
        markets = counted(len(closed), "held market")
        cause = f"{markets} closed with no result yet: {listed(closed, NAMED_MARKETS)}"
        yield Trouble("closed", as_cause(cause), "A bet settles once its result is final.")


def _turn(book: PaperBook, held: set[str]) -> list[str]:
    others = [key for key in book.keys_in_play() if key not in held]
    turns = -(-len(others) // POLLED_PER_TICK) or 1
    return [key for key in others if zlib.crc32(key.encode()) % turns == book.state.ticks % turns]


def _changes(
    context: TickContext, key: str, news: Resolution
) -> Iterator[Correction | Resolved | Settle]:
    market, (venue, market_id) = context.book.market(key), split_key(key)
    assert market is not None
    known, where = market.resolution, {"venue": venue, "market_id": market_id}
    if (news.status, news.payout) == (known.status, known.payout):
        return
    undone = context.book.settles_on(key)
    if known.status != "pending":
        was = {"was_status": known.status, "was_payout": known.payout}
        yield decode(Correction, {**where, **was, "bets": [old.id for old in undone]})
    if news.status == "pending":
        return
    yield decode(Resolved, {**where, **asdict(news)})
    bets = [(decode(PaperBet, vars(old)), old.sales) for old in undone]
    for account in context.book.state.accounts.values():
        bets += [(b, account.sales_of(b)) for b in account.open.values() if b.key == key]
    yield from (settlement(bet, news, context.clock(), sold) for bet, sold in bets)
