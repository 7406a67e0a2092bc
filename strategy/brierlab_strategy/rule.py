"""The decision rule: climb the ladder, blend, pick a side, sell, size the stake. The only copy.

The live loop calls these functions as they are and the replay kernel compiles them, passing array
records with the same field names. So they use only floats, tuples and ``math``; NaN is "none".
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from brierlab_strategy.features import feature_values
from brierlab_strategy.market import Market, logit, rounded_down, shifted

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


class Scope(NamedTuple):
    """Where a category may buy, by a side's ask and the days to the deadline; and if it exits."""

    min_price: float
    max_price: float
    max_days: float
    exits: bool


class Sizing(NamedTuple):
    """The genes that turn an offer into an order. With no exit, ``exit_edge`` is infinite."""

    min_edge: float
    kelly: float
    exit_edge: float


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


class Bid(NamedTuple):
    """What one side's shares would sell for. With no buyer, ``edge`` is minus infinity."""

    price: float
    fee: float  # per share
    edge: float  # per share, over the forecast and after the fee
    depth: float  # in shares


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


def is_too_late(market: Market, caps: Caps) -> bool:
    return market.minutes_left < caps.min_minutes_left or market.minutes_to_start <= 0.0


def ask_of(market: Market, side: float) -> float:
    return market.ask if side > 0 else 1.0 - market.bid


def within_horizon(market: Market, scope: Scope) -> bool:
    """A market with no deadline is beyond any horizon."""
    return math.isinf(scope.max_days) or market.minutes_left <= 1440.0 * scope.max_days + 1e-6


def in_scope(market: Market, side: float, scope: Scope) -> bool:
    """Whether the genes allow buying a side. The limits have their own say."""
    in_band = scope.min_price - 1e-9 <= ask_of(market, side) <= scope.max_price + 1e-9
    has_band = scope.min_price > 0.0 or scope.max_price < 1.0
    return within_horizon(market, scope) and (in_band or not has_band)


def may_order(market: Market, scope: Scope) -> bool:
    """Whether the genes leave room for a purchase, or for the sale of an earlier one."""
    may_sell = scope.exits and within_horizon(market, scope)
    return may_sell or in_scope(market, 1.0, scope) or in_scope(market, -1.0, scope)


def can_enter(market: Market, side: float, scope: Scope, caps: Caps) -> bool:
    return in_scope(market, side, scope) and not math.isnan(side_terms(market, side, caps)[0])


def side_terms(market: Market, side: float, caps: Caps) -> tuple[float, float]:
    """One side's ask and its cost with the fee; NaN where the limits forbid an entry."""
    ask = ask_of(market, side)
    in_range = caps.min_price - 1e-9 <= ask <= caps.max_price + 1e-9
    if is_too_late(market, caps) or not in_range:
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
    market: Market, blend: Blend, scope: Scope, steps: Sequence[Step], replies: Sequence[Reply],
    caps: Caps,
) -> Climb:  # fmt: skip
    """Climb a ladder as far as it is worth going: nowhere, if the scope rules out any order.

    A caller that makes replies on demand fills in the one that it needs, and climbs again.
    """
    base = 0.0
    if blend.uses_stat:
        for feature, value in enumerate(feature_values(market)):
            base += blend.stat[feature] * value
    probability = last_answer = shifted(market.price, base)
    lean, cost, bought, skipped, closer_look = 0.0, 0.0, 0, 0, False
    for rung in range(len(steps) if may_order(market, scope) else 0):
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


