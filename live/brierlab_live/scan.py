"""Choose a tick's markets and take their snapshots."""

import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from operator import methodcaller
from typing import NamedTuple

from brierlab.journal.paper import Mode, market_key
from brierlab.packs.taxonomy import Taxonomy, load_taxonomy
from brierlab.venues.books import quote_from_book, walk
from brierlab.venues.registry import VENUES
from brierlab.venues.types import Listing
from brierlab_live.context import TickContext, key_of
from brierlab_live.demand import NO_LADDER, RETRY, Demand
from brierlab_live.discovery import VenueQuery
from brierlab_live.exploration import Exploration
from brierlab_live.own_comments import comments_before, first_comment_times
from brierlab_live.trade import HELD, OUT_OF_SCOPE, in_scope
from brierlab_strategy.records import Book, PricePoint, Quote, Snapshot, earlier_price

PATH = timedelta(days=7)
# The watcher reads this many of each query's newest markets, and takes those of this age.
NEWEST, NEW_FOR = 100, timedelta(days=1)
# The journal keeps the levels that a stake of this many times the cap would reach.
KEPT_DEPTH = 20
THREADS = 8


@dataclass(frozen=True)
class Candidate:
    listing: Listing
    snapshot: Snapshot
    why: str
    joined_events: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return key_of(self.listing)


class Choice(NamedTuple):
    """``marks`` are the prices that are due one. ``passed_over`` counts the champion's reasons."""

    candidates: list[Candidate]
    marks: dict[str, float]
    passed_over: Counter[str]


@dataclass(frozen=True)
class _Wants:
    """Tells which markets no genome has a use for, and counts why the champion has none."""

    demands: list[Demand]
    exploring: Exploration
    taxonomy: Taxonomy
    passed_over: Counter[str] = field(default_factory=Counter)
    with_ladder: set[str] = field(default_factory=set)

    def note(self, listing: Listing) -> str:
        """Its category, noting whether the champion trades that, be the market due or not."""
        category = self.taxonomy.category("", *listing.tags)
        if self.demands[0].runner.genome.genes(category).trades or _is_partial(listing):
            self.with_ladder.add(key_of(listing))
        return category

    def __call__(self, listing: Listing, why: str, now: datetime, quote: Quote) -> bool:
        snapshot = listing.snapshot(now, quote, self.note(listing))
        reasons = [demand.passes_over(snapshot, why) for demand in self.demands]
        return None in reasons or self._draws(listing, now, str(reasons[0]))

    def listed(self, listing: Listing, why: str, now: datetime) -> bool:
        """The same on a scan's prices. Without its tags, a market might be in any category."""
        bid, ask = (listing.price if own is None else own for own in (listing.bid, listing.ask))
        quote = Quote(math.nan if listing.price is None else listing.price, bid, ask)
        if not _is_partial(listing):
            return self(listing, why, now, quote)
        snapshot = listing.snapshot(now, quote, "")
        fits = any(
            key_of(listing) in demand.for_sale
            or any(in_scope(genes, snapshot) for genes in demand.runner.genome.tables)
            for demand in self.demands
        )
        return fits or self._draws(listing, now, OUT_OF_SCOPE)

    def exits(self, listing: Listing) -> bool:
        category = self.taxonomy.category("", *listing.tags)
        return any(demand.exits(key_of(listing), category) for demand in self.demands)

    def _draws(self, listing: Listing, now: datetime, otherwise: str) -> bool:
        if not (drawn := self.exploring.draws(key_of(listing), now)):
            self.passed_over[otherwise] += 1
        return drawn


