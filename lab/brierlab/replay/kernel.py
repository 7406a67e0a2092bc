"""The compiled loops. They hold the bookkeeping; every decision is a call into the rule."""

from typing import Any

import numpy as np

from brierlab.core.arrays import Array
from brierlab.core.compiled import compiled
from brierlab_strategy import rule
from brierlab_strategy.features import FEATURES, feature_values
from brierlab_strategy.market import Market

_KINDS = {float: "f8", int: "i8", bool: "?", tuple[float, ...]: f"({len(FEATURES)},)f8"}


def record_type(fields: Any) -> np.dtype[Any]:
    """The array type with the same fields as one of the rule's named tuples."""
    return np.dtype([(name, _KINDS[kind]) for name, kind in fields.__annotations__.items()])


MARKET, BLEND, SCOPE, STEP, OFFER = map(
    record_type, (Market, rule.Blend, rule.Scope, rule.Step, rule.Offer)
)
# Where a snapshot falls in a replay: it is sized in ``tick`` and settles before ``settling_tick``.
SCHEDULE = np.dtype(
    [(name, "i4") for name in ("tick", "settling_tick", "day", "event", "category")]
)
# The rows of `trade`'s totals. Variance is zero unless payouts are probabilities.
TOTALS = 5
PNL, FEES, BETS, STAKED, VARIANCE = range(TOTALS)
PRICE_FEATURES = len(FEATURES)


@compiled
def forecast(
    markets: Any, ladder: Array, blends: Any, scopes: Any, steps: Any, first_step: Array,
    replies: Any, caps: rule.Caps,
) -> tuple[Array, Array, Array, Array, Array, Array]:  # fmt: skip
    """Climb each snapshot's ladder. Returns the fields of `rule.Climb` as arrays, then offers."""
    count = len(markets)
    probability, cost_usd, offers = np.empty(count), np.empty(count), np.empty(count, OFFER)
    bought, skipped = np.empty(count, np.int16), np.empty(count, np.int16)
    needs = np.empty(count, np.int16)
    for row in range(count):
        own = ladder[row]
        own_steps = steps[first_step[own] : first_step[own + 1]]
        climb = rule.climb(markets[row], blends[own], scopes[own], own_steps, replies[row], caps)
        probability[row], cost_usd[row], bought[row], skipped[row], needs[row] = climb
        best, kept = (
            rule.best_offer(markets[row], climb.probability, scopes[own], caps),
            offers[row],
        )
        kept.side, kept.ask, kept.edge, kept.fee_per_usd, kept.kelly_stake, kept.depth_usd = best
    return probability, cost_usd, bought, skipped, needs, offers


@compiled
def features(markets: Any, steps: Any, replies: Any) -> Array:
    """The price features, then each step's signal (0 where it has no answer)."""
    values = np.zeros((len(markets), PRICE_FEATURES + len(steps)))
    for row in range(len(markets)):
        for column, value in enumerate(feature_values(markets[row])):
            values[row, column] = value
        for column in range(len(steps)):
            reply = replies[row, steps[column].column]
            if reply.state == rule.ANSWERED:
                signal = rule.signal(reply.probability, markets[row].price, steps[column])
                values[row, PRICE_FEATURES + column] = signal
    return values


