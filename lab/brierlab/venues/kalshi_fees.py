"""Kalshi's fees: a series' terms, an event's override, and the published changes to both."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from brierlab.core.http import Http, Refused, sent_at
from brierlab.venues import wire
from brierlab.venues.types import Listing
from brierlab.venues.wire import Row
from brierlab_strategy.records import Level
from brierlab_strategy.rule import fee_per_share

FEE_RATE = 0.07
# These charge a taker alike. "flat" points to a table that the API does not give.
QUADRATIC = ("quadratic", "quadratic_with_maker_fees", "quadratic_with_combo_maker_fees")


class Terms(NamedTuple):
    kind: str = "quadratic"
    multiplier: float = 1.0

    def on(self, listing: Listing) -> Listing:
        if self.kind in QUADRATIC and FEE_RATE * self.multiplier <= 1.0:
            return replace(listing, fee_rate=FEE_RATE * self.multiplier, unknown_fee=None)
        name = UNREADABLE.kind if self.kind in QUADRATIC else self.kind[:40]
        return replace(listing, fee_rate=FEE_RATE, unknown_fee=name)


STANDARD, UNREADABLE = Terms(), Terms("unreadable")


class Change(NamedTuple):
    """No terms means that an event's override is cleared."""

    at: datetime
    terms: Terms | None


def read_terms(row: Row, suffix: str = "", otherwise: Terms = STANDARD) -> Terms | None:
    """None if the row names no fee. An event's keys end in "_override"."""
    try:
        kind = wire.prose(row.get(f"fee_type{suffix}"))
        multiplier = wire.amount(row.get(f"fee_multiplier{suffix}"))
    except wire.MALFORMED:
        return UNREADABLE
    if multiplier is None:
        return otherwise._replace(kind=kind) if kind else None
    return Terms(kind or otherwise.kind, multiplier)


def order_fee(fills: Sequence[Level], rate: float, *, sale: bool) -> float:
    """What a direct member pays to take these levels, in one order.

    Each fill's fee is rounded up to a millionth of a dollar. The balance is then rounded down to
    $0.0001, and what that overcharges is given back across the order, so it counts once.
    """
    worth = sum(round(price * count * 1e6) for price, count in fills)
    # Rounded first, or binary noise could tip an exact fee into the next unit.
    fee = sum(math.ceil(round(count * fee_per_share(p, rate) * 1e6, 4)) for p, count in fills)
    return (fee + ((worth if sale else -worth) - fee) % 100) / 1e6


class FeeHistory:
    """Fetched on first use: one request for all series, and one for each overridden event."""

    def __init__(self, http: Http) -> None:
        self._http = http
        self._events: dict[str, list[Change]] = {}

    def of_series(self, ticker: str, today: Terms, at: datetime) -> Terms:
        changes, now = self._series
        if before := [change for change in changes.get(ticker, ()) if change.at <= at]:
            return before[-1].terms or STANDARD
        # What a first change replaced is not published, and is taken to be the standard fee.
        return STANDARD if any(change.at <= now for change in changes.get(ticker, ())) else today

    def of_event(self, ticker: str, override: Terms, series: Terms, at: datetime) -> Terms:
        """For an event that has an ``override`` today, when its series had those terms."""
        if ticker not in self._events:
            self._events[ticker] = self._event_changes(ticker)
        if not (changes := self._events[ticker]):
            # When it began is unknown, so the dearer: a backtest should err against the strategy.
            return max(override, series, key=lambda t: (t.kind not in QUADRATIC, t.multiplier))
        before = [change.terms for change in changes if change.at <= at]
        return (before[-1] if before else None) or series

    @cached_property
    def _series(self) -> tuple[dict[str, list[Change]], datetime]:
        reply = self._http.request("GET", "/series/fee_changes", params={"show_historical": True})
        rows = wire.rows_of(self._http.json(reply), "series_fee_change_arr", self._http.name)
        return _changes(rows, "series_ticker", ""), sent_at(reply) or datetime.now(UTC)

    def _event_changes(self, ticker: str) -> list[Change]:
        try:
            reply = self._http.get("/events/fee_changes", {"event_ticker": ticker})
        except Refused:
            return []
        rows = wire.rows_of(reply, "event_fee_changes", self._http.name)
        return _changes(rows, "event_ticker", "_override").get(ticker, [])


def _changes(rows: Sequence[Row], owner: str, suffix: str) -> dict[str, list[Change]]:
    def read(row: Row) -> tuple[str, Change] | None:
        at = wire.moment(row["scheduled_ts"])
        return (wire.identifier(row[owner]), Change(at, read_terms(row, suffix))) if at else None

    changes = defaultdict(list)
    for ticker, change in sorted(wire.read_batch(rows, read, "kalshi"), key=lambda x: x[1].at):
        changes[ticker].append(change)
    return dict(changes)
