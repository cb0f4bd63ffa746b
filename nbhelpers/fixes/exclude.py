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
from nbhelpers.fixes.filtered import filtered
from nbhelpers.fixes.loaders import rebuild
from nbhelpers.fixes.proxy import CHECKPOINTS, Proxy
from nbhelpers.fixes.remaining import Remaining, RemainingRandomSampler, RemainingSequentialSampler
from nbhelpers.fixes.streams import read_on
from nbhelpers.loaders.adapters import layers_of, torch_loader
from nbhelpers.loaders.keys import in_order, key_set, plain
from nbhelpers.loaders.spec import length_of


def without(
    loader: DataLoader, indices: Iterable[Any], *, repeat: bool = True, keep_batches: bool = False
) -> DataLoader:
    """A loader like `loader` that never reads `indices`, with its batches still full.

    The other indices into `loader.dataset` keep their meaning. Later samples move up to close the gaps. With
    `keep_batches` or a custom batch sampler the groups are kept instead, and a gap is filled by repeating a sample of
    its batch. With `repeat=False` such a batch gets smaller, and no sample is repeated unless ranks must keep in step.

    In a stream, an index is a position, or (worker, position) if there are several workers. The stream still has to
    produce that sample, so this cannot get past a crash, a hang, or a generator that raises.
    """
    excluded = key_set(indices)
    return rebuild(loader, **(_settings_without(loader, excluded, repeat, keep_batches) if excluded else {}))


def _settings_without(outermost: Any, excluded: frozenset[Any], repeat: bool, keep_batches: bool) -> dict[str, Any]:
    for adapter, layer in layers_of(outermost):
        if settings := adapter.leave_out(
            layer, lambda sampler, dataset: _keys_without(sampler, excluded, dataset, repeat)
        ):
            return settings
    loader = torch_loader(outermost)
    dataset: Any = loader.dataset
    if isinstance(dataset, IterableDataset):
        return {"dataset": _stream_without(loader, excluded)}
    if keep_batches and loader.batch_sampler is not None:
        return {"batch_sampler": filtered(loader.batch_sampler, excluded, dataset, batches=True, repeat=repeat)}
    setting = "batch_sampler" if loader.batch_size is None and loader.batch_sampler is not None else "sampler"
    source = getattr(loader, setting)
    is_batcher = type(source) in (BatchSampler, BucketSampler) and not any(isinstance(key, tuple) for key in excluded)
    sampler = source.sampler if is_batcher and type(source) is BatchSampler else source
    if isinstance(sampler, RandomSampler | SequentialSampler) and _covers(sampler, dataset):
        if isinstance(dataset, Remaining) and type(sampler) in (RandomSampler, SequentialSampler):
            # torch's own samplers also draw the places of samples that were left out, where others stand now.
            excluded = frozenset(dataset.indices[key] if key in range(len(dataset)) else key for key in excluded)
        dataset = _remaining(dataset, sampler, excluded)
    narrow = _batches_without if is_batcher or setting == "batch_sampler" else _keys_without
    return {setting: narrow(source, excluded, dataset, repeat), "dataset": dataset}


def _covers(sampler: Any, dataset: Any) -> bool:
    """Whether it draws from the whole dataset."""
    source = getattr(sampler, "data_source", None)
    return (isinstance(dataset, Remaining) or not isinstance(source, Remaining)) and (
        length_of(source) == length_of(dataset) is not None
    )


def _remaining(dataset: Any, sampler: Any, excluded: frozenset[Any]) -> Any:
    if isinstance(dataset, Remaining):
        return Remaining(dataset.dataset, _kept_below(length_of(dataset.dataset) or 0, excluded, dataset.kept))
    is_stock = type(sampler) in (RandomSampler, SequentialSampler)
    if not is_stock and not all(isinstance(key, int) for key in excluded):  # a subclass may yield other keys
        return dataset
    return Remaining(dataset, _kept_below(len(dataset), excluded))


def _batches_without(batches: Any, excluded: frozenset[Any], dataset: Any, repeat: bool) -> Any:
    if type(batches) is BatchSampler:
        return BatchSampler(
            _keys_without(batches.sampler, excluded, dataset, repeat), batches.batch_size, batches.drop_last
        )
    if type(batches) is BucketSampler:
        return batches._only(_kept(batches._indices.tolist(), excluded))
    return filtered(batches, excluded, dataset, batches=True, repeat=repeat)


def _keys_without(sampler: Any, excluded: frozenset[Any], dataset: Any, repeat: bool) -> Any:
    """The new sampler is of the old one's kind, since trainers decide by that how to share it among ranks."""
    kind = type(sampler)
    if isinstance(dataset, Remaining):
        if kind in (SequentialSampler, RemainingSequentialSampler):
            return RemainingSequentialSampler(dataset)
        if kind in (RandomSampler, RemainingRandomSampler):
            is_one_pass = not sampler.replacement and len(dataset) <= len(sampler) <= len(sampler.data_source)
            draws = None if is_one_pass else len(sampler)
            return RemainingRandomSampler(dataset, sampler.replacement, draws, sampler.generator)
    if kind is SequentialSampler:
        return _kept_below(len(sampler), excluded)
    if kind is RandomSampler and not sampler.replacement and len(sampler) == len(sampler.data_source):
        return SubsetRandomSampler(_kept_below(len(sampler), excluded), sampler.generator)
    if kind is SubsetRandomSampler:
        return SubsetRandomSampler(_kept(sampler.indices, excluded), sampler.generator)
    if kind is WeightedRandomSampler:
        return _weighted(sampler, _kept(range(len(sampler.weights)), excluded))
    if kind is DistributedSampler:
        return _Shards(sampler, _kept_below(len(sampler.dataset), excluded))
    if kind is _Shards:
        return _Shards(sampler.original, _kept(sampler.indices, excluded))
    if kind in (list, tuple, range) and not any(isinstance(key, list) for key in sampler):
        return _kept(sampler, excluded)
    return filtered(sampler, excluded, dataset, batches=False, repeat=repeat)


def _kept(keys: Iterable[Any], excluded: frozenset[Any]) -> list[Any]:
    kept = [key for key in keys if plain(key) not in excluded]
    if not kept:
        raise ValueError("Leaving these indices out leaves no samples at all. Repair the dataset instead.")
    return kept


def _kept_below(count: int, excluded: frozenset[Any], among: list[int] | None = None) -> list[int]:
    if unknown := [key for key in excluded if not isinstance(key, int) or not 0 <= key < count]:
        raise ValueError(f"This loader has no index {in_order(unknown)[0]!r}. Its indices are 0 to {count - 1}.")
    return _kept(among or range(count), excluded)


def _weighted(sampler: WeightedRandomSampler, kept: list[int]) -> WeightedRandomSampler:
    remaining = torch.zeros_like(sampler.weights)
    remaining[kept] = sampler.weights[kept]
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
