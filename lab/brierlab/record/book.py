"""The paper book: one table of forecasts, with their bets and outcomes, which every reader shares.

These are its lookups, which need no numpy. `brierlab.record.table` reads it in bulk.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from itertools import chain
from typing import Any, NamedTuple

from brierlab.core.checkpoint import decode
from brierlab.core.clock import EPOCH, from_micros, to_micros
from brierlab.core.log import JournalEntry
from brierlab.journal.paper import (
    PaperBet,
    PaperForecast,
    PaperSale,
    RecordedSnapshot,
    Settle,
    market_key,
)
from brierlab.record.accounts import PaperState
from brierlab.record.book_file import BookFile
from brierlab.record.layout import DRIFT_HOURS, LISTED, MOST_LISTED
from brierlab.record.posting import awaiting_mark
from brierlab.workspace import Workspace
from brierlab_strategy.records import Resolution

ROWS_AT_ONCE = 50_000
# In the queries, a + before a column keeps SQLite from choosing that column's index.
_JOINED = "forecasts f JOIN markets m ON m.id = f.market"
_SETTLED = "SELECT settle_line FROM bets WHERE settle_line IS NOT NULL"


class BookMarket(NamedTuple):
    """``price`` is the latest forecast's; ``mark`` may be newer. Ticks follow those ``in_play``.

    If it is ``unanswered``, its latest snapshot was taken but not forecast. It has no ``event``
    until one is.
    """

    question: str
    event: int | None
    forecast_at: datetime
    price: float
    mark: float
    resolution: Resolution
    in_play: bool
    unanswered: bool


class PaperDecision(NamedTuple):
    """A row of the book, as the journal has it in full."""

    snapshot: RecordedSnapshot
    forecast: PaperForecast
    bet: PaperBet | None
    settle: Settle | None


class LatestView(NamedTuple):
    """The champion's latest forecast on a market in play; `PaperBook.decision` takes ``line``."""

    key: str
    question: str
    category: str
    decided_at: datetime
    pending: bool
    has_memo: bool
    line: int


