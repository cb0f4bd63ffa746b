"""Turns a list of annotated objects, as `CocoDetection` serves it, into one array for each key."""

import contextlib
from collections import defaultdict
from typing import Any

import numpy as np

from nbhelpers.measure.names import EACH, Hint, hint_of


def is_object_list(value: Any) -> bool:
    """Dicts that each hold one box, or only numbers and names beside a class. A list of crops holds pictures."""
    if type(value) is not list or not value or not all(isinstance(item, dict) for item in value):
        return False
    held = [(hint_of(str(key)), inner) for key, inner in value[0].items()]
    if any(hint is Hint.BOXES and _is_one_box(inner) for hint, inner in held):
        return not any(hint is not Hint.MASK and getattr(inner, "ndim", 0) >= 2 for hint, inner in held)
    return any(hint is Hint.CLASS for hint, _ in held) and all(
        isinstance(inner, int | float) or (isinstance(inner, str) and hint in (Hint.CLASS, Hint.IDENTIFIER))
        for hint, inner in held
    )


def _is_one_box(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) == 4 and not isinstance(value[0], list | tuple)
    return getattr(value, "shape", None) == (4,)


def arrays_by_key(objects: list[dict[Any, Any]]) -> list[tuple[str, np.ndarray]]:
    """Each array has a row for each object that has a value. Polygons and other ragged values are left out."""
    columns = defaultdict(list)
    for item in objects:
        for key, inner in item.items():
            if inner is not None:
                columns[key].append(inner)
    arrays = []
    for key, column in columns.items():
        if hint_of(str(key)) is Hint.MASK and isinstance(column[0], list | dict):
            continue
        with contextlib.suppress(ValueError, TypeError, RuntimeError):
            if (array := np.array(column)).dtype.kind in "biufU":
                arrays.append((f"{EACH}/{key}", array))
    return arrays
