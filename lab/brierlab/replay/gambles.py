"""A ledger's bets, as the luck test takes them."""

from dataclasses import replace

import numpy as np

from brierlab.core.arrays import Array
from brierlab.replay.engine import Ledger
from brierlab.stats.luck import Gamble, merged_siblings


def gamble(ledger: Ledger, instead_of: Ledger | None = None) -> Gamble:
    """A ledger's bets; or, on the same frame, what it holds and pays beyond another ledger."""
    frame = ledger.frame
    yes_shares, net = ledger.yes_shares, float(ledger.net_usd.sum())
    yes_chance = np.where(ledger.side > 0, ledger.ask, 1.0 - ledger.ask)
    if instead_of is not None:
        yes_shares = yes_shares - instead_of.yes_shares
        net -= float(instead_of.net_usd.sum())
        yes_chance = frame.price
    held = np.flatnonzero(yes_shares)
    held = held[np.argsort(frame.event[held], kind="stable")]
    shares, is_yes = np.abs(yes_shares[held]), yes_shares[held] > 0
    chance = np.clip(np.where(is_yes, yes_chance[held], 1.0 - yes_chance[held]), 1e-4, 1 - 1e-4)
    won = np.where(is_yes, frame.payout[held], 1.0 - frame.payout[held])
    return Gamble(shares, chance, won, frame.event[held], float((shares * won).sum()) - net)


def independent_events(ledger: Ledger) -> Array:
    """The frame's events, merged where unnamed siblings show that they share their luck."""
    frame = ledger.frame
    surprise = frame.payout - ledger.forecasts.probability
    return merged_siblings(frame.event, frame.settles_at, frame.category, surprise)


def regrouped(ledger: Ledger, event: Array) -> Ledger:
    """The same bets, to be tested as those events."""
    return replace(ledger, frame=replace(ledger.frame, event=event))
