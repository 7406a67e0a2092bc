"""The decision rule: climb the ladder, blend, pick a side, size the stake. The only copy.

The live loop calls these functions as they are and the replay kernel compiles them, passing array
records with the same field names. So they use only floats, tuples and ``math``; NaN is "none".
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from brierlab_strategy.features import feature_values
from brierlab_strategy.market import Market, logit, shifted

# A stake is halved when the deadline is this far off, because the cash is tied up until then.
HALF_STAKE_DAYS = 180.0

# The state of one forecaster's answer to one snapshot.
NEVER_ASKED, ANSWERED, FAILED, NOT_YET = 0, 1, 2, 3

# What can set a stake, in the order of the tuple from `stake_bounds`.
BOUNDS = (
    "min_edge", "max_open", "max_new_per_tick", "max_bet_usd",
    "max_event_usd", "max_daily_usd", "cash", "depth", "kelly",
)  # fmt: skip
Bounds = tuple[float, ...]


class Caps(NamedTuple):
    bankroll_usd: float
    max_bet_usd: float
    min_bet_usd: float
    max_event_usd: float
    max_open: float
    max_new_per_tick: float
    min_price: float
    max_price: float
    min_minutes_left: float
    max_daily_usd: float


class Blend(NamedTuple):
    """A category's forecasting genes, other than its rungs. ``stat`` weighs each price feature."""

    stat: tuple[float, ...]
    uses_stat: bool
    cost_multiple: float
    unblended: bool


class Step(NamedTuple):
    """A rung as numbers; ``column`` is where its forecaster sits among the replies."""

    column: int
    escalate_gap: float
    weight: float
    keep: float
    squash: float
    junk_gap: float
    offset: float
    stretch: float
    mean_cost_usd: float
    reach: float


class Reply(NamedTuple):
    probability: float
    cost_usd: float
    state: int
    closer_look: bool


class Climb(NamedTuple):
    """``bought`` and ``skipped`` are bit masks of rungs; a skipped one was never asked.

    ``needs`` is the rung whose reply is still NOT_YET, or −1 once the climb is complete.
    """

    probability: float
    cost_usd: float
    bought: int
    skipped: int
    needs: int


class Offer(NamedTuple):
    """The better side of a market. ``side`` is 1 for YES, −1 for NO and 0 for neither."""

    side: float
    ask: float
    edge: float  # per share, after the fee
    fee_per_usd: float  # per dollar of stake
    kelly_stake: float  # per dollar of equity, at full Kelly
    depth_usd: float


def fee_per_share(price: float, rate: float) -> float:
    return rate * price * (1.0 - price)


def tempered(gap: float, squash: float, junk_gap: float) -> float:
    """A log-odds gap that flattens near ``squash`` and fades to nothing past ``junk_gap``."""
    fade = 1.0 + (gap / junk_gap) ** 6
    return (gap if math.isinf(squash) else squash * math.tanh(gap / squash)) / fade


def signal(answer: float, price: float, step: Step) -> float:
    """How far an answer leans from where this forecaster usually sits at that price."""
    gap = logit(answer) - step.offset - step.stretch * logit(price)
    return tempered(gap, step.squash, step.junk_gap)


def side_terms(market: Market, side: float, caps: Caps) -> tuple[float, float]:
    """One side's ask and its cost with the fee; NaN where the limits forbid an entry."""
    ask = market.ask if side > 0 else 1.0 - market.bid
    in_range = caps.min_price - 1e-9 <= ask <= caps.max_price + 1e-9
    too_late = market.minutes_left < caps.min_minutes_left or market.minutes_to_start <= 0.0
    if too_late or not in_range:
        return math.nan, math.nan
    return ask, ask + fee_per_share(ask, market.fee_rate)


def plausible_gain(market: Market, probability: float, reach: float, caps: Caps) -> float:
    """What one more answer is worth to a capped stake, in dollars.

    The answer is taken to move the log-odds by a normal draw of width ``reach``. It pays only
    when it changes the decision, which makes its worth the normal loss function of the edge.
    """
    width = reach * probability * (1.0 - probability)
    gain = 0.0
    for side in (1.0, -1.0):
        ask, cost = side_terms(market, side, caps)
        if width > 0.0 and not math.isnan(ask):
            z = abs((probability if side > 0 else 1.0 - probability) - cost) / width
            density = math.exp(-0.5 * z * z) / math.sqrt(2.0 * math.pi)
            loss = density - 0.5 * z * math.erfc(z / math.sqrt(2.0))
            gain += caps.max_bet_usd / ask * width * loss
    return gain


