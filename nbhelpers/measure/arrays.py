"""Arrays of one form that are measured together. What several measures need of them is worked out once."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

SPREAD = 128


@functools.lru_cache(256)
def places(size: int, count: int = SPREAD) -> np.ndarray:
    """Flat indices from all over an array. Multiples of the golden ratio spread evenly and line up with no axis."""
    return (_fractions(count) * size).astype(np.intp)


def _fractions(count: int) -> np.ndarray:
    return np.sort(np.arange(count) * 0.6180339887 % 1)


def spread_of(array: np.ndarray) -> np.ndarray:
    """Up to 128 values. Reshaping would copy a large array that is cropped or transposed."""
    return array.reshape(-1) if array.size <= SPREAD else array.flat[places(array.size)]


class Arrays:
    """Small ones come stacked along a first axis. Large ones come as a list, which copies nothing."""

    def __init__(self, items: np.ndarray | list[np.ndarray]) -> None:
        self.items = items
        self.stack = items if isinstance(items, np.ndarray) else None
        self.shape, self.size = np.shape(items[0]), np.size(items[0])

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(np.asarray, self.items)

    @functools.cached_property
    def spread(self) -> np.ndarray:
        """A row of up to 128 values for each array."""
        if self.stack is None:
            return np.array([*map(spread_of, self.items)])
        flat = self.stack.reshape(len(self), self.size)
        return flat if self.size <= SPREAD else flat.take(places(self.size), axis=1)

    def at(self, index: tuple[Any, ...], order: tuple[int, ...]) -> np.ndarray:
        """`array.transpose(order)[index]` of each, stacked."""
        if self.stack is None:
            return np.array([array.transpose(order)[index] for array in self.items])
        return self.stack.transpose(0, *(axis + 1 for axis in order))[(slice(None), *index)]

    def only(self, chosen: np.ndarray) -> "Arrays":
        return type(self)(
            [self.items[place] for place in np.flatnonzero(chosen)] if self.stack is None else self.stack[chosen]
        )


class Ragged(Arrays):
    """A list of rows that differ in length. `shape` and `size` are those of the first."""

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        return np.array([*map(len, self.items)])

    @functools.cached_property
    def starts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    @functools.cached_property
    def flat(self) -> np.ndarray:
        return np.concatenate(self.items)

    @functools.cached_property
    def spread(self) -> np.ndarray:
        return self.some(SPREAD)

    def some(self, count: int) -> np.ndarray:
        """So many values from all over each row. Short rows are filled up with 0."""
        lengths, steps = self.lengths[:, None], np.arange(count)
        offsets = np.where(lengths > count, (_fractions(count) * lengths).astype(np.intp), steps)
        return np.where(steps < lengths, self.flat.take(self.starts[:, None] + offsets, mode="clip"), 0)
