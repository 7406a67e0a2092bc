"""Pricing imported tokens on the day they were used, so that a later import hashes the same."""

from contextlib import suppress

import numpy as np
import pandas as pd

# Token prices are linear between tiers, and every tier begins at a multiple of this many tokens.
_TIER_STEP = 8_000
_MILLION = 1_000_000
_PEAK_HOUR = pd.Timedelta(hours=8)  # some providers discount their nights


def token_costs(usage: pd.DataFrame) -> pd.Series[float]:
    """From ``model``, ``day`` and the token counts; NaN for a model without a list price."""
    steps = np.ceil(usage["input_tokens"] / _TIER_STEP).clip(lower=1)
    tiers = usage[["model", "day"]].assign(tokens=steps.astype("int64") * _TIER_STEP)
    distinct = tiers.drop_duplicates(ignore_index=True)
    rates = np.full((len(distinct), 2), np.nan)
    for model, rows in distinct.groupby("model"):
        with suppress(LookupError):
            rates[rows.index] = _rates(str(model), rows)
    rate = rates[tiers.groupby(list(tiers.columns), sort=False).ngroup()]
    costs = usage["input_tokens"] * rate[:, 0] + usage["output_tokens"] * rate[:, 1]
    return pd.Series(costs).round(12)


def _rates(name: str, rows: pd.DataFrame) -> list[tuple[float, float]]:
    """Dollars for an input and an output token, worked out once for each price list and tier."""
    from genai_prices import Usage, calc_price

    model = calc_price(Usage(), name.rpartition("/")[2]).model
    lists = {day: model.get_prices(day + _PEAK_HOUR) for day in rows["day"].unique()}
    rates, keys = {}, []
    for day, tokens in zip(rows["day"], rows["tokens"], strict=True):
        keys.append(key := (id(lists[day]), tokens))
        if key not in rates:
            price = lists[day].calc_price(Usage(input_tokens=tokens, output_tokens=_MILLION))
            read, written = float(price["input_price"]), float(price["output_price"])
            rates[key] = read / tokens, written / _MILLION
    return [rates[key] for key in keys]
