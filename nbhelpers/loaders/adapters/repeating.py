"""Loaders that keep their workers by repeating their sampler for ever: YOLO's, and timm's MultiEpochsDataLoader."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from torch.utils.data import BatchSampler, DataLoader

from nbhelpers.loaders import torch_internals
from nbhelpers.loaders.adapters.base import Adapter, SpecOf
from nbhelpers.loaders.adapters.pytorch import as_subclass
from nbhelpers.loaders.holders import torch_iterator
from nbhelpers.loaders.resources import attributes
from nbhelpers.loaders.spec import LoaderSpec, length_of
from nbhelpers.loaders.torch_internals import Epoch


class Repeating(Adapter):
    def matches(self, loader: Any) -> bool:
        return isinstance(loader, DataLoader) and _repeated_attribute(loader) is not None

    def unwrap(self, loader: Any) -> DataLoader:
        one_epoch = vars(loader.batch_sampler)[_repeated_attribute(loader) or ""]
        return torch_internals.copy_with(loader, batch_sampler=one_epoch)

    def spec(self, loader: Any, spec_of: SpecOf) -> LoaderSpec:
        spec = super().spec(loader, spec_of)
        spec = replace(spec, setup=replace(spec.setup, persistent=loader.num_workers > 0))
        iterator = next(filter(None, map(_epoch_in, vars(loader).values())), None)
        if iterator is None:
            return spec
        spec, epoch = replace(spec, workers_started=True), self.failed_epoch(loader, iterator)
        if epoch.batches_done:
            limit = (
                f"The loader goes on at batch {epoch.batches_done}, where its last loop ended. Batches count from 0."
            )
            return spec.in_unknown_order().with_limit(limit)
        if epoch.order and type(batches := spec.source) is BatchSampler:
            drawn = AlreadyDrawn(epoch.order, batches.sampler)
            return replace(spec, source=BatchSampler(drawn, batches.batch_size, batches.drop_last))
        return spec.in_unknown_order() if iterator.batches_drawn else spec

    def failed_epoch(self, loader: Any, epoch: Epoch) -> Epoch:
        """The iterator counts on through the epochs, and its sampler may be in the next one already."""
        number, done = divmod(epoch.batches_done, len(loader))
        drawn = epoch.batches_drawn if epoch.num_workers else epoch.batches_done + bool(done)
        order = epoch.order if (drawn - 1) // len(loader) == number else None
        return replace(epoch, batches_done=done, order=order)

    def rewrap(self, loader: Any, rebuilt: Any) -> Any:
        repeater = copy.copy(loader.batch_sampler)
        vars(repeater)[_repeated_attribute(loader) or ""] = rebuilt.batch_sampler
        result = as_subclass(loader, rebuilt)
        vars(result)["batch_sampler"] = repeater
        return result


def _repeated_attribute(loader: DataLoader) -> str | None:
    """The batch sampler has no length, but the loader has, and it is that of a sampler inside the batch sampler."""
    if type(loader).__iter__ is DataLoader.__iter__ or length_of(loader.batch_sampler) is not None:
        return None
    size, held = length_of(loader), attributes(loader.batch_sampler).items()
    return next(
        (name for name, inner in held if size and isinstance(inner, Iterable) and length_of(inner) == size), None
    )


def _epoch_in(value: Any) -> Epoch | None:
    iterator = torch_iterator(value)
    return None if iterator is None else torch_internals.epoch_of(iterator)


class AlreadyDrawn:
    """The order that the running workers have begun on, and then the sampler's."""

    def __init__(self, order: list[Any], sampler: Any) -> None:
        self.order: list[Any] | None = order
        self.sampler = sampler

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[Any]:
        order, self.order = self.order, None
        return iter(order or self.sampler)
