"""Leave known bad samples out of a loader, whatever its sampler."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from nbhelpers.fixes.buckets import BucketSampler
from nbhelpers.fixes.filtered import Filtered
from nbhelpers.fixes.loaders import rebuild
from nbhelpers.fixes.proxy import CHECKPOINTS, Proxy
from nbhelpers.fixes.streams import read_on
from nbhelpers.loaders.adapters import layers_of, torch_loader
from nbhelpers.loaders.keys import in_order, key_set, plain

_MOST_WEIGHTS = 2**24  # torch.multinomial's limit


def without(loader: DataLoader, indices: Iterable[Any], *, repeat: bool = True) -> DataLoader:
    """A loader like `loader` that never reads `indices`, with its batches still full.

    Only the sampler changes, so indices into `loader.dataset` keep their meaning. Later samples move up to close the
    gaps. A custom batch sampler's groups are kept instead, and a gap is filled by repeating a sample of its batch.
    With `repeat=False` such a batch gets smaller, and no sample is repeated unless ranks must keep in step.

    In a stream, an index is a position, or (worker, position) if there are several workers. The stream still has to
    produce that sample, so this cannot get past a crash, a hang, or a generator that raises.
    """
    excluded = key_set(indices)
    return rebuild(loader, **_settings_without(loader, excluded, repeat)) if excluded else rebuild(loader)


def _settings_without(outermost: Any, excluded: frozenset[Any], repeat: bool) -> dict[str, Any]:
    for adapter, layer in layers_of(outermost):
        if settings := adapter.leave_out(
            layer, lambda sampler, dataset: _keys_without(sampler, excluded, dataset, repeat)
        ):
            return settings
    loader = torch_loader(outermost)
    if isinstance(loader.dataset, IterableDataset):
        return {"dataset": _stream_without(loader, excluded)}
    if loader.batch_size is None and loader.batch_sampler is not None:
        return {"batch_sampler": _batches_without(loader.batch_sampler, excluded, loader.dataset, repeat)}
    if type(loader.sampler) in (BatchSampler, BucketSampler) and not any(isinstance(key, tuple) for key in excluded):
        return {"sampler": _batches_without(loader.sampler, excluded, loader.dataset, repeat)}
    return {"sampler": _keys_without(loader.sampler, excluded, loader.dataset, repeat)}


def _batches_without(batches: Any, excluded: frozenset[Any], dataset: Any, repeat: bool) -> Any:
    if type(batches) is BatchSampler:
        return BatchSampler(
            _keys_without(batches.sampler, excluded, dataset, repeat), batches.batch_size, batches.drop_last
        )
    if type(batches) is BucketSampler:
        return batches._only(_kept(batches._indices.tolist(), excluded))
    return Filtered(batches, excluded, dataset, batches=True, repeat=repeat)


def _keys_without(sampler: Any, excluded: frozenset[Any], dataset: Any, repeat: bool) -> Any:
    """Where one of torch's own samplers can do the job it is used, since other tools know what those may draw."""
    kind = type(sampler)
    if kind is SequentialSampler:
        return _kept_below(len(sampler), excluded)
    if kind is RandomSampler:
        count = len(sampler.data_source)
        kept = _kept_below(count, excluded)
        if not sampler.replacement and len(sampler) == count:
            return SubsetRandomSampler(kept, sampler.generator)
        if count <= _MOST_WEIGHTS and (sampler.replacement or len(sampler) < count):
            return _weighted(torch.ones(count), kept, sampler)
    if kind is SubsetRandomSampler:
        return SubsetRandomSampler(_kept(sampler.indices, excluded), sampler.generator)
    if kind is WeightedRandomSampler:
        return _weighted(sampler.weights, _kept(range(len(sampler.weights)), excluded), sampler)
    if kind is DistributedSampler:
        return _Shards(sampler, _kept_below(len(sampler.dataset), excluded))
    if kind is _Shards:
        return _Shards(sampler.original, _kept(sampler.indices, excluded))
    if kind in (list, tuple, range) and not any(isinstance(key, list) for key in sampler):
        return _kept(sampler, excluded)
    return Filtered(sampler, excluded, dataset, batches=False, repeat=repeat)


def _kept(keys: Iterable[Any], excluded: frozenset[Any]) -> list[Any]:
    kept = [key for key in keys if plain(key) not in excluded]
    if not kept:
        raise ValueError("Leaving these indices out leaves no samples at all. Repair the dataset instead.")
    return kept


def _kept_below(count: int, excluded: frozenset[Any]) -> list[int]:
    if unknown := [key for key in excluded if not isinstance(key, int) or not 0 <= key < count]:
        raise ValueError(f"This loader has no index {in_order(unknown)[0]!r}. Its indices are 0 to {count - 1}.")
    return _kept(range(count), excluded)


def _weighted(weights: torch.Tensor, kept: list[int], sampler: Any) -> WeightedRandomSampler:
    remaining = torch.zeros_like(weights)
    remaining[kept] = weights[kept]
    drawable = int(remaining.count_nonzero())
    if not drawable:
        raise ValueError("Leaving these indices out leaves only samples of weight 0. Repair the dataset instead.")
    # Without replacement, torch falls back on samples of weight 0 once the others run out.
    count = len(sampler) if sampler.replacement else min(len(sampler), drawable)
    return WeightedRandomSampler(remaining, count, sampler.replacement, sampler.generator)  # type: ignore[arg-type]


class _Shards(DistributedSampler):
    """A DistributedSampler over some of the indices. Its epoch is the original's."""

    def __init__(self, original: DistributedSampler, indices: list[int]) -> None:
        self.original, self.indices = original, indices
        settings = original.num_replicas, original.rank, original.shuffle, original.seed, original.drop_last
        over_kept: DistributedSampler = DistributedSampler(indices, *settings)  # type: ignore[arg-type]
        vars(self).update({name: value for name, value in vars(over_kept).items() if name != "epoch"})

    @property
    def epoch(self) -> int:
        return self.original.epoch

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self.original.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        return (self.indices[place] for place in super().__iter__())


def _stream_without(loader: DataLoader, excluded: frozenset[Any]) -> IterableDataset:
    several = loader.num_workers > 1
    for key in excluded:
        position = key[1] if several and isinstance(key, tuple) and len(key) == 2 else None if several else key
        if not isinstance(position, int) or position < 0:
            form = f"(worker, position), as each of {loader.num_workers} workers runs it" if several else "a position"
            raise ValueError(f"An index in this stream is {form}, counted from 0. {key!r} is not one.")
    return _StreamWithout(loader.dataset, excluded)


class _StreamWithout(Proxy, IterableDataset):
    _wrapped, _hidden = "dataset", CHECKPOINTS

    def __init__(self, dataset: Any, excluded: frozenset[Any]) -> None:
        vars(self).update(dataset=dataset, _excluded=excluded)

    def __iter__(self) -> Iterator[Any]:
        for key, sample, error in read_on(self.dataset):
            if key in self._excluded:
                continue
            if error is not None:
                raise error
            yield sample

    def __len__(self) -> int:
        count = len(self.dataset)
        return count - sum(isinstance(key, tuple) or key < count for key in self._excluded)
