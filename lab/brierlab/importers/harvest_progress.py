"""What a harvest has fetched so far, kept in SQLite so that a kill loses one request at most."""

import sqlite3
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from pydantic import TypeAdapter

from brierlab.venues.types import Entry
from brierlab_strategy.records import Resolution, Snapshot

# For each decision time of a market: its snapshot, or the reason that it has none.
Taken = list[Snapshot | str]

_ENTRY, _TAKEN = TypeAdapter(Entry), TypeAdapter[Taken](Taken)
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS feeds (name TEXT PRIMARY KEY, cursor TEXT, malformed INT);
CREATE TABLE IF NOT EXISTS markets (
    id TEXT PRIMARY KEY, rank TEXT, entry BLOB, taken BLOB, failures INT DEFAULT 0
);
"""


class HarvestProgress:
    """A market with no ``rank`` was ruled out when it was listed, and is kept to be counted."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def cursors(self) -> dict[str, str | None]:
        """Where each feed that was begun goes on from; None if it is finished."""
        return dict(self._db.execute("SELECT name, cursor FROM feeds"))

    def forget_feed(self, name: str) -> None:
        with self._db:
            self._db.execute("DELETE FROM feeds WHERE name = ?", [name])

    def add_page(
        self,
        feed: str,
        cursor: str | None,
        malformed: int,
        candidates: Iterable[tuple[str, Entry]],
        ruled_out: dict[str, Taken],
    ) -> None:
        with self._db:
            self._db.executemany(
                "INSERT OR REPLACE INTO markets (id, rank, entry) VALUES (?, ?, ?)",
                [(e.listing.market_id, rank, _ENTRY.dump_json(e)) for rank, e in candidates],
            )
            self._db.executemany(
                "INSERT OR IGNORE INTO markets (id, taken) VALUES (?, ?)",
                [(market, _TAKEN.dump_json(why)) for market, why in ruled_out.items()],
            )
            self._db.execute(
                "INSERT INTO feeds VALUES (?, ?, ?) ON CONFLICT (name) DO UPDATE "
                "SET cursor = excluded.cursor, malformed = malformed + excluded.malformed",
                [feed, cursor, malformed],
            )

    def waiting(self, sample_size: int) -> list[Entry]:
        """The sampled markets whose prices are still to be fetched."""
        rows = self._db.execute(
            "SELECT entry, taken IS NULL FROM markets WHERE rank IS NOT NULL "
            "ORDER BY rank, id LIMIT ?",
            [sample_size],
        )
        return [_ENTRY.validate_json(entry) for entry, waits in rows if waits]

    def take(self, market_id: str, taken: Taken) -> None:
        with self._db:
            self._db.execute(
                "UPDATE markets SET taken = ? WHERE id = ?", [_TAKEN.dump_json(taken), market_id]
            )

    def fail(self, market_id: str) -> int:
        """Count a run that this market's history stopped, and return how many there have been."""
        with self._db:
            update = "UPDATE markets SET failures = failures + 1 WHERE id = ? RETURNING failures"
            return int(self._db.execute(update, [market_id]).fetchall()[0][0])

    def results(self) -> tuple[list[tuple[Snapshot, Resolution]], Counter[str]]:
        """The snapshots, and how many were left out for each reason."""
        (malformed,) = self._db.execute("SELECT total(malformed) FROM feeds").fetchone()
        records, left_out = [], Counter({"malformed markets": int(malformed)})
        for entry, taken in self._db.execute("SELECT entry, taken FROM markets ORDER BY id"):
            for item in _TAKEN.validate_json(taken) if taken else ["markets not sampled"]:
                if isinstance(item, str):
                    left_out[item] += 1
                else:
                    records.append((item, _ENTRY.validate_json(entry).resolution))
        return records, +left_out
