"""Scorecards: what a ledger came to, overall and by category."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from brierlab.core.arrays import Array
from brierlab.core.display import Result, counted, dollars, interval_text, usd
from brierlab.replay.engine import Ledger
from brierlab.replay.gambles import gamble
from brierlab.stats.accuracy import calibration_error, is_binary, log_loss, squared_error
from brierlab.stats.equity import drawdown
from brierlab.stats.intervals import event_mean, known_mean
from brierlab.stats.power import luck_deviation
from brierlab_strategy.rule import BOUNDS, FAILED

OVERALL = "(all)"


class Scorecard(Result):
    """Intervals are 95%, by event. A negative ``brier_delta`` beats the market.

    The net's interval is the luck test's, so it clears zero just when p is 2.5% or less.
    """

    snapshots: int
    events: int
    fractional: int  # paid out, but left out of Brier
    brier: float
    market_brier: float
    brier_delta: float
    brier_delta_low: float
    brier_delta_high: float
    log_loss: float
    market_log_loss: float
    calibration_error: float
    luck_z: float  # winnings beyond what the mids imply, in standard deviations
    bets: int
    participation: float  # the share of snapshots it wanted to bet on, before limits
    capped_share: float  # the share of bets sized by a limit, not by Kelly
    staked_usd: float
    pnl_usd: float  # before fees and research
    fees_usd: float
    research_usd: float
    net_usd: float
    net_low_usd: float
    net_high_usd: float
    max_drawdown_usd: float
    rollouts: int
    failed_rollouts: int
    unpriced_rollouts: int
    skipped_rollouts: int
    sales: int = 0  # runs stored before positions could close have none

    @property
    def size_text(self) -> str:
        return f"{counted(self.snapshots, 'snapshot')} in {counted(self.events, 'event')}"

    @property
    def break_even_usd(self) -> float | None:
        """What each rollout of unknown cost could have cost before the net was gone."""
        if not self.unpriced_rollouts:
            return None
        return max(self.net_usd, 0.0) / self.unpriced_rollouts

    def findings(self) -> list[str]:
        delta = interval_text(self.brier_delta_low, self.brier_delta_high)
        net = interval_text(self.net_low_usd, self.net_high_usd, usd)
        sales = f" and {counted(self.sales, 'early sale')}" if self.sales else ""
        lines = [
            f"Brier {self.brier:.4f} against the market's {self.market_brier:.4f}: "
            f"{self.brier_delta:+.4f}{delta}; below zero beats the market.",
            f"Net {usd(self.net_usd, True)}{net} from "
            f"{counted(self.bets, 'bet')}{sales}, after {usd(self.fees_usd)} of fees and "
            f"{usd(self.research_usd)} of research. Worst drawdown {usd(self.max_drawdown_usd)}; "
            f"luck z-score {self.luck_z:+.1f}; {self.capped_share:.0%} of bets were capped.",
        ]
        return lines + self.unpriced_sentences()

    def unpriced_sentences(self) -> list[str]:
        if self.break_even_usd is None:
            return []
        return [
            f"That is before research costs, which are unknown for "
            f"{counted(self.unpriced_rollouts, 'rollout')}; "
            + (
                f"it breaks even at {usd(self.break_even_usd)} each."
                if self.break_even_usd
                else "its break-even cost is $0, as there is no profit to pay them from."
            )
        ]

    def sentences(self) -> list[str]:
        return [f"{self.size_text}.", *self.findings()]


def scorecard(ledger: Ledger, at: Array | slice = slice(None)) -> Scorecard:
    """Score a ledger, or the snapshots of it picked by ``at``."""
    frame, forecasts = ledger.frame, ledger.forecasts
    event, price, payout = frame.event[at], frame.price[at], frame.payout[at]
    probability, delta = forecasts.probability[at], event_mean(ledger.brier_delta[at], event)
    delta_low, delta_high = delta.interval()
    net, fees, research = ledger.bet_net_usd[at], ledger.fee_usd[at], forecasts.research_usd[at]
    net_low, net_high = gamble(ledger, at).interval()
    bet, used, replies = ledger.stake_usd[at] > 0, ledger.used[at], frame.replies[at]
    yes_shares, capped = ledger.yes_shares[at], ledger.bound[at][bet] != BOUNDS.index("kelly")
    deviation = luck_deviation(np.abs(ledger.bets.yes_shares[at]), price, event)
    equity = np.cumsum(net[np.argsort(frame.settles_at[at], kind="stable")])
    return Scorecard(
        snapshots=len(event),
        events=int(np.count_nonzero(np.bincount(event))),
        fractional=int((~is_binary(payout)).sum()),
        brier=known_mean(ledger.brier[at]),
        market_brier=known_mean(squared_error(price, payout)),
        brier_delta=delta.mean,
        brier_delta_low=delta_low,
        brier_delta_high=delta_high,
        log_loss=known_mean(log_loss(probability, payout)),
        market_log_loss=known_mean(log_loss(price, payout)),
        calibration_error=calibration_error(probability, payout),
        luck_z=float((yes_shares * (payout - price)).sum()) / deviation if deviation else 0.0,
        bets=int(bet.sum()),
        sales=int(np.count_nonzero(ledger.closed[at])),
        participation=known_mean(ledger.wanted[at]),
        capped_share=known_mean(capped) if bet.any() else 0.0,
        staked_usd=dollars(ledger.stake_usd[at].sum()),
        pnl_usd=dollars((net + fees + research).sum()),
        fees_usd=dollars(fees.sum()),
        research_usd=dollars(research.sum()),
        net_usd=dollars(net.sum()),
        net_low_usd=dollars(net_low),
        net_high_usd=dollars(net_high),
        max_drawdown_usd=dollars(drawdown(equity).max(initial=0.0)),
        rollouts=int(used.sum()),
        failed_rollouts=int((used & (replies["state"] == FAILED)).sum()),
        unpriced_rollouts=int(ledger.unpriced[at].sum()),
        skipped_rollouts=int(np.bitwise_count(forecasts.skipped[at]).sum()),
    )


def stored_scorecard(stored: Mapping[str, Any]) -> Scorecard:
    values: dict[str, Any] = {k: math.nan if v is None else v for k, v in stored.items()}
    return Scorecard(**values)


def by_category(ledger: Ledger) -> pd.DataFrame:
    """A scorecard for each category, as rows."""
    frame = ledger.frame
    cards = {
        frame.categories[code]: scorecard(ledger, np.flatnonzero(frame.category == code))
        for code in np.unique(frame.category)
    }
    return pd.DataFrame({"category": name, **asdict(card)} for name, card in cards.items())


def unpriced_notes(rollouts: int) -> list[str]:
    return ["Nets are before research costs wherever those are unknown."] if rollouts else []
