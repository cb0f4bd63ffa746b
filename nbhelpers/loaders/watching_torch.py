"""Gives single iterators and fetchers of torch's a subclass that reports to a `Watcher`. No class is changed.

torch has no hook for this. But its objects ask the loader for the collate function, and later call it, so the watcher
stands in for that function and finds them among its callers. That also works in the plain loader that accelerate
builds from a watched one's arguments.
"""

import functools
import multiprocessing
import operator
import sys
import threading
import traceback
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from torch._utils import ExceptionWrapper
from torch.utils.data import IterableDataset, get_worker_info

from nbhelpers.loaders import torch_internals
from nbhelpers.loaders.torch_internals import Fetch

MAX_AHEAD = 1024


@dataclass(frozen=True)
class Request:
    """The loop's request for a batch."""

    number: int
    dataset: Any
    source: Any
    """The sampler, or the batch sampler."""
    keys: list[Any] | None
    """Of the batch that failed, if they are known."""
    pending: list[list[Any]]
    """The keys of each batch that the workers were given and have not delivered."""


class Deliveries:
    """Matches the batches that torch's iterator delivers with those that the loop gets.

    The two differ where a wrapper reads ahead, as accelerate's loaders and CUDA prefetchers do.
    """

    def __init__(self) -> None:
        self._waiting: deque[list[Any] | None] = deque(maxlen=MAX_AHEAD)
        self._thread, self._direct, self._first = 0, False, True
        self.current: list[Any] | None = None

    def add(self, keys: list[Any] | None) -> None:
        if self._direct:
            self.current = keys
        else:
            self._thread = threading.get_ident()
            self._waiting.append(keys)

    def begin_epoch(self, direct: bool = False) -> None:
        self._waiting.clear()
        self._direct, self._first, self.current = direct, True, None

    def hand_over(self, batch: Any) -> Any:
        """Called with each batch that a wrapper gives the loop. The first shows whether the wrapper reads ahead."""
        if not self._direct:
            self._direct = self._first and len(self._waiting) == 1 and self._thread == threading.get_ident()
            self._first, self.current = False, self._waiting.popleft() if self._waiting else None
        return batch


class Watcher(ABC):
    """Stands in for a collate function: it calls it, equals it and has its attributes."""

    def __init__(self, collate_fn: Callable[[Any], Any], deliveries: Deliveries | None = None) -> None:
        self.__wrapped__: Any = collate_fn.__wrapped__ if isinstance(collate_fn, Watcher) else collate_fn
        self.deliveries = deliveries or Deliveries()

    def __call__(self, samples: Any) -> Any:
        """Only a fetcher that is not watched yet calls this, with its first batch."""
        caller = sys._getframe(1).f_locals
        if not isinstance(fetcher := caller.get("self"), torch_internals.fetcher_class()):
            return self.__wrapped__(samples)
        _watch_fetcher(fetcher, self)
        return fetcher.collate(caller["possibly_batched_index"], samples)  # type: ignore[attr-defined]

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == (other.__wrapped__ if isinstance(other, Watcher) else other))

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.__wrapped__,)

    @abstractmethod
    def on_collated(self, samples: list[Any]) -> None:
        """Called with the samples of each good batch, in the process that read them."""

    @abstractmethod
    def on_first_batch(self, source: Any, keys: list[Any]) -> None:
        """Called in the loop's process in each epoch, with the sampler or the batch sampler."""

    @abstractmethod
    def explain(self, fetch: Fetch, dataset: Any) -> Any:
        """Called in the process that reads, when a batch fails. What it returns has to pickle."""

    @abstractmethod
    def on_loop_error(self, error: Exception, request: Request, explanation: Any) -> None:
        """Called in the loop's process before `error` is raised there, for a StopIteration too."""


@dataclass(frozen=True)
class WatchingWorker:
    """A `worker_init_fn`. The worker makes its fetcher next, and its process is not the user's, so this may patch."""

    users: Callable[[int], None] | None

    def __call__(self, worker: int) -> None:
        kind: Any = torch_internals.fetcher_class()
        construct = kind.__init__

        def construct_and_watch(fetcher: Any, *arguments: Any) -> None:
            construct(fetcher, *arguments)
            if isinstance(fetcher.collate_fn, Watcher):
                _watch_fetcher(fetcher, fetcher.collate_fn)

        if multiprocessing.parent_process() and threading.current_thread() is threading.main_thread():
            kind.__init__ = construct_and_watch
        if self.users:
            self.users(worker)


def watch_iterator(iterator: Any, watcher: Watcher) -> None:
    """It may be under construction, or in the middle of an epoch."""
    if not isinstance(iterator, _WatchingIterator):
        sent = torch_internals.keys_under_way(iterator) if hasattr(iterator, "_send_idx") else {}
        iterator.__class__ = _with_mixin(_WatchingIterator, iterator.__class__)
        iterator._watcher, iterator._requests, iterator._sent = watcher, getattr(iterator, "_num_yielded", 0), sent
    iterator._watcher.deliveries = watcher.deliveries


def _watch_fetcher(fetcher: Any, watcher: Watcher) -> None:
    fetcher.__class__ = _with_mixin(_WatchingFetcher, fetcher.__class__)
    fetcher.watcher, fetcher.collate_fn = watcher, lambda samples: samples
    fetcher.is_stream = isinstance(fetcher.dataset, IterableDataset)
    fetcher.in_bulk = not fetcher.is_stream and torch_internals.reads_in_bulk(fetcher.dataset)


