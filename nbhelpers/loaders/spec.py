"""The loader under diagnosis, reduced to the parts that an epoch uses."""

import functools
import multiprocessing
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.utils.data import BatchSampler, DataLoader, IterableDataset, default_collate, default_convert

from nbhelpers.loaders import gluon, torch_internals
from nbhelpers.loaders.resources import reachable
from nbhelpers.loaders.torchdata import Resumed
from nbhelpers.loaders.torchio_queue import QueuePatches, is_patch_queue
from nbhelpers.model.records import Setup
from nbhelpers.process.randomness import RandomState


@dataclass(frozen=True)
class LoaderSpec:
    setup: Setup
    dataset: Any
    collate_fn: Callable[[Any], Any]
    worker_init_fn: Callable[[int], None] | None
    source: Any
    """Yields lists of keys, or single keys if the loader does not batch."""
    generator: torch.Generator | None
    workers_started: bool = False
    """Whether the epoch begins with no draw of ours: its workers run already, or `source` makes that draw."""
    stands_for_queue: bool = False
    loader_timeout: float = 0
    random_state: RandomState = field(default_factory=RandomState.capture)
    """As it was when the user asked, whatever later cells draw."""
    default_dtype: torch.dtype = field(default_factory=torch.get_default_dtype)
    limits: tuple[str, ...] = ()
    """What cannot be done with this loader, or with this version of torch."""

    def portable(self) -> "LoaderSpec":
        """Without the sampler, which only planning needs and which may not pickle."""
        return replace(self, source=None, generator=None)


def spec_of(loader: DataLoader) -> LoaderSpec:
    if is_patch_queue(loader.dataset):
        return _spec_of_queue(loader)
    if any(is_patch_queue(held) for _, held in reachable(loader.dataset)):
        raise ValueError(
            f"This {type(loader.dataset).__name__} holds a TorchIO Queue, which reading would use up. "
            "Diagnose a loader of the queue itself."
        )
    if loader.num_workers and _start_method(loader) not in multiprocessing.get_all_start_methods():
        alone = torch_internals.stand_in(
            loader, num_workers=0, persistent_workers=False
        )  # as MONAI's use_thread_workers
        return _limited(_as_it_stands(alone), "The loader's workers are not processes, and were not tried.")
    spec = _as_it_stands(loader)
    if isinstance(loader.dataset, gluon.GluonDataset):
        return _limited(spec, "Samples were read as by a Gluon loader without workers.")
    if (state := torch_internals.state_to_resume(loader)) is None:
        return spec
    if spec.setup.stream:
        return _limited(spec, "The loader will resume a saved state, but its stream was read from the start.")
    resumed = replace(spec, source=Resumed(loader, state, spec.source), workers_started=True)
    return _limited(resumed, "The loader will resume a saved state, and batches are counted from there.")


def _limited(spec: LoaderSpec, limit: str) -> LoaderSpec:
    return replace(spec, limits=(*spec.limits, limit))


def _as_it_stands(loader: DataLoader) -> LoaderSpec:
    batched = loader.batch_sampler is not None
    source = loader.batch_sampler if batched else loader.sampler
    # A loader that was given a batch_size made the batch sampler itself, whatever its class.
    stock_batches = batched and (
        type(source) is BatchSampler or (isinstance(source, BatchSampler) and loader.batch_size is not None)
    )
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
    return LoaderSpec(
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


def _spec_of_queue(loader: DataLoader) -> LoaderSpec:
    if loader.num_workers:
        raise ValueError(
            f"This loader has num_workers={loader.num_workers}, and the loader around a TorchIO Queue needs 0: each "
            "worker would empty a copy of the queue. Give the workers to the Queue instead."
        )
    queue: Any = loader.dataset
    patches: Any = QueuePatches(queue)
    size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", None)
    spec = _as_it_stands(DataLoader(patches, size, sampler=queue.subject_sampler, collate_fn=loader.collate_fn))
    return _limited(
        replace(spec, stands_for_queue=True),
        "A Queue ignores the index, so indices here are those of its subjects_dataset. One patch of each spec was "
        "checked; diagnose queue.subjects_dataset to check the values of whole volumes.",
    )


def _torch_support(loader: DataLoader) -> tuple[bool, tuple[str, ...]]:
    started, limits = False, []
    try:
        started = torch_internals.workers_already_started(loader)
    except torch_internals.Unavailable as missing:
        limits.append(f"The order assumes that the persistent workers have not started yet, as {missing}.")
    try:
        if loader.num_workers:
            torch_internals.check_worker_info()
    except torch_internals.Unavailable as missing:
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


def function_in(wrapper: Any) -> Any:
    """Not any object's `func`: MONAI's Lambdad keeps a tuple there, and is a step in its own right."""
    return wrapper.func if isinstance(wrapper, functools.partial) else wrapper


def name_of(function: Any) -> str:
    function = function_in(function)
    name = str(getattr(function, "__name__", type(function).__name__))
    owner = getattr(function, "__qualname__", "").split(".")[-2:-1]
    return f"{owner[0]}.{name}" if name.startswith("_") and owner and owner[0].isidentifier() else name
