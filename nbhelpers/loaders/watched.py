"""Lets a `Watcher` see the failures of a loader, and of every loader that Lightning or accelerate builds from it.

Those libraries make a new loader from the old one's arguments, so the watcher travels as the `collate_fn`. The
constructors of torch's iterators and fetchers are hooked, and give a watching subclass to an instance whose
`collate_fn` is a watcher. All other instances stay exactly as torch made them.
"""

import copy
import functools
import operator
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from nbhelpers.loaders import torch_internals
from nbhelpers.loaders.holders import Unstarted, loaders_in, mapped, torch_iterator
from nbhelpers.loaders.keys import plain
from nbhelpers.loaders.torch_internals import Fetch

MAX_AHEAD = 1024


@dataclass(frozen=True)
class Request:
    """The loop's request for a batch."""

    number: int
    dataset: Any
    batch_size: int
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
        self.in_hand: list[Any] | None = None

    def add(self, keys: list[Any] | None) -> None:
        if self._direct:
            self.in_hand = keys
        else:
            self._thread = threading.get_ident()
            self._waiting.append(keys)

    def begin_epoch(self, direct: bool = False) -> None:
        self._waiting.clear()
        self._direct, self._first, self.in_hand = direct, True, None

    def hand_over(self, batch: Any) -> Any:
        """Called with each batch that a wrapper gives the loop. The first shows whether the wrapper reads ahead."""
        if not self._direct:
            self._direct = self._first and len(self._waiting) == 1 and self._thread == threading.get_ident()
            self._first, self.in_hand = False, self._waiting.popleft() if self._waiting else None
        return batch


class Watcher(ABC):
    """Stands in for a collate function: it calls it, equals it and has its attributes."""

    def __init__(self, collate_fn: Callable[[Any], Any], deliveries: Deliveries | None = None) -> None:
        self.__wrapped__, self.deliveries = unwatched(collate_fn), deliveries or Deliveries()
        _hook_constructors()

    def __call__(self, samples: Any) -> Any:
        return self.__wrapped__(samples)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == unwatched(other))

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        """Through the constructor, so that a spawned worker gets the hooks."""
        return type(self), (self.__wrapped__,)

    @abstractmethod
    def on_collated(self, samples: list[Any]) -> None:
        """Called with the samples of each good batch, in the process that read them."""

    @abstractmethod
    def on_fetch_error(self, error: Exception, fetch: Fetch, dataset: Any) -> None:
        """Called in the process that reads, before `error` is raised or sent to the loop."""

    @abstractmethod
    def on_loop_error(self, error: Exception, request: Request) -> None:
        """Called in the loop's process before `error` is raised there, for a StopIteration too."""


def can_watch(loader: Any) -> bool:
    """A DataLoader, or a wrapper that holds one, such as Fabric's."""
    return isinstance(loader, DataLoader) or (isinstance(loader, Iterable) and bool(loaders_in(loader)))


def watched(loader: Any, watcher: type[Watcher], deliveries: Deliveries | None = None) -> Any:
    """An instance of a subclass of the loader's class that shares the loader's `__dict__`.

    Persistent workers, epoch counters and saved states are thus the loader's own, whichever of the two is used.
    `deliveries` are those of the wrapper that holds this loader.
    """
    if isinstance(loader, Watched):
        return loader
    _hook_constructors()
    outermost, deliveries, inner = deliveries is None, deliveries or Deliveries(), loaders_in(loader)
    names = tuple(path[1:] for path in inner if path[1:].isidentifier())
    if len(names) < len(inner) or len(inner) > 1:
        # Loaders in a list cannot be swapped on access. With several, no one list of indices describes a batch.
        shared = deliveries if len(inner) == 1 else None
        loader, names = copy.copy(loader), ()
        views = {id(each): watched(each, watcher, shared) for each in inner.values()}
        vars(loader).update(
            {name: mapped(old, lambda each: views.get(id(each), each)) for name, old in vars(loader).items()}
        )
    kind: Any = type(loader)
    view: Any = object.__new__(_watched_class(kind, names, watcher))
    for name, value in ("__dict__", vars(loader)), ("_unwatched", loader), ("_deliveries", deliveries):
        object.__setattr__(view, name, value)
    object.__setattr__(view, "_outermost", outermost)
    view._watch_running()
    return view


def unwatched(value: Any) -> Any:
    """The loader or the collate function behind a watched one. Anything else is returned as it is."""
    if isinstance(value, Watched):
        return value._unwatched
    return value.__wrapped__ if isinstance(value, Watcher) else value


