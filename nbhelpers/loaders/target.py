"""Turns whatever a user passes into a DataLoader, or says why it cannot be one."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from nbhelpers.loaders.adapters import is_loader, torch_loader


def as_loader(target: Any, batch_size: int | None = None, collate_fn: Callable[[Any], Any] | None = None) -> Any:
    """A loader as it is; a dataset or a folder of scans inside a plain loader."""
    if is_loader(target):
        if batch_size is not None or collate_fn is not None:
            raise TypeError(
                "A DataLoader has its own batch_size and collate_fn. Leave them out, or pass loader.dataset with them."
            )
        return torch_loader(target)
    if isinstance(target, str | os.PathLike):
        from nbhelpers.ct.folder import VolumeFolder  # the readers are slow to import

        target = VolumeFolder(target)
    _require_dataset(target)
    return DataLoader(target, batch_size=1 if batch_size is None else batch_size, collate_fn=collate_fn)


def _require_dataset(target: Any) -> None:
    if isinstance(target, type):
        problem = f"the class {target.__name__} itself. Create one first: {target.__name__}(...)"
    elif isinstance(target, IterableDataset):
        return
    elif isinstance(target, Iterator):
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
