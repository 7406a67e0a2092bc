"""Reading what venues send: rows that may be malformed, and pages that may never end."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from brierlab.core.http import Outage
from brierlab_strategy.records import Resolution

Row = dict[str, Any]

# What reading a row of the wrong shape raises.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)
LONGEST_ID, LONGEST_TEXT, LONGEST_CURSOR = 300, 50_000, 10_000
# Control characters, and the half of a surrogate pair that a title cut through an emoji ends in.
_UNSAFE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


class Incomplete(Outage):
    """Paging stopped before the end."""


class Page(NamedTuple):
    """``cursor`` fetches the next page, and is None on the last."""

    rows: list[Any]
    cursor: str | None


Feed = Callable[[str | None], Page]


def pages(feed: Feed, key: str, venue: str, cursor: str | None = None) -> Iterator[Page]:
    """Follow a feed from ``cursor``. Rows are told apart by ``key``, and each is given once."""
    cursors, seen = {cursor}, set[str]()
    while True:
        rows, cursor = feed(cursor)
        fresh = []
        for row in rows:
            if (identity := _identity(row, key)) not in seen:
                seen.add(identity)
                fresh.append(row)
        if cursor and not _is_name(cursor, LONGEST_CURSOR):
            yield Page(fresh, "0")
            raise Incomplete(f"{venue} sent an unusable cursor, so its listing is incomplete.")
        if (rows and not fresh) or (cursor and cursor in cursors):
            # The rows are good, but the caller must not take this page for the last.
            yield Page(fresh, cursor or "0")
            raise Incomplete(f"{venue} repeated a page, so its listing is incomplete.")
        yield Page(fresh, cursor or None)
        if not cursor:
            return
        cursors.add(cursor)


def _identity(row: Any, key: str) -> str:
    try:
        return str(row.get(key, row) if isinstance(row, dict) else row)
    except RecursionError:
        return ""


def chain(*feeds: Feed) -> Feed:
    """The feeds as one, in turn."""

    def feed(cursor: str | None) -> Page:
        turn, _, inner = (cursor or "0:").partition(":")
        rows, more = feeds[int(turn)](inner or None)
        if more:
            return Page(rows, f"{turn}:{more}")
        return Page(rows, f"{int(turn) + 1}:" if int(turn) + 1 < len(feeds) else None)

    return feed


def all_rows(feed: Feed, key: str, venue: str) -> list[Any]:
    return [row for page in pages(feed, key, venue) for row in page.rows]


def rows_of(reply: Any, key: str | None, venue: str) -> list[Any]:
    """The list in a reply. A reply of another shape is an outage, not an empty list."""
    rows = reply
    if key is not None:
        # Go services write an empty list as null.
        rows = (reply[key] or []) if isinstance(reply, dict) and key in reply else None
    if not isinstance(rows, list):
        raise Outage(f"{venue} sent a reply without its list of {key or 'rows'}.")
    return rows


def readable[T](rows: Iterable[Any], read: Callable[[Any], T | None]) -> tuple[list[T], int]:
    """What ``read`` makes of each row it wants, and how many rows were malformed."""
    values, malformed = [], 0
    for row in rows:
        try:
            value = read(row)
        except MALFORMED:
            malformed += 1
            continue
        if value is not None:
            values.append(value)
    return values, malformed


def read_batch[T](rows: Sequence[Any], read: Callable[[Any], T | None], venue: str) -> list[T]:
    """Skip malformed rows, unless they all are: then it is the venue that is broken."""
    values, malformed = readable(rows, read)
    if malformed == len(rows) > 1:
        raise Outage(f"{venue} sent {malformed} rows, and none could be read.")
    return values


def one_by_one[T](ids: Iterable[str], fetch: Callable[[str], T]) -> dict[str, T]:
    """Fetch each id. One may fail among others that answer; two in a row are an outage."""
    found: dict[str, T] = {}
    failure = None
    for each in ids:
        try:
            found[each] = fetch(each)
            failure = None
        except Outage as error:
            if error.status == 404:
                continue
            if failure:
                raise
            failure = error
    if failure and not found:
        raise failure
    return found


def chunks[T](items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def result(read: Callable[[Row], Resolution], row: Row) -> Resolution:
    """A result that cannot be read is pending, so that the market is still seen to be closed."""
    return next(iter(readable([row], read)[0]), Resolution("pending"))


def identifier(value: Any) -> str:
    """An id, exactly as the venue must be given it back."""
    if not _is_name(value, LONGEST_ID):
        raise ValueError("not an id")
    return str(value)


def _is_name(value: Any, longest: int) -> bool:
    return (
        type(value) in (str, int) and 0 < len(name := str(value)) <= longest and name.isprintable()
    )


def text(value: Any) -> str:
    """A required string, made safe to store and show."""
    if type(value) not in (str, int) or value == "":
        raise ValueError("not text")
    words = str(value)
    return words if is_clean(words) else _UNSAFE.sub("?", words[:LONGEST_TEXT])


def is_clean(words: str) -> bool:
    return len(words) <= LONGEST_TEXT and (words.isprintable() or not _UNSAFE.search(words))


def prose(value: Any) -> str:
    return text(value) if value else ""


def amount(value: Any) -> float | None:
    """A finite number that is not negative, from a number or a string."""
    if value is None or value == "":
        return None
    number = float(value)
    if not 0.0 <= number < math.inf:
        raise ValueError("not an amount")
    return number


def price(value: Any) -> float | None:
    """A price strictly inside 0 to 1. Venues write "no quote" as 0, 1 or nothing."""
    number = amount(value)
    if number is not None and number > 1.0:
        raise ValueError("not a price")
    return None if number in (0.0, 1.0) else number


def moment(value: Any) -> datetime | None:
    """An ISO time, taken as UTC if it has no zone. Year 1 is how Go writes "unset"."""
    if not value:
        return None
    parsed = datetime.fromisoformat(value)
    if parsed.year == 1:
        return None
    return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def from_epoch(seconds: float) -> datetime:
    try:
        return datetime.fromtimestamp(seconds, UTC)
    except OSError:
        raise ValueError("not a time") from None
