"""Which cached rollout answers each row of a pack."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from brierlab.core.arrays import Array
from brierlab.research.briefs import recipe_key, subject_key, view, wording_key
from brierlab.research.cache import Cache
from brierlab_strategy.recipe import Recipe
from brierlab_strategy.records import LIVE_WINDOW

if TYPE_CHECKING:
    from brierlab.packs.pack import Pack


_KEYS = np.dtype([("subject", "S32"), ("market", "S32"), ("decided_at", "f8")])
_FINISHED = """
SELECT subject, max(live_market), max(decided_at), max(recorded_at), max(evidence_at),
    avg(probability), max(closer_look), sum(cost_usd)
FROM rollouts WHERE recipe = ? AND sample < ? GROUP BY subject HAVING count(*) = ?
"""
_COLUMNS: dict[str, Any] = {
    "subject": "str", "market": "str", "asked_at": float, "recorded_at": float,
    "evidence_at": float, "probability": float, "closer_look": bool, "cost_usd": float,
}  # fmt: skip


def match_rows(cache: Cache, pack: "Pack", recipe: Recipe) -> pd.DataFrame:
    """The finished rollouts that the pack's rows have, indexed by row.

    A row without its own takes the latest one made live on the same market within `LIVE_WINDOW`
    before its decision: that is the answer which the live loop decided on.
    """
    stored = cache.run(_FINISHED, recipe_key(recipe), recipe.samples, recipe.samples)
    made = pd.DataFrame(stored, columns=list(_COLUMNS)).astype(_COLUMNS)
    if made.empty:
        return made.assign(decided_at=0.0)
    keys = _row_keys(cache, pack, recipe)
    places = pd.Index(made["subject"]).get_indexer(pd.Index(keys["subject"].astype(str)))
    live = made.loc[made["market"].notna(), ["market", "asked_at"]].sort_values("asked_at")
    rows = np.flatnonzero(places < 0)
    if len(live) and len(rows):
        wanted = {"market": keys["market"][rows].astype(str), "asked_at": keys["decided_at"][rows]}
        earlier = pd.merge_asof(
            pd.DataFrame(wanted).astype({"market": "str"}), live.reset_index(), on="asked_at",
            by="market", tolerance=LIVE_WINDOW.total_seconds(),  # type: ignore[arg-type]
        )  # fmt: skip
        places[rows] = earlier["index"].fillna(-1).to_numpy(int)
    rows = np.flatnonzero(places >= 0)
    return made.take(places[rows]).set_axis(rows).assign(decided_at=keys["decided_at"][rows])


def _row_keys(cache: Cache, pack: "Pack", recipe: Recipe) -> Array:
    def build() -> bytes:
        keys = [
            (subject_key(recipe, snapshot), wording_key(snapshot), snapshot.decided_at.timestamp())
            for snapshot in pack.snapshots(np.arange(pack.size))
        ]
        return np.array(keys, _KEYS).tobytes()

    return np.frombuffer(cache.memo(f"keys:{pack.hash}:{view(recipe)}", "", build), _KEYS)
