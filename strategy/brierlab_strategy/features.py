"""Price features: what a genome's free ``stat`` rung can weigh, besides its forecasters.

A feature is a function of a market that gives a number of about unit size, and 0 or NaN where it
has nothing to say. It is compiled with the rule, so it uses only floats and ``math``. Its line in
FEATURES makes it a gene, a column of the fit, and a row of ``importance``.
"""

import math
from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple, cast

from brierlab_strategy.market import Market, logit


class Feature(NamedTuple):
    """``prior_chance`` is how likely it is to matter in a pack; see `brierlab.search.priors`."""

    value: Callable[[Market], float]
    prior_chance: float


def bias(market: Market) -> float:
    return 1.0


def slope(market: Market) -> float:
    return logit(market.price)


def momentum(market: Market) -> float:
    if math.isnan(market.earlier_price):
        return 0.0
    return math.tanh(logit(market.price) - logit(market.earlier_price))


def time_left(market: Market) -> float:
    """The slope, counted from −1 at the deadline, through 0 a week before it, towards 1."""
    if math.isnan(market.minutes_left):
        return 0.0
    days = max(market.minutes_left, 0.0) / 1440.0
    return logit(market.price) * ((days - 7.0) / (days + 7.0))


FEATURES = {
    "bias": Feature(bias, 0.15),
    "slope": Feature(slope, 0.3),
    "momentum": Feature(momentum, 0.15),
    "time_left": Feature(time_left, 0.05),
}

Values = Callable[[Market], tuple[float, ...]]


def _no_features(market: Market) -> tuple[float, ...]:
    return ()


def _followed_by(earlier: Values, name: str) -> Values:
    feature = FEATURES[name].value

    def values(market: Market) -> tuple[float, ...]:
        value = feature(market)
        value = value if math.isfinite(value) else 0.0
        return (*earlier(market), value)

    values.__qualname__ = f"features_up_to_{name}"  # compiled code knows a function by its name
    return values


# A chain of calls, because compiled code cannot loop over functions.
FEATURE_CHAIN: list[Values] = list(
    accumulate(FEATURES, _followed_by, initial=cast(Values, _no_features))
)
feature_values = FEATURE_CHAIN[-1]
