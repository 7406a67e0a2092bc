"""``packs/.wikipedia.sqlite``: parsed revisions, and the period over which each is known to stand.

It is disposable. Whatever goes wrong with it costs only a request.
"""

import json
import sqlite3
import time
import zlib
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from brierlab.evidence.wikitext import Parsed, Passage

KEPT_SECONDS = 90 * 86_400
_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS pages (page TEXT, since REAL, until REAL, revision INTEGER,
    stored_at REAL, parsed BLOB, PRIMARY KEY (page, since));
"""


class PageStore:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._run("DELETE FROM pages WHERE stored_at < ?", time.time() - KEPT_SECONDS)

    def get(self, page: str, moment: float) -> tuple[float, int, Parsed] | None:
        """When the revision that stood at ``moment`` was saved, its id, and its content."""
        select = "SELECT since, revision, parsed FROM pages WHERE page = ?"
        for since, revision, blob in self._run(
            f"{select} AND ? BETWEEN since AND until ORDER BY since DESC", page, moment
        ):
            with suppress(zlib.error, ValueError, TypeError):
                rows, *rest = json.loads(zlib.decompress(blob))
                passages = (Passage(a, b, tuple(links), url) for a, b, links, url in rows)
                return since, revision, Parsed(tuple(passages), *rest)
        return None

    def put(self, page: str, since: float, until: float, revision: int, parsed: Parsed) -> None:
        self._run(
            """INSERT INTO pages VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
            until = max(until, excluded.until), parsed = excluded.parsed,
            stored_at = excluded.stored_at""",
            *(page, since, until, revision, time.time()),
            zlib.compress(json.dumps(parsed).encode()),
        )

    def _run(self, sql: str, *values: Any) -> list[Any]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, timeout=30, isolation_level=None)) as db:
                db.executescript(_SCHEMA)
                return db.execute(sql, values).fetchall()
        except sqlite3.OperationalError, OSError:  # busy, full or read-only
            return []
        except sqlite3.DatabaseError:
            self._path.unlink(missing_ok=True)
            return []
