"""What every source of evidence shares: the cut at a decision, keywords and the stored form."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from brierlab_strategy.records import Evidence

_COMMON = frozenset(
    re.findall(
        r"\w+",
        """about above after and any are before below between did does end for from has have
        how its least less more most next not over than that the their there this under was were
        what when which who will with would yes""",
    )
)


def known_at(evidence: Iterable[Evidence], moment: datetime) -> tuple[Evidence, ...]:
    """The items that were fetched by ``moment``, or that claim to have been published by then.

    The second kind may have been edited since, so a rollout that reads one is never sealed.
    """
    return tuple(e for e in evidence if min(e.fetched_at, e.published_at or e.fetched_at) <= moment)


def keywords(text: str, count: int = 5) -> list[str]:
    """The words to search for, names first. Letters only, so none can be a search operator."""
    words = [w for w in re.findall(r"[^\W\d_]{3,}", text) if w.lower() not in _COMMON]
    names_first = sorted(words, key=lambda word: not word[0].isupper())
    return list(dict.fromkeys(word.lower() for word in names_first))[:count]


def to_stored(item: Evidence) -> list[Any]:
    published = item.published_at and item.published_at.isoformat()
    return [item.source, item.title, item.fetched_at.isoformat(), item.text, item.url, published]


def from_stored(stored: list[Any]) -> Evidence:
    source, title, fetched, text, url, published = stored
    published_at = datetime.fromisoformat(published) if published else None
    return Evidence(source, title, datetime.fromisoformat(fetched), text, url, published_at)
