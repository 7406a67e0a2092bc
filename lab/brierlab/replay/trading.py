"""The compiled replay of orders. It holds the bookkeeping; every decision is a call into the rule.

Time is the outer loop and a block of genomes the inner one, which compiles to vector instructions.
The inner loops each touch few arrays, since the compiler must be able to check them for overlap.
"""

from typing import Any, NamedTuple

import numpy as np

from brierlab.core.arrays import Array
from brierlab.core.compiled import compiled, inlined
from brierlab_strategy import rule

# Genomes replayed together: enough to spread each row's bookkeeping, few enough to stay in cache.
BLOCK = 256
# Where a snapshot falls in a replay: it trades in ``tick`` and settles before ``settling_tick``.
# ``position`` is the first row of those whose orders add up.
SCHEDULE = np.dtype(
    [(name, "i4") for name in ("tick", "settling_tick", "day", "event", "category", "position")]
)
# What a genome did on a snapshot. ``bound`` is an index into `rule.BOUNDS`, or −1 with no offer.
# ``sold`` is in YES shares, negative for NO, and ``freed_usd`` is what had been staked on them.
DECISION = np.dtype(
    [("stake_usd", "f8"), ("sold", "f8"), ("freed_usd", "f8"), ("bound", "i1")], align=True
)
# Variance is of the bets as if held to the end, and is zero unless payouts are probabilities.
TOTALS = ("pnl_usd", "fees_usd", "bets", "sales", "turnover_usd", "variance")
_STATE = ("cash", "staked", "spent_today", "open_count", "opened", "order")
# One record, so that its columns are known not to overlap. Padded, to spread them over the cache.
ACCOUNTS = np.dtype([(name, "f8", (BLOCK + 8,)) for name in (*_STATE, *TOTALS)])
_MIN_EDGE, _KELLY, _EXIT_EDGE = map(rule.Sizing._fields.index, ("min_edge", "kelly", "exit_edge"))
# The columns of a slot. Shares are YES shares, negative for NO; ``_SOLD`` is of this tick.
_SHARES, _STAKE, _SOLD = range(3)


class _Seen(NamedTuple):
    """Where to find what bears on one row: the slots of its position, its sales and its event."""

    slots: Array
    slot: int
    sold: int
    exposed: Array
    shared: int
    sizings: Array
    category: int


