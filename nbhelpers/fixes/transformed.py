"""Change one field of a dataset's samples as they are read."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch.utils.data import Dataset, IterableDataset

from nbhelpers.fixes.arguments import check_dataset
from nbhelpers.fixes.code import call, literal
from nbhelpers.fixes.fields import get_field, map_leaves, replace_field
from nbhelpers.fixes.proxy import CHECKPOINTS, Proxy
from nbhelpers.fixes.streams import Mapped
from nbhelpers.loaders.keys import in_order, key_set, plain
from nbhelpers.model import words


class Transformed(Proxy, Dataset):
    """A dataset or stream with `function` applied to `field` of each sample, or only of those at `indices`.

    `field=None` means the whole sample. The function is given a copy, so it may work in place. The dataset's
    other attributes are passed through.
    """

    _wrapped = "dataset"

    def __new__(cls, dataset: Any = None, *args: Any, **options: Any) -> "Transformed":
        return object.__new__(_TransformedStream if isinstance(dataset, IterableDataset) else cls)

    def __init__(
        self,
        dataset: Any,
        function: Callable[[Any], Any],
        field: str | int | None = None,
        indices: Iterable[Any] | None = None,
    ) -> None:
        check_dataset(dataset)
        if not callable(function):
            raise TypeError(f"function must be callable, not {function!r}. The field is the third argument.")
        vars(self).update(
            dataset=dataset,
            function=function,
            field=None if field is None else str(field),
            indices=None if indices is None else key_set(indices),
        )

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: Any) -> Any:
        sample = self.dataset[index]
        if self.indices is not None and isinstance(index, int) and index < 0:
            index += len(self)
        return self._apply(sample, index)

    def __getitems__(self, indices: Sequence[Any]) -> list[Any]:
        if not (read_all := getattr(self.dataset, "__getitems__", None)):
            return [self[index] for index in indices]
        return [self._apply(sample, index) for sample, index in zip(read_all(indices), indices, strict=True)]

    def __repr__(self) -> str:
        indices = None if self.indices is None else in_order(self.indices)
        return call(self, "dataset", literal(self.function), field=self.field, indices=indices)

    def _apply(self, sample: Any, index: Any) -> Any:
        if self.indices is not None and plain(index) not in self.indices:
            return sample
        try:
            value = self.function(map_leaves(get_field(sample, self.field), _copied))
            if value is None:
                raise ValueError(f"{literal(self.function)} returned None. It must return the new value.")
            return replace_field(sample, self.field, value)
        except Exception as error:
            error.add_note(f"Raised while transforming {words.named(self.field)} at index {plain(index)!r}.")
            raise


class _TransformedStream(Transformed, IterableDataset):
    _hidden = CHECKPOINTS
    __getitem__ = __getitems__ = None  # type: ignore[assignment]

    def __iter__(self) -> Iterator[Any]:
        return Mapped(self.dataset, self._apply)


def _copied(value: Any) -> Any:
    # deepcopy of a tensor would copy all the storage that it is a view of.
    return value.clone() if isinstance(value, torch.Tensor) else copy.deepcopy(value)
