"""Classes of other libraries, or the user's own, that hold a DataLoader or stand in for one."""

import inspect
import itertools
from collections.abc import Iterator
from typing import Any

from torch.utils.data import DataLoader, Dataset, IterableDataset

from nbhelpers.loaders import torch_internals
from nbhelpers.loaders.adapters.base import Adapter, SpecOf
from nbhelpers.loaders.holders import is_iterated, loaders_in, torch_iterator, with_loader
from nbhelpers.loaders.resources import attributes, is_instance
from nbhelpers.loaders.spec import LoaderSpec, unchanged


class Wrapper(Adapter):
    """A prefetcher such as timm's, Fabric's loader, or any other object that is looped over and holds one loader."""

    nests = True

    def matches(self, loader: Any) -> bool:
        return len(self.members(loader)) == 1

    def members(self, target: Any) -> dict[str, Any]:
        # Some wrappers inherit from DataLoader but never call its constructor.
        is_plain = isinstance(target, DataLoader) and "batch_sampler" in vars(target)
        return loaders_in(target) if is_iterated(target) and not is_plain else {}

    def with_member(self, target: Any, old: Any, new: Any, name: str) -> Any:
        return with_loader(target, old, new)

    def unwrap(self, loader: Any) -> Any:
        [inner] = loaders_in(loader).values()
        return inner

    def spec(self, loader: Any, spec_of: SpecOf) -> LoaderSpec:
        spec = super().spec(loader, spec_of).before(type(loader).__name__)
        begun = any(torch_iterator(value) is not None for value in attributes(loader).values())
        return spec.in_unknown_order() if begun else spec

    def rewrap(self, loader: Any, rebuilt: Any) -> Any:
        return with_loader(loader, self.unwrap(loader), rebuilt)

    def serve(self, loader: Any, batch: Any) -> Any:
        wrapper = self.rewrap(loader, _OneBatch(self.unwrap(loader), batch))
        if hasattr(type(wrapper), "__iter__"):
            return next(iter(wrapper))
        raise ValueError(f"A {type(loader).__name__} cannot be looped over. Pass the DataLoader inside it.")

    def is_part_of_loop(self, wrapper: Any) -> bool:
        return is_instance(wrapper, "tqdm", "tqdm")


class _OneBatch:
    """A loader that yields one given batch, and has the attributes of another loader."""

    def __init__(self, loader: Any, batch: Any) -> None:
        self._loader, self._batch = loader, batch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        return itertools.repeat(self._batch, 1)


class OwnLoader(Adapter):
    """A class that makes its batches without a DataLoader. It is read as a stream of batches."""

    def matches(self, loader: Any) -> bool:
        return (
            inspect.isfunction(getattr(type(loader), "__iter__", None))
            and not isinstance(loader, DataLoader | Dataset)
            and not hasattr(type(loader), "__getitem__")
            and not loaders_in(loader)
            and not any(map(torch_internals.is_iterator, [loader, *attributes(loader).values()]))
        )

    def unwrap(self, loader: Any) -> DataLoader:
        return DataLoader(Batches(loader), batch_size=None, collate_fn=unchanged)

    def rewrap(self, loader: Any, rebuilt: Any) -> Any:
        if type(rebuilt.dataset) is not Batches or rebuilt.collate_fn is not unchanged:
            raise ValueError(f"a {type(loader).__name__} has no sampler or collate function that could be replaced")
        return loader


class Batches(IterableDataset):
    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __iter__(self) -> Iterator[Any]:
        return iter(self.loader)
