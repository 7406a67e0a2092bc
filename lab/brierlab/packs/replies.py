"""One forecaster's answers to every snapshot of a pack, as an array that the kernel reads."""

from typing import get_args

import numpy as np

from brierlab.core.arrays import Array
from brierlab_strategy.records import Provenance
from brierlab_strategy.rule import ANSWERED, FAILED

# The fields of `rule.Reply`, then whether the cost is known and the answer's weakest provenance.
REPLY = np.dtype(
    [
        ("probability", "f8"),
        ("cost_usd", "f8"),
        ("state", "i1"),
        ("closer_look", "?"),
        ("cost_known", "?"),
        ("provenance", "i1"),
    ]
)
PROVENANCES: tuple[Provenance, ...] = get_args(Provenance)
PROSPECTIVE, SEALED, UNVERIFIED, CONTAMINATED = range(len(PROVENANCES))

type Replies = Array


def no_replies(count: int, state: int) -> Replies:
    """``count`` empty replies, all NEVER_ASKED or all NOT_YET."""
    replies = np.zeros(count, REPLY)
    replies["probability"] = np.nan
    replies["state"] = state
    return replies


def mean_cost(replies: Replies) -> float:
    asked = np.isin(replies["state"], (ANSWERED, FAILED))
    return float(f"{replies['cost_usd'][asked].mean():.4g}") if asked.any() else 0.0