def choose(
    context: TickContext, mode: Mode, demands: list[Demand], exploring: Exploration
) -> Choice:
    """The markets that are due a forecast and of use to some genome, revisited ones first."""
    taxonomy = load_taxonomy(context.workspace)
    wants = _Wants(demands, exploring, taxonomy)
    now = context.clock()
    held, watched = context.book.state.held(), {watch.market for watch in context.discovery.watch}
    marked = held | context.book.keys_due_a_mark(now)
    followed = context.lookup(sorted((held if mode == "early" else marked) | watched))

    def revisit(listing: Listing, price: float | None) -> str | None:
        """Why a held or watched market is due, whether or not a scan finds it."""
        why = _due(context, key := key_of(listing), price, now)
        if not why or _untradeable(listing, now):
            return None
        if why == "moved" or key in watched:
            return "watched" if why == "scan" else why
        if mode != "early" and wants.exits(listing):
            return HELD if why == "scan" else why
        return None

    due = [key for key, one in followed.items() if key in held and revisit(one, one.price)]
    wants = replace(wants, demands=[demand.revisiting(due) for demand in demands])
    resting = mode == "light" or (mode == "early" and context.settings.is_light(now))
    scanned = [] if resting else _scan(context, mode, now, wants)
    listings = {key_of(listing): listing for listing in scanned} | followed
    books = context.books([listing for listing in listings.values() if listing.is_open])

    now = context.clock()
    snapshots = {}
    for key, book in books.items():
        if quote := quote_from_book(book, context.limits.max_bet_usd):
            category = taxonomy.category("", *listings[key].tags)
            snapshots[key] = listings[key].snapshot(now, quote, category)

    chosen = {}
    for key in sorted((held | watched) & snapshots.keys()):
        if why := revisit(listings[key], snapshots[key].quote.price):
            chosen[key] = why
    context.funnel["revisited"] = len(chosen)
    for key in map(key_of, scanned):
        if key in chosen:
            context.funnel["duplicate"] += 1
        elif key not in snapshots:
            context.funnel["no_quote"] += 1
        elif why := _due(context, key, snapshots[key].quote.price, now):
            chosen[key] = why
        else:
            context.funnel["recent"] += 1
    candidates = [
        Candidate(listings[key], snapshots[key], why)
        for key, why in chosen.items()
        if wants(listings[key], why, now, snapshots[key].quote)
    ]
    context.funnel["over_limit"] += len(candidates[context.settings.max_markets :])
    if wants.passed_over[NO_LADDER]:
        context.funnel["with_ladder"] = len(wants.with_ladder)
    marks = {key: snapshots[key].quote.price for key in sorted(marked & snapshots.keys())}
    return Choice(candidates[: context.settings.max_markets], marks, wants.passed_over)


def _scan(context: TickContext, mode: Mode, now: datetime, wants: _Wants) -> list[Listing]:
    found = sorted(
        ((-search.priority, rank, turn), listing)
        for turn, search in enumerate(context.discovery.query)
        for rank, listing in enumerate(_passing(context, search, mode, now, wants))
    )
    unique = list({key_of(listing): listing for _, listing in found}.values())
    context.funnel["duplicate"] += len(found) - len(unique)
    # Before the cut, so that the tick's places go to markets that could be traded.
    useful = [
        listing
        for listing in unique
        if wants.listed(listing, _due(context, key_of(listing), listing.price, now) or "scan", now)
    ]
    context.funnel["over_limit"] += len(useful[context.settings.max_markets :])
    return _completed(context, useful[: context.settings.max_markets])


def _passing(
    context: TickContext, search: VenueQuery, mode: Mode, now: datetime, wants: _Wants
) -> list[Listing]:
    narrowed = {"max_days": search.max_days or context.discovery.filters.max_days}
    newest = {"order": "newest", "limit": min(search.limit, NEWEST)} if mode == "early" else {}
    query = search.model_copy(update=narrowed | newest)
    scan = context.call(search.venue, "scanning", methodcaller("scan", query, now))
    if scan is None:
        return []
    if scan.incomplete:
        context.outage(search.venue, "scanning", scan.incomplete)
    context.funnel.update(listed=len(scan.listings) + scan.malformed, malformed=scan.malformed)
    context.funnel.update(listed=scan.overdue, overdue=scan.overdue)
    verdicts = [(listing, _dropped(context, listing, mode, now)) for listing in scan.listings]
    context.funnel.update(reason for _, reason in verdicts if reason)
    for listing in (listing for listing, reason in verdicts if reason == "recent"):
        wants.note(listing)
    passing = [listing for listing, reason in verdicts if not reason]
    if not search.categories:
        return passing
    taxonomy, whole = wants.taxonomy, _completed(context, passing)
    wanted = [one for one in whole if taxonomy.category("", *one.tags) in search.categories]
    context.funnel["category"] += len(passing) - len(wanted)
    return wanted


def _completed(context: TickContext, listings: list[Listing]) -> list[Listing]:
    whole = context.lookup([key_of(listing) for listing in listings if _is_partial(listing)])
    return [whole.get(key_of(listing), listing) for listing in listings]


