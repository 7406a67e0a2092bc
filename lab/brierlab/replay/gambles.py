"""A ledger's bets, as the luck test takes them.

A bet that was sold is credited with its sale, and tested as if it had run the risk of being held.
A fair price that is stopped early can only vary less than its payout, so that never flatters it.
"""

from dataclasses import replace

from brierlab.core.arrays import Array
from brierlab.replay.engine import Ledger
from brierlab.stats.luck import Gamble
from brierlab.stats.positions import netted


def gamble(ledger: Ledger, at: Array | slice = slice(None)) -> Gamble:
    """A ledger's bets, or those on the snapshots picked by ``at``."""
    (shares, ended_at), net_usd = ledger.bets, float(ledger.bet_net_usd[at].sum())
    return Gamble.bought(
        shares[at], ledger.yes_price[at], ended_at[at], ledger.frame.event[at], net_usd
    )


def gamble_beyond(ledger: Ledger, other: Ledger) -> Gamble:
    """What a ledger holds and pays beyond another on the same snapshots."""
    if not other.stake_usd.any() and not other.net_usd.any():
        return gamble(ledger)
    frame, net_usd = ledger.frame, float(ledger.net_usd.sum() - other.net_usd.sum())
    orders = ledger.yes_shares - other.yes_shares
    shares, ended_at = netted(orders, frame.price, frame.payout, frame.position)
    return Gamble.bought(shares, frame.price, ended_at, frame.event, net_usd)


def regrouped(ledger: Ledger, event: Array) -> Ledger:
    """The same bets, to be tested as those events."""
    return replace(ledger, frame=replace(ledger.frame, event=event))
