"""Giving one event id to a question that several venues list, so that one cap covers it."""

from dataclasses import replace
from datetime import timedelta

import pandas as pd

from brierlab.journal.paper import split_key
from brierlab.packs.cross_venue import join_venues
from brierlab.packs.store import TIME
from brierlab.record.book import PaperBook
from brierlab_live.positions import Holdings, holdings_of
from brierlab_live.scan import Candidate
from brierlab_live.trade import RunningGenome

# Markets met earlier are compared if they end this near: twice as far as a match can reach.
NEARBY = timedelta(days=2)


def with_shared_events(book: PaperBook, candidates: list[Candidate]) -> list[Candidate]:
    """Each candidate under its event's one id, with the other ids that this now stands for."""
    markets = _markets(book, candidates)
    own = markets["event_id"]
    event = join_venues(markets, own.factorize()[0])
    # An id that the journal already has is kept. A candidate's comes first, because its venue's
    # earlier snapshots carry it, and a refreshed pack can then link the rest by their wording.
    in_use = own[~markets["is_candidate"]]
    ranked = markets.assign(event=event, is_new=~own.isin(in_use)).sort_values(
        "is_new", kind="stable"
    )
    shared = ranked.groupby("event")["event_id"].transform("first").sort_index()
    replaced = own[own != shared].groupby(shared[own != shared]).unique().to_dict()
    return [
        replace(
            candidate,
            snapshot=replace(candidate.snapshot, event_id=event_id),
            joined_events=tuple(replaced.get(event_id, ())),
        )
        for candidate, event_id in zip(candidates, shared, strict=False)
    ]


def holdings_by_shared_event(
    book: PaperBook, runner: RunningGenome, candidates: list[Candidate]
) -> Holdings:
    """A copy in which bets placed before their event was joined count toward its cap."""
    joined = {name: c.snapshot.event_id for c in candidates for name in c.joined_events}
    holdings = holdings_of(book.state, runner.id, runner.role, runner.lineage)
    account = holdings.account
    for bet in list(account.open.values()):
        event_id = book.shared_event(bet.event_id)
        account.open[bet.id] = replace(bet, event_id=joined.get(event_id, event_id))
    return holdings


def _markets(book: PaperBook, candidates: list[Candidate]) -> pd.DataFrame:
    """The candidates, and then the markets of earlier ticks that might be the same question."""
    snapshots = [candidate.snapshot for candidate in candidates]
    rows: list[tuple[object, ...]] = [
        (s.venue, s.market_id, book.shared_event(s.event_id), s.question, s.deadline, True)
        for s in snapshots
    ]
    if ends := [snapshot.deadline for snapshot in snapshots if snapshot.deadline]:
        known = book.ending_between(min(ends), max(ends), NEARBY)
        rows += [(*split_key(key), *market, False) for key, *market in known]
    columns = ["venue", "market_id", "event_id", "question", "ends", "is_candidate"]
    markets = pd.DataFrame(rows, columns=columns)
    return markets.astype(
        dict.fromkeys(columns[:4], "str") | {"ends": TIME, "is_candidate": "bool"}
    )
