"""The simple ways to collate a field: stack it, keep it as a list, or leave it out."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from nbhelpers.fixes.code import call
from nbhelpers.fixes.convert import Unfit, to_tensors
from nbhelpers.fixes.fields import map_leaves

TEXT = (str, bytes, os.PathLike)


@dataclass(frozen=True, repr=False)
class Rule:
    """How the values of one field become part of a batch."""

    def _apply(self, values: Sequence[Any]) -> dict[str, Any]:
        """The collated field under "values", followed by any extras, such as "mask"."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return call(self, **{field.name: getattr(self, field.name) for field in fields(self)})


@dataclass(frozen=True, repr=False)
class Stack(Rule):
    """Convert values of one shape to tensors, and stack them along a new first axis. Text becomes a list.

    Mixed dtypes are promoted. A value that does not fit in `dtype` raises instead of wrapping round.
    """

    dtype: torch.dtype | None = None

    def __post_init__(self) -> None:
        check_dtype(self.dtype)

    def _apply(self, values: Sequence[Any]) -> dict[str, Any]:
        if self.dtype is None and all(type(value) is int and abs(value) < 2**63 for value in values):
            return {"values": torch.tensor(values)}  # labels are in most batches, and slow to convert one by one
        if any(map(is_text, values)):
            return {"values": _texts(values)}
        tensors = to_tensors(values, self.dtype)
        shapes = [tuple(tensor.shape) for tensor in tensors]
        if odd := odd_one(shapes):
            position, usual = odd
            raise Unfit(
                position,
                f"has shape {shapes[position]}, but position {usual} has {shapes[usual]}. If sizes vary by nature, "
                "give this field Pad(), Crop() or Keep(). If not, nbh.diagnose(loader) finds the broken samples.",
            )
        # In a worker, default_collate stacks straight into shared memory, which saves a copy.
        dense = all(tensor.layout == torch.strided for tensor in tensors)
        return {"values": default_collate(tensors) if dense else torch.stack(tensors)}


@dataclass(frozen=True, repr=False)
class Keep(Rule):
    """Pass the values on as a list, one item for each sample. A sample that lacks the key gives None."""

    def _apply(self, values: Sequence[Any]) -> dict[str, Any]:
        return {"values": [map_leaves(value, _detached) for value in values]}


@dataclass(frozen=True, repr=False)
class Drop(Rule):
    """Leave the field out of the batch. In a dataclass or a named tuple, it becomes None."""

    def _apply(self, values: Sequence[Any]) -> dict[str, Any]:
        return {}


def check_dtype(dtype: Any) -> None:
    if dtype is not None and not isinstance(dtype, torch.dtype):
        raise TypeError(f"dtype must be one of torch's, such as torch.float32, not {dtype!r}.")


def odd_one(traits: Sequence[Any]) -> tuple[int, int] | None:
    """The positions of the first trait unlike the commonest, and of the commonest. None if all agree."""
    counts = Counter(traits)
    if len(counts) == 1:
        return None
    usual = counts.most_common(1)[0][0]
    return next(position for position, trait in enumerate(traits) if trait != usual), traits.index(usual)


def is_text(value: Any) -> bool:
    """Whether `value` is a string or a path, or a list or array of them."""
    if isinstance(value, list):
        return bool(value) and all(isinstance(item, TEXT) for item in value)
    return isinstance(value, TEXT) or (isinstance(value, np.ndarray) and value.dtype.kind in "SU")


def _texts(values: Sequence[Any]) -> list[Any]:
    for position, value in enumerate(values):
        if not (is_text(value) or (isinstance(value, list) and not value)):
            found = "None" if value is None else f"of type {type(value).__name__}"
            raise Unfit(position, f"is {found}, where others are text. Repair or skip that sample, or use Keep().")
    return [map_leaves(value, _plain_text) for value in values]


def _plain_text(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    return os.fspath(value)


def _detached(value: Any) -> Any:
    # A tensor that is attached to a graph cannot leave a worker.
    return value.detach() if isinstance(value, torch.Tensor) and value.requires_grad else value
