"""An example price feature."""

import math

from brierlab_strategy.market import Market


def wide(market: Market) -> float:
    """The spread, from −1 when it is closed to 1 at 4¢ or more."""
    spread = market.ask - market.bid
    return 0.0 if math.isnan(spread) else min(spread / 0.02 - 1.0, 1.0)
