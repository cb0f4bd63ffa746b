"""Take samples apart by field name and put them together again, without touching the original."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from nbhelpers.measure.forms import MAX_DEPTH, children_of, container_family, join
from nbhelpers.model import words

_COMMON_LEAVES = (int, float, str, np.ndarray, torch.Tensor)  # checked first, for speed


def parts(value: Any) -> dict[Any, Any] | None:
    """The children of a mapping, dataclass, named tuple, tuple or list, by key. None for a leaf."""
    family = None if isinstance(value, _COMMON_LEAVES) else container_family(value)
    if family is None or (family == "sequence" and not is_sequence(value)):  # `like` could not rebuild a range
        return None
    return dict(children_of(value, family))


def is_sequence(value: Any) -> bool:
    """Whether `value` is a list or a plain tuple, whose children are known by position."""
    return isinstance(value, tuple | list) and not hasattr(value, "_fields")


def like(template: Any, children: dict[Any, Any]) -> Any:
    """A new container of the same kind as `template`."""
    if isinstance(template, Mapping):
        try:
            return type(template)(children)  # type: ignore[call-arg]
        except TypeError:
            return children
    if is_sequence(template):
        return tuple(children.values()) if isinstance(template, tuple) else list(children.values())
    if isinstance(template, tuple):
        return type(template)(*children.values())
    # The constructor is avoided because __post_init__ expects one sample, and may have run already.
    record = copy.copy(template)
    for name, child in children.items():
        object.__setattr__(record, name, child)
    return record


def within(field: str | None, parent: str | None) -> bool:
    """Whether `field` is `parent` or lies below it."""
    return parent is None or field == parent or (field is not None and field.startswith(parent + "/"))


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"A sample is nested more than {MAX_DEPTH} levels deep, or contains itself. Flatten it.")


def map_leaves(value: Any, function: Callable[[Any], Any], depth: int = 0) -> Any:
    """A copy of the containers in `value`, with `function` applied to what they hold."""
    check_depth(depth)
    children = parts(value)
    if children is None:
        return function(value)
    return like(value, {key: map_leaves(child, function, depth + 1) for key, child in children.items()})


def get_field(sample: Any, field: str | None) -> Any:
    here = None
    while here != field:
        children = parts(sample) or {}
        key = _step(children, here, field)
        sample, here = children[key], join(here, key)
    return sample


def replace_field(sample: Any, field: str | None, value: Any, here: str | None = None) -> Any:
    if here == field:
        return value
    children = parts(sample) or {}
    key = _step(children, here, field)
    return like(sample, {**children, key: replace_field(children[key], field, value, join(here, key))})


def _step(children: dict[Any, Any], here: str | None, field: str | None) -> Any:
    keys = [key for key in children if within(field, join(here, key))]
    if not keys:
        raise ValueError(f"There is no field {field!r}: {contents(children, here)}.")
    return max(keys, key=lambda key: len(str(key)))


def contents(children: Mapping[Any, Any], here: str | None) -> str:
    if not children:
        return f"{words.named(here)} has no fields in it"
    names = [repr(join(here, key)) for key in list(children)[:12]]
    return f"{words.named(here)} holds {', '.join(names)}{' and more' if len(children) > 12 else ''}"
