"""What a diagnosis needs of torch's private attributes. Each function raises `Unavailable` if this torch lacks one."""

import contextlib
import dis
import gc
import itertools
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CodeType, FrameType, GeneratorType
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    Dataset,
    IterableDataset,
    IterDataPipe,
    MapDataPipe,
    SequentialSampler,
    Subset,
    dataloader,
    graph_settings,
)

from nbhelpers.loaders.keys import plain

_LIST_ITERATOR: type = type(iter([]))


class Unavailable(RuntimeError):
    """A feature cannot work with this version of torch."""


def _private(owner: Any, path: str) -> Any:
    try:
        for name in path.split("."):
            owner = getattr(owner, name)
    except AttributeError:
        raise Unavailable(f"torch {torch.__version__} has no `{path}`") from None
    return owner


def workers_already_started(loader: DataLoader) -> bool:
    return bool(loader.persistent_workers) and _private(loader, "_iterator") is not None


def copy_with(loader: DataLoader, **parts: Any) -> DataLoader:
    """A plain DataLoader with other settings and no running epoch. torch forbids assigning to some of them."""
    copied: DataLoader = DataLoader(Dataset(), sampler=())
    known = {name: vars(loader)[name] for name in vars(copied).keys() & vars(loader).keys()}
    vars(copied).update(known | parts, _iterator=None)
    return copied


def draw_base_seed(generator: torch.Generator | None) -> int:
    """The draw with which every epoch begins."""
    return int(torch.empty((), dtype=torch.int64).random_(generator=generator).item())


def seed_like_worker(base_seed: int, worker: int) -> None:
    random.seed(base_seed + worker)
    torch.default_generator.manual_seed(base_seed + worker)
    np.random.seed(np.random.SeedSequence([worker, base_seed & 0xFFFFFFFF, base_seed >> 32, 0]).generate_state(4))


def share_out_datapipe(dataset: Any, seed: int, worker: int, workers: int) -> None:
    """What torch does to a DataPipe in each worker: all shuffle alike, and `sharding_filter` keeps one share."""
    if isinstance(dataset, IterDataPipe):
        graph_settings.apply_random_seed(dataset, torch.Generator().manual_seed(seed))
    if isinstance(dataset, IterDataPipe | MapDataPipe):
        graph_settings.apply_sharding(dataset, workers, worker)


def check_worker_info() -> None:
    _private(dataloader, "_utils.worker._worker_info")
    _private(dataloader, "_utils.worker.WorkerInfo")


@contextlib.contextmanager
def worker_info(worker: int, num_workers: int, seed: int, dataset: Any) -> Iterator[None]:
    """Make `get_worker_info()` answer, which also switches `default_collate` to what it does inside a worker."""
    check_worker_info()
    module = _private(dataloader, "_utils.worker")
    info = module.WorkerInfo(id=worker, num_workers=num_workers, seed=seed, dataset=dataset)
    storage = staticmethod(_unresizable_storage)
    with patch.object(module, "_worker_info", info), patch.object(torch.UntypedStorage, "_new_shared", storage):
        yield


def _unresizable_storage(size: int, *, device: Any = "cpu") -> torch.UntypedStorage:
    """Fails as a worker's shared memory does, without making a file in /dev/shm, which would count as a write."""
    if torch.device(device).type != "cpu":
        return torch.UntypedStorage(size, device=device)
    return torch.from_numpy(np.empty(size, np.uint8)).untyped_storage()


def iterator_class() -> type:
    return _private(dataloader, "_BaseDataLoaderIter")


def fetcher_class() -> type:
    """The base of the classes whose `fetch(indices)` reads and collates one batch."""
    return _private(dataloader, "_utils.fetch._BaseDatasetFetcher")


def is_plain_subset(dataset: Any) -> bool:
    """Whether it only passes indices on."""
    methods = "__getitem__", "__getitems__"
    return isinstance(dataset, Subset) and all(
        getattr(type(dataset), name) is getattr(Subset, name) for name in methods
    )


def reads_in_bulk(dataset: Any) -> bool:
    """Whether the dataset has a `__getitems__` that is more than torch's loop over `__getitem__`."""
    while is_plain_subset(dataset):
        dataset = dataset.dataset
    return callable(getattr(dataset, "__getitems__", None))


@dataclass(frozen=True)
class Epoch:
    """What an iterator knows of the epoch that it is in."""

    dataset: Any
    source: Any
    collate_fn: Callable[[Any], Any]
    batched: bool
    num_workers: int
    base_seed: int
    batches_done: int
    batches_drawn: int
    """How many the sampler has yielded. Workers run ahead of the loop."""
    order: list[Any] | None
    """The list of keys, or of batches, that the sampler is working through, unless it has run out."""


def is_iterator(candidate: Any) -> bool:
    return isinstance(candidate, iterator_class())