def _is_partial(listing: Listing) -> bool:
    """Some venues' scans leave out the rules and tags, which then take a lookup."""
    return not (listing.rules or listing.tags)


def _dropped(context: TickContext, listing: Listing, mode: Mode, now: datetime) -> str | None:
    if reason := _untradeable(listing, now) or context.discovery.filters.drops(listing, now):
        return reason
    if not _due(context, key_of(listing), listing.price, now):
        return "recent"
    new = listing.created_at is not None and now - listing.created_at < NEW_FOR
    return "not_new" if mode == "early" and not new else None


def _untradeable(listing: Listing, now: datetime) -> str | None:
    if not listing.is_open:
        return "closed"
    if listing.result_proposed:
        return "result_proposed"
    if listing.unknown_fee:
        return "unknown_fee"
    if listing.deadline is not None and listing.deadline <= now:
        return "overdue"
    return "started" if listing.starts_at is not None and listing.starts_at <= now else None


def _due(context: TickContext, key: str, price: float | None, now: datetime) -> str | None:
    """Why a market may be forecast now, if it may."""
    known = context.book.market(key)
    if known is None or not known.in_play:
        return "scan"
    if known.resolution.status != "pending":
        return None
    if now <= known.forecast_at:
        # So far ahead, the clock was wrong then.
        return "scan" if known.forecast_at - now > timedelta(days=1) else None
    if price is not None and abs(price - known.price) >= context.settings.move - 1e-9:
        return "moved"
    due_at = known.forecast_at + timedelta(hours=context.settings.repeat_hours)
    return "scan" if now >= due_at else RETRY if known.unanswered else None


def with_context(context: TickContext, candidates: list[Candidate]) -> list[Candidate]:
    """Add what forecasters read: the price path, the venue's comments and the notes.

    The lab adds no words of its own, so that the prompt which runs is the one that was tested.
    """
    notes, commented_at = context.book.state.notes, first_comment_times(context.workspace)
    listings = {candidate.key: candidate.listing for candidate in candidates}
    # `choose` gives every candidate the same time.
    now = min((one.snapshot.decided_at for one in candidates), default=context.clock())
    paths = context.by_venue(
        listings,
        "history",
        lambda venue, ids: venue.histories(
            [listings[market_key(venue.name, id_)] for id_ in ids], now - PATH, now
        ),
    )

    def fill_in(candidate: Candidate) -> Candidate:
        listing, snapshot = candidate.listing, candidate.snapshot
        path = paths.get(candidate.key)
        comments = context.call(listing.venue, "comments", methodcaller("comments", listing, now))
        snapshot = replace(
            snapshot,
            path=_thinned(path or (), now),
            earlier_price=earlier_price(path or (), now),
            evidence=comments_before(comments or (), commented_at.get(candidate.key)),
            notes=tuple(n.shown() for n in notes if n.market in (None, candidate.key)),
        )
        return replace(candidate, snapshot=snapshot)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(fill_in, candidates))


def _thinned(path: tuple[PricePoint, ...], now: datetime) -> tuple[PricePoint, ...]:
    """The last point of each six hours."""
    return tuple({(now - point.at) // timedelta(hours=6): point for point in path}.values())


def requoted(context: TickContext, candidates: list[Candidate]) -> list[Candidate]:
    """The candidates at one new decision time, each on a book fetched after its research.

    One whose book has gone, or whose result has been proposed meanwhile, keeps its old time and
    quote, and has no book.
    """
    latest = context.lookup(c.key for c in candidates if VENUES[c.listing.venue].proposes_results)
    listings = [latest.get(candidate.key, candidate.listing) for candidate in candidates]
    books = context.books([listing for listing in listings if not listing.result_proposed])
    now, fresh = context.clock(), []
    for candidate in candidates:
        book = books.get(candidate.key)
        if book and (quote := quote_from_book(book, context.limits.max_bet_usd)):
            book = _top(book, KEPT_DEPTH * context.limits.max_bet_usd)
            snapshot = replace(candidate.snapshot, decided_at=now, quote=quote, book=book)
            candidate = replace(candidate, snapshot=snapshot)
        fresh.append(candidate)
    return fresh


def _top(book: Book, stake_usd: float) -> Book:
    bids, asks = (len(walk(book, side, stake_usd=stake_usd).levels) for side in ("no", "yes"))
    return Book(book.bids[: max(bids, 1)], book.asks[: max(asks, 1)])