class PaperBook(BookFile):
    def market(self, key: str) -> BookMarket | None:
        for question, event, at, price, mark, *outcome, in_play, unanswered in self.query(
            """SELECT question, event, forecast_at, forecast_price, mark, status, payout,
            resolved_at, in_play, unanswered FROM markets
            WHERE key = ? AND forecast_at IS NOT NULL""",
            key,
        ):
            at, known = from_micros(at), _resolution(*outcome)
            return BookMarket(question, event, at, price, mark, known, in_play, unanswered)
        return None

    def questions(self) -> Iterator[tuple[str, str, int]]:
        """Every market's key and question, and a number that rises with its latest forecast."""
        select = "SELECT key, question, latest_snapshot_line FROM markets WHERE id BETWEEN ? AND ?"
        for page in self.pages("markets", "id", ROWS_AT_ONCE):
            yield from self.query(select, *page)

    def shared_event(self, event_id: str) -> str:
        """The id that an event goes by, which differs once it is joined with another venue's."""
        shared = self._column("SELECT shared FROM joined_events WHERE name = ?", event_id)
        return str(shared[0]) if shared else event_id

    def ending_between(
        self, first: datetime, last: datetime, margin: timedelta
    ) -> list[tuple[str, str, str, datetime]]:
        """The key, event id, question and deadline of markets in play that end about then."""
        select = """SELECT key, name, question, deadline
            FROM markets m JOIN events e ON e.id = m.event
            WHERE in_play AND deadline BETWEEN ?1 - ?3 AND ?2 + ?3 ORDER BY m.id"""
        rows = self.query(select, to_micros(first), to_micros(last), margin // timedelta.resolution)
        return [(key, event, question, from_micros(ends)) for key, event, question, ends in rows]

    def keys_in_play(self) -> list[str]:
        return self._column("SELECT key FROM markets WHERE in_play ORDER BY id")

    def keys_due_a_mark(self, now: datetime) -> set[str]:
        select = f"SELECT key FROM {_JOINED} WHERE +status = 'pending' AND "
        conditions = (awaiting_mark(hours, now) for hours in DRIFT_HOURS)
        return {key for due, period in conditions for key in self._column(select + due, *period)}

    def pending_events(self) -> list[tuple[str, int]]:
        """Each category and event that has an unresolved market."""
        return self.query(
            "SELECT DISTINCT category, event FROM markets WHERE status = 'pending' AND event"
        )

    def position(self, bet: PaperBet) -> dict[str, Any]:
        """What is still held of an open bet, and its worth at the latest mid.

        The fraction ``sold`` has gone, and made ``sales_net_usd``.
        """
        (mid,) = self._column("SELECT mark FROM markets WHERE key = ?", bet.key)
        mark = mid if bet.side == "yes" else 1.0 - mid
        sold = self.state.account(bet.genome).sales_of(bet)
        held = {name: getattr(bet, name) * sold.held for name in ("shares", "stake_usd", "fee_usd")}
        value = held["shares"] * mark
        return {
            **vars(bet), **held, "mark": mark, "value_usd": value,
            "unrealised_usd": value - held["stake_usd"] - held["fee_usd"],
            "sold": sold.fraction, "sales_net_usd": sold.net_usd(bet),
        }  # fmt: skip

    def settles(self) -> Iterator[Settle]:
        """Every bet that stands settled or sold, the latest first."""
        return self._records(Settle, f"{_SETTLED} ORDER BY settle_line DESC")

    def champions_ended(self) -> tuple[int, int, float]:
        """How many of the champions' bets stand settled, and how many were closed early.

        Then their net, with that of any sales of the bets that are still open.
        """
        ((settled, closed_early, net_usd),) = self.query(
            """SELECT count(*) FILTER (WHERE status != 'sold'),
            count(*) FILTER (WHERE status = 'sold'), total(coalesce(net_usd,
                (SELECT total(s.net_usd) FROM sales s WHERE (s.market, s.bet) = (b.market, b.bet))))
            FROM bets b WHERE role = 'champion'"""
        )
        return settled, closed_early, net_usd

    def champions_sales(self, since: datetime, until: datetime) -> tuple[int, float]:
        """How many sales there were of the champions' bets in that time, and their net."""
        ((count, net_usd),) = self.query(
            """SELECT count(DISTINCT line), total(net_usd) FROM sales
            WHERE role = 'champion' AND sold_at BETWEEN ? AND ?""",
            to_micros(since), to_micros(until),
        )  # fmt: skip
        return count, net_usd

    def sales_on(self, key: str) -> list[PaperSale]:
        select = "SELECT DISTINCT line FROM sales JOIN markets ON id = market WHERE key = ?"
        return list(self._records(PaperSale, f"{select} ORDER BY line", key))

    def champions_bet_times(self, after: datetime) -> list[datetime]:
        select = "SELECT DISTINCT decided_at FROM bets WHERE role = 'champion' AND decided_at > ?"
        return list(map(from_micros, self._column(select, to_micros(after))))

    def settle_of(self, bet: str) -> Settle | None:
        return next(self._records(Settle, f"{_SETTLED} AND bet = ?", bet), None)

    def settles_on(self, key: str) -> list[Settle]:
        """What a market's present resolution settled, and a correction would undo."""
        select = """SELECT settle_line FROM bets JOIN markets ON id = market
            WHERE key = ? AND +settle_line > status_line AND bets.status != 'sold'"""
        return list(self._records(Settle, f"{select} ORDER BY +settle_line", key))

    def largest_losses(self) -> Iterator[Settle]:
        """The champions' bets that lost money, the worst first."""
        net = "paid_usd + proceeds_usd - sale_fee_usd - stake_usd - fee_usd - research_usd"
        lost = f"{_SETTLED} AND role = 'champion' AND {net} < 0"
        return self._records(Settle, f"{lost} ORDER BY {net}, settle_line DESC")

    def blocked(self, count: int) -> Iterator[PaperForecast]:
        """The champions' forecasts whose bet a limit stopped, the latest first."""
        return self._listed("blocked", count)

    def abstentions(self, count: int) -> Iterator[PaperForecast]:
        """Forecasts on which a rung abstained, the latest first."""
        return self._listed("abstained", count)

    def latest_views(self) -> Iterator[LatestView]:
        """Those that bought an answer or left the price, the latest first."""
        for key, question, category, at, status, has_memo, line in self.query(
            """SELECT key, question, view_category, view_at, status, view_has_memo, champion_line
            FROM markets WHERE in_play AND view_at IS NOT NULL ORDER BY champion_line DESC"""
        ):
            at, pending = from_micros(at), status == "pending"
            yield LatestView(key, question, category, at, pending, bool(has_memo), line)

    def decision(self, line: int) -> PaperDecision:
        (forecast,) = self.journal.entries_at([line])
        key = market_key(forecast.data["venue"], forecast.data["market_id"])
        return self._decision(forecast, self._snapshot_lines(key)[line])

    def decisions_on(self, key: str, with_bets: int) -> list[PaperDecision]:
        """Every genome's, on the latest snapshot and on the last few that led to a bet."""
        snapshots = self._snapshot_lines(key)
        bets = self._column("SELECT line FROM bets JOIN markets ON id = market WHERE key = ?", key)
        backed = sorted({snapshots[line] for line in bets})[-with_bets:]
        wanted = {*backed, max(snapshots.values(), default=None)}
        made = self.journal.entries_at(sorted(at for at in snapshots if snapshots[at] in wanted))
        return [self._decision(forecast, snapshots[forecast.start]) for forecast in made]

    def markets_forecast(self) -> int:
        return int(self._column("SELECT count(event) FROM markets")[0])

    def payouts(self) -> list[tuple[str, float]]:
        """The venue's id and the payout of every market that has resolved."""
        select = "SELECT substr(key, instr(key, ':') + 1), payout FROM markets WHERE status = ?"
        return self.query(f"{select} ORDER BY id", "resolved")

    def entries(self, kind: str, since: datetime = EPOCH, most: int = -1) -> Iterator[JournalEntry]:
        """Entries of the kind ``tick``, ``retro`` or ``research``, the latest first."""
        select = "SELECT line FROM other_entries WHERE kind = ? AND at > ? ORDER BY 1 DESC LIMIT ?"
        return self.journal.entries_at(self._column(select, kind, to_micros(since), most))

    def _listed(self, name: str, count: int) -> Iterator[PaperForecast]:
        assert count <= MOST_LISTED
        select = f"""SELECT line FROM forecasts WHERE {LISTED[name]}
            UNION ALL SELECT line FROM listed WHERE name = ? ORDER BY line DESC LIMIT ?"""
        return self._records(PaperForecast, select, name, count)

    def _snapshot_lines(self, key: str) -> dict[int, int]:
        """The line of each forecast on a market, and that of its snapshot."""
        lines = dict(self.query(f"SELECT line, snapshot_line FROM {_JOINED} WHERE key = ?", key))
        frozen = "SELECT id, part FROM markets JOIN frozen_markets ON market = id WHERE key = ?"
        for market, part in self.query(frozen, key):
            from brierlab.record.parts import snapshot_lines

            lines |= snapshot_lines(self.query, part, market)
        return lines

    def _decision(self, forecast: JournalEntry, snapshot_line: int) -> PaperDecision:
        bet = self.query("SELECT bet_line, settle_line FROM bets WHERE line = ?", forecast.start)
        lines = (at for at in chain([snapshot_line], *bet) if at is not None)
        found = {entry.kind: entry.data for entry in (forecast, *self.journal.entries_at(lines))}
        return decode(PaperDecision, {"bet": None, "settle": None, **found})

    def _column(self, sql: str, *values: Any) -> list[Any]:
        return [value for (value,) in self.query(sql, *values)]

    def _records[T](self, kind: type[T], sql: str, *values: Any) -> Iterator[T]:
        entries = self.journal.entries_at(self._column(sql, *values))
        return (decode(kind, entry.data) for entry in entries)


def open_book(workspace: Workspace, stream: str = "live") -> AbstractContextManager[PaperBook]:
    return PaperBook(workspace.journal(stream)).current()


def paper_state(workspace: Workspace, stream: str = "live") -> PaperState:
    with open_book(workspace, stream) as book:
        return book.state


def _resolution(status: Any, payout: float | None, resolved_at: int | None) -> Resolution:
    return Resolution(status, payout, None if resolved_at is None else from_micros(resolved_at))
