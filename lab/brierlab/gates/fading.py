"""Noticing that an edge which was shown has gone: Page's cumulative sum of a likelihood ratio.

Each event's net is weighed as "no edge" against "the edge that the record had before". The sum
never falls below zero, so a long good past does not hide a bad present.
"""

import math
from dataclasses import dataclass

# A steady edge whose size is well known is mistaken for a dead one about once in this many events.
EVENTS_PER_MISTAKE = 30_000
# Edges are in standard deviations of an event. A smaller one could not have been shown.
SMALLEST_EDGE = 0.05
# A record unlocks when it has been lucky, so its edge is taken this many standard errors lower.
LUCK_ERRORS = 1.0
# The usual size of a gamble follows about this many events, since stakes may change.
RECENT_EVENTS = 50
# However early bets are sold, they are taken to bear this share of the variance of holding them.
LEAST_BORNE = 0.01


@dataclass
class Fading:
    """A ``spread`` is the standard deviation that an event's net would have at fair prices.

    That is if it is held to the end. Selling early lowers the variance that is ``borne``.
    ``edge`` and ``excess``, its variance over the fair one, are as of the last time that there was
    no ``doubt``.
    """

    events: int = 0
    nets: float = 0.0
    net_squares: float = 0.0
    spreads: float = 0.0
    spread_squares: float = 0.0
    borne: float = 0.0
    recent_variance: float = 0.0
    edge: float = SMALLEST_EDGE
    excess: float = 1.0
    doubt: float = 0.0

    @property
    def gone(self) -> bool:
        return self.doubt >= math.log1p(EVENTS_PER_MISTAKE * self.edge**2 / self.excess / 2)

    def add(self, net: float, spread: float, borne: float, watching: bool) -> None:
        """A ``spread`` of zero amends the net of an event that was added before."""
        if spread:
            self.events += 1
            share = 1.0 / min(self.events, RECENT_EVENTS)
            self.recent_variance += share * (spread**2 - self.recent_variance)
        if not self.events:
            return
        if watching:
            weight = self.edge / self.excess / math.sqrt(self.recent_variance)
            self.doubt = max(self.doubt + weight * (self.edge * spread / 2 - net), 0.0)
        self.nets, self.net_squares = self.nets + net, self.net_squares + net**2
        self.spreads, self.spread_squares = self.spreads + spread, self.spread_squares + spread**2
        self.borne += borne
        if not self.doubt:
            exposed = min(max(self.borne / self.spread_squares, LEAST_BORNE), 1.0)
            variance = self.net_squares - self.nets**2 / self.events
            self.excess = max(variance / self.spread_squares, exposed)
            lowered = self.nets - LUCK_ERRORS * math.sqrt(self.excess * self.spread_squares)
            self.edge = max(lowered / self.spreads, SMALLEST_EDGE * math.sqrt(exposed))
