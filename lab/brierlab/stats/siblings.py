"""Siblings that no id or wording gave away, found by their shared luck."""

import math

import numpy as np

from brierlab.core.arrays import Array

# In standard errors: independent events cross it about one time in a hundred.
SHARED_LUCK = 2.33


def merged_siblings(given: Array, settles_at: Array, category: Array, surprise: Array) -> Array:
    """Coarser events if a category's that settle together surprise together; else ``given``."""
    _, first, event = np.unique(given, return_index=True, return_inverse=True)
    _, moment = np.unique(settles_at[first], return_inverse=True)
    usual = np.bincount(category, surprise) / np.maximum(np.bincount(category), 1)
    _, group = np.unique(moment * len(usual) + category[first], return_inverse=True)
    surprise = np.bincount(event, surprise - usual[category])
    total, squares, fourths = (np.bincount(group, surprise**power) for power in (1, 2, 4))
    # Summed products of pairs in a group, which average zero if events are independent.
    pairs, variance = (total**2 - squares).sum(), 2 * (squares**2 - fourths).sum()
    shared = variance > 1e-9 and pairs > SHARED_LUCK * math.sqrt(variance)
    return group[event].astype(np.int32) if shared else given
