"""Filling in what a table leaves out: categories, spreads, fees, costs and provenance."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from brierlab.core.display import counted
from brierlab.importers.costs import token_costs
from brierlab.packs.provenance import cutoff_warnings, declared_provenance
from brierlab.packs.store import SNAPSHOT_COLUMNS, conform
from brierlab.packs.taxonomy import load_taxonomy, plain_label
from brierlab.venues.registry import scheduled_rate
from brierlab.workspace import Workspace

DEFAULT_SPREAD = 0.02


def complete_snapshots(
    workspace: Workspace, given: pd.DataFrame, spread: float
) -> tuple[pd.DataFrame, list[str]]:
    """Every snapshot column, and a sentence for each assumption that was made."""
    given = given.rename(columns={"category": "raw_category"})
    rows = conform(given, {**SNAPSHOT_COLUMNS, "slug": "str"})
    taxonomy = load_taxonomy(workspace)
    codes, labels = rows["raw_category"].factorize()
    rows["category"] = pd.array([taxonomy.category(text) for text in labels], "str").take(codes)
    rows["yes_label"] = rows["yes_label"].replace("", "Yes")
    rows["no_label"] = rows["no_label"].replace("", "No")

    unquoted = rows["quote_assumed"] = rows["bid"].isna() & rows["ask"].isna()
    for side, shift in (("bid", -spread / 2), ("ask", spread / 2)):
        rows[side] = rows[side].mask(unquoted, (rows["price"] + shift).round(12).clip(0, 1))

    unpriced = rows["fee_assumed"] = rows["fee_rate"].isna()
    days = rows.loc[unpriced, ["venue", "category"]]
    days["day"] = rows["decided_at"][unpriced].dt.floor("D")
    rates = [
        scheduled_rate(venue, category, day.to_pydatetime())
        for venue, category, day in days.drop_duplicates().itertuples(index=False)
    ]
    which = days.groupby(list(days.columns), sort=False).ngroup()
    rows.loc[unpriced, "fee_rate"] = np.array(rates, float)[which]

    notes = []
    if unquoted.any():
        notes.append(
            f"A spread of {spread * 100:g}¢ is assumed for {counted(unquoted.sum(), 'snapshot')} "
            "without bid and ask."
        )
    if unpriced.any():
        notes.append(
            f"The fee of {counted(unpriced.sum(), 'snapshot')} is assumed from the venue's "
            "schedule, or 0.05 where there is none."
        )
    notes += _lookalikes(rows["venue"], "venues") + _lookalikes(rows["category"], "categories")
    return rows, notes + _oddities(rows)


def _oddities(rows: pd.DataFrame) -> list[str]:
    """What is allowed, but changes the results in a way that the user may not expect."""
    counts = {
        "The price of {} lies outside the bid and ask. It is scored as given.": (
            (rows["price"] < rows["bid"]) | (rows["price"] > rows["ask"])
        ),
        "Scored but not traded: {} decided at or after the deadline or the start.": (
            (rows["decided_at"] >= rows["deadline"]) | (rows["decided_at"] >= rows["starts_at"])
        ),
        "Early resolvers cannot be told among {} without a deadline. If the table holds only "
        "markets that have settled, those can look like an edge.": (
            rows["resolved_at"].notna() & rows["deadline"].isna()
        ),
    }
    return [text.format(counted(n.sum(), "snapshot")) for text, n in counts.items() if n.any()]


def complete_forecasts(
    workspace: Workspace, forecasts: pd.DataFrame, snapshots: pd.DataFrame
) -> tuple[pd.DataFrame, list[str]]:
    """Add provenance and missing costs, with a sentence for what the user should know."""
    costs = forecasts["cost_usd"]
    usage = forecasts[["model", "input_tokens", "output_tokens"]]
    priceable = costs.isna() & (usage["model"] != "") & usage.notna().all(axis=1)
    if priceable.any():
        decided = (
            snapshots["decided_at"].take(forecasts["row"].to_numpy()).set_axis(forecasts.index)
        )
        day = forecasts["recorded_at"].fillna(decided).dt.floor("D")
        costs = costs.fillna(token_costs(usage.assign(day=day)[priceable]))
    provenance = declared_provenance(workspace, forecasts, snapshots)
    counts: dict[str, Any] = {
        "The cost of {} is priced from tokens, at that day's list price.": (
            priceable & costs.notna()
        ).sum(),
        "The cost of {} is unknown, so their results are before research costs.": (
            costs.isna().sum()
        ),
        "Unverified, so unable to prove an edge: {} not recorded by decided_at.": (
            (provenance == "unverified").sum()
        ),
        "Contaminated, so unused in the splits: {} made when the answer could be known.": (
            (provenance == "contaminated").sum()
        ),
    }
    notes = [text.format(counted(count, "forecast")) for text, count in counts.items() if count]
    notes += _lookalikes(forecasts["forecaster"], "forecasters")
    forecasts = forecasts.assign(cost_usd=costs, provenance=provenance)
    return forecasts, notes + cutoff_warnings(workspace, forecasts, snapshots["decided_at"])


def _lookalikes(column: pd.Series[str], what: str) -> list[str]:
    spellings = defaultdict(list)
    for name in sorted(column.unique()):
        spellings[plain_label(name).strip(".")].append(name)
    return [
        f"Warning: {' and '.join(map(ascii, names))} are kept as different {what}. If they "
        "are one, spell them alike."
        for names in spellings.values()
        if len(names) > 1
    ]
