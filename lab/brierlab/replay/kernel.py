"""The compiled loops over forecasts, which no account can affect. `trading` has the rest."""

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


MARKET, BLEND, SCOPE, STEP = map(record_type, (Market, rule.Blend, rule.Scope, rule.Step))
# A `rule.Offer`, then what a sale needs: the forecast, and the better edge of the two bids.
OFFER = np.dtype([*record_type(rule.Offer).descr, ("probability", "f8"), ("bid_edge", "f8")])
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
        kept.probability = climb.probability
        kept.bid_edge = max(
            rule.best_bid(markets[row], climb.probability, 1.0, caps).edge,
            rule.best_bid(markets[row], climb.probability, -1.0, caps).edge,
        )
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
