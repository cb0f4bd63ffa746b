"""Keys: what a sampler yields and a dataset takes. An index is a key in its plain form, as the user sees it."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch

IDENTIFIER = re.compile(r"(?i:(^|[_/ ])(id|uid|uuid|key|name|filename|file|path|folder))$|[a-z]I[Dd]$")
"""The name of a field or a column that identifies its sample."""


@dataclass(frozen=True)
class Keys:
    """The distinct keys that a sampler draws. Row `r` of a scan is the sample at the `r`th of them."""

    indices: np.ndarray
    """What the user is told: sorted integers, or else hashable objects."""
    kind: Literal["int", "numpy", "tensor", "other"] = "int"
    originals: Sequence[Any] = ()
    """For other kinds of key, as the sampler gave them."""

    def __len__(self) -> int:
        return len(self.indices)

    def index(self, row: int) -> Any:
        return self.indices[row] if self.kind == "other" else int(self.indices[row])

    def row(self, index: Any) -> int | None:
        if self.kind == "other":
            return self._rows.get(plain(index))
        if not _is_integer(index):
            return None
        row = int(np.searchsorted(self.indices, int(index)))
        return row if row < len(self) and self.indices[row] == int(index) else None

    def rows(self, indices: list[Any]) -> np.ndarray:
        """Of indices that are known to be here."""
        if self.kind == "other":
            return np.array([self._rows[index] for index in indices], np.intp)
        return np.searchsorted(self.indices, np.array(indices, np.int64))

    @cached_property
    def _rows(self) -> dict[Hashable, int]:
        return {index: row for row, index in enumerate(self.indices)}

    def to_read(self, rows: Any) -> list[Any]:
        """Keys of the type that the sampler gave, since a dataset may take an int and refuse a tensor."""
        if self.kind == "other":
            return [self.originals[row] for row in rows]
        chosen = self.indices[np.asarray(rows, np.intp)]
        return list(
            {"int": chosen.tolist, "numpy": lambda: chosen, "tensor": lambda: torch.tensor(chosen)}[self.kind]()
        )


def keys_of(drawn: list[Any]) -> tuple[Keys, np.ndarray]:
    """The distinct keys, and the row of each draw."""
    kinds = set(map(type, drawn))
    if kinds <= {int} or all(map(_is_integer, drawn)):
        numbers = np.fromiter(drawn if kinds <= {int} else map(int, drawn), np.int64, len(drawn))
        is_permutation = (
            len(numbers) and numbers.min() == 0 and numbers.max() < len(numbers) and np.bincount(numbers).max() == 1
        )
        indices, draws = (
            (np.arange(len(numbers)), numbers) if is_permutation else np.unique(numbers, return_inverse=True)
        )
        kind: Any = "int" if kinds <= {int} else "tensor" if torch.Tensor in kinds else "numpy"
        return Keys(indices, kind), draws.astype(np.int32)
    names = [plain(key) for key in drawn]
    first = dict(zip(names, drawn, strict=True))
    try:
        distinct = sorted(first)  # type: ignore[type-var]
    except TypeError:
        distinct = list(first)
    rows = {name: row for row, name in enumerate(distinct)}
    keys = Keys(np.fromiter(distinct, object, len(distinct)), "other", [first[name] for name in distinct])
    return keys, np.array([rows[name] for name in names], np.int32)


def _is_integer(key: Any) -> bool:
    if isinstance(key, torch.Tensor):
        return key.ndim == 0 and not key.is_floating_point()
    return isinstance(key, int | np.integer) and not isinstance(key, bool)


def plain(key: Any) -> Hashable:
    """A key that can be compared and shown. Tensors hash by identity, and lists and slices do not hash at all."""
    if type(key) is int:
        return key
    if isinstance(key, torch.Tensor | np.ndarray | np.generic):
        key = key.tolist()
    if isinstance(key, list | tuple):
        return tuple(map(plain, key))
    return key if isinstance(key, Hashable) and not isinstance(key, slice) else repr(key)


def key_set(indices: Iterable[Any]) -> frozenset[Any]:
    if isinstance(indices, str | bytes) or not isinstance(indices, Iterable):
        raise TypeError(f"indices must be a list, such as [{indices!r}].")
    keys = frozenset(map(plain, indices))
    if any(isinstance(key, bool) for key in keys):
        raise TypeError("indices holds True and False. Turn a mask into indices with np.flatnonzero(mask).")
    return keys


def in_order(keys: Iterable[Any]) -> list[Any]:
    return sorted(keys, key=lambda key: (0, key, "") if isinstance(key, int) else (1, 0, repr(key)))
