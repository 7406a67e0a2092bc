"""A market as the rule sees it, and the scale on which its price is moved. NaN is "none"."""

import math
from typing import NamedTuple

# Forecasts of 0 and 1 are rounded, not certain, so log-odds are taken inside this margin.
LOGIT_MARGIN = 0.01


class Market(NamedTuple):
    price: float
    bid: float
    ask: float
    yes_depth_usd: float
    no_depth_usd: float
    fee_rate: float
    earlier_price: float
    minutes_left: float
    minutes_to_start: float


def logit(probability: float) -> float:
    inside = min(max(probability, LOGIT_MARGIN), 1.0 - LOGIT_MARGIN)
    return math.log(inside / (1.0 - inside))


def shifted(price: float, shift: float) -> float:
    """The price moved by ``shift`` in log-odds."""
    if shift == 0.0:
        return price
    raised = price * math.exp(min(max(shift, -30.0), 30.0))
    return raised / (raised + (1.0 - price))


def rounded_down(value: float) -> float:
    return float(math.floor(value))
