"""Ask the venues how markets resolved; settle bets, and take back what a venue takes back."""

import zlib
from collections.abc import Iterator
from dataclasses import asdict

from brierlab.core.checkpoint import decode
from brierlab.journal.paper import Correction, PaperBet, Resolved, Settle, line, split_key
from brierlab.record.book import PaperBook
from brierlab_live.context import TickContext
from brierlab_live.trade import settlement
from brierlab_strategy.records import Resolution

# Held markets are asked about at every tick, and the others in turns of this many.
POLLED_PER_TICK = 500


def settle(context: TickContext) -> int:
    """Returns the number of bets settled."""
    held = context.book.state.held()
    keys = [*sorted(held), *_turn(context.book, held)]
    found = context.by_venue(keys, "settling", lambda venue, ids: venue.resolutions(ids))
    for key in sorted(held - found.keys()):
        context.outage(
            split_key(key)[0], "settling", f"No readable status for {key}, which is held."
        )
    records = [record for key, news in found.items() for record in _changes(context, key, news)]
    context.record(map(line, records))
    return sum(isinstance(record, Settle) for record in records)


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
    bets = [decode(PaperBet, vars(old)) for old in undone]
    for account in context.book.state.accounts.values():
        bets += [b for b in account.open.values() if b.key == key]
    yield from (settlement(bet, news, context.clock()) for bet in bets)
