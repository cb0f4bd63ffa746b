"""Finds the fields of an object that holds arrays: a graph, a set of boxes, or a class of the user's own."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from nbhelpers.loaders.adapters import named_fields
from nbhelpers.loaders.resources import attributes

MAX_OBJECTS = 300
"""An attribute that leads to more objects than this, or back to its owner, is not part of the sample."""
_SCALARS = (bool, int, float, str, np.generic)
_ARRAYS = (torch.Tensor, np.ndarray)


def fields_of(value: Any) -> dict[str, Any]:
    """Empty unless an array is among them. A private attribute counts if it holds one, under its name without `_`."""
    held = {name: (inner, _count_arrays(inner, value)) for name, inner in _attributes(value).items()}
    if not any(count for _, count in held.values()):
        return {}
    return {
        name if name.lstrip("_") in held else name.lstrip("_"): inner
        for name, (inner, count) in held.items()
        if count or (count == 0 and not name.startswith("_"))
    }


def _attributes(value: Any) -> dict[str, Any]:
    if named := named_fields(value):
        return named
    if callable(value) or inspect.ismodule(value) or isinstance(value, torch.utils.data.Dataset):
        return {}
    slots = (name for kind in type(value).__mro__ for name in _slots_of(kind) if not name.startswith("__"))
    return attributes(value) | {name: getattr(value, name) for name in slots if hasattr(value, name)}


def _slots_of(kind: type) -> list[str]:
    return [name for name, member in vars(kind).items() if inspect.ismemberdescriptor(member)]


def _count_arrays(root: Any, owner: Any) -> int | None:
    """None if `root` is too large a structure, or refers to `owner`."""
    count, waiting = 0, [root]
    for _ in range(MAX_OBJECTS):
        if not waiting:
            return count
        value = waiting.pop()
        if value is owner:
            return None
        if isinstance(value, _ARRAYS):
            count += 1
        elif isinstance(value, list | tuple):
            waiting += value[:4]
        elif not isinstance(value, _SCALARS):
            waiting += (value if isinstance(value, Mapping) else _attributes(value)).values()
    return None
