"""The keep gate: opt proposes a change, and held-out may veto it."""

import numpy as np

from brierlab.core.arrays import Array
from brierlab.core.display import usd
from brierlab.replay.engine import Ledger
from brierlab.stats.intervals import event_mean

# A finished genome must want to bet on this share of snapshots, before limits.
PARTICIPATION_FLOOR = 0.05


def veto(challenger: Ledger, incumbent: Ledger, changed: Array, tolerance: float) -> str | None:
    """Why held-out refuses a change to the snapshots marked ``changed``, or None if it does not.

    ``tolerance`` is in standard errors; 0 demands beating the incumbent.
    """
    event = challenger.frame.event
    # Net is taken over every snapshot, since a change also frees or takes the others' positions.
    shortfall = event_mean(incumbent.net_usd - challenger.net_usd, event)
    if shortfall.above_zero(tolerance):
        return (
            f"its held-out net is {usd(shortfall.mean)} a snapshot below the incumbent's "
            f"(standard error {usd(shortfall.error)})"
        )
    delta = event_mean(challenger.brier_delta[changed], event[changed])
    if delta.above_zero(tolerance):
        return (
            f"its held-out Brier is {delta.mean:.4f} above the price's "
            f"(standard error {delta.error:.4f})"
        )
    return None


def participates(ledger: Ledger) -> bool:
    return bool(np.count_nonzero(ledger.wanted) >= PARTICIPATION_FLOOR * len(ledger.frame))
