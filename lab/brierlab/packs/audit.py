"""What a pack holds, what it assumes and what it could detect. No outcome is shown."""

import math
from typing import Any

import pandas as pd

from brierlab.core.display import Result
from brierlab.packs.pack import Pack, PackLike, load_pack
from brierlab.packs.provenance import cutoff_warnings
from brierlab.packs.replies import PROVENANCES
from brierlab.stats.power import POWER, errors_needed, luck_deviation
from brierlab.workspace import WorkspaceLike, open_workspace

_SHOWN_CATEGORIES = 15


class Audit(Result):
    """``detectable_edge`` is in dollars a share, after all costs; NaN with nothing in transfer."""

    pack: Pack
    categories: dict[str, int]
    inferred_events: int
    inferred_snapshots: int
    assumed_spreads: int
    assumed_fees: int
    forecasters: pd.DataFrame
    detectable_edge: float
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        found = {k: v for k, v in vars(self).items() if k not in ("pack", "forecasters")}
        return {
            **self.pack.to_dict(),
            **found,
            "unknown_costs": int(self.forecasters["unknown_costs"].sum()),
            "provenance": {name: int(self.forecasters[name].sum()) for name in PROVENANCES},
            "by_forecaster": self.forecasters.to_dict("records"),
        }

    def sentences(self) -> list[str]:
        splits = self.pack.manifest["splits"]
        sizes = ", ".join(f"{n} {s['snapshots']:,} ({s['events']:,})" for n, s in splits.items())
        shown = [f"{name} {count:,}" for name, count in self.categories.items()]
        if len(shown) > _SHOWN_CATEGORIES:
            shown[_SHOWN_CATEGORIES:] = [f"and {len(shown) - _SHOWN_CATEGORIES} more"]
        return [
            f"{self.pack.headline()} Its rows match its hash.",
            self._power(),
            *self.warnings,
            f"Snapshots (events) split by {self.pack.split_method}: {sizes}.",
            *(line for line in self.pack.caveats() if line not in self.warnings),
            f"Categories: {', '.join(shown)}.",
            "The provenance of imported forecasts is as their source declared it.",
        ]

    def _power(self) -> str:
        if math.isnan(self.detectable_edge):
            return "Transfer is empty, so no edge could be detected."
        return (
            f"The smallest edge it could detect ({POWER:.0%} of the time, on a first look) is "
            f"about {self.detectable_edge * 100:.1f}¢ a share after costs if every transfer "
            "snapshot is bet, and twice that if a quarter are."
        )

    def table(self) -> pd.DataFrame:
        unused = [name for name in PROVENANCES if not self.forecasters[name].any()]
        return self.forecasters.drop(columns=unused)


def audit_pack(pack: PackLike, *, workspace: WorkspaceLike = None) -> Audit:
    """Recompute a pack's hash and describe it. This is no look at transfer."""
    home = open_workspace(workspace)
    opened = load_pack(pack, workspace=home)
    opened.verify()
    rows = opened.columns(
        "category", "event", "event_inferred", "quote_assumed", "fee_assumed", "price", "decided_at"
    )
    forecasts = opened.forecasts()
    inferred = rows["event"][rows["event_inferred"]]
    return Audit(
        pack=opened,
        categories={str(name): int(n) for name, n in rows["category"].value_counts().items()},
        inferred_events=inferred.nunique(),
        inferred_snapshots=len(inferred),
        assumed_spreads=int(rows["quote_assumed"].sum()),
        assumed_fees=int(rows["fee_assumed"].sum()),
        forecasters=_by_forecaster(forecasts),
        detectable_edge=_detectable_edge(rows.take(opened.rows("transfer"))),
        warnings=cutoff_warnings(home, forecasts, rows["decided_at"]),
    )


def _by_forecaster(forecasts: pd.DataFrame) -> pd.DataFrame:
    marks = {
        "failed": forecasts["probability"].isna(),
        "unknown_costs": forecasts["cost_usd"].isna(),
        **{str(name): forecasts["provenance"] == name for name in PROVENANCES},
    }
    groups = forecasts[["forecaster", "row", "cost_usd"]].assign(**marks).groupby("forecaster")
    table = groups.agg(
        snapshots=("row", "nunique"), forecasts=("row", "size"), mean_cost_usd=("cost_usd", "mean")
    )
    return table.join(groups[list(marks)].sum()).reset_index().astype({"forecaster": "str"})


def _detectable_edge(transfer: pd.DataFrame) -> float:
    """For one share of each snapshot, with the luck that the prices imply, shared in an event."""
    if transfer.empty:
        return math.nan
    total = luck_deviation(1.0, transfer["price"].to_numpy(), transfer["event"].to_numpy())
    return errors_needed() * total / len(transfer)
