"""The vectors that `embed=` gives, as a column of the scan, so that a saved report keeps them."""

import functools
from typing import Any

import numpy as np
import torch

NAME = "embedding"
"""Among the results of the sample as a whole, and among the measures that failed."""
MAX_LENGTH = 512
"""Longer vectors are projected at random to this length, which nearly keeps their distances."""


def columns_for(length: int) -> np.dtype:
    """Half precision would overflow on some vectors, so each is kept as a share of its largest value."""
    return np.dtype([("shares", "f2", (length,)), ("peak", "f4"), ("state", "u1")])


def matrix_of(result: Any, count: int) -> np.ndarray:
    """What the user's function returned for `count` samples, as one row for each."""
    if isinstance(result, list | tuple) and len(result) == count and all(map(torch.is_tensor, result)):
        result = torch.stack(list(result))
    if isinstance(result, torch.Tensor):
        result = result.detach().as_subclass(torch.Tensor).float().numpy(force=True)
    if not isinstance(result, np.ndarray | list) or (matrix := np.asarray(result)).dtype.kind not in "biuf":
        raise TypeError(f"embed has to return a tensor or an array of numbers, not a {type(result).__name__}")
    if not matrix.size or (count > 1 and matrix.shape[:1] != (count,)):
        raise ValueError(f"embed has to return one vector for each of {count} samples, not the shape {matrix.shape}")
    return matrix.reshape(count, -1).astype(np.float32)


def shortened(matrix: np.ndarray) -> np.ndarray:
    """Each value is added to one of the shorter vector's, with a fixed random sign."""
    if matrix.shape[1] <= MAX_LENGTH:
        return matrix
    order, signs = _projection(matrix.shape[1])
    starts = np.arange(MAX_LENGTH) * len(order) // MAX_LENGTH
    return np.add.reduceat(matrix[:, order] * signs, starts, axis=1)


@functools.lru_cache(1)
def _projection(length: int) -> tuple[np.ndarray, np.ndarray]:
    dice = np.random.RandomState(0)  # its numbers stay the same in later versions of NumPy
    return dice.permutation(length), dice.choice(np.array([-1, 1], np.float32), length)
