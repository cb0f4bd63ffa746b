"""Turns whatever a user passes into a DataLoader, or says why it cannot be one."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch.utils.data import DataLoader, Dataset, IterableDataset

from nbhelpers.checks.subjects import subjects
from nbhelpers.loaders.adapters import is_loader, members_of
from nbhelpers.loaders.adapters.huggingface import is_trainer, training_loader
from nbhelpers.loaders.holders import items_in, loaders_in, torch_iterator
from nbhelpers.loaders.resources import attributes
from nbhelpers.loaders.watched import unwatched
from nbhelpers.model import words


def as_loader(target: Any, batch_size: int | None = None, collate_fn: Callable[[Any], Any] | None = None) -> Any:
    """A loader as it is; a trainer's training loader; a dataset or a folder of scans inside a plain loader."""
    target = training_loader(target) if is_trainer(target) else target
    batching = batch_size is not None or collate_fn is not None
    if is_loader(target) and not (batching and isinstance(target, IterableDataset)):
        if batching:
            raise TypeError(
                "A DataLoader has its own batch_size and collate_fn. Leave them out, or pass loader.dataset with them."
            )
        return unwatched(target)
    if isinstance(target, str | os.PathLike):
        target = next(found for subject in subjects() if (found := subject.dataset_at(target)) is not None)
    _require_dataset(target)
    return DataLoader(target, batch_size=1 if batch_size is None else batch_size, collate_fn=collate_fn)


def _holds_iterator(target: Any) -> bool:
    return any(torch_iterator(value) is not None for value in attributes(target).values())


def _require_dataset(target: Any) -> None:
    listed = [f"[{key!r}]" for key, item in items_in(target) if is_loader(item)]
    inside = listed or [*(members.loaders if (members := members_of(target)) else loaders_in(target))]
    if isinstance(target, type):
        problem = f"the class {target.__name__} itself. Create one first: {target.__name__}(...)"
    elif isinstance(target, IterableDataset):
        return
    elif inside and not isinstance(target, Dataset):
        names = words.listed([f"x{path}" for path in inside[:4]])
        problem = f"a {type(target).__name__} x that holds loaders. Pass them one at a time: {names}"
    elif isinstance(target, Iterator) or (not hasattr(target, "__getitem__") and _holds_iterator(target)):
        problem = "an iterator, which reading would use up. Pass the loader or dataset that it came from"
    elif isinstance(target, Mapping) and len(target) and 0 not in target:
        problem = "a dict whose keys are not 0, 1, 2... Pass one of its loaders, or a DataLoader with a sampler of keys"
    elif isinstance(target, bytes) or not hasattr(target, "__getitem__"):
        problem = "None" if target is None else f"an object of type {type(target).__name__}"
    elif not hasattr(target, "__len__"):
        problem = f"a {type(target).__name__} with no __len__. Add that method, or pass a DataLoader with a sampler"
    else:
        return
    raise TypeError(f"Expected a DataLoader, a dataset or the path of a folder of scans, but got {problem}.")
