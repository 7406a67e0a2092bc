"""Writing tables that are safe to open in a spreadsheet."""

import os
from pathlib import Path

import pandas as pd

from brierlab.core.files import staged

# Text that a spreadsheet would run as a formula. A plain negative number, such as an id, is not.
_FORMULA = r"^\s*[=+@]|^[\t\r]|^\s*-.*[^\d.]"


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> Path:
    """Write ``frame`` whole or not at all, with a ``'`` before text that looks like a formula."""
    safe = frame.copy()
    for name, column in frame.items():
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            codes, moments = column.factorize()
            spelled = pd.Index([moment.isoformat().replace("+00:00", "Z") for moment in moments])
            safe[name] = pd.Categorical.from_codes(codes, spelled)
        elif not pd.api.types.is_numeric_dtype(column):
            safe[name] = _as_text(column.astype("str"))
    safe.columns = pd.Index(_as_text(pd.Series(frame.columns, dtype="str")))
    with staged(Path(path)) as draft:
        safe.to_csv(draft, index=False)
    return Path(path)


def _as_text(column: pd.Series[str]) -> pd.Series[str]:
    return column.mask(column.str.contains(_FORMULA), "'" + column)
