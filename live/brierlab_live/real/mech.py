"""A paid second opinion from an Olas mech, as a function forecaster."""

from brierlab.journal.paper import OfMarket
from brierlab.journal.real import Intent
from brierlab.research.calls import Halted
from brierlab_live.real import guardrails, spend
from brierlab_live.real.broker import problem
from brierlab_live.real.mech_client import Mech
from brierlab_live.real.mode import RealMode, current
from brierlab_strategy.records import Answer, Snapshot
from brierlab_strategy.schema import digest

LONGEST_RULES = 2000


def second_opinion(snapshot: Snapshot) -> Answer:
    # This function's source keys the cached rollouts: editing it orphans them.
    return _ask(snapshot)


def _ask(snapshot: Snapshot) -> Answer:
    """Raises if nothing was paid. A paid request without a usable answer keeps its cost."""
    real = current()
    if real is None:
        raise Halted("a mech spends real funds, so it answers only in a live tick under --real")
    market = OfMarket(venue=snapshot.venue, market_id=snapshot.market_id)
    try:
        return _pay(real, market, snapshot)
    except Exception as error:
        reason = problem(error)
    if reason not in real.mech_refusals:  # or a spent budget would be journalled for each market
        real.mech_refusals.add(reason)
        real.refuse("mech", market, snapshot.question, reason)
    raise Halted(reason)


def _pay(real: RealMode, market: OfMarket, snapshot: Snapshot) -> Answer:
    intent_id = f"mech-{digest([market.key, snapshot.decided_at.isoformat()])[:16]}"
    with real.locked() as book:
        mech = Mech(real.workspace, guardrails.check_mech(real, book, intent_id, 0.0))
        price_usd, units = mech.price()
        intent = Intent(
            id=intent_id, purpose="mech", venue=market.venue, market_id=market.market_id,
            max_cost_usd=price_usd, text=_prompt(snapshot), before={"units": str(units)},
        )  # fmt: skip
        spend.pay_mech(real, mech, intent)
    return Answer(mech.probability, price_usd)


def _prompt(snapshot: Snapshot) -> str:
    """Requests are published for good, so it holds only the market's own public words."""
    yes, no = snapshot.labels
    lines = [
        f'With the question "{snapshot.question}", where the `yes` option is "{yes}" and the '
        f'`no` option is "{no}", what are the probabilities `p_yes` and `p_no`?'
    ]
    if snapshot.deadline:
        lines.append(f"The market ends on {snapshot.deadline:%Y-%m-%d %H:%M} UTC.")
    if snapshot.rules:
        lines.append(f"Its rules: {snapshot.rules[:LONGEST_RULES]}")
    return "\n".join(lines)
