"""Commenting on Manifold, and answering those who reply. Both need ``--real``."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from filelock import FileLock

from brierlab.core.clock import Clock, wall_clock
from brierlab.core.display import Message, counted
from brierlab.journal.paper import market_key, split_key
from brierlab.journal.talk import OPERATOR, remember, turns
from brierlab.report.recall import recall
from brierlab.venues import wire
from brierlab.venues.manifold import comment_text
from brierlab.venues.registry import venue_settings
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace
from brierlab_live.asking import answer_stranger, public_facts
from brierlab_live.own_comments import OwnComment, own_comments
from brierlab_live.real.comments import LONGEST_COMMENT, may_answer, post_comment
from brierlab_live.real.mode import RealMode, real_mode
from brierlab_live.settings import live_settings
from brierlab_strategy.errors import InputError

WATCHED_FOR = timedelta(days=30)
COMMENTS_READ = 1000
SIGNATURE = "\n(An automated answer.)"
_LINK = re.compile(r"https?://\S+|www\.\S+", re.IGNORECASE)


class StrangerComment(NamedTuple):
    market_id: str
    id: str
    thread: str
    asker: str
    text: str


def comment(
    market: str, real: bool = False, *, clock: Clock = wall_clock, workspace: WorkspaceLike = None
) -> Message:
    """Post the public facts of our decision on a Manifold market; without ``real``, show them."""
    workspace = open_workspace(workspace)
    with recall(workspace) as known:
        venue, market_id = split_key(key := known.key_of(market))
        facts = public_facts(known, key)
    if venue != "manifold":
        raise InputError(f"{key} is not on Manifold, the only venue that takes comments.")
    if facts is None:
        raise InputError(f"{key} is on sale in config/serve.toml; a comment would give it away.")
    text = _postable("\n".join(facts[1:]))
    if not real:
        return Message(f"{text}\n\nAdd --real to post this.", {"posted": False, "text": text})
    with real_mode(workspace, clock) as money:
        posted = post_comment(money, market_id, text)
    if posted.status != "posted":
        raise InputError(f"The comment's status is {posted.status}. {posted.detail}")
    return Message(f"Posted on {key}.", {"posted": True, "text": text, "id": posted.detail})


def replies(
    real: bool = False, *, clock: Clock = wall_clock, workspace: WorkspaceLike = None
) -> Message:
    """Answer each new reply to our comments, once. It needs ``real`` and ``ask.replies``."""
    workspace = open_workspace(workspace)
    if not live_settings(workspace).ask.replies:
        raise InputError("Replies are off. Set replies = true under [ask] in config/live.toml.")
    if not real:
        raise InputError("Each answer is a public comment that costs M$1. Add --real.")
    answered, problems = 0, list[str]()
    with FileLock(workspace.journal_dir / "replies.lock"), real_mode(workspace, clock) as money:
        for remark in _replies_to_us(workspace, clock, problems):
            if may_answer(money, remark.market_id, remark.id):
                answered += _reply(money, remark, problems)
    lines = [f"Answered {counted(answered, 'reply', 'replies')} on Manifold.", *problems]
    return Message("\n".join(lines), {"answered": answered, "problems": problems})


def _reply(money: RealMode, remark: StrangerComment, problems: list[str]) -> bool:
    workspace, day = money.workspace, money.clock().date()
    settings = live_settings(workspace)
    today = [t for t in turns(workspace) if t.asker != OPERATOR and t.at.date() == day]
    if sum(turn.asker == remark.asker for turn in today) >= settings.ask.replies_per_person:
        return False
    # Strangers have their own share, so that they cannot spend what the ticks need.
    share_usd = settings.daily_model_usd * settings.ask.replies_budget_share
    left_usd = share_usd - sum(turn.spent_usd for turn in today)
    key = market_key("manifold", remark.market_id)
    turn = answer_stranger(workspace, remark.asker, remark.text, key, left_usd, money.clock).turn
    text = _postable(turn.answer)
    posted = post_comment(money, remark.market_id, text, answers=remark.id, thread=remark.thread)
    remember(workspace, replace(turn, delivered=posted.status != "refused"))
    if posted.status != "posted":
        problems.append(f"The answer to {remark.id} on {key}: {posted.detail}")
    return posted.status == "posted"


def _replies_to_us(
    workspace: Workspace, clock: Clock, problems: list[str]
) -> Iterator[StrangerComment]:
    """Others' replies to our comments, each market's oldest first."""
    by_market: dict[str, list[OwnComment]] = defaultdict(list)
    for own in own_comments(workspace):
        by_market[own.market_id].append(own)
    http = venue_settings(workspace).service("manifold")
    for market_id, ours in by_market.items():
        if clock() - ours[-1].at > WATCHED_FOR:
            continue
        try:
            reply = http.get("/comments", {"contractId": market_id, "limit": COMMENTS_READ})
            yield from _replies_in(wire.rows_of(reply, None, "manifold"), ours)
        except OSError as error:
            problems.append(f"Could not read the comments on {market_id}: {error}")


def _replies_in(rows: list[wire.Row], ours: list[OwnComment]) -> list[StrangerComment]:
    threads = {own.id: own.thread for own in ours if own.id}
    accounts = {own.user for own in ours}

    def read(row: wire.Row) -> StrangerComment | None:
        thread, user = threads.get(row.get("replyToCommentId") or ""), wire.text(row["userId"])
        if not thread or user in accounts or not (text := comment_text(row)):
            return None
        id_ = wire.text(row["id"])
        return StrangerComment(ours[0].market_id, id_, thread, f"manifold:{user}", text)

    return wire.readable(reversed(rows), read)[0]


def _postable(text: str) -> str:
    """Without links, so that nobody can have the bot advertise."""
    return _LINK.sub("[link]", text)[: LONGEST_COMMENT - len(SIGNATURE)] + SIGNATURE
