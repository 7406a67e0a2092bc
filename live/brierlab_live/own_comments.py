"""The bot's own Manifold comments, and keeping the talk that follows them from its forecasters."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from brierlab.core.checkpoint import derive
from brierlab.journal.paper import market_key
from brierlab.record.real_book import RealBook
from brierlab.workspace import Workspace
from brierlab_strategy.records import Evidence

CLOCK_SKEW = timedelta(minutes=5)


class OwnComment(NamedTuple):
    """``id`` is empty until the comment is known to be up. ``thread`` is its thread's first."""

    market_id: str
    at: datetime
    user: str
    id: str
    thread: str


def own_comments(workspace: Workspace) -> list[OwnComment]:
    """Every comment that was or may have been posted, oldest first."""
    found = []
    for spend in derive(workspace.journal("real"), RealBook).spends.values():
        if spend.intent.purpose == "comment" and spend.status != "unfilled":
            before, id_ = spend.intent.before, spend.outcome.reference if spend.outcome else ""
            thread = before["thread"] or id_
            found.append(OwnComment(spend.intent.market_id, spend.at, before["user"], id_, thread))
    return found


def first_comment_times(workspace: Workspace) -> dict[str, datetime]:
    return {
        market_key("manifold", own.market_id): own.at for own in reversed(own_comments(workspace))
    }


def comments_before(comments: Iterable[Evidence], since: datetime | None) -> tuple[Evidence, ...]:
    """Comments from before the bot spoke. Any later one, or edit, may be addressed to it."""
    return tuple(
        item
        for item in comments
        if since is None or (item.published_at or item.fetched_at) < since - CLOCK_SKEW
    )
