"""A net as it builds up over time."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from brierlab.core.arrays import Array


def running_net(at: ArrayLike, net_usd: ArrayLike) -> pd.Series[float]:
    """The total after each moment; ``at`` is in microseconds."""
    moments = np.asarray(at).astype("datetime64[us]")
    return pd.Series(np.asarray(net_usd, float), moments).groupby(level=0).sum().cumsum()


def drawdown(equity: Array) -> Array:
    """How far a running net, which starts from 0, is below its peak."""
    return np.asarray(np.maximum.accumulate(np.maximum(equity, 0.0)) - equity)
