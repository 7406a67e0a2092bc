"""How often luck alone does as well.

Selling longshots shows no variance until the first loss, so the variance cannot be taken from the
results. It comes from the prices instead: every bet's log-odds are shifted equally until the
expected net is zero, and outcomes are simulated from those chances. An event gets one draw, so its
bets win and lose together as far as their chances allow, which is the cautious reading of siblings.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from brierlab.core.arrays import Array
from brierlab.core.compiled import compiled
from brierlab.stats.power import luck_deviation

# In standard errors: independent events cross it about one time in a hundred.
SHARED_LUCK = 2.33
# Simulation stops at this many lucky draws (Besag and Clifford's sequential p-value).
ENOUGH_HITS = 200


@dataclass(frozen=True)
class Gamble:
    """Shares that pay $1 with a priced chance, all bought for ``cost_usd``."""

    shares: Array
    chance: Array
    won: Array
    event: Array
    cost_usd: float

    @property
    def net_usd(self) -> float:
        return float((self.shares * self.won).sum()) - self.cost_usd

    def deviation_usd(self) -> float:
        """An upper bound on the standard deviation of the net, if the prices are right."""
        return luck_deviation(self.shares, self.chance, self.event)

    def fair_chance(self) -> Array:
        """The chances at which the expected net is zero, or as near to it as any come."""
        log_odds, low, high = logit(self.chance), -40.0, 40.0
        for _ in range(50):
            shift = (low + high) / 2
            repays = (self.shares * expit(log_odds + shift)).sum() >= self.cost_usd
            low, high = (low, shift) if repays else (shift, high)
        return np.asarray(expit(log_odds + high))

    def null_nets(self, draws: int) -> Array:
        """What the bets would net with no edge, that many times over: for showing, not testing."""
        chance, rng = self.fair_chance(), np.random.default_rng(0)
        events, event = np.unique(self.event, return_inverse=True)
        paid = [self.shares @ (rng.random(len(events))[event] < chance) for _ in range(draws)]
        return np.asarray(np.array(paid) - self.cost_usd)


def pooled(parts: Sequence[Gamble]) -> Gamble:
    arrays = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("shares", "chance", "won", "event")
    }
    return Gamble(**arrays, cost_usd=sum(part.cost_usd for part in parts))


def one_share_each(price: Array, event: Array) -> Gamble:
    """A yardstick for how much luck these markets hold. It uses no outcome."""
    return Gamble(np.ones(len(price)), price, price, event, float(price.sum()))


def luck_p_value(bets: Gamble, alpha: float) -> float:
    """The chance of a net this good with no edge, simulated finely enough to judge at ``alpha``.

    The draws are the same on every call, so that rerunning cannot shop for a lucky simulation.
    """
    if bets.net_usd <= 1e-9:
        return 1.0
    if bets.cost_usd <= 0:
        return 0.0  # ahead whatever happens
    hits, draws = _simulate(
        bets.shares, bets.fair_chance(), bets.event, bets.net_usd + bets.cost_usd - 1e-9,
        math.ceil(ENOUGH_HITS / alpha), np.random.Generator(np.random.SFC64(0)),
    )  # fmt: skip
    return hits / draws if hits == ENOUGH_HITS else (hits + 1) / (draws + 1)


@compiled
def _simulate(
    shares: Array, chance: Array, event: Array, target: float, most: int, rng: np.random.Generator
) -> tuple[int, int]:
    hits, draws = 0, 0
    while hits < ENOUGH_HITS and draws < most:
        paid, draw = 0.0, 0.0
        for bet in range(len(shares)):
            if bet == 0 or event[bet] != event[bet - 1]:
                draw = rng.random()
            paid += shares[bet] * (draw < chance[bet])
        hits += paid >= target
        draws += 1
    return hits, draws


def merged_siblings(given: Array, settles_at: Array, category: Array, surprise: Array) -> Array:
    """Coarser events if a category's that settle together surprise together; else ``given``."""
    _, first, event = np.unique(given, return_index=True, return_inverse=True)
    _, moment = np.unique(settles_at[first], return_inverse=True)
    usual = np.bincount(category, surprise) / np.maximum(np.bincount(category), 1)
    _, group = np.unique(moment * len(usual) + category[first], return_inverse=True)
    surprise = np.bincount(event, surprise - usual[category])
    total, squares, fourths = (np.bincount(group, surprise**power) for power in (1, 2, 4))
    # Summed products of pairs in a group, which average zero if events are independent.
    pairs, variance = (total**2 - squares).sum(), 2 * (squares**2 - fourths).sum()
    shared = variance > 1e-9 and pairs > SHARED_LUCK * math.sqrt(variance)
    return group[event].astype(np.int32) if shared else given
