"""The paper book's tables. Raise `PaperState.VERSION` with any change.

Times are microseconds since 1970. A ``_line`` column holds an entry's place in the journal, so that
long text stays there. ``forecasts`` has the events that may well change; the rest are in ``parts``.
A market's ``view_`` columns are of the champion's last word, if that was more than the bare price.
``sales`` has a row for each bet in a sale, under the genome that placed it, with what that made.
"""

from collections.abc import Callable
from typing import Any

# Runs a statement with its values, and gives its rows.
Query = Callable[..., list[Any]]

# Prices are noted this many hours after a forecast.
DRIFT_HOURS = (1, 6, 24)
LATER_PRICES = [f"price_{hours}h" for hours in DRIFT_HOURS]
# Which forecasts the pages and scores list, the latest first.
LISTED = {
    "blocked": """role = 'champion'
        AND skipped NOT IN ('no_edge', 'min_edge', 'kelly', 'held', 'out_of_scope')""",
    "abstained": "abstained IS NOT NULL",
}
# No list of forecasts is longer than this.
MOST_LISTED = 100
# The fields of a bet, and then of its settle, that the book has for itself.
OF_BET = (
    "genome", "role", "category", "question", "side", "probability", "price", "ask", "stake_usd",
    "fee_usd", "research_usd",
)  # fmt: skip
OF_SETTLE = ("status", "payout", "paid_usd", "net_usd")
# What a bet's sales come to so far.
OF_SALES = ("sold", "proceeds_usd", "sale_fee_usd")

SCHEMA = f"""
CREATE TABLE IF NOT EXISTS state (id INTEGER PRIMARY KEY, saved BLOB);
CREATE TABLE IF NOT EXISTS events (id INTEGER PRIMARY KEY, name TEXT UNIQUE, part INT);
CREATE TABLE IF NOT EXISTS joined_events (name TEXT PRIMARY KEY, shared TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS markets (
    id INTEGER PRIMARY KEY, key TEXT UNIQUE, question TEXT DEFAULT '', category TEXT,
    event INT, forecast_at INT, forecast_price REAL, mark REAL, deadline INT, memo_writers TEXT,
    latest_snapshot_line INT, champion_line INT, in_play INT DEFAULT 1, dropped_at INT,
    status TEXT DEFAULT 'pending', payout REAL, resolved_at INT, settled_at INT,
    status_line INT DEFAULT 0, sources TEXT, unanswered INT, has_book INT,
    view_at INT, view_category TEXT, view_has_memo INT);
CREATE INDEX IF NOT EXISTS markets_in_play ON markets (id) WHERE in_play;
CREATE INDEX IF NOT EXISTS markets_pending ON markets (category, event) WHERE status = 'pending';
CREATE TABLE IF NOT EXISTS forecasts (
    line INTEGER PRIMARY KEY, snapshot_line INT, market INT, event INT, decided_at INT,
    genome TEXT, role TEXT, category TEXT, price REAL, probability REAL, bought TEXT,
    research_usd REAL, skipped TEXT, {" REAL, ".join(LATER_PRICES)} REAL,
    sources TEXT, abstained TEXT, unabstained REAL, if_yes_usd REAL, if_no_usd REAL,
    has_book INT);
CREATE INDEX IF NOT EXISTS forecasts_by_market ON forecasts (market);
CREATE INDEX IF NOT EXISTS forecasts_by_event ON forecasts (event);
CREATE INDEX IF NOT EXISTS forecasts_by_time ON forecasts (decided_at);
CREATE TABLE IF NOT EXISTS bets (
    line INTEGER PRIMARY KEY, bet TEXT, bet_line INT, market INT, decided_at INT, settle_line INT,
    settled_at INT, {", ".join((*OF_BET, *OF_SETTLE))},
    {", ".join(f"{name} REAL DEFAULT 0" for name in OF_SALES)});
CREATE INDEX IF NOT EXISTS bets_by_id ON bets (bet);
CREATE INDEX IF NOT EXISTS bets_by_market ON bets (market);
CREATE INDEX IF NOT EXISTS settles ON bets (settle_line) WHERE settle_line IS NOT NULL;
CREATE TABLE IF NOT EXISTS sales (
    market INT, line INT, bet TEXT, genome TEXT, role TEXT, sold_at INT, net_usd REAL,
    PRIMARY KEY (market, line, bet)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS unforecast (
    line INTEGER PRIMARY KEY, market INT, decided_at INT, has_book INT);
CREATE TABLE IF NOT EXISTS other_entries (
    kind TEXT, line INT, at INT, PRIMARY KEY (kind, line)) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS parts (
    part INTEGER PRIMARY KEY, first_settled_at INT, last_settled_at INT, last_decided_at INT,
    parquet BLOB);
CREATE TABLE IF NOT EXISTS frozen_markets (
    market INT, part INT, PRIMARY KEY (market, part)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS tallies (name TEXT, part INT, saved BLOB, PRIMARY KEY (name, part));
CREATE TABLE IF NOT EXISTS listed (
    name TEXT, line INT, part INT, PRIMARY KEY (name, line)) WITHOUT ROWID;
"""
