"""Dataset keys in a form that can be compared."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import torch


def plain_key(key: Any) -> Hashable:
    """Samplers may yield tensors, which hash by identity, and lists and slices, which do not hash at all."""
    if isinstance(key, int | str) and not isinstance(key, np.generic):
        return key
    if isinstance(key, torch.Tensor | np.ndarray | np.generic):
        return plain_key(key.tolist())
    if isinstance(key, list | tuple):
        return tuple(map(plain_key, key))
    return repr(key) if isinstance(key, slice) else key


def key_set(indices: Iterable[Any]) -> frozenset[Any]:
    if isinstance(indices, str | bytes) or not isinstance(indices, Iterable):
        raise TypeError(f"indices must be a list, such as [{indices!r}].")
    keys = frozenset(map(plain_key, indices))
    if any(isinstance(key, bool) for key in keys):
        raise TypeError("indices holds True and False. Turn a mask into indices with np.flatnonzero(mask).")
    return keys


def in_order(keys: Iterable[Any]) -> list[Any]:
    return sorted(keys, key=lambda key: (0, key, "") if isinstance(key, int) else (1, 0, repr(key)))
