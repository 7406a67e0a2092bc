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


@dataclass(frozen=True)
class Holding:
    """Shares held, and what they would fetch: ``edge`` a share over the forecast, after the fee."""

    side: str
    shares: float
    sold: float
    bid: float | None
    edge: float | None
    exit_edge: float | None
    wants_more: bool
    wants_other: bool

    def sentence(self) -> str:
        held = f"It held {self.shares:.2f} {self.side.upper()} shares"
        if self.wants_more:
            return f"{held}, and still wants that side."
        if self.exit_edge is None and not self.wants_other:
            return f"{held}, and keeps them, as exit_edge is not set."
        if self.bid is None or self.edge is None:
            return f"{held}, and keeps them: there is no bid, no forecast or no time left."
        why = (
            "as it now wants the other side"
            if self.wants_other or self.exit_edge is None
            else f"as that is {abs(self.edge) * 100:.2f}¢ a share "
            f"{'under' if self.edge < 0 else 'over'} the forecast after the fee, against an "
            f"exit_edge of {self.exit_edge * 100:.3g}¢"
        )
        price = f"at {self.bid * 100:.3g}¢"
        if self.sold > self.shares - 1e-6:
            return f"{held}, and sells them {price}, {why}."
        if self.sold:
            return f"{held}, and sells the {self.sold:.2f} that the book takes {price}, {why}."
        if self.wants_other or (self.exit_edge is not None and self.edge >= self.exit_edge):
            return f"{held}, and would sell them {price}, but the book is too thin."
        return f"{held}, and does not sell {price}, {why}."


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
        elif not rule.may_order(market, scope):
            why = "not bought, as the price band or max_days rules out any order"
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
    """The account as this snapshot was sized, summed from the ledger's earlier orders."""
    frame, edge, stake = ledger.frame, ledger.forecasts.edge, ledger.stake_usd
    tick, settling, day = (frame.schedule[name] for name in ("tick", "settling_tick", "day"))
    ahead = (edge > edge[at]) | ((edge == edge[at]) & (np.arange(len(frame)) < at))
    placed = (stake > 0) & ((tick < tick[at]) | ((tick == tick[at]) & ahead))
    sold = (ledger.closed > 0) & (tick <= tick[at])
    still_open = settling > tick[at]

    bought = np.where(placed, ledger.shares - ledger.closed, 0.0)
    closed = np.where(sold, ledger.closed, 0.0)
    ask = np.nan_to_num(ledger.ask)
    each_usd = ask + ledger.fee_usd / np.where(ledger.side, ledger.shares, 1.0)
    held = np.bincount(frame.position, (bought + closed) * ledger.side, len(frame)).round(7)
    paid = held * np.where(held > 0, frame.payout, frame.payout - 1.0)
    staked = (stake * placed - ledger.decisions["freed_usd"] * sold) * still_open
    now = placed & (tick == tick[at])
    # A bet opened its position if that now holds nothing else.
    opened = np.abs(held[frame.position[now]]) < bought[now] + 1e-6
    cash = caps.bankroll_usd - bought @ each_usd + closed @ (1.0 - each_usd)
    return Exposure(
        cash_usd=float(cash + paid[~still_open].sum()),
        staked_usd=float(staked.sum()),
        event_staked_usd=float(staked[frame.event == frame.event[at]].sum()),
        spent_today_usd=float((bought * each_usd)[day == day[at]].sum()),
        open_count=int(np.count_nonzero(held[still_open])),
        opened_this_tick=int(opened.sum()),
        holding=float(held[frame.position[at]]),
        sold=float(ledger.closed[at]),
    )


def offer_at(ledger: Ledger, at: int) -> rule.Offer:
    return rule.Offer(*ledger.forecasts.offers[at].tolist()[: len(rule.Offer._fields)])


def holding_at(ledger: Ledger, at: int, account: Exposure, caps: rule.Caps) -> Holding | None:
    """The position that the snapshot began with, if any."""
    held = account.holding + float(ledger.decisions["sold"][at])
    if not held:
        return None
    genes, offer = ledger.genes[ledger.frame.category[at]], offer_at(ledger, at)
    market, side = Market(*ledger.frame.markets[at].tolist()), math.copysign(1.0, held)
    bid = rule.best_bid(market, float(ledger.forecasts.probability[at]), side, caps)
    wanted = offer.side * side if rule.wants(offer, genes.min_edge, genes.kelly) else 0.0
    can_sell = math.isfinite(bid.edge)
    return Holding(
        "yes" if held > 0 else "no", abs(held), account.sold,
        bid.price if can_sell else None, bid.edge if can_sell else None, genes.exit_edge,
        wants_more=wanted > 0, wants_other=wanted < 0,
    )  # fmt: skip


def allowed_stakes(ledger: Ledger, at: int, account: Exposure, caps: rule.Caps) -> dict[str, float]:
    """The largest stake that each limit allows; empty where neither side has an edge."""
    genes = ledger.genes[ledger.frame.category[at]]
    offer = offer_at(ledger, at)
    bounds = stake_bounds(genes, offer, account, caps)
    return dict(zip(rule.BOUNDS, bounds, strict=True)) if offer.side else {}


def closed_sides(ledger: Ledger, at: int, caps: rule.Caps) -> dict[str, str]:
    """Each side that could not be bought, and why."""
    market = Market(*ledger.frame.markets[at].tolist())
    scope, closed = ledger.genes[ledger.frame.category[at]].scope(), {}
    for name, side in {"yes": 1.0, "no": -1.0}.items():
        ask = rule.ask_of(market, side)
        causes = {
            "it has no quote": math.isnan(ask),
            "it is too near the end, or under way": rule.is_too_late(market, caps),
            "there is no deadline within max_days": not rule.within_horizon(market, scope),
            f"{ask * 100:.3g}¢ is outside the genome's band": not rule.in_scope(
                market, side, scope
            ),
            f"{ask * 100:.3g}¢ is outside your limits": not rule.can_enter(
                market, side, scope, caps
            ),
        }
        if why := next((cause for cause, holds in causes.items() if holds), None):
            closed[name] = why
    return closed