def climb(
    market: Market, blend: Blend, steps: Sequence[Step], replies: Sequence[Reply], caps: Caps
) -> Climb:
    """Climb a ladder as far as it is worth going.

    A caller that makes replies on demand fills in the one that it needs, and climbs again.
    """
    base = 0.0
    if blend.uses_stat:
        for feature, value in enumerate(feature_values(market)):
            base += blend.stat[feature] * value
    probability = last_answer = shifted(market.price, base)
    lean, cost, bought, skipped, closer_look = 0.0, 0.0, 0, 0, False
    for rung in range(len(steps)):
        step = steps[rung]
        if not closer_look and abs(last_answer - market.price) < step.escalate_gap - 1e-9:
            break
        hurdle = blend.cost_multiple * step.mean_cost_usd
        if hurdle > 0.0 and plausible_gain(market, probability, step.reach, caps) < hurdle:
            break
        reply = replies[step.column]
        if reply.state == NOT_YET:
            return Climb(probability, cost, bought, skipped, rung)
        if reply.state == NEVER_ASKED:
            skipped |= 1 << rung
            continue
        bought |= 1 << rung
        cost += reply.cost_usd
        if reply.state == ANSWERED:
            last_answer, closer_look = reply.probability, reply.closer_look
            if blend.unblended:
                probability = last_answer
            else:
                lean = step.keep * lean + step.weight * signal(last_answer, market.price, step)
                probability = shifted(market.price, base + lean)
    return Climb(probability, cost, bought, skipped, -1)


def best_offer(market: Market, probability: float, caps: Caps) -> Offer:
    """The side with the larger edge after fees. A probability equal to the price takes neither."""
    best = Offer(0.0, math.nan, 0.0, 0.0, 0.0, 0.0)
    if probability == market.price:
        return best
    days = market.minutes_left / 1440.0 if market.minutes_left > 0.0 else 0.0
    for side in (1.0, -1.0):
        ask, cost = side_terms(market, side, caps)
        edge = (probability if side > 0 else 1.0 - probability) - cost
        if edge > best.edge:
            kelly = edge / (1.0 - cost) * ask / cost / (1.0 + days / HALF_STAKE_DAYS)
            depth = market.yes_depth_usd if side > 0 else market.no_depth_usd
            fee = fee_per_share(ask, market.fee_rate) / ask
            best = Offer(side, ask, edge, fee, kelly, math.inf if math.isnan(depth) else depth)
    return best


def stake_bounds(
    offer: Offer,
    min_edge: float,
    kelly: float,
    cash: float,
    staked: float,
    event_staked: float,
    spent_today: float,
    open_count: float,
    opened_this_tick: float,
    caps: Caps,
) -> Bounds:
    """The largest stake that each of BOUNDS allows."""
    stake_per_usd = 1.0 / (1.0 + offer.fee_per_usd)
    return (
        math.inf if offer.edge >= min_edge else 0.0,
        math.inf if open_count < caps.max_open else 0.0,
        math.inf if opened_this_tick < caps.max_new_per_tick else 0.0,
        caps.max_bet_usd,
        caps.max_event_usd - event_staked,
        (caps.max_daily_usd - spent_today) * stake_per_usd,
        cash * stake_per_usd,
        offer.depth_usd,
        kelly * offer.kelly_stake * (cash + staked),
    )


def stake_within(bounds: Bounds, caps: Caps) -> float:
    """The stake in whole cents, or 0 if that is under the smallest order."""
    # Spelled as comparisons, which compile to vector instructions where min() and floor() do not.
    least = math.inf
    for bound in bounds:
        least = bound if bound < least else least
    cents = least * 100.0 + 1e-6
    nearest = (cents + 2.0**52) - 2.0**52
    stake = (nearest - 1.0 if nearest > cents else nearest) / 100.0
    return stake if stake >= caps.min_bet_usd else 0.0
