"""Leave keys out of any sampler, and keep `len` right."""

import copy
import itertools
from collections import Counter
from collections.abc import Iterator, Sized
from typing import Any

import numpy as np
import torch
from torch.utils.data import DistributedSampler, RandomSampler, Sampler, SequentialSampler

from nbhelpers.fixes.proxy import Proxy
from nbhelpers.fixes.remaining import Remaining
from nbhelpers.loaders.distributed import WORLD_SIZES
from nbhelpers.loaders.keys import plain
from nbhelpers.loaders.spec import length_of
from nbhelpers.process.randomness import preserved

_TRIAL_EPOCHS = 3
_LONGEST_TRIAL = 2_000_000
_LONGEST_GAP = 1_000_000
_NOTHING = object()


class Filtered(Proxy, Sampler):
    """`sampler` without the `excluded` keys. Its other attributes, such as `epoch`, are passed through.

    If every epoch loses the same items, the epoch gets shorter. Otherwise, as with random draws or one rank's share,
    it keeps its length, and items of the same epoch are repeated at its end to make up for those lost. Without
    `repeat`, that is done only where ranks must keep in step.
    """

    _wrapped = "original"

    def __init__(self, sampler: Any, excluded: frozenset[Any], dataset: Any, *, batches: bool, repeat: bool) -> None:
        vars(self).update(original=sampler, _excluded=excluded, _batches=batches, _repeat=repeat)
        self._keeps_length = repeat or _is_distributed(sampler)
        self._lost = self._lost_per_epoch(dataset)
        if self._lost and not len(self):
            raise ValueError("Leaving these indices out leaves no samples at all. Repair the dataset instead.")

    def __len__(self) -> int:
        return len(self.original) - self._lost

    def __iter__(self) -> Iterator[Any]:
        items = iter(self.original)
        return _Resumable(items, self._clean) if self._lost and hasattr(items, "state_dict") else self._filled(items)

    def _filled(self, items: Iterator[Any]) -> Iterator[Any]:
        served, gap = 0, 0
        spare: list[Any] = []
        while (item := next(items, _NOTHING)) is not _NOTHING:
            item = self._clean(item)
            if item is _NOTHING:
                gap += 1
                if gap > _LONGEST_GAP:
                    break
                continue
            if len(spare) < _LONGEST_GAP:
                spare.append(item)
            served, gap = served + 1, 0
            yield item
        if gap > _LONGEST_GAP or (gap and not served):
            raise RuntimeError("The sampler draws only indices that were left out. Repair the dataset instead.")
        if served and self._keeps_length and not self._lost and (length := length_of(self.original)) is not None:
            yield from itertools.islice(itertools.cycle(spare), max(length - served, 0))

    def _clean(self, item: Any) -> Any:
        if not self._batches and plain(item) in self._excluded:
            return _NOTHING
        # With batch_size=None, a key can be a whole batch of indices.
        if not (self._batches or isinstance(item, list) or getattr(item, "ndim", 0) > 0):
            return item
        keys: Any = item if isinstance(item, Sized) else list(item)
        places = [place for place, key in enumerate(keys) if plain(key) not in self._excluded]
        if len(places) == len(keys):
            return keys
        count = len(keys) if self._repeat else len(places)
        return _take(keys, list(itertools.islice(itertools.cycle(places), count))) if places else _NOTHING

    def _lost_per_epoch(self, dataset: Any) -> int:
        """How many items every epoch loses, judged by trial epochs of a copy; 0 if that varies or cannot be told."""
        length = length_of(self.original)
        if length is None or length > _LONGEST_TRIAL or _is_distributed(self.original):
            return 0
        try:
            with preserved():
                trial = copy.deepcopy(self.original, {id(data): data for data in _nested(dataset)})
                outcomes = [self._trial_epoch(trial, epoch, length) for epoch in range(_TRIAL_EPOCHS)]
        except Exception:  # It cannot be copied or run here. Keeping its length is always possible.
            return 0
        return outcomes[0][1].total() if all(outcome == outcomes[0] for outcome in outcomes) else 0

    def _trial_epoch(self, sampler: Any, epoch: int, length: int) -> tuple[Counter[Any], Counter[Any]]:
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(epoch)
        items = [list(item) if self._batches else item for item in itertools.islice(sampler, length)]
        drawn = itertools.chain.from_iterable(items) if self._batches else items
        lost = [item for item in items if self._clean(item) is _NOTHING]
        return Counter(map(plain, drawn)), Counter(map(plain, lost))


class FilteredDistributedSampler(Filtered, DistributedSampler):
    def set_epoch(self, epoch: int) -> None:
        self.original.set_epoch(epoch)


class FilteredRandomSampler(Filtered, RandomSampler):
    pass


class FilteredSequentialSampler(Filtered, SequentialSampler):
    pass


def filtered(sampler: Any, excluded: frozenset[Any], dataset: Any, *, batches: bool, repeat: bool) -> Filtered:
    """Of the same kind as `sampler`, where trainers look for that kind."""
    kind, attributes = Filtered, {}
    if isinstance(sampler, DistributedSampler):
        kind = FilteredDistributedSampler
    elif isinstance(dataset, Remaining) and isinstance(sampler, RandomSampler | SequentialSampler):
        kind = FilteredRandomSampler if isinstance(sampler, RandomSampler) else FilteredSequentialSampler
        # accelerate builds its own RandomSampler from these.
        attributes = {"data_source": dataset, "_num_samples": getattr(sampler, "_num_samples", None)}
    result = kind(sampler, excluded, dataset, batches=batches, repeat=repeat)
    vars(result).update(attributes)
    return result


class _Resumable(Iterator[Any]):
    """Filters an iterator that can be checkpointed, as torchdata's can, and shares its saved state."""

    def __init__(self, items: Any, clean: Any) -> None:
        self._items, self._clean = items, clean

    def __next__(self) -> Any:
        return next(item for item in map(self._clean, self._items) if item is not _NOTHING)

    def state_dict(self) -> Any:
        return self._items.state_dict()

    def load_state_dict(self, state: Any) -> None:
        self._items.load_state_dict(state)


def _take(keys: Any, places: list[int]) -> Any:
    return keys[places] if isinstance(keys, np.ndarray | torch.Tensor) else [keys[place] for place in places]


def _is_distributed(sampler: Any) -> bool:
    """Ranks must agree on the number of batches, and none of them can see what the others lose."""
    holders = [sampler, *(getattr(sampler, name, None) for name in ("sampler", "batch_sampler"))]
    known = [getattr(holder, name, None) for holder in holders for name in WORLD_SIZES]
    if sizes := [size for size in known if isinstance(size, int)]:
        return max(sizes) > 1
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_world_size() > 1
    return any(getattr(holder, "rank", None) not in (None, -1, 0) for holder in holders)


def _nested(dataset: Any) -> Iterator[Any]:
    yield dataset
    if (inner := getattr(dataset, "__dict__", {}).get("dataset")) is not None and inner is not dataset:
        yield from _nested(inner)
