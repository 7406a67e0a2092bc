"""Reading the cache's archive: old live rollouts, and old calls and searches, in blocks.

Rollouts are found by when they were decided, and the others through an index of their keys. Rows
only ever move into the archive, so look in their table first and here second.
"""

from collections.abc import Callable, Iterator, Sequence
from compression import zstd
from functools import lru_cache
from itertools import accumulate
from sqlite3 import DatabaseError
from typing import Any, NamedTuple

from brierlab.research import blocks
from brierlab.research.blocks import Row

FIRST_FORMAT = 2
SCHEMA = (
    """CREATE TABLE archive (
    block INTEGER NOT NULL, part TEXT NOT NULL, packed BLOB NOT NULL, UNIQUE (block, part))""",
    """CREATE TABLE archive_periods (
    last_at REAL, recipe TEXT, block INTEGER, first_at REAL NOT NULL, newest INTEGER NOT NULL,
    PRIMARY KEY (last_at, recipe, block)) WITHOUT ROWID""",
    "CREATE INDEX archive_newest ON archive_periods (recipe, newest)",
    "CREATE TABLE archive_keys (place INTEGER PRIMARY KEY)",
    f"PRAGMA user_version = {FIRST_FORMAT}",
)
Period = tuple[float, float]


class Archived(NamedTuple):
    """``row`` comes without its trace. ``rowid`` is the one that it had in its table."""

    row: Row
    rowid: int
    cut_off: bool
    block: int
    number: int


class Archive:
    """``run`` is the cache's, and ``damaged`` makes its error."""

    def __init__(
        self, run: Callable[..., list[Any]], damaged: Callable[[Exception], Exception]
    ) -> None:
        self._run, self._damaged = run, damaged
        # Blocks never change. A block's markets come from those of the few weeks before it.
        self.markets = lru_cache(512)(lambda block: self.part(block, "markets"))
        self.wordings = lru_cache(256)(lambda block: self.part(block, "wordings"))
        self._subjects = lru_cache(256)(lambda block: "".join(self.part(block, "subject")))
        self._texts = lru_cache(4)(lambda block: self.part(block, "texts"))
        self._columns = lru_cache(4)(self._read_columns)

    @property
    def exists(self) -> bool:
        """Asked afresh, since another process may begin it."""
        return bool(self._run("PRAGMA user_version")[0][0] >= FIRST_FORMAT)

    def newest(self, recipe: str) -> int | None:
        select = "SELECT max(newest) FROM archive_periods WHERE recipe = ?"
        return self._run(select, recipe)[0][0] if self.exists else None

    def periods(self, period: Period) -> list[tuple[int, str]]:
        """Each block and recipe that has rollouts from about then."""
        select = "SELECT block, recipe FROM archive_periods WHERE last_at >= ? AND first_at <= ?"
        return sorted(self._run(select, *period)) if self.exists else []

    def rollouts(
        self, period: Period, recipes: Sequence[str] | None = None, subject: str | None = None
    ) -> Iterator[Archived]:
        """At least those of the period, oldest first."""
        found = (block for block, own in self.periods(period) if not recipes or own in recipes)
        for block in dict.fromkeys(found):
            if subject is None or subject in self._subjects(block):
                columns = self._columns(block)
                for number, own in enumerate(columns["subject"]):
                    if subject in (None, own) and (
                        not recipes or columns["recipe"][number] in recipes
                    ):
                        yield self._archived(block, number)

    def whole(self, archived: Archived) -> Row:
        """The row exactly as its table had it."""
        folded = self._texts(archived.block)["traces"][archived.number]
        return archived.row._replace(trace=blocks.unfold(folded, self._repeated(archived)))

    def memo(self, archived: Archived) -> str:
        return str(self._texts(archived.block)["memos"][archived.number])

    def text(self, table: str, key: str) -> str | None:
        """What ``calls`` or ``evidence`` held under a key."""
        hashed = blocks.key_hash(table, key)
        for block in self.blocks_with(hashed):
            keys, rest = self.part(block, "keys"), hashed[blocks.INDEXED_BYTES :].hex()
            if rest in keys:
                texts, number = self._texts(block), keys.index(rest)
                partner = sum(texts["partners"][: number + 1])
                known = self._repeated(self._archived(block, partner)) if partner >= 0 else []
                return blocks.unfold(texts["keyed"][number], known)
        return None

    def blocks_with(self, hashed: bytes) -> list[int]:
        """Those that may have the key."""
        first, size = blocks.place_of(hashed, 0), 1 << blocks.BLOCK_BITS
        select = "SELECT place FROM archive_keys WHERE place >= ? AND place < ?"
        found = self._run(select, first, first + size) if self.exists else []
        return [place - first for (place,) in found]

    def verify(self) -> None:
        """Check every part against its checksum."""
        for block, name in self._run("SELECT block, part FROM archive") if self.exists else ():
            self.part(block, name)

    def part(self, block: int, name: str) -> Any:
        found = self._run("SELECT packed FROM archive WHERE block = ? AND part = ?", block, name)
        try:
            return blocks.unpack(found[0][0])
        except zstd.ZstdError, ValueError, IndexError, TypeError:
            problem = DatabaseError(f"block {block} of its archive cannot be read")
            raise self._damaged(problem) from None

    def _read_columns(self, block: int) -> dict[str, list[Any]]:
        names = *blocks.COLUMNS, "rowid", "cut_off", "home", "place"
        columns = {name: self.part(block, name) for name in names}
        return columns | {"rowid": list(accumulate(columns["rowid"]))}

    def _archived(self, block: int, number: int) -> Archived:
        own = {name: column[number] for name, column in self._columns(block).items()}
        market = self.markets(block - own.pop("home"))[own.pop("place")]
        rowid, cut_off = own.pop("rowid"), own.pop("cut_off")
        row = Row(**own, **dict(zip(blocks.OF_MARKET, market, strict=True)), trace="")
        return Archived(row, rowid, cut_off, block, number)

    def _repeated(self, archived: Archived) -> list[str]:
        block, number, columns = archived.block, archived.number, self._columns(archived.block)
        wording = self.wordings(block - columns["home"][number])[columns["place"][number]]
        return blocks.repeated(archived.row, wording, self.memo(archived))