def epoch_of(iterator: Any) -> Epoch:
    names = "_dataset", "_index_sampler", "_collate_fn", "_auto_collation", "_num_workers", "_base_seed", "_num_yielded"
    known: Any = [_private(iterator, name) for name in names]
    known.append(getattr(iterator, "_send_idx", known[-1]))
    return Epoch(*known, order=_list_behind(getattr(iterator, "_sampler_iter", None)))  # type: ignore[misc]


def keys_under_way(iterator: Any) -> dict[int, list[Any]]:
    """The keys of the batches that workers were given in their first epoch, by batch number, if they can be told."""
    epoch = epoch_of(iterator)
    repeated = [] if hasattr(epoch.source, "__len__") else getattr(epoch.source, "__dict__", {}).values()
    batches = next((each for each in (epoch.source, *repeated) if type(each) is BatchSampler), None)
    if batches is None or not hasattr(batches.sampler, "__len__") or epoch.batches_drawn > len(batches):
        return {}
    order = list(batches.sampler) if type(batches.sampler) is SequentialSampler else epoch.order or []
    drawn = enumerate(BatchSampler(order, batches.batch_size, batches.drop_last))
    return dict(itertools.islice(drawn, epoch.batches_done, epoch.batches_drawn))


def failed_batch_in(frames: list[FrameType]) -> int | None:
    """The sampler's number for the batch that a worker failed on. With `in_order=False` it is not the loop's."""
    for frame, inner in itertools.pairwise(frames):
        if inner.f_code.co_name == "_process_data" and not getattr(frame.f_locals.get("self"), "_in_order", True):
            return frame.f_locals.get("idx")
    return None


def _list_behind(suspended: Any) -> list[Any] | None:
    """Most samplers shuffle a whole list and then yield from it, so the list is still there."""
    if type(suspended) is _LIST_ITERATOR:
        reduced: Any = suspended.__reduce__()
        return reduced[1][0] or None
    if not isinstance(suspended, GeneratorType):
        return None
    if suspended.gi_code is not BatchSampler.__iter__.__code__:
        return _list_behind(suspended.gi_yieldfrom)
    # Older versions loop over the sampler, so its iterator has no name.
    held = [each for each in gc.get_referents(suspended) if type(each) in (_LIST_ITERATOR, GeneratorType)]
    return _list_behind(held[0]) if held else None


@dataclass(frozen=True)
class Fetch:
    """What the traceback still holds of the batch that was being made."""

    keys: list[Any]
    samples: list[Any] | None
    """None if the exception came from reading, and not from collating."""
    position: int | None
    """Of the sample that raised, if one did and the traceback says which."""


def fetch_in(frames: list[FrameType]) -> Fetch | None:
    """None if the exception did not pass through a fetch in this process."""
    for depth, frame in enumerate(frames):
        names = frame.f_locals
        fetcher = names.get("self")
        if not isinstance(fetcher, fetcher_class()):
            continue
        if recorded := [value for value in names.values() if type(value) is Fetch]:  # by a watched loader
            return recorded[0]
        if "possibly_batched_index" not in names:
            continue
        batched, asked = _private(fetcher, "auto_collation"), names["possibly_batched_index"]
        keys = list(asked) if batched else [asked]
        inner = frames[depth + 1] if depth + 1 < len(frames) else None
        if not batched:
            return Fetch(keys, [names["data"]], None) if "data" in names else Fetch(keys, None, 0)
        if isinstance(_private(fetcher, "dataset"), IterableDataset):
            collating = inner is not None and any(value is names["data"] for value in inner.f_locals.values())
            return Fetch(keys, names["data"], None) if collating else Fetch(keys, None, len(names["data"]))
        if "data" in names:
            return Fetch(keys, names["data"], None)
        return Fetch(keys, None, _position_being_read(_private(fetcher, "dataset"), keys, frames[depth:]))
    return None


def _position_being_read(dataset: Any, keys: list[Any], frames: list[FrameType]) -> int | None:
    """From the argument of the dataset's `__getitem__`. torch's own loop variable is gone from Python 3.12 on."""
    while is_plain_subset(dataset):
        dataset, keys = dataset.dataset, [dataset.indices[key] for key in keys]
    for frame in frames:
        code = frame.f_code
        owner, key, *_ = *code.co_varnames[: code.co_argcount], None, None
        if code.co_name == "__getitem__" and owner and key and frame.f_locals.get(owner) is dataset:
            if _is_assigned(code, key):
                return None
            given = plain(frame.f_locals.get(key))
            return next((place for place, each in enumerate(keys) if plain(each) == given), None)
    return None


def _is_assigned(code: CodeType, name: str) -> bool:
    stored = (step.argval for step in dis.get_instructions(code) if step.opname.startswith(("STORE_FAST", "STORE_DE")))
    return any(name in (names if isinstance(names, tuple) else [names]) for names in stored)