def best_offer(market: Market, probability: float, scope: Scope, caps: Caps) -> Offer:
    """The side with the larger edge after fees. A probability equal to the price takes neither."""
    best = Offer(0.0, math.nan, 0.0, 0.0, 0.0, 0.0)
    if probability == market.price:
        return best
    days = market.minutes_left / 1440.0 if market.minutes_left > 0.0 else 0.0
    for side in (1.0, -1.0):
        ask, cost = side_terms(market, side, caps)
        edge = (probability if side > 0 else 1.0 - probability) - cost
        if edge > best.edge and in_scope(market, side, scope):
            kelly = edge / (1.0 - cost) * ask / cost / (1.0 + days / HALF_STAKE_DAYS)
            depth = market.yes_depth_usd if side > 0 else market.no_depth_usd
            fee = fee_per_share(ask, market.fee_rate) / ask
            best = Offer(side, ask, edge, fee, kelly, math.inf if math.isnan(depth) else depth)
    return best


def best_bid(market: Market, probability: float, side: float, caps: Caps) -> Bid:
    """Selling a side is buying the other, so it has that one's price, fee and depth.

    The limits on an entry's price do not apply. A probability equal to the price sells nothing.
    """
    other = ask_of(market, -side)
    if probability == market.price or is_too_late(market, caps) or not 0.0 < other < 1.0:
        return Bid(0.0, 0.0, -math.inf, 0.0)
    fee = fee_per_share(other, market.fee_rate)
    edge = (1.0 - probability if side > 0 else probability) - (other + fee)
    depth = market.no_depth_usd if side > 0 else market.yes_depth_usd
    return Bid(1.0 - other, fee, edge, math.inf if math.isnan(depth) else depth / other)


def wants(offer: Offer, min_edge: float, kelly: float) -> bool:
    return (offer.side != 0.0) & (offer.edge >= min_edge) & (kelly > 0.0)


def shares_sold(
    held: float, side: float, bid: Bid, offer: Offer, sizing: Sizing, caps: Caps
) -> float:
    """How many to sell of the shares ``held`` on a side: all that the book takes, or none.

    They go to make way for the other side, or for the exit, but never while their side is wanted.
    """
    wanted = wants(offer, sizing.min_edge, sizing.kelly)
    sells = offer.side != side if wanted else bid.edge >= sizing.exit_edge
    # A remnant too small to matter would keep the position open.
    whole = held <= bid.depth + 1e-6
    enough = bid.depth * (1.0 - bid.price) >= caps.min_bet_usd
    return (held if whole else bid.depth if enough else 0.0) if sells else 0.0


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
    holding: float,
    sold: float,
    caps: Caps,
) -> Bounds:
    """The largest stake that each of BOUNDS allows.

    ``holding`` is the market's position in YES shares, negative for NO, once ``sold`` shares have
    gone to the same book. Adding to it takes no new slot.
    """
    adding = holding * offer.side > 0.0
    stake_per_usd = 1.0 / (1.0 + offer.fee_per_usd)
    return (
        math.inf if offer.edge >= min_edge else 0.0,
        math.inf if adding | (open_count < caps.max_open) else 0.0,
        math.inf if adding | (opened_this_tick < caps.max_new_per_tick) else 0.0,
        caps.max_bet_usd,
        caps.max_event_usd - event_staked,
        (caps.max_daily_usd - spent_today) * stake_per_usd,
        cash * stake_per_usd,
        0.0 if holding * offer.side < 0.0 else offer.depth_usd - sold * offer.ask,
        kelly * offer.kelly_stake * (cash + staked),
    )


def _lesser(one: float, other: float) -> float:
    """This compiles to a vector instruction, where min() does not."""
    return one if one < other else other


def stake_within(bounds: Bounds, caps: Caps) -> float:
    """The stake in whole cents, or 0 if that is under the smallest order."""
    min_edge, slots, new, bet, event, day, cash, depth, kelly = bounds
    # Those that are often the same for every genome go first, so that a replay does them once.
    least = _lesser(_lesser(_lesser(bet, new), _lesser(day, depth)), event)
    least = _lesser(_lesser(least, _lesser(min_edge, slots)), _lesser(cash, kelly))
    stake = rounded_down(least * 100.0 + 1e-6) / 100.0
    return stake if stake >= caps.min_bet_usd else 0.0
