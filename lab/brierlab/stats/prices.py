"""Whether prices can be believed: empty books, piles of fillers, and their own calibration."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from brierlab.core.arrays import Array, positions
from brierlab.stats.intervals import Estimate, event_mean
from brierlab.stats.power import luck_deviation

# A pile holds this share of the markets, and this many. Once one is found, the source is known to
# log empty books, and smaller ones count.
FIRST_PILE, LATER_PILE = (0.02, 15), (0.004, 5)
# Prices gather at the ends by nature, and an empty side cannot move a mid far from there.
PILE_RANGE = (100, 900)
# With fewer distinct prices than this, there is no background for a pile to stand out from.
FEWEST_LEVELS = 12

BAND_EDGES = np.array([0.0, 0.05, 0.15, 0.3, 0.45, 0.55, 0.7, 0.85, 0.95, 1.0])
# Real venues' prices miss by a cent or three. Bad calibration is this large, and this unlikely.
BAD_MISS, BAD_CHANCE = 0.05, 0.01


def piles(price: Array, market: Array) -> list[float]:
    """Prices, to a tenth of a cent, at which far more markets stand than at any nearby.

    It reads no outcome. A market counts once at a price, however long it stays there.
    """
    level = np.unique(market.astype(np.int64) * 1001 + _level(price)) % 1001
    counts, found = np.bincount(level, minlength=1001), list[int]()
    if np.count_nonzero(counts) < FEWEST_LEVELS:
        return []
    for share, fewest in (FIRST_PILE, LATER_PILE):
        large = np.flatnonzero(counts >= max(share * len(level), fewest))
        for at in large[(large >= PILE_RANGE[0]) & (large <= PILE_RANGE[1])].tolist():
            usual = _usual_count(counts, at, found)
            if at not in found and counts[at] > 2.5 * usual + 4.0 * math.sqrt(usual):
                found.append(at)
        if not found:
            break
    return [at / 1000 for at in sorted(found, key=lambda at: -counts[at])]


def _usual_count(counts: Array, at: int, known_piles: list[int]) -> float:
    """What the neighbours hold, on whichever grid they hold most: people favour round prices."""
    others = np.setdiff1d(np.flatnonzero(counts), [at, *known_piles])
    nearest = others[np.argsort(abs(others - at), kind="stable")[:10]]
    grids = [nearest, at + 10 * np.array([-4, -3, -2, 2, 3, 4]), at + 50 * np.array([-2, -1, 1, 2])]
    return max(float(np.median(counts[grid])) for grid in grids if len(grid))


def at_piles(price: Array, levels: list[float]) -> Array:
    return np.isin(_level(price), _level(np.array(levels)))


def _level(price: Array) -> Array:
    return np.asarray(np.rint(price * 1000), np.int64)


class Band(NamedTuple):
    """Prices from ``low`` to ``high``: their mean, how often YES came, and that gap in errors."""

    low: float
    high: float
    snapshots: int
    price: float
    outcome: float
    z: float


@dataclass(frozen=True)
class PriceCalibration:
    """``miss`` is the root mean square distance of price from frequency, less what luck adds."""

    bands: list[Band]
    miss: float
    p_value: float

    @property
    def bad(self) -> bool:
        return self.miss >= BAD_MISS and self.p_value <= BAD_CHANCE

    def worst_text(self) -> str:
        return "; ".join(
            f"markets priced {100 * band.low:g}¢ to {100 * band.high:g}¢ (mean "
            f"{100 * band.price:.0f}¢) came out YES {band.outcome:.0%} of the time"
            for band in sorted(self.bands, key=lambda band: -abs(band.z))[:2]
        )


def price_calibration(price: Array, payout: Array, event: Array) -> PriceCalibration:
    which, bands, excess = np.searchsorted(BAND_EDGES[1:-1], price, "right"), [], 0.0
    for band, at in enumerate(positions(which, len(BAND_EDGES) - 1)):
        if len(at):
            mean, came = float(price[at].mean()), float(payout[at].mean())
            # Judged as at least 2% likely, or one longshot that won would condemn its band.
            error = luck_deviation(1.0, price[at].clip(0.02, 0.98), event[at]) / len(at)
            low, high = BAND_EDGES[band : band + 2].tolist()
            bands.append(Band(low, high, len(at), mean, came, (came - mean) / error))
            excess += len(at) / len(price) * ((came - mean) ** 2 - error**2)
    chance = float(chdtrc(len(bands), sum(band.z**2 for band in bands))) if bands else 1.0
    return PriceCalibration(bands, math.sqrt(max(excess, 0.0)), chance)


def bounce(price: Array, market: Array, event: Array) -> Estimate:
    """How far each move of a price is undone by the next, as minus their product.

    Rows are in time order. That is 0 for a fair price, and by Roll's argument the square of the
    half-spread for trades that fall on either side of one.
    """
    order = np.argsort(market, kind="stable")
    moves, same = np.diff(price[order]), np.diff(market[order]) == 0
    at = np.flatnonzero(same[:-1] & same[1:])
    return event_mean(-moves[at] * moves[at + 1], event[order][at])
