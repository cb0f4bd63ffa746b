"""torch's own DataLoader, and every subclass that iterates as it does."""

import copy
from typing import Any

from torch.utils.data import BatchSampler, DataLoader, IterableDataset, default_collate, default_convert

from nbhelpers.loaders import torch_internals
from nbhelpers.loaders.adapters.base import Adapter, SpecOf
from nbhelpers.loaders.distributed import samplers_in, world_size_in
from nbhelpers.loaders.holders import Unstarted, blank_like, carried_over
from nbhelpers.loaders.spec import LoaderSpec, length_of, name_of, start_method_of
from nbhelpers.loaders.watched import unwatched
from nbhelpers.model.records import Setup


class PyTorch(Adapter):
    def matches(self, loader: Any) -> bool:
        return isinstance(loader, DataLoader)

    def spec(self, loader: Any, spec_of: SpecOf) -> LoaderSpec:
        batched, collate_fn = loader.batch_sampler is not None, unwatched(loader.collate_fn)
        source = loader.batch_sampler if batched else loader.sampler
        # A loader that was given a batch_size made the batch sampler itself, whatever its class.
        stock_batches = batched and (
            type(source) is BatchSampler or (isinstance(source, BatchSampler) and loader.batch_size is not None)
        )
        batching = source if stock_batches else loader
        started, limits = _workers_of(loader)
        setup = Setup(
            dataset=type(loader.dataset).__name__,
            length=length_of(loader.dataset),
            stream=isinstance(loader.dataset, IterableDataset),
            batched=batched,
            batch_size=batching.batch_size,
            drop_last=batching.drop_last,
            collate=None if collate_fn in (default_collate, default_convert) else name_of(collate_fn),
            sampler=type(batching.sampler if stock_batches else source).__name__,
            torch_makes_batches=stock_batches,
            num_workers=loader.num_workers,
            persistent=loader.persistent_workers,
            start_method=start_method_of(loader),
            in_order=getattr(loader, "in_order", True),
            prefetched=loader.num_workers * (loader.prefetch_factor or 0),
            ranks=world_size_in(*samplers_in(source), *[loader.dataset] * isinstance(loader.dataset, IterableDataset)),
        )
        spec = LoaderSpec(
            setup,
            loader.dataset,
            collate_fn,
            unwatched(loader.worker_init_fn),
            source,
            loader.generator,
            workers_started=started,
            loader_timeout=loader.timeout,
            limits=limits,
        )
        return spec.before(f"{type(loader).__name__}.__iter__") if _has_own_loop(loader) else spec

    def rewrap(self, loader: Any, rebuilt: Any) -> Any:
        if type(loader) is DataLoader:
            return rebuilt
        result = as_subclass(loader, rebuilt)
        if loader.batch_size and rebuilt.batch_size:  # a subclass may have its own class of batch sampler
            batches = copy.copy(loader.batch_sampler)
            vars(batches).update(vars(rebuilt.batch_sampler))
            vars(result)["batch_sampler"] = batches
        return result

    def serve(self, loader: Any, batch: Any) -> Any:
        if not _has_own_loop(loader):
            return batch
        one_batch = torch_internals.copy_with(loader, persistent_workers=False, _get_iterator=lambda: iter([batch]))
        return next(iter(as_subclass(loader, one_batch)))


def _has_own_loop(loader: DataLoader) -> bool:
    return type(loader).__iter__ is not DataLoader.__iter__


def as_subclass(loader: DataLoader, plain: DataLoader) -> DataLoader:
    """`plain` with the class and the extra attributes of `loader`. A constructor might draw random numbers."""
    result = blank_like(loader)
    extras = {name: value for name, value in vars(loader).items() if name not in vars(plain)}
    if any(isinstance(value, DataLoader) for value in extras.values()):
        raise ValueError(f"a {type(loader).__name__} holds a second loader, which would ignore the changes")
    vars(result).update(carried_over(loader, extras, loader, plain, Unstarted(DataLoader.__iter__, result)))
    vars(result).update(vars(plain))
    return result


def _workers_of(loader: DataLoader) -> tuple[bool, tuple[str, ...]]:
    """Whether the workers run already, and what this version of torch keeps us from knowing about them."""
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
