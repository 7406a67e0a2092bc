"""One decision of a replay, opened up by putting its inputs back through the rule."""

import math
from dataclasses import dataclass

import numpy as np

from brierlab.core.display import usd
from brierlab.replay.engine import Ledger
from brierlab_strategy import rule
from brierlab_strategy.decide import Exposure, stake_bounds
from brierlab_strategy.market import Market


@dataclass(frozen=True)
class RungTrace:
    """``probability`` is the blend after this rung. ``cost_usd`` is NaN where it is unknown."""

    forecaster: str
    bought: bool
    why: str
    answer: float
    cost_usd: float
    probability: float


def climb_of(ledger: Ledger, at: int, caps: rule.Caps) -> tuple[float, list[RungTrace]]:
    """The probability after the stat rung, then each rung, from climbs of ever longer ladders."""
    frame = ledger.frame
    genes, market = ledger.genes[frame.category[at]], Market(*frame.markets[at].tolist())
    steps = [rung.step(frame.forecasters.index(rung.forecaster)) for rung in genes.ladder]
    replies = [
        rule.Reply(*reply[: len(rule.Reply._fields)]) for reply in frame.replies[at].tolist()
    ]
    blend, scope = genes.terms(), genes.scope()
    base = probability = rule.climb(market, blend, scope, [], replies, caps).probability
    traces, stopped = [], False
    for index, step in enumerate(steps):
        ladder, reply, bit = steps[: index + 1], replies[step.column], 1 << index
        gain = rule.plausible_gain(market, probability, step.reach, caps)
        probability, _, bought, skipped, _ = rule.climb(market, blend, scope, ladder, replies, caps)
        if bought & bit:
            why = "bought" if reply.state == rule.ANSWERED else "bought, but it failed"
        elif skipped & bit:
            why = "skipped, as it was never asked"
        elif stopped:
            why = "not reached"
        else:
            # If the rung is reached once κ is set aside, then κ is what stopped the climb.
            free = rule.climb(
                market, blend._replace(cost_multiple=0.0), scope, ladder, replies, caps
            )
            stopped, why = True, (
                f"not bought, as its plausible gain of {usd(gain)} is under "
                f"{genes.cost_multiple:g} times its mean cost of {usd(step.mean_cost_usd)}"
                if (free.bought | free.skipped) & bit or free.needs == index
                else f"not bought, as the last answer was within {step.escalate_gap * 100:.3g}¢ of "
                "the price"
            )  # fmt: skip
        cost = reply.cost_usd if frame.replies["cost_known"][at, step.column] else math.nan
        answer, cost = (reply.probability, cost) if bought & bit else (math.nan, 0.0)
        name = genes.ladder[index].forecaster
        traces.append(RungTrace(name, bool(bought & bit), why, answer, cost, probability))
    return base, traces


def account_before(ledger: Ledger, at: int, caps: rule.Caps) -> Exposure:
    """The account as this snapshot was sized, summed from the ledger's earlier bets."""
    frame, edge, stake = ledger.frame, ledger.forecasts.edge, ledger.stake_usd
    tick, settling, day = (frame.schedule[name] for name in ("tick", "settling_tick", "day"))
    ahead = (edge > edge[at]) | ((edge == edge[at]) & (np.arange(len(frame)) < at))
    placed = (stake > 0) & ((tick < tick[at]) | ((tick == tick[at]) & ahead))
    still_open = placed & (settling > tick[at])
    outlay = stake + ledger.fee_usd
    paid = ledger.net_usd + outlay + ledger.forecasts.research_usd
    return Exposure(
        cash_usd=float(caps.bankroll_usd - outlay[placed].sum() + paid[placed & ~still_open].sum()),
        staked_usd=float(stake[still_open].sum()),
        event_staked_usd=float(stake[still_open & (frame.event == frame.event[at])].sum()),
        spent_today_usd=float(outlay[placed & (day == day[at])].sum()),
        open_count=int(still_open.sum()),
        opened_this_tick=int((placed & (tick == tick[at])).sum()),
    )


def allowed_stakes(ledger: Ledger, at: int, account: Exposure, caps: rule.Caps) -> dict[str, float]:
    """The largest stake that each limit allows; empty where neither side has an edge."""
    genes = ledger.genes[ledger.frame.category[at]]
    offer = rule.Offer(*ledger.forecasts.offers[at].tolist())
    bounds = stake_bounds(genes, offer, account, caps)
    return dict(zip(rule.BOUNDS, bounds, strict=True)) if offer.side else {}


def can_enter(ledger: Ledger, at: int, caps: rule.Caps) -> list[str]:
    """The sides that the quotes, the price range and the clock leave open."""
    market = Market(*ledger.frame.markets[at].tolist())
    sides = {"yes": 1.0, "no": -1.0}
    return [
        n for n, side in sides.items() if not math.isnan(rule.side_terms(market, side, caps)[0])
    ]
