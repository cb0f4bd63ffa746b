"""The distinct values of a large array of integers."""

import numpy as np


def unique(values: np.ndarray) -> np.ndarray:
    """As `np.unique`, which since NumPy 2.3 hashes, and is then many times slower where most values differ.

    >>> unique(np.array([3, 1, 3])).tolist()
    [1, 3]
    """
    ordered = np.sort(values, axis=None)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
