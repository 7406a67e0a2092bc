"""The compiled loops. They hold the bookkeeping; every decision is a call into the rule."""

from typing import Any

import numpy as np

from brierlab.core.arrays import Array
from brierlab.core.compiled import compiled
from brierlab_strategy import rule

_KINDS = {float: "f8", int: "i8", bool: "?"}


def record_type(fields: Any) -> np.dtype[Any]:
    """The array type with the same fields as one of the rule's named tuples."""
    return np.dtype([(name, _KINDS[kind]) for name, kind in fields.__annotations__.items()])


MARKET, BLEND, STEP, OFFER = map(record_type, (rule.Market, rule.Blend, rule.Step, rule.Offer))
# A row of `trade`'s totals. Variance is zero unless payouts are probabilities.
PNL, FEES, BETS, STAKED, VARIANCE = range(5)


@compiled
def forecast(
    markets: Any, ladder: Array, blends: Any, steps: Any, first_step: Array, replies: Any,
    caps: rule.Caps,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """Climb each snapshot's ladder: (probability, cost), (bought, skipped, needs) and offers."""
    count = len(markets)
    beliefs = np.empty((2, count))
    rungs = np.empty((3, count), np.int16)
    offers = np.empty((count, 6))
    for row in range(count):
        own = ladder[row]
        own_steps = steps[first_step[own] : first_step[own + 1]]
        probability, cost, bought, skipped, needs = rule.climb(
            markets[row], blends[own], own_steps, replies[row], caps
        )
        beliefs[0, row], beliefs[1, row] = probability, cost
        rungs[0, row], rungs[1, row], rungs[2, row] = bought, skipped, needs
        offer = rule.best_offer(markets[row], probability, caps)
        for field in range(6):
            offers[row, field] = offer[field]
    return beliefs, rungs, offers


@compiled
def features(markets: Any, steps: Any, replies: Any) -> Array:
    """The stat rung's four features, then each step's signal (0 where it has no answer)."""
    values = np.zeros((len(markets), 4 + len(steps)))
    for row in range(len(markets)):
        stat = rule.stat_features(markets[row])
        for column in range(4):
            values[row, column] = stat[column]
        for column in range(len(steps)):
            reply = replies[row, steps[column].column]
            if reply.state == rule.ANSWERED:
                signal = rule.signal(reply.probability, markets[row].price, steps[column])
                values[row, 4 + column] = signal
    return values


@compiled
def trade(
    offers: Array, order: Array, closing: Array, clock: Array, payout: Array,
    min_edge: Array, kelly: Array, caps: rule.Caps, stakes: Array, bounds: Array,
) -> Array:  # fmt: skip
    """Replay the rows in ``order`` for a block of genomes, and return their totals.

    ``closing`` holds the same rows in the order they settle. ``clock`` has a row's tick, settling
    tick, day, event and category. ``min_edge`` and ``kelly`` are by category and genome. Unless
    ``stakes`` is empty, it and ``bounds`` receive the first genome's decisions.

    Time is the outer loop and genomes the inner one, which compiles to vector instructions. A row
    that any genome bets on borrows a slot of stakes until it settles, and so does its event.
    """
    width = min_edge.shape[1]
    totals = np.zeros((5, width))
    cash, staked, open_count = np.full(width, caps.bankroll_usd), np.zeros(width), np.zeros(width)
    spent_today, opened = np.zeros(width), np.zeros(width)

    slots = int(min(len(order), width * caps.max_open)) + 2
    held, exposed = np.empty((slots, width)), np.empty((slots, width))
    free_held, free_exposed = np.arange(slots), np.arange(slots)
    held_used, exposed_used = 0, 1
    exposed[0] = 0.0  # stays zero: the slot of every event with nothing open
    slot_of = np.full(len(offers), -1, np.int32)
    event_slot = np.zeros(clock[:, 3].max() + 1 if len(order) else 0, np.int32)
    event_rows = np.zeros(slots, np.int32)

    tick, day, closed = -1, -1, 0
    for row in order:
        if clock[row, 0] != tick:
            tick = clock[row, 0]
            opened[:] = 0.0
            if clock[row, 2] != day:
                day = clock[row, 2]
                spent_today[:] = 0.0
            while closed < len(closing) and clock[closing[closed], 1] <= tick:
                done = closing[closed]
                closed += 1
                slot = slot_of[done]
                if slot < 0:
                    continue
                shared = event_slot[clock[done, 3]]
                won = payout[done] if offers[done, 0] > 0 else 1.0 - payout[done]
                _settle(
                    held[slot], won / offers[done, 1], cash, staked, open_count, exposed[shared]
                )
                held_used -= 1
                free_held[held_used] = slot
                event_rows[shared] -= 1
                if event_rows[shared] == 0:
                    event_slot[clock[done, 3]] = 0
                    exposed_used -= 1
                    free_exposed[exposed_used] = shared

        terms = offers[row]
        offer = rule.Offer(terms[0], terms[1], terms[2], terms[3], terms[4], terms[5])
        slot, shared, category = free_held[held_used], event_slot[clock[row, 3]], clock[row, 4]
        stake, in_event = held[slot], exposed[shared]
        thresholds, fractions = min_edge[category], kelly[category]
        bettors = 0
        for g in range(width):
            allowed = rule.stake_bounds(
                offer, thresholds[g], fractions[g], cash[g], staked[g], in_event[g],
                spent_today[g], open_count[g], opened[g], caps,
            )  # fmt: skip
            sized = rule.stake_within(allowed, caps)
            stake[g] = sized
            bettors += sized > 0.0
        if len(stakes):
            allowed = rule.stake_bounds(
                offer, thresholds[0], fractions[0], cash[0], staked[0], in_event[0],
                spent_today[0], open_count[0], opened[0], caps,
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
            shared = event_slot[clock[row, 3]] = free_exposed[exposed_used]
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