@functools.cache
def _with_mixin(mixin: type, base: type) -> type:
    return type(base.__name__, (mixin, base), {})


class _WatchingIterator:
    def __next__(self: Any) -> Any:
        if (fetcher := vars(self).get("_dataset_fetcher")) and not isinstance(fetcher, _WatchingFetcher):
            _watch_fetcher(fetcher, self._watcher)
        self._requests, self._explanation = self._requests + 1, None
        tasks = getattr(self, "_task_info", {})  # those that the workers were given, and the loop has not got yet
        try:
            batch = super().__next__()  # type: ignore[misc]
        except Exception as error:
            failed = [keys for task, keys in self._sent.items() if task not in tasks]
            # An entry of `_task_info` gains a second item, the batch, when its worker delivers.
            pending = [keys for task, keys in self._sent.items() if len(tasks.get(task, ())) == 1]
            request = _request(self, self._requests - 1, failed[0] if failed else None, pending)
            self._watcher.on_loop_error(error, request, self._explanation)
            raise
        finally:
            done = [self._sent.pop(task) for task in list(self._sent) if task not in tasks]
        if self._requests == 1 and done:
            self._watcher.on_first_batch(self._index_sampler, done[0])
        self._watcher.deliveries.add(done[0] if done else None)
        return batch

    def _reset(self: Any, *arguments: Any, **options: Any) -> None:
        self._requests, self._sent = 0, dict[int, list[Any]]()
        super()._reset(*arguments, **options)  # type: ignore[misc]

    def _next_index(self: Any) -> Any:
        keys = super()._next_index()  # type: ignore[misc]
        if not isinstance(self._dataset, IterableDataset):
            keys = list(keys) if self._auto_collation and isinstance(keys, Iterator) else keys
            # A copy, since a batch sampler may fill the same list again.
            self._sent[getattr(self, "_send_idx", 0)] = list(keys) if self._auto_collation else [keys]
        return keys


def _request(iterator: Any, number: int, keys: list[Any] | None, pending: list[list[Any]]) -> Request:
    return Request(number, iterator._dataset, iterator._index_sampler, keys, pending)


def _report_to_loop(error: Exception, watcher: Watcher, explanation: Any) -> None:
    callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(sys._getframe()))
    iterator: Any = next(filter(torch_internals.is_iterator, callers), None)
    if isinstance(iterator, _WatchingIterator):
        vars(iterator)["_explanation"] = explanation
    elif iterator is not None:
        watcher.on_loop_error(error, _request(iterator, iterator._num_yielded, None, []), explanation)


class _Explained(ExceptionWrapper):
    """What a worker sends in place of a batch that fails. torch calls `reraise` in the loop's process."""

    def __init__(self, worker: int, watcher: type[Watcher], explanation: Any) -> None:
        super().__init__(where=f"in DataLoader worker process {worker}")
        self.watcher, self.explanation = watcher, explanation

    def reraise(self) -> None:
        try:
            super().reraise()
        except Exception as error:
            _report_to_loop(error, self.watcher(list), self.explanation)
            raise


class _WatchingFetcher:
    """Reads and collates in two steps. torch's own `fetch` is left with a collate function that does nothing."""

    def fetch(self: Any, keys: Any) -> Any:
        batched = self.auto_collation
        if batched and not self.in_bulk:
            keys = _CountedKeys(keys)
        try:
            if self.is_stream or self.in_bulk or not batched:
                data = super().fetch(keys)  # type: ignore[misc]
            else:  # not through `Subset.__getitems__`, which hides the key that it is on
                dataset = self.dataset
                data = [dataset[key] for key in keys]
        except Exception as error:
            failed = Fetch(keys, None, None if self.in_bulk else keys.position()) if batched else Fetch([keys], None, 0)
            if (self.is_stream and isinstance(error, StopIteration)) or not (sent := self.report(error, failed)):
                raise
            return sent
        return self.collate(keys, data)

    def collate(self: Any, keys: Any, data: Any) -> Any:
        # A copy, since a collate function may sort its list before it fails.
        samples = list(data) if self.auto_collation and type(data) is list else [data]
        try:
            batch = self.watcher.__wrapped__(data)
        except Exception as error:
            failed = Fetch(keys if self.auto_collation else [keys], samples, None)
            if not (sent := self.report(error, failed)):
                raise
            return sent
        self.watcher.on_collated(samples)
        return batch

    def report(self: Any, error: Exception, failed: Fetch) -> _Explained | None:
        """In a worker, returns what to send in place of the batch."""
        explanation, worker = self.watcher.explain(failed, self.dataset), get_worker_info()
        if worker is not None:
            return _Explained(worker.id, type(self.watcher), explanation)
        _report_to_loop(error, self.watcher, explanation)
        return None


class _CountedKeys(list[Any]):
    """Knows how far a loop over it has come, at no cost for each key."""

    def __iter__(self) -> Iterator[Any]:
        self._unread = super().__iter__()
        return self._unread

    def position(self) -> int:
        return len(self) - operator.length_hint(self._unread) - 1
