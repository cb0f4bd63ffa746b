"""Wraps the hooks' functions while a scan reads, and puts them back afterwards.

Only classes and modules are changed, never the dataset. A wrapper hands on the very arguments and result.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, Protocol

import torch

from nbhelpers.loaders.loading.hooks import (
    CACHES,
    HOOKS,
    Call,
    Seen,
    Stage,
    is_cached,
    load_behind_cache,
    pipeline_input,
)
from nbhelpers.loaders.pipelines import input_pipelines
from nbhelpers.process.patching import LibraryPatches, Patch, patched

Place = tuple[Any, str]
"""A class or a module, and the name of a function in it."""


class Listener(Protocol):
    def seen(self, stage: Stage, seen: Seen) -> None: ...

    def failed(self, error: Exception) -> None: ...


class _ThreadState(threading.local):
    """Another thread may be reading ahead for another sample, so each has its own listener."""

    def __init__(self) -> None:
        self.listener: Listener | None = None
        self.pipelines: set[int] = set()
        self.in_reader = self.in_pipeline = False


_state = _ThreadState()


def current_listener() -> Listener | None:
    return _state.listener


@contextlib.contextmanager
def listening(dataset: Any, listener: Listener) -> Iterator[Listener]:
    """Tell the listener what this thread loads inside the block."""
    pipelines = input_pipelines(dataset)
    patches: list[Patch] = [(module, function, _cache_wrapper) for module, function in CACHES]
    patches += [(hook.module, hook.function, functools.partial(_reader_wrapper, hook.seen)) for hook in HOOKS]
    with LibraryPatches(patches) as stack:
        for owner, name in set(filter(None, map(_call_of, pipelines))):
            stack.enter_context(patched(owner, name, _pipeline_wrapper))
        stack.callback(setattr, _state, "listener", None)
        _state.pipelines, _state.listener = set(map(id, pipelines)), listener
        yield listener


def _call_of(pipeline: Any) -> Place | None:
    name = "forward" if isinstance(pipeline, torch.nn.Module) else "__call__"
    owner = next((kind for kind in type(pipeline).__mro__ if name in vars(kind)), None)
    return (owner, name) if owner and isinstance(vars(owner)[name], FunctionType) else None


def _reader_wrapper(seen: Callable[[Call], Any], function: Any) -> Any:
    """Only the outermost reader counts: MONAI's knows the keys, and nibabel's inside it does not."""

    def read(*arguments: Any, **named: Any) -> Any:
        if _state.in_reader or not _state.listener:
            return function(*arguments, **named)
        _state.in_reader = True
        try:
            result = function(*arguments, **named)
            _tell(Stage.FILE, seen, Call(arguments, named, result))
        finally:
            _state.in_reader = False
        return result

    return read


def _pipeline_wrapper(function: Any) -> Any:
    def transform(*arguments: Any, **named: Any) -> Any:
        if _state.in_pipeline or _state.in_reader or not _state.listener or id(arguments[0]) not in _state.pipelines:
            return function(*arguments, **named)
        _state.in_pipeline = True
        try:
            _tell(Stage.PIPELINE, pipeline_input, Call(arguments, named))
            return function(*arguments, **named)
        finally:
            _state.in_pipeline = False

    return transform


def _cache_wrapper(function: Any) -> Any:
    def serve(dataset: Any, index: int) -> Any:
        if _state.in_reader or not _state.listener or not is_cached(dataset, index):
            return function(dataset, index)
        _state.in_reader = True  # what the cache reads and transforms is not as loaded
        try:
            sample = function(dataset, index)
        finally:
            _state.in_reader = False
        try:
            load_behind_cache(dataset, index)
        except Exception as error:
            _state.listener.failed(error)
        return sample

    return serve


def _tell(stage: Stage, seen: Callable[[Call], Any], call: Call) -> None:
    """A fault of ours must not reach the dataset's code."""
    assert _state.listener
    try:
        for each in seen(call):
            _state.listener.seen(stage, each)
    except Exception as error:
        _state.listener.failed(error)
