"""The few pages and markets that `live doctor --venues` reads from a venue, each fetched once."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

from brierlab.core.clock import Clock, round_down
from brierlab.venues import wire
from brierlab.venues.client import Client
from brierlab.venues.types import Entry, Listing, Query

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
FEW = 5
NEWEST, BUSIEST = Query(order="newest"), Query(max_days=7)
# Real listings have a few odd rows, which a tick skips. More than this share is a fault.
TOLERATED = 0.1


class Broken(Exception):
    """What was seen in place of what the client assumes."""


class Unchecked(Exception):
    """Why there was nothing to try an assumption on."""


class Assumption(NamedTuple):
    """``check`` says what it saw, or raises."""

    name: str
    check: Callable[[Contact], str]
    breaks: str


class Seen(NamedTuple):
    row: wire.Row
    entry: Entry

    @property
    def listing(self) -> Listing:
        return self.entry.listing


class Contact:
    def __init__(self, client: Client, clock: Clock) -> None:
        self.client, self.clock = client, clock
        self.unreadable: list[Any] = []
        self._pages: dict[str, wire.Page] = {}

    @cached_property
    def now(self) -> datetime:
        """By the venue's clock, so that a wrong one here fails a single check."""
        return self.client.server_time() or self.clock()

    @property
    def period(self) -> tuple[datetime, datetime]:
        """Long enough ago for most markets to have resolved."""
        until = round_down(self.now - 3 * DAY, HOUR)
        return until - 14 * DAY, until

    def page(self, query: Query) -> wire.Page:
        if (key := query.model_dump_json()) not in self._pages:
            self._pages[key] = self.client.open_feed(query, self.now)(None)
        return self._pages[key]

    def read(self, rows: Iterable[Any]) -> list[Seen]:
        seen = []
        for row in rows:
            entries, malformed = wire.readable([row], self.client.entry)
            seen += [Seen(row, entry) for entry in entries]
            self.unreadable += [row] * malformed
        return seen

    def listed(self, query: Query) -> list[Seen]:
        return self.read(self.page(query).rows)

    @cached_property
    def open(self) -> list[Seen]:
        """Markets that are trading, the busiest first."""
        both = {one.listing.market_id: one for q in (NEWEST, BUSIEST) for one in self.listed(q)}
        trading = [one for one in both.values() if one.listing.is_open]
        return sorted(trading, key=lambda one: -(one.listing.volume_usd or 0.0))

    @cached_property
    def described(self) -> list[Listing]:
        """A few open markets in full. Those away from even odds show which side is which."""
        telling = sorted(self.open, key=lambda one: not 0.1 < _lean(one.listing) < 0.47)
        ids = [one.listing.market_id for one in telling[:FEW]]
        return some(list(self.client.lookup(ids).values()), "No open market could be looked up.")

    @cached_property
    def sliced(self) -> list[Seen]:
        """The first pages of the period's last two slices, if the venue has slices."""
        until = self.period[1]
        slices = self.client.past_slices(until - 2 * HOUR, until, until - 2 * HOUR, None)
        return self.read(row for feed in slices.values() for row in feed(None).rows)

    @cached_property
    def past(self) -> list[Seen]:
        """The first page of the period's first feed."""
        feeds = list(self.client.past_feeds(*self.period, None).values())
        return self.read(row for feed in feeds[:1] for row in feed(None).rows)

    @cached_property
    def ended(self) -> list[Seen]:
        """Markets that no longer trade, the busiest first."""
        both = {one.listing.market_id: one for one in (*self.sliced, *self.past)}
        over = [one for one in both.values() if one.entry.closed_at and not one.listing.is_open]
        return sorted(over, key=lambda one: -(one.listing.volume_usd or 0.0))

    @cached_property
    def resolved(self) -> list[Entry]:
        """A few, those first that lived long enough to have a history."""
        final = [one.entry for one in self.ended if one.entry.resolution.status == "resolved"]
        final.sort(key=lambda entry: life(entry)[1] - life(entry)[0] < DAY)
        return some(final[:FEW], "No resolved market was found.")


def life(entry: Entry) -> tuple[datetime, datetime]:
    """The last four days at most of an ended market."""
    end = min(filter(None, (entry.closed_at, entry.resolution.resolved_at)))
    return round_down(max(entry.listing.created_at or end, end - 4 * DAY), HOUR), end


def some(items: list[Any], otherwise: str) -> list[Any]:
    if not items:
        raise Unchecked(otherwise)
    return items


def require(faults: Sequence[bool], what: str, tolerated: float = TOLERATED) -> None:
    """``what`` completes "3 of 5 ..."."""
    if sum(faults) > tolerated * len(faults):
        raise Broken(f"{sum(faults):,} of {len(faults):,} {what}.")


def descends(values: Sequence[Any]) -> bool:
    """Whether values mostly fall. A venue's order need not be exact."""
    spaced = [value for value in values[:: len(values) // 100 + 1] if value is not None]
    rises = [a < b for a, b in combinations(spaced, 2) if a != b]
    return sum(rises) <= 0.2 * len(rises)


def _lean(listing: Listing) -> float:
    return abs((listing.price or 0.5) - 0.5)