@compiled
def trade(
    offers: Any, order: Array, closing: Array, schedule: Any, payout: Array,
    min_edge: Array, kelly: Array, caps: rule.Caps, stakes: Array, bounds: Array,
) -> Array:  # fmt: skip
    """Replay the rows in ``order`` for a block of genomes, and return their totals.

    ``closing`` holds the same rows in the order they settle. ``min_edge`` and ``kelly`` are by
    category and genome. Unless ``stakes`` is empty, it and ``bounds`` receive the first genome's
    decisions.

    Time is the outer loop and genomes the inner one, which compiles to vector instructions. A row
    that any genome bets on borrows a slot of stakes until it settles, and so does its event.
    """
    width = min_edge.shape[1]
    totals = np.zeros((TOTALS, width))
    cash, staked, open_count = np.full(width, caps.bankroll_usd), np.zeros(width), np.zeros(width)
    spent_today, opened = np.zeros(width), np.zeros(width)

    slots = int(min(len(order), width * caps.max_open)) + 2
    held, exposed = np.empty((slots, width)), np.empty((slots, width))
    free_held, free_exposed = np.arange(slots), np.arange(slots)
    held_used, exposed_used = 0, 1
    exposed[0] = 0.0  # stays zero: the slot of every event with nothing open
    slot_of = np.full(len(offers), -1, np.int32)
    event_slot = np.zeros(schedule.event.max() + 1 if len(order) else 0, np.int32)
    event_rows = np.zeros(slots, np.int32)

    tick, day, closed = -1, -1, 0
    for row in order:
        if schedule[row].tick != tick:
            tick = schedule[row].tick
            opened[:] = 0.0
            if schedule[row].day != day:
                day = schedule[row].day
                spent_today[:] = 0.0
            while closed < len(closing) and schedule[closing[closed]].settling_tick <= tick:
                done = closing[closed]
                closed += 1
                slot = slot_of[done]
                if slot < 0:
                    continue
                shared = event_slot[schedule[done].event]
                won = payout[done] if offers[done].side > 0 else 1.0 - payout[done]
                _settle(
                    held[slot], won / offers[done].ask, cash, staked, open_count, exposed[shared]
                )
                held_used -= 1
                free_held[held_used] = slot
                event_rows[shared] -= 1
                if event_rows[shared] == 0:
                    event_slot[schedule[done].event] = 0
                    exposed_used -= 1
                    free_exposed[exposed_used] = shared

        own = offers[row]  # copied, so that the loops below need not read it again
        offer = rule.Offer(
            own.side, own.ask, own.edge, own.fee_per_usd, own.kelly_stake, own.depth_usd
        )
        slot, shared = free_held[held_used], event_slot[schedule[row].event]
        category = schedule[row].category
        stake, in_event = held[slot], exposed[shared]
        thresholds, fractions = min_edge[category], kelly[category]
        bettors = 0
        for g in range(width):
            allowed = rule.stake_bounds(
                offer, thresholds[g], fractions[g], cash[g], staked[g], in_event[g],
                spent_today[g], open_count[g], opened[g], 0.0, 0.0, caps,
            )  # fmt: skip
            sized = rule.stake_within(allowed, caps)
            stake[g] = sized
            bettors += sized > 0.0
        if len(stakes):
            allowed = rule.stake_bounds(
                offer, thresholds[0], fractions[0], cash[0], staked[0], in_event[0],
                spent_today[0], open_count[0], opened[0], 0.0, 0.0, caps,
            )  # fmt: skip
            least = 0
            for bound in range(len(allowed)):
                least = bound if allowed[bound] < allowed[least] else least
            stakes[row], bounds[row] = stake[0], least
        if bettors == 0:
            continue

        slot_of[row] = slot
        held_used += 1
        if shared == 0:
            shared = event_slot[schedule[row].event] = free_exposed[exposed_used]
            exposed_used += 1
            exposed[shared] = 0.0
        event_rows[shared] += 1
        _open(stake, offer.fee_per_usd, cash, spent_today, staked, exposed[shared])
        _count(stake, open_count, opened, totals[BETS])
        won = payout[row] if offer.side > 0 else 1.0 - payout[row]
        _score(stake, offer, won, totals[PNL], totals[FEES], totals[STAKED], totals[VARIANCE])
    return totals


# Short loops over few arrays: the compiler vectorises only when it can check them for overlap.


@compiled
def _open(
    stake: Array, fee_per_usd: float, cash: Array, spent: Array, staked: Array, in_event: Array
) -> None:
    for g in range(len(stake)):
        amount = stake[g]
        outlay = amount + amount * fee_per_usd
        cash[g] -= outlay
        spent[g] += outlay
        staked[g] += amount
        in_event[g] += amount


@compiled
def _count(stake: Array, open_count: Array, opened: Array, bets: Array) -> None:
    for g in range(len(stake)):
        bet = 1.0 if stake[g] > 0.0 else 0.0
        open_count[g] += bet
        opened[g] += bet
        bets[g] += bet


@compiled
def _score(
    stake: Array, offer: rule.Offer, won: float, pnl: Array, fees: Array, staked: Array,
    variance: Array,
) -> None:  # fmt: skip
    profit = won / offer.ask - 1.0 - offer.fee_per_usd
    spread = won * (1.0 - won) / offer.ask**2
    for g in range(len(stake)):
        amount = stake[g]
        pnl[g] += amount * profit
        fees[g] += amount * offer.fee_per_usd
        staked[g] += amount
        variance[g] += amount * amount * spread


@compiled
def _settle(
    stake: Array, paid_per_usd: float, cash: Array, staked: Array, open_count: Array,
    in_event: Array,
) -> None:  # fmt: skip
    for g in range(len(stake)):
        amount = stake[g]
        cash[g] += amount * paid_per_usd
        staked[g] -= amount
        in_event[g] -= amount
        open_count[g] -= 1.0 if amount > 0.0 else 0.0
