"""A sample as plain data that a child can send, and its values written out as text."""

import sys
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.ct.planes import AffineImage
from nbhelpers.measure.forms import join, numbers_of, walk
from nbhelpers.model import words
from nbhelpers.model.records import Field, Form

MAX_BYTES = 2**30
MOST_VALUES = 20_000
"""Numbers or characters that are written out."""


class Leaf(NamedTuple):
    form: Form
    data: np.ndarray | str | None
    """The numbers, a text, or None for an array over `MAX_BYTES`. A PIL image is (height, width, channels)."""
    affine: AffineImage | None = None
    """The same numbers with their orientation, for a MONAI or TorchIO volume."""


Sample = dict[Field, Leaf]


def leaves_of(sample: Any) -> Sample:
    leaves: Sample = {}
    affines = {}
    for part, value in walk(sample):
        if affine := AffineImage.find(value):  # a TorchIO image is a mapping, with its voxels under "data"
            affines[join(part.field, "data") if part.form.is_container else part.field] = affine
        if part.form.is_container and len(part.form.shape) + sum(part.form.shape) != 1:  # an empty list is a leaf
            continue
        numbers = numbers_of(value, part.form)
        if numbers is None:
            leaves[part.field] = Leaf(part.form, _written(value))
        elif numbers.nbytes > MAX_BYTES:
            leaves[part.field] = Leaf(part.form, None)
        else:
            data, affine = np.array(numbers, numbers.dtype.newbyteorder("="), order="C"), affines.get(part.field)
            leaves[part.field] = Leaf(part.form, data, affine and replace(affine, array=data))
    return leaves


def _written(value: Any) -> str:
    whole = repr(str(value) if isinstance(value, str) else value)
    more = len(whole) - MOST_VALUES
    return f"{whole[:MOST_VALUES]} and {more:,} more characters" if more > 0 else whole


def summary_of(leaf: Leaf) -> str:
    """The shape, dtype and range."""
    data = leaf.data
    form = f"{leaf.form} {leaf.form.dtype}" if leaf.form.family == "image" else str(leaf.form)
    if not isinstance(data, np.ndarray) or not data.size:
        return form
    return f"{form}, {words.span(float(data.min()), float(data.max()))}"


def text_of(leaf: Leaf) -> str:
    """A value in full, up to `MOST_VALUES` numbers. A float has as many digits as tell it from every other."""
    data = leaf.data
    if isinstance(data, str):
        return data
    if data is None or not data.size:
        return summary_of(leaf)
    if data.size > MOST_VALUES:
        return f"{_numbers(data.flat[:MOST_VALUES])} and {data.size - MOST_VALUES:,} more"
    return _numbers(data)


def _numbers(data: np.ndarray) -> str:
    return np.array2string(data, sys.maxsize, separator=", ", formatter={"all": str}, threshold=sys.maxsize)


def exact(value: float, dtype: str = "float64") -> str:
    """A number that was measured in a field of this dtype, written as `text_of` writes it."""
    if "float" not in dtype and float(value).is_integer():
        return str(int(value))
    return str(np.float32(value) if dtype in ("float32", "float16", "bfloat16") else float(value))


def distinct_labels(values: np.ndarray) -> list[str]:
    """With the fewest digits, from three up, at which different values look different."""
    if (values == values.round()).all() and np.abs(values).max(initial=0) < 2**53:
        return [f"{value:.0f}" for value in values]
    labels, digits = [words.number(value) for value in values], 3
    while len(set(labels)) < len(np.unique(values)):
        digits += 1
        labels = [f"{value:.{digits}g}" for value in values]
    return labels
