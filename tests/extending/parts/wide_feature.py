"""An example price feature."""

from brierlab_strategy.market import Market

USUAL_SPREAD = 0.02


def wide(market: Market) -> float:
    """The spread, from −1 when it is closed, and NaN without both quotes."""
    return (market.ask - market.bid) / USUAL_SPREAD - 1.0
