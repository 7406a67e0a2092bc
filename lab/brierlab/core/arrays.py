"""The one name for a numpy array of any type, and grouping by a column of codes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]


def positions(codes: Array, count: int) -> list[Array]:
    """Where each code below ``count`` stands, in order. One sort, however many there are."""
    ends = np.cumsum(np.bincount(codes, minlength=count))
    return np.split(np.argsort(codes, kind="stable"), ends[:-1])