class Watched:
    """What `watch` adds to a loader's class."""

    __slots__ = ()
    _unwatched: Any
    _deliveries: Deliveries
    _outermost: bool
    _watcher_class: type[Watcher]

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        """Lightning calls the class to rebuild a loader with another sampler."""
        return watched(cls.__bases__[-1](*arguments, **options), cls._watcher_class)

    @property
    def last_indices(self) -> list[Any] | None:
        """The indices of the batch that the loop got last. None before the first batch, and for a stream."""
        keys = self._deliveries.in_hand
        return None if keys is None else [plain(key) for key in keys]

    def __iter__(self) -> Iterator[Any]:
        self._watch_running()
        if not self._outermost:
            return super().__iter__()  # type: ignore[misc]
        self._deliveries.begin_epoch()
        batches = super().__iter__()  # type: ignore[misc]
        if torch_internals.is_iterator(batches):
            self._deliveries.begin_epoch(direct=True)
        elif batches is not self:
            return (self._deliveries.hand_over(batch) for batch in batches)
        return batches

    def _watch_running(self) -> None:
        """Persistent workers, and an iterator that the constructor started."""
        for held in vars(self).values():
            if (running := torch_iterator(held)) is not None:
                _watch_iterator(running, self._watcher_class(running._collate_fn, self._deliveries))
            elif isinstance(held, Unstarted):
                is_own = unwatched(held.loader) is self._unwatched
                held.loader = self if is_own else watched(held.loader, self._watcher_class, self._deliveries)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return watched, (self._unwatched, self._watcher_class)

    def __copy__(self) -> Any:
        return watched(copy.copy(self._unwatched), self._watcher_class)

    def __del__(self) -> None:
        """The workers belong to the loader, so its own `__del__` must not run for this object."""


@functools.cache
def _watched_class(base: Any, inner_loaders: tuple[str, ...], watcher: type[Watcher]) -> type:
    @functools.wraps(base.__init__)  # Lightning reads the signature
    def already_initialised(*arguments: Any, **options: Any) -> None:
        pass

    def watch_inner(inner: Any, deliveries: Deliveries) -> Any:
        return watched(inner, watcher, deliveries)

    members: dict[str, Any] = {name: _wrapped_on_access(name, watch_inner) for name in inner_loaders}
    if hasattr(base, "__next__"):
        members["__next__"] = lambda self: _handed_over(self, base.__next__(self))
    if issubclass(base, DataLoader):
        members["collate_fn"] = _wrapped_on_access("collate_fn", watcher)
    own = {
        "__slots__": ("_unwatched", "_deliveries", "_outermost"),
        "__init__": already_initialised,
        "_watcher_class": watcher,
    }
    return type(base)(f"Watched{base.__name__}", (Watched, base), members | own | {"__module__": __name__})


def _handed_over(view: Watched, batch: Any) -> Any:
    return view._deliveries.hand_over(batch) if view._outermost else batch


def _wrapped_on_access(name: str, wrap: Callable[[Any, Deliveries], Any]) -> property:
    return property(
        lambda self: wrap(vars(self)[name], self._deliveries),
        lambda self, new: vars(self).update({name: unwatched(new)}),
    )


@functools.cache
def _hook_constructors() -> None:
    def hook(base: Any, attribute: str, watch: Callable[[Any, Watcher], None]) -> None:
        construct = base.__init__

        @functools.wraps(construct)
        def construct_and_watch(self: Any, *arguments: Any, **options: Any) -> None:
            construct(self, *arguments, **options)
            if isinstance(collate_fn := getattr(self, attribute), Watcher):
                watch(self, collate_fn)

        base.__init__ = construct_and_watch

    hook(torch_internals.iterator_class(), "_collate_fn", _watch_iterator)
    hook(torch_internals.fetcher_class(), "collate_fn", _watch_fetcher)


def _watch_iterator(iterator: Any, watcher: Watcher) -> None:
    if not isinstance(iterator, _WatchingIterator):
        sent = torch_internals.keys_under_way(iterator) if hasattr(iterator, "_send_idx") else {}
        iterator.__class__ = _with_mixin(_WatchingIterator, iterator.__class__)
        iterator._watcher, iterator._requests, iterator._sent = watcher, iterator._num_yielded, sent
        if hasattr(iterator, "_dataset_fetcher"):  # it began before `watch` was called, and has no workers
            _watch_fetcher(iterator._dataset_fetcher, watcher)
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
        self._requests += 1
        tasks = getattr(self, "_task_info", {})  # those that the workers were given, and the loop has not got yet
        try:
            batch = super().__next__()  # type: ignore[misc]
        except Exception as error:
            failed = [keys for task, keys in self._sent.items() if task not in tasks]
            # An entry of `_task_info` gains a second item, the batch, when its worker delivers.
            pending = [keys for task, keys in self._sent.items() if len(tasks.get(task, ())) == 1]
            batch_size = getattr(self._index_sampler, "batch_size", 1)
            request = Request(self._requests - 1, self._dataset, batch_size, failed[0] if failed else None, pending)
            self._watcher.on_loop_error(error, request)
            raise
        finally:
            done = [self._sent.pop(task) for task in list(self._sent) if task not in tasks]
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
            self.watcher.on_fetch_error(error, failed, self.dataset)
            raise
        # A copy, since a collate function may sort its list before it fails.
        samples = list(data) if batched and type(data) is list else [data]
        try:
            batch = self.watcher(data)
        except Exception as error:
            failed = Fetch(keys if batched else [keys], samples, None)
            self.watcher.on_fetch_error(error, failed, self.dataset)
            raise
        self.watcher.on_collated(samples)
        return batch


class _CountedKeys(list[Any]):
    """Knows how far a loop over it has come, at no cost for each key."""

    def __iter__(self) -> Iterator[Any]:
        self._unread = super().__iter__()
        return self._unread

    def position(self) -> int:
        return len(self) - operator.length_hint(self._unread) - 1
