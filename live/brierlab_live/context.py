"""What the steps of one tick share: settings, venues, the paper book and the model budget."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from brierlab.core.clock import Clock
from brierlab.core.http import Refused
from brierlab.core.secrets import error_text, without_secrets
from brierlab.journal.paper import Line, market_key, split_key
from brierlab.record.book import PaperBook, paper_state
from brierlab.record.timeline import LEAP_FORWARD
from brierlab.research.ask import Researcher
from brierlab.research.runner import OnEvent
from brierlab.venues.client import Client
from brierlab.venues.registry import open_venue
from brierlab.venues.types import Listing
from brierlab.workspace import Workspace
from brierlab_live.discovery import load_discovery
from brierlab_live.settings import live_settings
from brierlab_strategy.records import Book


class TickContext:
    """Make one only while holding the tick lock."""

    def __init__(self, workspace: Workspace, book: PaperBook, clock: Clock) -> None:
        self.workspace, self.clock = workspace, clock
        self.settings, self.limits = live_settings(workspace), workspace.limits()
        self.discovery = load_discovery(workspace)
        self.journal, self.book = book.journal, book
        self.funnel: Counter[str] = Counter()
        self.outages: dict[tuple[str, str], dict[str, str]] = {}
        # By venue and step, whether each call was answered.
        self.calls: dict[tuple[str, str], list[bool]] = {}
        self.looked_up: dict[str, Listing] = {}
        self.unreadable: set[str] = set()  # held markets that their venue gave no status for
        self._down: set[tuple[str, str]] = set()
        # Opened now, so that a mistake in the venues' config is an error and not an outage.
        keys = (*book.keys_in_play(), *(watch.market for watch in self.discovery.watch))
        names = {query.venue for query in self.discovery.query} | {split_key(k)[0] for k in keys}
        self.venues = {name: open_venue(workspace, name) for name in names}

    def record(self, lines: Iterable[Line]) -> None:
        """Journal the lines, all or none, and bring the book up to them."""
        self.journal.extend(lines, self.clock())
        self.book.catch_up()

    def outage(self, venue: str, during: str, problem: str) -> None:
        """Journal the first problem of its kind in this tick."""
        outage = {"venue": venue, "during": during, "problem": without_secrets(problem)}
        if self.outages.setdefault((venue, during), outage) is outage:
            self.journal.append("outage", outage, self.clock())

    def call[T](self, venue: str, during: str, request: Callable[[Client], T]) -> T | None:
        """Ask a venue. Any failure is an outage and None: nothing it sends can stop a tick."""
        if (venue, during) in self._down:
            return None
        try:
            reply = request(self.venues[venue])
        except Exception as error:
            self.calls.setdefault((venue, during), []).append(False)
            if isinstance(error, OSError) and not isinstance(error, Refused):
                self._down.add((venue, during))
            self.outage(venue, during, error_text(error))
            return None
        self.calls.setdefault((venue, during), []).append(True)
        return reply

    def by_venue[T](
        self, keys: Iterable[str], during: str, request: Callable[[Client, list[str]], dict[str, T]]
    ) -> dict[str, T]:
        """One batched request to each venue, with the replies under their market keys."""
        batches = defaultdict(list)
        found: dict[str, T] = {}
        for name, market_id in map(split_key, keys):
            batches[name].append(market_id)
        for name, ids in batches.items():
            replies = self.call(name, during, lambda venue: request(venue, ids)) or {}  # noqa: B023
            found |= {market_key(name, id_): replies[id_] for id_ in ids if id_ in replies}
        return found

    def lookup(self, keys: Iterable[str]) -> dict[str, Listing]:
        found = self.by_venue(keys, "lookup", lambda venue, ids: venue.lookup(ids))
        self.looked_up |= found
        return found

    def books(self, listings: Sequence[Listing]) -> dict[str, Book]:
        known = {key_of(listing): listing for listing in listings}
        return self.by_venue(
            known,
            "books",
            lambda venue, ids: venue.books([known[market_key(venue.name, id_)] for id_ in ids]),
        )


def key_of(listing: Listing) -> str:
    return market_key(listing.venue, listing.market_id)


@contextmanager
def budgeted(
    workspace: Workspace,
    limit_usd: float,
    most_usd: float,
    clock: Clock,
    on_event: OnEvent | None = None,
    period: str | None = None,
) -> Iterator[Researcher]:
    """The allowance is journalled as spent before any call, so a kill cannot spend it twice.

    ``limit_usd`` is for all that is spent in the ``period``, by default today.
    """
    # A clock that has leapt since the last tick does not begin a new day.
    now, last = clock(), paper_state(workspace).last_tick
    now = last.started_at if last and now - last.started_at > LEAP_FORWARD else now
    journal, day = workspace.journal("live"), period or now.date().isoformat()

    def charge(usd: float) -> None:
        if usd:
            journal.append("budget", {"day": day, "usd": usd}, clock())

    with journal.lock():
        left = limit_usd - paper_state(workspace).model_usd.get(day, 0.0)
        allowance = max(min(left, most_usd), 0.0)
        researcher = Researcher(workspace, allowance, on_event=on_event, clock=clock)
        charge(allowance)
    with researcher:
        yield researcher
        charge(researcher.spent_usd - allowance)
