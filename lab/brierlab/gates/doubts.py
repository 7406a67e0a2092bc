"""Whether a profit says more about the prices than about an edge, and whether it has lasted."""

import math
from dataclasses import dataclass, replace

import numpy as np

from brierlab.core.arrays import Array
from brierlab.core.display import dollars, usd
from brierlab.replay.engine import Ledger, forecast
from brierlab.replay.gambles import gamble
from brierlab.replay.settled import Settled
from brierlab.stats.information import Lean, log_odds, recalibrated
from brierlab.stats.intervals import event_mean
from brierlab.stats.prices import at_piles, bounce, piles, price_calibration
from brierlab_strategy.limits import Limits

# A part of the book is weak below this many deviations.
WEAK = 1.0
# The last third has faded if it is weak, and earned less than this share of the earlier rate.
FADED_SHARE = 1 / 4
# In cents: one price with its neighbours.
LEVEL_WIDTH = 3
# The middles of wide books crowd into some such band, in cents, and forecasts stray further from
# them than from real prices. In log-odds, real prices are strayed from about alike everywhere.
BANDS = [(middle - half, middle + half) for half in (15, 25) for middle in range(30, 71, 5)]
STRAYS_FURTHER, FEWEST_IN_BAND = 1.45, 50
# In deviations: what the other prices must then show by themselves.
STANDS_ALONE = 2.0
# In deviations: what must be left of the profit once the price's own bias is taken out.
BEYOND_THE_PRICE = 1.3
# In log-odds from even: two ranges of price, and how much bolder forecasts may be in the first.
MIDDLING, OUTER, BOLDER = (0.3, 1.1), (1.4, 2.6), 0.08
MOST_FILLERS = 0.5
# In standard errors, and events: what it takes to show that prices bounce.
BOUNCES, FEWEST_BOUNCING = 2.5, 30


@dataclass(frozen=True)
class BestLevel:
    """The prices at which the book made most, and what it made at all the others."""

    low: float
    high: float
    rest_usd: float

    @property
    def text(self) -> str:
        return f"{100 * self.low:.0f}¢ to {100 * self.high:.0f}¢"


