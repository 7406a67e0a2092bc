"""What it takes for one genome to have improved on another, in a verdict or in walk-forward."""

from collections.abc import Sequence

import numpy as np

from brierlab.replay.engine import Ledger
from brierlab.replay.gambles import gamble
from brierlab.stats.intervals import event_mean
from brierlab.stats.luck import luck_p_value, pooled
from brierlab.stats.power import ERROR_BUDGET

COST_CUT = 0.25
# The new ledger and the old one, on each of some frames that share no event.
Pairs = Sequence[tuple[Ledger, Ledger]]


def improved_by(pairs: Pairs, ahead: bool) -> str | None:
    """One of "net", "cost" or None. ``ahead`` says that the gain in net is beyond luck."""
    _, brier_held = brier_change(pairs)
    if not brier_held:
        return None
    if ahead:
        return "net"
    spent = sum(new.forecasts.research_usd.sum() for new, _ in pairs)
    before = sum(old.forecasts.research_usd.sum() for _, old in pairs)
    if not 0 < (1 - COST_CUT) * before >= spent:
        return None
    behind = pooled([gamble(old, new) for new, old in pairs])
    return "cost" if luck_p_value(behind, ERROR_BUDGET) > ERROR_BUDGET else None


def brier_change(pairs: Pairs) -> tuple[float, bool]:
    """The new Brier less the old, and whether it held: it is not two standard errors worse."""
    change = event_mean(
        np.concatenate([new.brier - old.brier for new, old in pairs]),
        np.concatenate([new.frame.event for new, _ in pairs]),
    )
    return change.mean, not change.above_zero(2.0)
