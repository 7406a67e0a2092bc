"""Simulated markets whose true chances are known."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr

from brierlab.core.arrays import Array
from brierlab_strategy.errors import InputError

MOST_SNAPSHOTS = 5_000_000

# How far the truth lies from the price in each category: a standard deviation in log-odds.
EDGE = {
    "sports": 0.0,
    "politics": 0.9,
    "crypto": 0.0,
    "economics": 0.7,
    "weather": 1.1,
    "tech": 0.45,
}
NO_EDGE = dict.fromkeys(EDGE, 0.0)


@dataclass(frozen=True)
class Forecaster:
    """Sees ``insight`` of what the price misses, through ``noise``, both in log-odds."""

    name: str
    cost_usd: float
    noise: float
    insight: float = 1.0


LADDER = (
    Forecaster("cheap", 0.002, 0.8, 0.6),
    Forecaster("middle", 0.04, 0.7, 0.9),
    Forecaster("dear", 0.4, 0.45),
)


@dataclass(frozen=True)
class World:
    """``table`` is in the table format; ``truth`` is each market's chance of YES, by id."""

    table: pd.DataFrame
    truth: pd.Series[float]


def world(
    snapshots: int = 6000,
    *,
    seed: int = 0,
    edge: Mapping[str, float] = EDGE,
    forecasters: tuple[Forecaster, ...] = LADDER,
    rough: bool = False,
    siblings: int = 1,
    longshots: bool = False,
    spread: float = 0.02,
    fee_rate: float = 0.04,
    hours_open: float = 24.0,
) -> World:
    """One market an hour, each open for about ``hours_open``.

    ``rough`` forecasts are hedged, heavy-tailed, rounded to 5%, junk a tenth of the time and
    sometimes missing. ``siblings`` markets make an event and share one draw for their outcomes.
    ``longshots`` puts most prices between 2 and 12 cents.
    """
    if not (1 <= snapshots <= MOST_SNAPSHOTS and siblings >= 1):
        raise InputError(f"Give 1 to {MOST_SNAPSHOTS:,} snapshots, and 1 or more siblings.")
    rng = np.random.default_rng(seed)
    event = np.arange(snapshots) // siblings
    events = int(event[-1]) + 1

    def shared(own_share: float = 0.3) -> Array:
        common = rng.standard_normal(events)[event]
        own = rng.standard_normal(snapshots)
        return np.asarray(np.sqrt(1 - own_share) * common + np.sqrt(own_share) * own)

    category = rng.integers(len(edge), size=events)[event]
    level = -2.7 + 0.5 * shared() if longshots else 1.1 * shared()
    price = np.clip(expit(level), 0.02, 0.98).round(3)
    missed = np.array(list(edge.values()))[category] * shared()
    # Widened so that the price stays calibrated: what it misses averages out.
    stretch = np.sqrt(1 + 0.35 * np.array(list(edge.values()))[category] ** 2)
    truth = expit(stretch * logit(price) + missed)
    decided = pd.Timestamp("2026-01-01", tz="UTC") + pd.to_timedelta(event * siblings, unit="h")
    lifetime = pd.to_timedelta(
        (rng.uniform(0.5, 1.5, events) * hours_open * 60)[event].round(), unit="m"
    )
    names = f"sim{seed}-" + pd.Series(np.arange(snapshots)).astype("str")
    markets = pd.DataFrame(
        {
            "venue": "simulated",
            "market_id": names,
            "event_id": f"sim{seed}-event-" + pd.Series(event).astype("str"),
            "category": pd.Series(list(edge), dtype="str").take(category).array,
            "question": "Simulated market " + names,
            "decided_at": decided,
            "recorded_at": decided,
            "deadline": decided + lifetime,
            "resolved_at": decided + lifetime,
            "price": price,
            "bid": (price - spread / 2).round(4),
            "ask": (price + spread / 2).round(4),
            "fee_rate": fee_rate,
            "outcome": (ndtr(shared(0.0)) < truth).astype(int),
        }
    )
    forecasts = [
        markets.assign(
            forecaster=own.name,
            probability=_answers(
                logit(price) + own.insight * missed, own.noise, shared(), rough, rng
            ),
            cost_usd=own.cost_usd,
        )
        for own in forecasters
    ]
    return World(pd.concat(forecasts, ignore_index=True), pd.Series(truth, index=names))


def _answers(
    seen: Array, noise: float, draw: Array, rough: bool, rng: np.random.Generator
) -> Array:
    if not rough:
        return np.asarray(expit(seen + noise * draw).round(4))
    heavy = draw / np.sqrt(rng.chisquare(4, len(seen)) / 4) * 0.8
    answer = expit(0.85 * (seen + noise * heavy) + 0.1)
    fate = rng.random(len(seen))
    answer = np.where(fate < 0.1, rng.random(len(seen)), answer)
    return np.where(fate > 0.97, np.nan, (answer * 20).round() / 20)
