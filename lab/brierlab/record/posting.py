"""What each entry of the ``live`` stream does to the paper book's tables.

Apart from the real-money gate, this is the only code that interprets a resolution or a correction.
"""

import json
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

import apsw

from brierlab.core.checkpoint import decode
from brierlab.core.clock import to_micros
from brierlab.core.log import Journal, JournalEntry
from brierlab.journal.paper import UNSOLD, PaperBet, PaperSale, Settle, Tick, market_key
from brierlab.record.accounts import OPERATOR, Note, PaperState
from brierlab.record.layout import DRIFT_HOURS, OF_BET, OF_SALES, OF_SETTLE

# How long a resolution is watched for a correction: longer if bets were paid on it.
DISPUTE_WINDOW, BET_DISPUTE_WINDOW = timedelta(days=7), timedelta(days=30)
# A market with no position is given up when it is still pending this long after its deadline.
PATIENCE = timedelta(days=90)
# A tick that is a little early still notes the price for a forecast's drift.
SLACK, MARK_WINDOW = timedelta(minutes=10), timedelta(minutes=90)
# The newest are kept: this many outages, others' notes on one market, and days of limits.
KEPT_OUTAGES, KEPT_NOTES, KEPT_DAYS = 20, 3, 7
# Events that have been settled or given up, and quiet for this long, are frozen once they have this
# many forecasts between them.
QUIET, PART_ROWS = timedelta(days=2), 20_000
_PAY = f"""UPDATE bets SET settle_line = ?, settled_at = ?, {" = ?, ".join(OF_SETTLE)} = ?
    WHERE bet = ?"""
_SELL = f"UPDATE bets SET {' = ?, '.join(OF_SALES)} = ? WHERE bet = ?"


def awaiting_mark(hours: int, now: datetime) -> tuple[str, tuple[int, int]]:
    """The condition on forecasts whose price that many hours later is ``now``'s, and its values."""
    latest = now + SLACK - timedelta(hours=hours)
    condition = f"decided_at > ? AND decided_at <= ? AND price_{hours}h IS NULL"
    return condition, (to_micros(latest - MARK_WINDOW), to_micros(latest))


