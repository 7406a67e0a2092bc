"""Finding out what was sent and what became of it. It only reads from brokers."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

from brierlab.core.clock import Clock, wall_clock
from brierlab.core.display import Result
from brierlab.journal.real import Intent, Outcome
from brierlab.record.real_book import RealBook, money, real_record
from brierlab.record.spends import DUST_SHARES, Spend
from brierlab.workspace import WorkspaceLike, open_workspace
from brierlab_live.real.adopt import adopt, disown
from brierlab_live.real.audit import audit_problems
from brierlab_live.real.broker import SETTLING_TIME, Stop, problem
from brierlab_live.real.config import open_account, real_config
from brierlab_live.real.guardrails import breach
from brierlab_live.real.halt import halt
from brierlab_live.real.mode import RealMode
from brierlab_strategy.errors import InputError


class Reconciled(Result):
    lines: tuple[str, ...]
    unknown: tuple[str, ...]
    blocked: str | None

    @property
    def failed(self) -> bool:
        return bool(self.blocked)

    def to_dict(self) -> dict[str, Any]:
        return {"ok": not self.blocked, **vars(self)}

    def sentences(self) -> list[str]:
        if not self.unknown:
            clear = "No result is unknown, and nothing is known to be unaccounted for."
            return [*self.lines, f"Nothing is sent yet. {self.blocked}" if self.blocked else clear]
        stopped = "Nothing is sent" if self.blocked else "No practice order is sent"
        return [
            *self.lines,
            f"{stopped} until that is known. If the broker never says, look at your account, "
            f"then run: brierlab live reconcile --id {self.unknown[0]} --shares N --cost X",
        ]


def reconcile(
    id: str | None = None,
    *,
    shares: float | None = None,
    cost_usd: float | None = None,
    mine: bool = False,
    clock: Clock = wall_clock,
    workspace: WorkspaceLike = None,
) -> Reconciled:
    """Ask the brokers about each unknown result, and record whatever else they show and the
    journal lacks, so that it counts against the caps. It works while halted or switched off.

    With ``mine``, what was last found that way is your own doing, and is no position of ours.
    With ``id``, record instead what you saw in your account. Zero shares and cost mean unfilled.
    For a sale, ``cost_usd`` is what it brought in, after fees.
    """
    real = RealMode(open_workspace(workspace), clock)
    if (id, shares, cost_usd) == (None, None, None):
        lines = ask_brokers(real, every=True)
    elif id is None or shares is None or cost_usd is None:
        raise InputError("Give --id, --shares and --cost together, or none of them.")
    else:
        lines = [_declare(real, id, shares, cost_usd)]
    with real.locked() as book:
        # With no config, no broker is on.
        if (
            not book.blocking()
            and id is None
            and (real.workspace.root / "config/real.toml").exists()
        ):
            lines += adopt(real)
        if mine and not book.blocking() and not book.disputes:
            lines = [line for line in lines if "--mine" not in line] + [disown(real)]
        unknown = tuple(spend.intent.id for spend in book.unknown())
    return Reconciled(tuple(lines), unknown, real_record(workspace=real.workspace).blocked)


def ask_brokers(real: RealMode, every: bool = False) -> list[str]:
    """Unless ``every`` is set, a practice account that is off is left in peace."""
    with real.locked() as book:
        if book.timeline.is_news(real.clock()):
            real.record("clock", {})
        asked = [one for one in book.unknown() if every or not _is_left_behind(real, one.intent)]
        lines = [_ask(real, book, spend) for spend in asked]
        if book.disputes:  # a broker that was down or lagging may agree by now
            with suppress(InputError):
                audit_problems(real, record=True)
        return lines


def conclude(real: RealMode, intent: Intent, outcome: Outcome) -> None:
    """Record an outcome. A fill beyond its order halts, first, so that a kill cannot skip that."""
    if intent.order and (how := breach(intent.order, outcome)):
        halt(f"{intent.id}: {how}.", workspace=real.workspace)
    real.record("outcome", vars(outcome))


def describe(book: RealBook, spend: Spend) -> str:
    """A known result."""
    intent, outcome = spend.intent, spend.outcome
    assert outcome is not None
    subject, remark = f"{intent.id} on {intent.key}", f" {outcome.reason}".rstrip()
    if not outcome.filled:
        return f"{subject} did not go through, and cost nothing.{remark}"
    what, amount_usd = "went through", outcome.cost_usd
    if intent.order and intent.order.action == "sell":
        what, amount_usd = f"sold {outcome.shares:.2f} shares", outcome.proceeds_usd
        if left := sum(one.kept_shares for one in book.purchases_of(spend)):
            remark += f" {left:.2f} shares are still held."
    elif intent.order:
        what = f"bought {outcome.shares:.2f} shares"
    most = "at most " if outcome.source == "assumed" else ""
    amount = money(intent.venue if intent.purpose != "mech" else "", amount_usd)
    return f"{subject} {what} for {most}{amount}{' of practice money' * intent.practice}.{remark}"


def _is_left_behind(real: RealMode, intent: Intent) -> bool:
    if intent.practice:
        try:
            open_account(real.workspace, real_config(real.workspace), intent)
        except Stop, InputError:
            return True
    return False


def _ask(real: RealMode, book: RealBook, spend: Spend) -> str:
    intent = spend.intent
    settles_at = spend.at + SETTLING_TIME
    settled = real.clock() >= settles_at
    outcome: Outcome | None
    try:
        if intent.purpose == "mech":
            # A mech is paid before it answers, and asking again could pay again.
            cost = intent.max_cost_usd
            outcome = Outcome(id=intent.id, filled=True, cost_usd=cost, source="assumed")
        else:
            broker = open_account(real.workspace, real_config(real.workspace), intent)
            outcome = broker.find(intent, settled)
    except Exception as error:  # whatever went wrong, the result stays unknown
        return f"{intent.id} is still unknown: {problem(error)}"
    if outcome is None and settled:
        return f"{intent.id} is still unknown: the broker has not yet listed its final result."
    if outcome is None:
        return f"{intent.id} is still unknown: it could yet fill until {settles_at:%H:%M} UTC."
    conclude(real, intent, outcome)
    return describe(book, spend)


def _declare(real: RealMode, intent_id: str, shares: float, cost_usd: float) -> str:
    with real.locked() as book:
        unknown = {spend.intent.id: spend for spend in book.unknown()}
        if intent_id not in unknown:
            listed = ", ".join(unknown) or "none"
            raise InputError(f"--id {intent_id} has no unknown result. Unknown now: {listed}.")
        spend = unknown[intent_id]
        if not (0 <= shares < math.inf and 0 <= cost_usd < math.inf):
            raise InputError("--shares and --cost must be zero or more.")
        if spend.intent.order and bool(shares) != bool(cost_usd):
            raise InputError("An order's --shares and --cost are both zero, or neither is.")
        held = sum(one.kept_shares for one in book.purchases_of(spend)) if spend.is_sale else None
        if held is not None and shares > held + DUST_SHARES:
            raise InputError(f"--shares is more than the {held:.2f} that {intent_id} could sell.")
        if real.clock() < (settles_at := spend.at + SETTLING_TIME):
            raise InputError(f"{intent_id} could yet fill. Try again at {settles_at:%H:%M} UTC.")
        outcome = Outcome(
            id=intent_id, filled=cost_usd > 0, cost_usd=cost_usd, shares=shares, source="operator"
        )
        if spend.is_sale:
            outcome = replace(outcome, cost_usd=0.0, proceeds_usd=cost_usd)
        conclude(real, spend.intent, outcome)
        return describe(book, spend)
