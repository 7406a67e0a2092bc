"""Outcomes and flags as venues and people write them."""

from typing import Any

import numpy as np
import pandas as pd

from brierlab.importers.numbers import BLANKS, spelled_numbers
from brierlab.importers.sheet import Sheet, per_distinct

VOID = -1.0  # an outcome that is neither a payout nor pending

_FLAGS = {
    **dict.fromkeys(["yes", "y", "true", "t", "1", "1.0"], 1.0),
    **dict.fromkeys(["no", "n", "false", "f", "0", "0.0"], 0.0),
    **dict.fromkeys(BLANKS, np.nan),
}
_OUTCOMES = {
    **_FLAGS,
    **dict.fromkeys(["50-50", "50/50"], 0.5),
    **dict.fromkeys(["void", "voided", "cancel", "cancelled", "canceled", "annulled"], VOID),
    **dict.fromkeys(["ambiguous", "invalid", "refund", "refunded", "push"], VOID),
    **dict.fromkeys(["pending", "open", "unresolved", "active", "proposed", "disputed"], np.nan),
}
# Manifold's and Kalshi's words for a payout between 0 and 1, whose size is in another field.
_FRACTIONS = ("mkt", "prob", "scalar")


def read_outcomes(sheet: Sheet, venues: pd.Categorical[Any]) -> pd.Series[float]:
    """YES's payout, VOID, or NaN while pending."""
    column = sheet.rows["outcome"]
    spellings = column.cat.categories.astype("str")

    def says(*words: str) -> pd.Series[bool]:
        return column.isin(spellings[spellings.str.lower().isin(words)])

    outcomes = per_distinct(column, _payouts)
    sheet.refuse(
        says(*_FRACTIONS), "outcome", "{} does not say how much YES paid. Give the fraction, such "
        "as 0.37: Manifold's resolutionProbability, or Kalshi's settlement_value_dollars.",
    )  # fmt: skip
    sheet.refuse(
        np.isinf(outcomes), "outcome", "{} is not an outcome. Use 1 or 0, yes or no, a fraction "
        "such as 0.5, void, or leave it empty while pending.",
    )  # fmt: skip
    # Manifold shows a cancelled market as N/A. Anywhere else that is an empty cell.
    return outcomes.mask(says("n/a") & (venues == "manifold"), VOID)


def read_flags(sheet: Sheet, name: str) -> pd.Series[float]:
    flags = per_distinct(sheet.rows[name], lambda text: _words(text, _FLAGS, np.inf))
    sheet.refuse(np.isinf(flags), name, "{} is neither true nor false. Use either.")
    return flags


def _payouts(text: pd.Series[str]) -> pd.Series[float]:
    payouts = spelled_numbers(text, "share", decimal_comma=False)
    return _words(text, _OUTCOMES, payouts.where(payouts.between(0, 1), np.inf))


def _words(text: pd.Series[str], meanings: dict[str, float], other: Any) -> pd.Series[float]:
    lowered = text.str.lower()
    return lowered.map(meanings).astype("float64").where(lowered.isin(meanings), other)
