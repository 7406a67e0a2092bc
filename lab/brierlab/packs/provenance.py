"""How far an imported forecast can be trusted not to have seen its answer."""

from typing import Any

import numpy as np
import pandas as pd

from brierlab.core.arrays import Array
from brierlab.core.display import counted
from brierlab.packs.cutoffs import Cutoffs, load_cutoffs
from brierlab.packs.replies import CONTAMINATED, PROSPECTIVE, PROVENANCES, UNVERIFIED
from brierlab.packs.store import TIME
from brierlab.workspace import Workspace


def declared_provenance(
    workspace: Workspace, forecasts: pd.DataFrame, snapshots: pd.DataFrame
) -> pd.Categorical[str]:
    """Judge each forecast by its own ``recorded_at`` and ``model``.

    None is sealed: that needs frozen evidence, and a table cannot show what its forecaster read.
    """
    row = forecasts["row"].to_numpy()
    recorded = forecasts["recorded_at"].to_numpy("datetime64[us]")
    decided = snapshots["decided_at"].to_numpy("datetime64[us]")[row]
    codes = np.where(recorded <= decided, np.int8(PROSPECTIVE), np.int8(UNVERIFIED))
    late = recorded > decided
    if late.any():
        settled = snapshots["resolved_at"].fillna(snapshots["deadline"])
        knowable = recorded >= settled.to_numpy("datetime64[us]")[row]
        cutoff = _training_cutoffs(workspace, forecasts["model"])
        codes[late & ((cutoff >= decided) | (knowable & np.isnat(cutoff)))] = CONTAMINATED
    return pd.Categorical.from_codes(codes, pd.Index(PROVENANCES))


def cutoff_warnings(
    workspace: Workspace, forecasts: pd.DataFrame, decided_at: pd.Series[Any]
) -> list[str]:
    """A sentence for each model whose training cutoff contradicts its declared provenance."""
    decided = decided_at.to_numpy("datetime64[us]")[forecasts["row"]]
    could_know = _training_cutoffs(workspace, forecasts["model"]) > decided
    suspects = forecasts["model"][could_know & (forecasts["provenance"] != "contaminated")]
    return [
        f"Warning: {model} was trained on data from after the decision for "
        f"{counted(count, 'forecast')}, so it may have known the answers."
        for model, count in suspects.value_counts().items()
        if count
    ]


def _training_cutoffs(workspace: Workspace, models: pd.Series[Any]) -> Array:
    """Each row's model's training cutoff; NaT where it is unknown."""
    codes, names = models.factorize()
    cutoffs = load_cutoffs(workspace) if any(names) else Cutoffs()
    trained = [cutoffs.of(name).contaminated_before for name in names]
    return np.take(pd.Series(trained, dtype=TIME).to_numpy("datetime64[us]"), codes)
