"""Taking into the journal what only a broker, or the tally of spends, still knows."""

from dataclasses import replace

from brierlab.core.display import counted, usd
from brierlab.journal.real import Activity
from brierlab.record.book import paper_state
from brierlab.record.real_book import RealBook
from brierlab.record.spent_tally import read_tally
from brierlab.venues.registry import open_venue
from brierlab.workspace import Workspace
from brierlab_live.real.audit import abandoned, compare_all, record_audit, record_dispute
from brierlab_live.real.comparison import Comparison, describe, titled
from brierlab_live.real.departures import departures
from brierlab_live.real.mode import RealMode
from brierlab_live.real.payouts import describe_payout
from brierlab_strategy.errors import InputError


def adopt(real: RealMode) -> list[str]:
    """All or nothing: while a broker that is on cannot be asked, the figures would be short."""
    with real.locked() as book:
        found, lines = dict(compare_all(real)), []
        for owner in abandoned(book, list(found)):
            lines.append(f"{titled(owner)} is off, so its account is no longer compared.")
            record_dispute(real, book, owner, "")
        compared = [one for one in found.values() if isinstance(one, Comparison)]
        if len(compared) < len(found):
            for owner, said in found.items():
                if isinstance(said, str):
                    record_dispute(real, book, owner, said)
            return lines
        activity = [a for one in compared for a in _with_events(real.workspace, one.differences)]
        recorded, gone = departures(book, activity)
        if activity:
            sales = [one.to_dict() for one in gone]
            real.record("adopted", {"activity": recorded, "sales": sales, "lost_intents": 0})
            lines += (f"Recorded: {describe(one)}." for one in activity)
            lines += (one.sentence() for one in gone)
        if any(one.cost_usd or one.open for one in recorded):
            lines.append(
                "These now count against the caps: as spent on their day, or today if the broker "
                "gives none, and as positions while they are open. If the positions are all "
                "your own, run: brierlab live reconcile --mine"
            )
        lines += _make_up_the_tally(real, book)
        # These were compared at their old size. The next audit compares what is left of them.
        shrunk = {name for one in gone for name in one.sells}
        for one in compared:
            for name, paid_usd in one.payouts.items():
                if name in shrunk:
                    continue
                real.record("payout", {"id": name, "paid_usd": paid_usd, "by_broker": True})
                lines.append(f"Recorded the broker's figure: {describe_payout(book.spends[name])}")
            record_audit(real, book, one.audit)
        return lines


def disown(real: RealMode) -> str:
    """Stop counting as positions what the latest reconciling found at the brokers."""
    with real.locked() as book:
        found = [one for one in book.adopted if one.activity.venue]
        if not found:
            raise InputError("Nothing was found at a broker, so --mine has nothing to apply to.")
        batch = [one for one in found if one.batch == found[-1].batch]
        real.record("own", {"batch": found[-1].batch})
        return (
            f"Taken as your own, and outside the caps on positions: {counted(len(batch), 'item')}. "
            "Anything spent today still counts against today's cap."
        )


def _make_up_the_tally(real: RealMode, book: RealBook) -> list[str]:
    tally = read_tally(real.workspace)
    if tally is None or tally.intents <= book.intents:
        return []
    lost, today = tally.intents - book.intents, book.today(real.clock())
    short = [
        Activity(venue="", market_id="", reference="tally", purpose=purpose, cost_usd=cost_usd)
        for purpose, spent_usd in tally.spent_usd.items()
        if tally.day >= today
        and (cost_usd := round(spent_usd - book.spent_usd(today, purpose), 6)) > 0
    ]
    real.record("adopted", {"activity": short, "lost_intents": lost})
    spent = usd(book.spent_usd(today, "order", "mech"))
    return [f"Recorded the loss of {counted(lost, 'spend')}. Today's caps now count {spent}."]


def _with_events(workspace: Workspace, found: list[Activity]) -> list[Activity]:
    """Where an open paper bet matches, its market and event, for the caps on those."""
    if not any(one.open for one in found):
        return found
    venue, accounts = found[0].venue, paper_state(workspace).accounts.values()
    events = {
        b.market_id: b.event_id for a in accounts for b in a.open.values() if b.venue == venue
    }
    markets: dict[str, str] = {}
    if events and any(one.open and not one.market_id for one in found):
        listings = open_venue(workspace, venue).lookup(events).values()
        markets = {asset: one.market_id for one in listings for asset in one.asset_ids or ()}
    named = [replace(a, market_id=a.market_id or markets.get(a.reference, "")) for a in found]
    return [replace(one, event_id=events.get(one.market_id, "")) for one in named]
