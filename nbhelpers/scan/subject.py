"""The loader under diagnosis, reduced to the parts that an epoch uses."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.utils.data import BatchSampler, DataLoader, IterableDataset, default_collate, default_convert

from nbhelpers.records import Setup
from nbhelpers.scan import internals
from nbhelpers.scan.randomness import RandomState


@dataclass(frozen=True)
class Subject:
    setup: Setup
    dataset: Any
    collate_fn: Callable[[Any], Any]
    worker_init_fn: Callable[[int], None] | None
    source: Any
    """Yields lists of keys, or single keys if the loader does not batch."""
    generator: torch.Generator | None
    workers_started: bool = False
    loader_timeout: float = 0
    random_state: RandomState = field(default_factory=RandomState.capture)
    """As it was when the user asked, whatever later cells draw."""
    default_dtype: torch.dtype = field(default_factory=torch.get_default_dtype)
    limits: tuple[str, ...] = ()
    """What cannot be done with this version of torch."""

    def portable(self) -> "Subject":
        """Without the sampler, which only planning needs and which may not pickle."""
        return replace(self, source=None, generator=None)


def as_loader(target: Any, batch_size: int | None = None, collate_fn: Callable[[Any], Any] | None = None) -> Any:
    """A loader as it is; a dataset or a folder of scans inside a plain loader."""
    if isinstance(target, DataLoader):
        if batch_size is not None or collate_fn is not None:
            raise TypeError(
                "A DataLoader has its own batch_size and collate_fn. Leave them out, or pass loader.dataset with them."
            )
        return target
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
        problem = f"{'None' if target is None else f'an object of type {type(target).__name__}'}"
    elif not hasattr(target, "__len__"):
        problem = f"a {type(target).__name__} with no __len__. Add that method, or pass a DataLoader with a sampler"
    else:
        return
    raise TypeError(f"Expected a DataLoader, a dataset or the path of a folder of scans, but got {problem}.")


def subject_of(loader: DataLoader) -> Subject:
    batched = loader.batch_sampler is not None
    source = loader.batch_sampler if batched else loader.sampler
    stock_batches = type(source) is BatchSampler and batched
    batching: Any = source if stock_batches else loader
    started, limits = _torch_support(loader)
    setup = Setup(
        dataset=type(loader.dataset).__name__,
        length=length_of(loader.dataset),
        stream=isinstance(loader.dataset, IterableDataset),
        batched=batched,
        batch_size=batching.batch_size,
        drop_last=batching.drop_last,
        collate=None if loader.collate_fn in (default_collate, default_convert) else name_of(loader.collate_fn),
        sampler=type(batching.sampler if stock_batches else source).__name__,
        groups_freely=stock_batches,
        num_workers=loader.num_workers,
        persistent=loader.persistent_workers,
        start_method=_start_method(loader),
        in_order=getattr(loader, "in_order", True),
        prefetched=loader.num_workers * (loader.prefetch_factor or 0),
    )
    return Subject(
        setup,
        loader.dataset,
        loader.collate_fn,
        loader.worker_init_fn,
        source,
        loader.generator,
        workers_started=started,
        loader_timeout=loader.timeout,
        limits=limits,
    )


def _torch_support(loader: DataLoader) -> tuple[bool, tuple[str, ...]]:
    started, limits = False, []
    try:
        started = internals.workers_already_started(loader)
    except internals.Unavailable as missing:
        limits.append(f"The order assumes that the persistent workers have not started yet, as {missing}.")
    try:
        if loader.num_workers:
            internals.check_worker_info()
    except internals.Unavailable as missing:
        limits.append(f"Samples were read and collated as without workers, as {missing}.")
    return started, tuple(limits)


def _start_method(loader: DataLoader) -> str:
    if loader.multiprocessing_context is not None:
        return str(loader.multiprocessing_context.get_start_method())
    # Asking without allow_none would fix the method, and break a later set_start_method().
    return multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]


def length_of(sized: Any) -> int | None:
    try:
        return len(sized)
    except Exception:  # a missing or broken __len__ matters only if the sampler asks for it
        return None


def name_of(function: Any) -> str:
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__))
