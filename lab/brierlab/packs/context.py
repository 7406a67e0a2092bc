"""The parts of a snapshot that do not fit a column, stored as one JSON text."""

from dataclasses import dataclass
from typing import Any

from brierlab.core.checkpoint import adapter
from brierlab_strategy.records import Book, Evidence, PricePoint, Snapshot


@dataclass(frozen=True)
class Context:
    book: Book | None = None
    path: tuple[PricePoint, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    notes: tuple[str, ...] = ()


def dump_context(snapshot: Snapshot) -> str:
    """Empty when there is nothing to store. Prices from after the decision are dropped."""
    path = tuple(point for point in snapshot.path if point.at <= snapshot.decided_at)
    context = Context(snapshot.book, path, snapshot.evidence, snapshot.notes)
    if context == Context():
        return ""
    return adapter(Context).dump_json(context, exclude_defaults=True).decode()


def load_context(text: str) -> dict[str, Any]:
    """Keyword arguments for Snapshot."""
    return vars(adapter(Context).validate_json(text)) if text else {}