@compiled
def trade(
    markets: Any, offers: Any, order: Array, closing: Array, schedule: Any, payout: Array,
    sizings: Array, caps: rule.Caps, with_risk: bool, decisions: Any,
) -> Any:  # fmt: skip
    """Replay the rows in ``order`` for a block of genomes, and return their ACCOUNTS.

    ``closing`` holds their positions in the order they settle. ``sizings`` is by field of
    `rule.Sizing`, category and genome. Unless ``decisions`` is empty, it gets the first genome's.
    Turnover and variance are added up only ``with_risk``.

    A position that any genome holds borrows a slot, and so does its event. Slot 0 stays empty.
    """
    width = sizings.shape[2]
    accounts = np.zeros(1, ACCOUNTS)
    own = accounts[0]
    _fill(own.cash, width, caps.bankroll_usd)
    least_edge, least_exit = _least(sizings[_MIN_EDGE]), _least(sizings[_EXIT_EDGE])

    # Twice, as a tick's sales keep their slots while it buys.
    count = int(min(len(closing), 2 * width * caps.max_open)) + 2
    slots, exposed = np.empty((count, 3, width)), np.empty((count, width))
    slots[0], exposed[0] = 0.0, 0.0
    free_slots, free_events = _pool(count), _pool(count)
    slot_of, positions_in = np.zeros(len(offers), np.int32), np.zeros(count, np.int32)
    event_slot = np.zeros(schedule.event.max() + 1 if len(order) else 0, np.int32)

    def release(position: int) -> None:
        _give(free_slots, slot_of[position])
        slot_of[position] = 0
        shared = event_slot[schedule[position].event]
        positions_in[shared] -= 1
        if positions_in[shared] == 0:
            _give(free_events, shared)
            event_slot[schedule[position].event] = 0

    def borrow(position: int) -> None:
        slot_of[position], event = _take(free_slots), schedule[position].event
        if event_slot[event] == 0:
            event_slot[event] = _take(free_events)
        positions_in[event_slot[event]] += 1

    # By row of the tick: how many genomes still hold it after its sales; −1 if none could sell.
    holders = np.empty(len(order), np.int32)
    day, closed, end, opened = -1, 0, 0, False
    while end < len(order):
        start, tick = end, schedule[order[end]].tick
        while end < len(order) and schedule[order[end]].tick == tick:
            end += 1
        if opened:
            opened = False
            _fill(own.opened, width, 0.0)
        rationed = end - start > caps.max_new_per_tick or caps.max_daily_usd < np.inf
        if schedule[order[start]].day != day:
            day = schedule[order[start]].day
            _fill(own.spent_today, width, 0.0)

        while closed < len(closing) and schedule[closing[closed]].settling_tick <= tick:
            position = closing[closed]
            closed += 1
            if slot_of[position]:
                slot, shared = slot_of[position], event_slot[schedule[position].event]
                _settle(own, slots, slot, payout[position])
                for g in range(width if positions_in[shared] > 1 else 0):
                    exposed[shared, g] -= slots[slot, _STAKE, g]
                release(position)

        for at in range(start, end):
            row, holders[at] = order[at], -1
            position, category = schedule[row].position, schedule[row].category
            slot, shared = slot_of[position], event_slot[schedule[position].event]
            if slot == 0:
                continue
            offer = _offer(offers[row])
            may_net = rule.wants(offer, least_edge[category], 1.0)
            if may_net or offers[row].bid_edge >= least_exit[category]:
                yes = rule.best_bid(markets[row], offers[row].probability, 1.0, caps)
                no = rule.best_bid(markets[row], offers[row].probability, -1.0, caps)
                if _choose_sales(own, slots, slot, sizings, category, offer, yes, no, caps):
                    shares, stake = slots[slot, _SHARES, 0], slots[slot, _STAKE, 0]
                    _score_sales(own, slots, slot, yes, no, payout[row])
                    holders[at] = _sell(own, slots, slot, exposed, shared)
                    if len(decisions):
                        decisions[row].sold = shares - slots[slot, _SHARES, 0]
                        decisions[row].freed_usd = stake - slots[slot, _STAKE, 0]

        for at in range(start, end):
            row = order[at]
            position, category = schedule[row].position, schedule[row].category
            slot, shared = slot_of[position], event_slot[schedule[position].event]
            offer, sold = _offer(offers[row]), slot if holders[at] >= 0 else 0
            seen = _Seen(slots, slot, sold, exposed, shared, sizings, category)
            if len(decisions) and offer.side:
                bounds, tightest = _bounds(own, seen, offer, caps, 0, False), 0
                for bound in range(len(bounds)):
                    tightest = bound if bounds[bound] < bounds[tightest] else tightest
                decisions[row].bound = tightest
            # The usual case, which the compiler is given on its own so that it can simplify it.
            plain = shared == 0 and not rationed
            if rule.wants(offer, least_edge[category], 1.0) and (
                _size(own, seen, offer, caps, True)
                if plain
                else _size(own, seen, offer, caps, False)
            ):
                if slot == 0:
                    borrow(position)
                held, in_event = slot_of[position], event_slot[schedule[position].event]
                won = payout[row] if offer.side > 0 else 1.0 - payout[row]
                if plain:
                    _buy(own, slots, held, exposed, in_event, offer, won, True)
                else:
                    if slot == 0:
                        slots[held] = 0.0
                    if shared == 0:
                        exposed[in_event] = 0.0
                    _buy(own, slots, held, exposed, in_event, offer, won, False)
                    opened = True
                if with_risk:
                    _weigh(own, width, offer, won)
                if len(decisions):
                    decisions[row].stake_usd = own.order[0]
            elif holders[at] == 0:
                release(position)
    return accounts


@inlined
def _fill(column: Array, width: int, value: float) -> None:
    """In a function with closures, numba takes a write to a record's column for dead code."""
    for g in range(width):
        column[g] = value


@inlined
def _least(by_genome: Array) -> Array:
    least = np.full(len(by_genome), np.inf)
    for category in range(len(least)):
        for value in by_genome[category]:
            least[category] = min(least[category], value)
    return least


@inlined
def _pool(count: int) -> Array:
    """A stack of the free slots, whose first entry says where its top is."""
    pool = np.arange(count)
    pool[0] = 1
    return pool


@inlined
def _take(pool: Array) -> Any:
    pool[0] += 1
    return pool[pool[0] - 1]


@inlined
def _give(pool: Array, slot: int) -> None:
    pool[0] -= 1
    pool[pool[0]] = slot


@inlined
def _offer(kept: Any) -> rule.Offer:
    """Copied, so that the inner loops need not read it again."""
    return rule.Offer(
        kept.side, kept.ask, kept.edge, kept.fee_per_usd, kept.kelly_stake, kept.depth_usd
    )


@inlined
def _either(holds_yes: bool, yes: rule.Bid, no: rule.Bid) -> rule.Bid:
    return yes if holds_yes else no


@inlined
def _choose_sales(
    own: Any, slots: Array, slot: int, sizings: Array, category: int, offer: rule.Offer,
    yes: rule.Bid, no: rule.Bid, caps: rule.Caps,
) -> int:  # fmt: skip
    """Each genome's order becomes the shares that it sells. Returns how many do."""
    sellers = 0
    for g in range(slots.shape[2]):
        held = slots[slot, _SHARES, g]
        sizing = rule.Sizing(
            sizings[_MIN_EDGE, category, g], sizings[_KELLY, category, g],
            sizings[_EXIT_EDGE, category, g],
        )  # fmt: skip
        side, bid = 1.0 if held > 0.0 else -1.0, _either(held > 0.0, yes, no)
        own.order[g] = sold = rule.shares_sold(abs(held), side, bid, offer, sizing, caps)
        sellers += sold > 0.0
    return sellers


