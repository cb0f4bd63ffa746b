"""A view of a loader that reports to a `Watcher`, as does every loader that Lightning or accelerate builds from it."""

import copy
import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from torch.utils.data import DataLoader

from nbhelpers.loaders import torch_internals
from nbhelpers.loaders.holders import Unstarted, loaders_in, mapped, torch_iterator
from nbhelpers.loaders.keys import plain
from nbhelpers.loaders.watching_torch import Deliveries, Watcher, WatchingWorker, watch_iterator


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
    """The loader or the function behind a watched one. Anything else is returned as it is."""
    if isinstance(value, Watched):
        return value._unwatched
    if isinstance(value, WatchingWorker):
        return value.users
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
        keys = self._deliveries.current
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
                watch_iterator(running, self._watcher_class(running._collate_fn, self._deliveries))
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

    def watched_on_access(name: str) -> property:
        return property(lambda self: watched(vars(self)[name], watcher, self._deliveries), _setter(name))

    members: dict[str, Any] = {name: watched_on_access(name) for name in inner_loaders}
    if hasattr(base, "__next__"):
        members["__next__"] = lambda self: _handed_over(self, base.__next__(self))
    if issubclass(base, DataLoader):
        members["collate_fn"] = property(_collate_fn_of, _setter("collate_fn"))
        members["worker_init_fn"] = property(_worker_init_fn_of, _setter("worker_init_fn"))
    own = {
        "__slots__": ("_unwatched", "_deliveries", "_outermost"),
        "__init__": already_initialised,
        "_watcher_class": watcher,
    }
    return type(base)(f"Watched{base.__name__}", (Watched, base), members | own | {"__module__": __name__})


def _handed_over(view: Watched, batch: Any) -> Any:
    return view._deliveries.hand_over(batch) if view._outermost else batch


def _setter(name: str) -> Callable[[Any, Any], None]:
    return lambda self, new: vars(self).update({name: unwatched(new)})


def _collate_fn_of(view: Watched) -> Watcher:
    watcher = view._watcher_class(vars(view)["collate_fn"], view._deliveries)
    if torch_internals.is_iterator(asker := sys._getframe(1).f_locals.get("self")):  # in its constructor
        watch_iterator(asker, watcher)
    return watcher


def _worker_init_fn_of(view: Watched) -> Any:
    """Others get the user's own. Lightning, for one, seeds the workers only if there is none."""
    users, asker = vars(view)["worker_init_fn"], sys._getframe(1).f_globals.get("__name__", "")
    return WatchingWorker(users) if asker.partition(".")[0] in ("torch", "torchdata", "accelerate") else users