@dataclass(frozen=True)
class Poster:
    """Posts entries, in order, to ``state`` and inside a transaction that its caller holds."""

    journal: Journal
    database: apsw.Connection
    state: PaperState
    _ids: dict[tuple[str, str], int] = field(default_factory=dict)

    def post(self, entry: JournalEntry) -> None:
        state, data = self.state, entry.data
        match entry.kind:
            case "snapshot":
                self._snapshot(data, entry.start)
            case "forecast":
                self._forecast(data, entry.start)
            case "bet":
                self._bet(decode(PaperBet, data), entry.start)
            case "sale":
                self._sale(decode(PaperSale, data), entry.start)
            case "resolution":
                self._resolution(entry)
            case "settle":
                self._settle(decode(Settle, data), entry.start)
            case "correction":
                self._correction(entry)
            case "marks":
                self._marks(data["prices"], entry.at)
            # Earlier releases had the weekly retro write standing notes, which nothing had tested.
            case "note" if data["market"] or data["author"] == OPERATOR:
                self._note(Note(entry.cursor.seq, **data))
            case "note_removed":
                state.notes = [note for note in state.notes if note.id != data["id"]]
            case "budget":
                state.model_usd[data["day"]] = state.model_usd.get(data["day"], 0.0) + data["usd"]
            case "outage":
                state.outages += 1
                state.recent_outages.append({"at": entry.at.isoformat(), **data})
                del state.recent_outages[:-KEPT_OUTAGES]
            case "tick":
                self._tick(decode(Tick, data))
            case "retro" | "review":
                state.chores[data.get("period", "review")] = entry.at
        if entry.kind in ("tick", "retro", "research"):
            place = entry.kind, entry.start, to_micros(entry.at)
            self._run("INSERT INTO other_entries VALUES (?, ?, ?)", *place)
        if entry.kind in ("sale", "resolution", "settle", "correction"):
            state.last_outcome = entry.cursor.hash
        state.cursor = entry.cursor

    def _snapshot(self, data: dict[str, Any], line: int) -> None:
        snapshot = data["snapshot"]
        (market, in_play, status), price = self._find(snapshot), snapshot["quote"]["price"]
        writers = [rollout["forecaster"] for rollout in data["rollouts"] if rollout["memo"]]
        sources = sorted({item["source"] for item in snapshot["evidence"]})
        unanswered, has_book = data.get("unanswered", False), snapshot.get("book") is not None
        for name in data.get("joined_events", ()):
            self._join_event(name, snapshot["event_id"])
        # A venue that lists a market again, long after resolving it, has withdrawn the result.
        if not in_play:
            self._set_status(market, line)
        elif status != "pending":
            self._thaw_market(market)
        self._run(
            """UPDATE markets SET question = ?, forecast_at = ?, forecast_price = ?, mark = ?,
            deadline = ?, memo_writers = ?, latest_snapshot_line = ?,
            sources = ?, unanswered = ?, has_book = ? WHERE id = ?""",
            snapshot["question"], _micros(snapshot["decided_at"]), price, price,
            _micros(snapshot["deadline"]), _names(*writers), line,
            _names(*sources), unanswered, has_book, market,
        )  # fmt: skip
        if unanswered:
            at = _micros(snapshot["decided_at"])
            self._run("INSERT INTO unforecast VALUES (?, ?, ?, ?)", line, market, at, has_book)

    def _join_event(self, name: str, shared: str) -> None:
        if self._value("SELECT shared FROM joined_events WHERE name = ?", name) == shared:
            return
        self._run("INSERT OR REPLACE INTO joined_events VALUES (?, ?)", name, shared)
        if self._value("SELECT id FROM events WHERE name = ?", name):
            self._run("UPDATE joined_events SET shared = ? WHERE shared = ?", shared, name)
            old, new = self._event(name), self._event(shared)
            of_event = "id IN (SELECT market FROM forecasts WHERE event = ?)"
            self._run(f"UPDATE markets SET event = ? WHERE {of_event}", new, old)
            self._run("UPDATE forecasts SET event = ? WHERE event = ?", new, old)

    def _forecast(self, data: dict[str, Any], line: int) -> None:
        self.state.account(data["genome"]).note_forecast(data)
        market, event = self._market(data), self._event(data["event_id"])
        at, bought = _micros(data["decided_at"]), _names(*data["bought"])
        self._run(
            """INSERT INTO forecasts (line, snapshot_line, market, event, decided_at, genome, role,
            category, price, probability, bought, research_usd, skipped, sources, has_book)
            SELECT ?, latest_snapshot_line, id, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, sources, has_book
            FROM markets WHERE id = ?""",
            line, event, at, data["genome"], data["role"],
            data["category"], data["price"], data["probability"], bought,
            data["research_usd"], data["skipped"], market,
        )  # fmt: skip
        if data["role"] == "champion":
            is_view = bool(data["bought"]) or data["probability"] != data["price"]
            self._run(
                """UPDATE markets SET category = ?1, event = ?2, champion_line = ?3, view_at = ?4,
                view_category = ?1, view_has_memo = EXISTS (SELECT 1 FROM json_each(memo_writers)
                    JOIN json_each(?5) USING (value)) WHERE id = ?6""",
                data["category"], event, line, at if is_view else None, bought, market,
            )  # fmt: skip
        else:
            update = "UPDATE markets SET category = ?, event = ? WHERE id = ?"
            self._run(update, data["category"], event, market)
        if found := data.get("abstention"):
            self._run(
                """UPDATE forecasts SET abstained = ?, unabstained = ?, if_yes_usd = ?,
                if_no_usd = ? WHERE line = ?""",
                "; ".join(f"{name}: {why}" for name, why in found["reasons"].items()),
                found["probability"], found["if_yes_usd"], found["if_no_usd"], line,
            )  # fmt: skip

    def _bet(self, bet: PaperBet, line: int) -> None:
        """A bet directly follows its forecast."""
        self.state.account(bet.genome).note_bet(bet)
        self._run(
            f"""REPLACE INTO bets (line, market, bet, bet_line, decided_at, {", ".join(OF_BET)})
            SELECT line, market, ?, ?, ?{", ?" * len(OF_BET)} FROM forecasts
            WHERE market = ? ORDER BY line DESC LIMIT 1""",
            bet.id, line, to_micros(bet.decided_at), *(getattr(bet, name) for name in OF_BET),
            self._market(vars(bet)),
        )  # fmt: skip

    def _sale(self, sale: PaperSale, line: int) -> None:
        self._thaw_market(market := self._market(vars(sale)))
        for account in self.state.accounts.values():
            earlier = dict(account.sold)
            for bet in account.note_sale(sale):
                sold = account.sales_of(bet)
                net_usd = sold.net_usd(bet) - earlier.get(bet.id, UNSOLD).net_usd(bet)
                self._run(_SELL, sold.fraction, sold.proceeds_usd, sold.fee_usd, bet.id)
                self._run(
                    "INSERT INTO sales VALUES (?, ?, ?, ?, ?, ?, ?)",
                    market, line, bet.id, bet.genome, bet.role, to_micros(sale.decided_at), net_usd,
                )  # fmt: skip

    def _settle(self, settle: Settle, line: int) -> None:
        self.state.account(settle.genome).note_settle(settle)
        self._thaw_market(self._market(vars(settle)))
        paid = (getattr(settle, name) for name in OF_SETTLE)
        self._run(_PAY, line, to_micros(settle.settled_at), *paid, settle.id)

    def _resolution(self, entry: JournalEntry) -> None:
        """Where the venue gave no time, the time that the resolution was seen stands in."""
        data, seen_at = entry.data, to_micros(entry.at)
        outcome = data["payout"], _micros(data["resolved_at"]) or seen_at, seen_at
        self._set_status(self._market(data), entry.start, data["status"], *outcome)
        key = market_key(data["venue"], data["market_id"])
        self.state.notes = [note for note in self.state.notes if note.market != key]

    def _correction(self, entry: JournalEntry) -> None:
        """The market is pending again, and the bets that it had settled are open."""
        self._set_status(self._market(entry.data), entry.start)
        select = "SELECT settle_line FROM bets WHERE bet = ?"
        lines = [self._value(select, bet) for bet in entry.data["bets"]]
        for undone in self.journal.entries_at(lines):
            settle = decode(Settle, undone.data)
            self.state.account(settle.genome).reopen(settle)
            self._run(_PAY, None, None, *[None] * len(OF_SETTLE), settle.id)

    def _set_status(
        self, market: int, line: int, status: str = "pending", payout: float | None = None,
        resolved_at: int | None = None, settled_at: int | None = None,
    ) -> None:  # fmt: skip
        self._thaw_market(market)
        self._run(
            """UPDATE markets SET in_play = 1, status_line = ?, status = ?, payout = ?,
            resolved_at = ?, settled_at = ? WHERE id = ?""",
            line, status, payout, resolved_at, settled_at, market,
        )  # fmt: skip

    def _marks(self, prices: dict[str, float], at: datetime) -> None:
        write = self.database.executemany
        write("UPDATE markets SET mark = ?2 WHERE key = ?1", prices.items())
        for hours in DRIFT_HOURS:
            due, period = awaiting_mark(hours, at)
            select = f"SELECT key, line FROM forecasts JOIN markets ON id = market WHERE {due}"
            found = [
                (prices[key], line) for key, line in self._run(select, *period) if key in prices
            ]
            write(f"UPDATE forecasts SET price_{hours}h = ? WHERE line = ?", found)

    def _note(self, note: Note) -> None:
        """Nobody else's notes can push out the operator's."""
        notes = [*self.state.notes, note]
        alike = [own for own in notes if own.market == note.market and own.author != OPERATOR]
        self.state.notes = [own for own in notes if own not in alike[:-KEPT_NOTES]]

    def _tick(self, tick: Tick) -> None:
        state = self.state
        state.ticks += 1
        last, now = state.last_tick, tick.started_at
        turned_back = last is not None and now < last.started_at
        if turned_back:
            self._turn_back(now)
        if tick.missed:
            state.missed_ticks += tick.missed
            state.last_gap = tick
        if last and (turned_back or last.started_at.date() != now.date()):
            self._stop_following(now)
            state.may_freeze = True
        if state.may_freeze:
            self._freeze(now)
        state.last_tick = tick
        if tick.mode != "early":
            state.last_scheduled = tick
        if tick.mode == "full":
            today = state.turned_away.setdefault(tick.started_at.date(), {})
            today.update(Counter(today) + Counter(tick.turned_away))
            state.turned_away = dict(list(state.turned_away.items())[-KEPT_DAYS:])

    def _turn_back(self, now: datetime) -> None:
        """Undo what ticks did for no better reason than that their clock was fast."""
        state = self.state
        select = (
            "SELECT id FROM markets WHERE NOT in_play AND dropped_at > ?1 AND forecast_at <= ?1"
        )
        for (market,) in self._run(select, to_micros(now)):
            self._thaw_market(market)
            self._run("UPDATE markets SET in_play = 1 WHERE id = ?", market)
        if state.last_gap and state.last_gap.started_at > now:
            state.missed_ticks -= state.last_gap.missed
            state.last_gap = None

    def _stop_following(self, now: datetime) -> None:
        self._run(
            """UPDATE markets SET in_play = 0, dropped_at = ?5
            WHERE in_play AND iif(status = 'pending',
                max(coalesce(deadline, 0), forecast_at) < ?1 AND key NOT IN (
                    SELECT value FROM json_each(?2)),
                settled_at < ?3 AND (settled_at < ?4 OR NOT EXISTS (
                    SELECT 1 FROM bets WHERE market = id AND +settle_line > status_line)))""",
            to_micros(now - PATIENCE), json.dumps(list(self.state.held())),
            to_micros(now - DISPUTE_WINDOW), to_micros(now - BET_DISPUTE_WINDOW), to_micros(now),
        )  # fmt: skip

    def _freeze(self, now: datetime) -> None:
        """Fewer forecasts than would fill a part wait for more."""
        self.state.may_freeze, events, rows = False, [], 0
        for event, count in self._run(
            """SELECT f.event, count(*) FROM forecasts f CROSS JOIN markets m ON m.id = f.market
            GROUP BY f.event HAVING NOT max(in_play AND (
                status = 'pending' OR max(settled_at, forecast_at) >= ?)) ORDER BY f.event""",
            to_micros(now - QUIET),
        ):
            events.append(event)
            if (rows := rows + count) >= PART_ROWS:
                from brierlab.record.parts import freeze  # most posting needs no numpy

                freeze(self._run, events)
                events, rows = [], 0

    def _thaw_market(self, market: int) -> None:
        for (part,) in self._run("SELECT part FROM frozen_markets WHERE market = ?", market):
            self._thaw(part)

    def _thaw(self, part: int) -> None:
        """What is still quiet is frozen again at the end of the tick."""
        from brierlab.record.parts import thaw

        thaw(self.database, self._run, part)
        self.state.may_freeze = True

    def _market(self, data: dict[str, Any]) -> int:
        named = data["venue"], data["market_id"]
        return self._ids.get(named) or self._find(data)[0]

    def _find(self, data: dict[str, Any]) -> tuple[int, bool, str]:
        """A market's id, whether it is in play, and its status."""
        key = market_key(data["venue"], data["market_id"])
        found = self._run("SELECT id, in_play, status FROM markets WHERE key = ?", key)
        insert = "INSERT INTO markets (key) VALUES (?) RETURNING id, in_play, status"
        ((market, in_play, status),) = found or self._run(insert, key)
        self._ids[data["venue"], data["market_id"]] = market
        return market, in_play, status

    def _event(self, name: str) -> int:
        """The id of an event that is about to change."""
        found = self._run("SELECT id, part FROM events WHERE name = ?", name)
        insert = "INSERT INTO events (name) VALUES (?) RETURNING id, part"
        ((event, part),) = found or self._run(insert, name)
        if part is not None:
            self._thaw(part)
        return int(event)

    def _value(self, sql: str, *values: Any) -> Any:
        rows = self._run(sql, *values)
        return rows[0][0] if rows else None

    def _run(self, sql: str, *values: Any) -> list[Any]:
        return self.database.execute(sql, values).fetchall()


@lru_cache(maxsize=256)
def _names(*names: str) -> str:
    return json.dumps(names)


@lru_cache(maxsize=256)
def _micros(moment: str | None) -> int | None:
    return None if moment is None else to_micros(datetime.fromisoformat(moment))