@inlined
def _score_sales(
    own: Any, slots: Array, slot: int, yes: rule.Bid, no: rule.Bid, payout: float
) -> None:
    """A purchase was scored as if held to the end, so a sale scores what it fetches beyond that."""
    for g in range(slots.shape[2]):
        sold, holds_yes = own.order[g], slots[slot, _SHARES, g] > 0.0
        bid, won = _either(holds_yes, yes, no), payout if holds_yes else 1.0 - payout
        own.cash[g] += sold * (bid.price - bid.fee)
        own.pnl_usd[g] += sold * (bid.price - bid.fee - won)
        own.fees_usd[g] += sold * bid.fee
        own.sales[g] += 1.0 if sold > 0.0 else 0.0
        slots[slot, _SOLD, g] = sold


@inlined
def _sell(own: Any, slots: Array, slot: int, exposed: Array, shared: int) -> int:
    """Returns how many genomes still hold the position."""
    holders = 0
    for g in range(slots.shape[2]):
        sold, held, stake = own.order[g], slots[slot, _SHARES, g], slots[slot, _STAKE, g]
        remains = sold < abs(held)
        freed = stake * (sold / abs(held)) if remains else stake
        slots[slot, _SHARES, g] = held - (sold if held > 0.0 else -sold)
        slots[slot, _STAKE, g] = stake - freed
        exposed[shared, g] -= freed
        own.staked[g] -= freed
        own.open_count[g] -= 1.0 if (sold > 0.0) & (not remains) else 0.0
        holders += remains
    return holders


@inlined
def _bounds(
    own: Any, seen: _Seen, offer: rule.Offer, caps: rule.Caps, g: int, plain: bool
) -> rule.Bounds:
    """If ``plain``, nothing is held in the event, and no limit on a tick or a day can bind."""
    slots, slot, sold, exposed, shared, sizings, category = seen
    in_event, spent, opened, holding, gone = (0.0, 0.0, 0.0, 0.0, 0.0) if plain else (
        exposed[shared, g], own.spent_today[g], own.opened[g], slots[slot, _SHARES, g],
        slots[sold, _SOLD, g],
    )  # fmt: skip
    return rule.stake_bounds(
        offer, sizings[_MIN_EDGE, category, g], sizings[_KELLY, category, g], own.cash[g],
        own.staked[g], in_event, spent, own.open_count[g], opened, holding, gone, caps,
    )  # fmt: skip


@inlined
def _size(own: Any, seen: _Seen, offer: rule.Offer, caps: rule.Caps, plain: bool) -> int:
    """Each genome's order becomes its stake. Returns how many bet."""
    bettors = 0
    for g in range(seen.slots.shape[2]):
        own.order[g] = stake = rule.stake_within(_bounds(own, seen, offer, caps, g, plain), caps)
        bettors += stake > 0.0
    return bettors


@inlined
def _buy(
    own: Any, slots: Array, slot: int, exposed: Array, shared: int, offer: rule.Offer, won: float,
    plain: bool,
) -> None:  # fmt: skip
    shares_per_usd, profit = offer.side / offer.ask, won / offer.ask - 1.0 - offer.fee_per_usd
    for g in range(slots.shape[2]):
        stake = own.order[g]
        fee, bet = stake * offer.fee_per_usd, 1.0 if stake > 0.0 else 0.0
        if plain:
            slots[slot, _SHARES, g] = stake * shares_per_usd
            slots[slot, _STAKE, g] = exposed[shared, g] = stake
            own.open_count[g] += bet
        else:
            new = bet if slots[slot, _SHARES, g] == 0.0 else 0.0
            slots[slot, _SHARES, g] += stake * shares_per_usd
            slots[slot, _STAKE, g] += stake
            exposed[shared, g] += stake
            own.open_count[g] += new
            own.opened[g] += new
            own.spent_today[g] += stake + fee
        own.cash[g] -= stake + fee
        own.staked[g] += stake
        own.bets[g] += bet
        own.pnl_usd[g] += stake * profit
        own.fees_usd[g] += fee


@inlined
def _weigh(own: Any, width: int, offer: rule.Offer, won: float) -> None:
    spread = won * (1.0 - won) / offer.ask**2
    for g in range(width):
        own.turnover_usd[g] += own.order[g]
        own.variance[g] += own.order[g] * own.order[g] * spread


@inlined
def _settle(own: Any, slots: Array, slot: int, payout: float) -> None:
    for g in range(slots.shape[2]):
        held, stake = slots[slot, _SHARES, g], slots[slot, _STAKE, g]
        own.cash[g] += held * (payout if held > 0.0 else payout - 1.0)
        own.staked[g] -= stake
        own.open_count[g] -= 1.0 if held != 0.0 else 0.0
