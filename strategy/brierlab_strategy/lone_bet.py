"""The bet that a probability would lead to with cash and positions to spare.

Two forecasts can then be compared in dollars, whatever else their accounts happened to hold.
"""

from typing import NamedTuple

from brierlab_strategy import decide
from brierlab_strategy.genome import Genes
from brierlab_strategy.limits import Limits
from brierlab_strategy.records import Snapshot


class LoneBet(NamedTuple):
    """It nets ``if_no_usd`` + ``yes_shares`` × payout after its fee. NO is negative shares."""

    stake_usd: float = 0.0
    yes_shares: float = 0.0
    if_no_usd: float = 0.0


def lone_bet(
    genes: Genes,
    snapshot: Snapshot,
    probability: float,
    limits: Limits,
    event_staked_usd: float = 0.0,
) -> LoneBet:
    account = decide.Exposure(limits.bankroll_usd, event_staked_usd=event_staked_usd)
    bet = decide.size(genes, decide.offer(genes, snapshot, probability, limits), account, limits)
    cost_usd = bet.stake_usd + bet.fee_usd
    if bet.side == "no":
        return LoneBet(bet.stake_usd, -bet.shares, bet.shares - cost_usd)
    return LoneBet(bet.stake_usd, bet.shares, -cost_usd)
