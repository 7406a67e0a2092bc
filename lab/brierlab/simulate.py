"""Simulated markets whose true chances are known."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, ndtri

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
_START = pd.Timestamp("2026-01-01", tz="UTC")
_LOG_ODDS_PER_PROBIT = 1.6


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
    """``table`` is in the table format; ``truth`` is each market's chance of YES, by id.

    In a `slow_world` it is by id and decision time, given all that has happened by then.
    """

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
    decided = _START + pd.to_timedelta(event * siblings, unit="h")
    lifetime = pd.to_timedelta(
        (rng.uniform(0.5, 1.5, events) * hours_open * 60)[event].round(), unit="m"
    )
    markets = _listed(f"sim{seed}", np.arange(snapshots), event, list(edge), category).assign(
        **_quoted(decided, decided + lifetime, price, spread, fee_rate),
        outcome=(ndtr(shared(0.0)) < truth).astype(int),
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
    names = markets["market_id"].rename(None)
    return World(pd.concat(forecasts, ignore_index=True), pd.Series(truth, index=names))


def slow_world(
    events: int = 600,
    *,
    seed: int = 0,
    edge: Mapping[str, float] = EDGE,
    forecasters: tuple[Forecaster, ...] = LADDER,
    learning_days: float = 4.0,
    news: float = 0.5,
    lasting_noise: float = 0.5,
    edge_prices: tuple[float, float] = (0.0, 1.0),
    edge_days: float = math.inf,
    days_open: tuple[float, float] = (3.0, 120.0),
    days_apart: float = 4.0,
    events_a_day: float = 8.0,
    siblings: int = 1,
    spread: float = 0.02,
    fee_rate: float = 0.04,
) -> World:
    """Markets that stay open for a log-uniform ``days_open``, with a snapshot every ``days_apart``.

    A market resolves YES if a sum of normal draws is positive, and its price is the exact chance of
    that given the draws made public, so it is a martingale. One draw is a secret, of size ``edge``,
    that forecasters see from the start. It leaks out over about ``learning_days``, or never if that
    is infinite. Of the rest, the share ``news`` comes out evenly, and the remainder at the end.

    There is a secret only where a market opens within ``edge_prices`` and for ``edge_days`` or
    less. ``lasting_noise`` is the share of a forecaster's error variance that stays with an event;
    the rest is fresh at each snapshot. ``siblings`` are thresholds on the same sum. Snapshots with
    no room for the spread are left out.
    """
    if not (0 < days_open[0] <= days_open[1] and min(days_apart, events_a_day, learning_days) > 0):
        raise InputError("Give days and events_a_day above 0, and days_open as (least, most).")
    if not (0 <= news < 1 and 0 <= lasting_noise <= 1):
        raise InputError("news and lasting_noise are shares: give 0 to 1, and news below 1.")
    most = math.ceil(days_open[1] / days_apart)
    if min(events, siblings) < 1 or events * siblings * most > MOST_SNAPSHOTS:
        raise InputError(
            f"Give 1 or more events and siblings, for at most {MOST_SNAPSHOTS:,} snapshots."
        )
    rng = np.random.default_rng(seed)
    category = rng.integers(len(edge), size=events)
    life = np.exp(rng.uniform(math.log(days_open[0]), math.log(days_open[1]), events))[:, None]
    opening = np.clip(expit(1.1 * rng.standard_normal((events, siblings))), 0.03, 0.97)
    has_secret = (edge_prices[0] <= opening[:, :1]) & (opening[:, :1] <= edge_prices[1])
    size = np.array(list(edge.values()))[category, None] * (has_secret & (life <= edge_days))
    secret_share = size**2 / (size**2 + _LOG_ODDS_PER_PROBIT**2)

    def revealed(variance: Array, so_far: Array) -> tuple[Array, Array]:
        """By event and snapshot: the part of a draw that is out. By event: all of it."""
        steps = np.diff(np.broadcast_to(so_far, (events, most)), prepend=0.0, append=1.0)
        path = (np.sqrt(variance * steps) * rng.standard_normal(steps.shape)).cumsum(axis=1)
        return path[:, :-1], path[:, -1:]

    age = np.arange(most) * days_apart
    leaked, told = -np.expm1(-age / learning_days), news * np.minimum(age / life, 1.0)
    leak, secret = revealed(secret_share, leaked)
    public, rest = revealed(1.0 - secret_share, told)
    untold = (1.0 - secret_share) * (1.0 - told)
    # From here, by event, sibling and snapshot.
    level = ndtri(opening)[..., None]
    unknown = untold + secret_share * (1.0 - leaked)
    prices = ndtr((level + (public + leak)[:, None]) / np.sqrt(unknown)[:, None])
    chances = ndtr((level + (public + secret)[:, None]) / np.sqrt(untold)[:, None])
    # The last hour is left out, as too late for an order.
    listed = ((age == 0) | (age < life - 1 / 24))[:, None] & (
        abs(prices - 0.5) < 0.499 - spread / 2
    )
    event, sibling, _ = at = np.nonzero(listed)
    price, truth = prices[at].round(4), chances[at]

    opened = _START + pd.to_timedelta((event * 24 / events_a_day).round(), unit="h")
    decided = opened + pd.to_timedelta((age[at[2]] * 1440).round(), unit="m")
    closed = opened + pd.to_timedelta((life[event, 0] * 1440).round(), unit="m")
    market = event * siblings + sibling
    markets = _listed(f"slow{seed}", market, event, list(edge), category[event]).assign(
        **_quoted(decided, closed, price, spread, fee_rate),
        outcome=(level[event, sibling, 0] + (secret + rest)[event, 0] > 0).astype(int),
    )
    missed, forecasts = logit(np.clip(truth, 1e-4, 1 - 1e-4)) - logit(price), []
    for own in forecasters:
        error = math.sqrt(lasting_noise) * rng.standard_normal(events)[event]
        error += math.sqrt(1.0 - lasting_noise) * rng.standard_normal(len(event))
        answer = _answers(logit(price) + own.insight * missed, own.noise, error, False, rng)
        forecasts.append(
            markets.assign(forecaster=own.name, probability=answer, cost_usd=own.cost_usd)
        )
    index = pd.MultiIndex.from_frame(markets[["market_id", "decided_at"]])
    return World(pd.concat(forecasts, ignore_index=True), pd.Series(truth, index=index))


def _listed(
    prefix: str, market: Array, event: Array, categories: list[str], category: Array
) -> pd.DataFrame:
    names = f"{prefix}-" + pd.Series(market).astype("str")
    return pd.DataFrame(
        {
            "venue": "simulated",
            "market_id": names,
            "event_id": f"{prefix}-event-" + pd.Series(event).astype("str"),
            "category": pd.Series(categories, dtype="str").take(category).array,
            "question": "Simulated market " + names,
        }
    )


def _quoted(
    decided: pd.DatetimeIndex, closed: pd.DatetimeIndex, price: Array, spread: float,
    fee_rate: float,
) -> dict[str, Any]:  # fmt: skip
    return {
        "decided_at": decided,
        "recorded_at": decided,
        "deadline": closed,
        "resolved_at": closed,
        "price": price,
        "bid": (price - spread / 2).round(4),
        "ask": (price + spread / 2).round(4),
        "fee_rate": fee_rate,
    }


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
