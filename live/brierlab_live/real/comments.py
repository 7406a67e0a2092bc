"""Commenting on Manifold, which costs M$1 and so passes the same guardrails as an order."""

from typing import Literal, NamedTuple

from brierlab.core.secrets import without_secrets
from brierlab.journal.paper import OfMarket
from brierlab.journal.real import Intent
from brierlab_live.real import guardrails, spend
from brierlab_live.real.broker import Stop, problem
from brierlab_live.real.doctor import require_doctor
from brierlab_live.real.manifold import COMMENT_MANA, ManifoldBroker
from brierlab_live.real.mode import RealMode
from brierlab_strategy.schema import digest

LONGEST_COMMENT = 4000


class Posted(NamedTuple):
    """``detail`` is the comment's id if it was posted, and otherwise the reason."""

    status: Literal["posted", "refused", "unknown"]
    detail: str


def post_comment(
    real: RealMode, market_id: str, text: str, *, answers: str = "", thread: str = ""
) -> Posted:
    """Post plain text, once. It raises only if the journal cannot be written.

    ``answers`` is the id of the comment replied to, which is never answered twice, and ``thread``
    that of the first comment in its thread. Without ``answers``, the text is never posted twice.
    """
    market = OfMarket(venue="manifold", market_id=market_id)
    intent = Intent(
        id=_comment_id(market_id, answers or text), purpose="comment", venue=market.venue,
        broker=ManifoldBroker.name, market_id=market_id, max_cost_usd=COMMENT_MANA, text=text,
        before={"thread": thread or answers},
    )  # fmt: skip
    try:
        if not text.strip() or len(text) > LONGEST_COMMENT:
            raise Stop(f"A comment must have 1 to {LONGEST_COMMENT:,} characters.")
        if without_secrets(text) != text:
            raise Stop("The comment holds a secret from the environment.")
        with real.locked() as book:
            config = guardrails.check_comment(real, book, intent.id, COMMENT_MANA)
            outcome = spend.pay_comment(
                real, ManifoldBroker(real.workspace, config.of(ManifoldBroker)), intent
            )
    except Exception as error:
        real.refuse("comment", market, "", problem(error))
        return Posted("refused", problem(error))
    if outcome is None:
        return Posted("unknown", "It may have been posted. Run: brierlab live reconcile")
    if not outcome.filled:
        return Posted("refused", outcome.reason)
    return Posted("posted", outcome.reference)


def may_answer(real: RealMode, market_id: str, comment_id: str) -> bool:
    """Whether a reply would pass the guardrails now. Ask before paying a model to write one."""
    try:
        with real.locked() as book:
            guardrails.check_comment(real, book, _comment_id(market_id, comment_id), COMMENT_MANA)
            require_doctor(real)
    except Stop, ValueError, OSError:
        return False
    return True


def _comment_id(market_id: str, subject: str) -> str:
    return f"comment-{digest([market_id, subject])[:16]}"