def has_faded(book: Ledger) -> bool:
    late = book.frame.decided_at >= book.frame.decided_at[2 * len(book.frame) // 3]
    last, rest = gamble(book, late), gamble(book, ~late)
    if late.all() or last.z >= WEAK or rest.net_usd <= 0:
        return False
    # With no bets to speak of, the search has itself given up.
    return (
        last.net_usd * rest.deviation_usd**2 <= FADED_SHARE * rest.net_usd * last.deviation_usd**2
    )


def bad_prices(settled: Settled) -> list[str]:
    """Why prices that came without a book cannot be believed, whatever was bet on them."""
    frame, assumed, reasons = settled.frame, ~settled.quoted, []
    if settled.filler_share > MOST_FILLERS:
        reasons.append(
            f"{settled.filler_share:.0%} of the source's prices were fillers, so the rest may be "
            "the middles of wide books too"
        )
    found = price_calibration(
        frame.price[assumed], frame.payout[assumed], settled.independent[assumed]
    )
    if found.bad:
        reasons.append(
            f"the prices came without bid and ask, and are too far off to be real quotes: "
            f"{found.worst_text()}"
        )
    elif _squeezed(settled):
        reasons.append(
            "the prices came without bid and ask, and the middling ones look pulled towards 50¢, "
            "as the middles of wide books are: forecasts are bolder than those, but not than "
            "the rest"
        )
    if spread := _hidden_spread(settled):
        reasons.append(
            "the prices came without bid and ask, and bounce from one snapshot to the next as "
            f"trades would across a spread of about {100 * spread:.0f}¢, which is more than was "
            "assumed"
        )
    return reasons


def _hidden_spread(settled: Settled) -> float | None:
    """Buying at each low and selling at each high would pay, were there such prices to be had."""
    frame = settled.frame.take(~settled.quoted)
    found = bounce(frame.price, frame.market, frame.event)
    if found.events < FEWEST_BOUNCING:
        return None
    allowed = np.nanmean(np.square(frame.markets["ask"] - frame.markets["bid"])) / 4
    return 2 * math.sqrt(found.mean) if found.mean > allowed + BOUNCES * found.error else None


def _squeezed(settled: Settled) -> bool:
    """A forecaster that is overconfident at every price does not count. No outcome is read."""
    frame, at = settled.frame, np.flatnonzero(~settled.quoted & settled.answered.any(axis=1))
    answers = np.where(settled.answered[at], frame.replies["probability"][at], np.nan)
    level, event = log_odds(frame.price[at]), frame.event[at]
    outward = (np.nanmean(log_odds(answers), axis=1) - level).clip(-2, 2) * np.sign(level)
    tilts = []
    for low, high in (MIDDLING, OUTER):
        inside = (np.abs(level) >= low) & (np.abs(level) < high)
        if inside.sum() < FEWEST_IN_BAND:
            return False
        tilts.append(event_mean(outward[inside] / np.abs(level[inside]).mean(), event[inside]))
    middling, outer = tilts
    surely = middling.mean - outer.mean > 3 * math.hypot(middling.error, outer.error)
    return (
        surely
        and middling.above_zero(3)
        and min(middling.mean, middling.mean - outer.mean) > BOLDER
    )


def best_level(book: Ledger) -> tuple[BestLevel, Array]:
    """Also returns which snapshots are priced there."""
    cents, half = np.rint(100 * book.frame.price).astype(int), LEVEL_WIDTH // 2
    nets = np.convolve(np.bincount(cents, book.bet_net_usd, 101), np.ones(LEVEL_WIDTH), "same")
    middle = min(max(int(nets.round(6).argmax()), half), 100 - half)
    inside = np.abs(cents - middle) <= half
    rest_usd = dollars(book.bet_net_usd[~inside].sum())
    return BestLevel((middle - half) / 100, (middle + half) / 100, rest_usd), inside


def doubtful_profit(book: Ledger, quoted: Array, lean: Lean | None) -> list[str]:
    """For a book that is beyond luck. ``quoted`` marks its snapshots that came with bid and ask."""
    frame, whole = book.frame, gamble(book)
    level, inside = best_level(book)
    # Some kinds of market always trade near one price, which only a real book can show.
    if not (inside.mean() > 0.9 and quoted.all()):
        found = piles(frame.price, frame.event)
        rest = gamble(book, ~(inside | at_piles(frame.price, found)))
        if rest.z < WEAK and rest.net_usd < FADED_SHARE * whole.net_usd:
            heaps = f", or piled at {', '.join(f'{own:.3f}' for own in found[:5])}" * bool(found)
            return [
                f"the profit rests on markets priced {level.text}{heaps}, as it would if those "
                f"prices were fillers; at all others it is {usd(rest.net_usd, True)}"
            ]
    if quoted.all():
        return []
    for low, high in _strayed_from(lean) if lean else ():
        rest = gamble(book, quoted | (100 * frame.price < low) | (100 * frame.price > high))
        if rest.z < STANDS_ALONE:
            return [
                f"the prices came without bid and ask, and those from {low}¢ to {high}¢ look like "
                "the middles of wide books: the forecasts stray much further from them than from "
                f"the others, where the net is only {usd(rest.net_usd, True)}"
            ]
    if replace(whole, cost_usd=whole.cost_usd + _price_only_usd(book)).z < BEYOND_THE_PRICE:
        return [
            "the prices came without bid and ask, and the profit is from a bias in the prices "
            "themselves, which a spread that was not recorded would explain"
        ]
    return []


def _strayed_from(lean: Lean) -> list[tuple[int, int]]:
    """The suspect bands, the most suspect first. No outcome is read."""
    weight, ratios = lean.row_weight * lean.price * (1.0 - lean.price), {}
    for low, high in BANDS:
        inside = (100 * lean.price >= low) & (100 * lean.price <= high)
        if min(inside.sum(), (~inside).sum()) >= FEWEST_IN_BAND:
            within, outside = (
                np.average(lean.values[at] ** 2, weights=weight[at]) for at in (inside, ~inside)
            )
            ratios[low, high] = within / (outside + 1e-12)
    return sorted(
        (band for band in ratios if ratios[band] >= STRAYS_FURTHER), key=lambda band: -ratios[band]
    )


def _price_only_usd(book: Ledger) -> float:
    """What the bets gain from the price alone: by the outcomes, or in the genes' own view."""
    frame = book.frame
    free = [genes.model_copy(update={"ladder": ()}) for genes in book.genes]
    views = (
        recalibrated(frame.price, frame.payout, frame.event),
        forecast(frame, free, Limits().caps()).probability,
    )
    if not book.used.any():
        return math.inf
    return max(0.0, *(float(book.yes_shares @ (view - frame.price)) for view in views))


def break_even_spread(book: Ledger, quoted: Array) -> float | None:
    """The spread at which the same bets net nothing, were it so wherever one is assumed."""
    shares = book.shares[~quoted]
    if not shares.any() or book.net_usd.sum() <= 0:
        return None
    assumed = 2 * np.abs(book.yes_price - book.frame.price)[~quoted]
    return float((np.nansum(assumed * shares) + 2 * book.net_usd.sum()) / shares.sum())
