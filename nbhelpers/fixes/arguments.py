"""Checks on the sizes, axes and datasets that the parts are given."""

import operator
from collections.abc import Sequence
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

Ints = int | Sequence[int]
Sizes = int | Sequence[int | None]


def whole(name: str, value: Any, least: int | None = 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}.") from None
    if least is not None and number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}.")
    return number


def wholes(name: str, value: Any, least: int | None = 1, *, gaps: bool = False) -> Any:
    """None, an int or a tuple of ints. With `gaps`, the tuple may hold None."""
    if value is None:
        return None
    if isinstance(value, Sequence) and not isinstance(value, str):
        if not value:
            raise ValueError(f"{name} is empty. Give at least one number.")
        return tuple(None if gaps and item is None else whole(name, item, least) for item in value)
    return whole(name, value, least)


def as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def per_axis(name: str, value: Any, count: int) -> tuple[Any, ...]:
    if not isinstance(value, tuple):
        return (value,) * count
    if len(value) != count:
        raise ValueError(f"{name}={value} must have one entry for each axis, which makes {count}.")
    return value


def resolve_axes(axes: Any, shape: Sequence[int]) -> tuple[int, ...]:
    """`axes` counted from 0."""
    if any(not -len(shape) <= axis < len(shape) for axis in as_tuple(axes)):
        raise ValueError(f"axes={axes} does not fit the shape {tuple(shape)}. Axes count from 0, with no batch axis.")
    resolved = tuple(axis % len(shape) for axis in as_tuple(axes))
    if len(set(resolved)) < len(resolved):
        raise ValueError(f"axes={axes} names an axis of the shape {tuple(shape)} twice.")
    return resolved


def check_dataset(dataset: Any) -> None:
    if isinstance(dataset, DataLoader):
        raise TypeError("Expected a dataset, not a DataLoader. Pass loader.dataset.")
    if not isinstance(dataset, IterableDataset) and not hasattr(dataset, "__getitem__"):
        raise TypeError(f"Expected a dataset or an IterableDataset, not a {type(dataset).__name__}.")
