"""How the cache's archive writes a block of rollouts: column by column, each thing once.

A trace and its call repeat the market's wording, the memo and the row's own figures. Those are
taken out, which leaves nearly the same text for every row. All of this is stored format.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from compression import zstd
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, NamedTuple

from brierlab.core.segments import compressed

# A key is kept as the first 16 bytes of its hash: 5 in the index and the rest in its block.
INDEXED_BYTES, KEY_BYTES = 5, 16
BLOCK_BITS = 22
_SMALL_BYTES = 2 << 20
_WORDING = re.compile(r'\\"question\\": .*?(?=, \\"price_of_yes\\"|\}\\n</market>)')


class Row(NamedTuple):
    """A row of ``rollouts``."""

    recipe: str
    subject: str
    sample: int
    live_market: str | None
    decided_at: float
    recorded_at: float
    evidence_at: float
    probability: float | None
    closer_look: int
    cost_usd: float
    input_tokens: int
    output_tokens: int
    forecaster: str
    model: str
    venue: str
    market_id: str
    trace: str


# These are stored once for each wording, in the block that first had it.
OF_MARKET = ("live_market", "venue", "market_id")
COLUMNS = tuple(name for name in Row._fields if name not in (*OF_MARKET, "trace"))


def wording_in(trace: str) -> str:
    """The part of a prompt that is the same each time that a market is asked about."""
    found = _WORDING.search(trace)
    return found[0] if found else ""


def repeated(row: Row, wording: str, memo: str) -> list[str]:
    """What a row's trace and call are likely to say again, as JSON spells it."""

    def quoted(text: str, ensure_ascii: bool = True) -> str:
        return json.dumps(text, ensure_ascii=ensure_ascii)[1:-1]

    return [
        wording, quoted(quoted(memo)), quoted(quoted(memo, False)), quoted(memo),
        f"{datetime.fromtimestamp(row.decided_at, UTC):%Y-%m-%d %H:%M} UTC",
        f'"received_at": {row.recorded_at}', f'"cost_usd": {row.cost_usd}',
        f'"input_tokens": {row.input_tokens}', f'"output_tokens": {row.output_tokens}',
        f'probability\\": {row.probability}', f'look\\": {json.dumps(bool(row.closer_look))}',
    ]  # fmt: skip


def fold(text: str, known: Sequence[str]) -> str | list[str]:
    """Control characters, which JSON never holds, stand for what is known.

    A text that would not come back exactly is kept whole, in a list.
    """
    folded = text
    for number, part in enumerate(known):
        if part:
            folded = folded.replace(part, chr(number))
    return folded if unfold(folded, known) == text else [text]


def unfold(folded: str | list[str], known: Sequence[str]) -> str:
    if isinstance(folded, list):
        return folded[0]
    for number, part in enumerate(known):
        folded = folded.replace(chr(number), part)
    return folded


def key_hash(table: str, key: str) -> bytes:
    return hashlib.sha256(json.dumps([table, key]).encode()).digest()[:KEY_BYTES]


def place_of(hashed: bytes, block: int) -> int:
    """An entry of the index is one integer: the start of a key's hash, then its block."""
    return int.from_bytes(hashed[:INDEXED_BYTES]) << BLOCK_BITS | block


def steps(numbers: Sequence[int]) -> list[int]:
    """Differences compress better. `itertools.accumulate` undoes this."""
    return [after - before for before, after in pairwise([0, *numbers])]


def pack(value: Any) -> bytes:
    text = json.dumps(value, separators=(",", ":")).encode()
    level = 16 if len(text) < _SMALL_BYTES else 9
    return compressed(text, level)


def unpack(packed: bytes) -> Any:
    return json.loads(zstd.decompress(packed))
