"""Wraps the hooks' functions while a scan reads, and puts them back afterwards.

Only classes and modules are changed, never the dataset. A wrapper hands on the very arguments and result.
"""

import contextlib
import functools
import re
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, Protocol

import torch

from nbhelpers.loaders.adapters.base import is_instance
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
from nbhelpers.loaders.resources import attributes, reachable

_PIPELINE_NAME = re.compile(r"transform|augment|tfm|preprocess|pipeline|^_?augs?$")
Place = tuple[Any, str]
"""A class or a module, and the name of a function in it."""


class Listener(Protocol):
    def seen(self, stage: Stage, seen: Seen) -> None: ...

    def failed(self, error: Exception) -> None: ...


class _ThreadState(threading.local):
    """Another thread may be reading ahead for another sample, so each has its own listeners."""

    def __init__(self) -> None:
        self.listeners: list[Listener] = []
        self.pipelines: set[int] = set()
        self.in_reader = self.in_pipeline = False


_state = _ThreadState()
_users: Counter[Place] = Counter()
_replaced: dict[Place, tuple[Any, Any]] = {}
"""The original and its wrapper. Scans in several threads share them."""


@contextlib.contextmanager
def listening(dataset: Any, listener: Listener) -> Iterator[None]:
    """Tell the listener what this thread loads inside the block."""
    pipelines = _pipelines_in(dataset)
    wrappers: dict[Place | None, Callable[[Any], Any]] = {
        **{_place(*cache): _cache_wrapper for cache in CACHES},
        **{_call_of(pipeline): _pipeline_wrapper for pipeline in pipelines},
        **{_place(hook.module, hook.function): functools.partial(_reader_wrapper, hook.seen) for hook in HOOKS},
    }
    with contextlib.ExitStack() as stack:
        for place, wrap in wrappers.items():
            if place is not None:
                stack.enter_context(_wrapped(place, wrap))
        stack.callback(setattr, _state, "pipelines", _state.pipelines)
        stack.callback(setattr, _state, "listeners", _state.listeners)
        _state.pipelines, _state.listeners = set(map(id, pipelines)), [*_state.listeners, listener]
        yield


def _pipelines_in(dataset: Any) -> list[Any]:
    """Objects with steps in `transforms`, as every library's Compose has, and those held under a name like that."""
    pipelines = []
    for path, held in reachable(dataset):
        name = path.rpartition(".")[2].lower()
        has_steps = isinstance(attributes(held).get("transforms"), list | tuple)
        is_data = isinstance(held, torch.utils.data.Dataset)
        if callable(held) and not is_data and (has_steps or (name.isidentifier() and _PIPELINE_NAME.search(name))):
            pipelines += [] if "target" in name or is_instance(held, "torchio", "Transform") else [held]
    return pipelines


def _call_of(pipeline: Any) -> Place | None:
    name = "forward" if isinstance(pipeline, torch.nn.Module) else "__call__"
    owner = next((kind for kind in type(pipeline).__mro__ if name in vars(kind)), None)
    return (owner, name) if owner and isinstance(vars(owner)[name], FunctionType) else None


def _place(module: str, function: str) -> Place | None:
    """None unless the library is imported."""
    owner: Any = sys.modules.get(module)
    class_name, _, name = function.rpartition(".")
    owner = vars(owner).get(class_name) if owner and class_name else owner
    return (owner, name) if owner is not None and name in vars(owner) else None


@contextlib.contextmanager
def _wrapped(place: Place, wrap: Callable[[Any], Any]) -> Iterator[None]:
    owner, name = place
    _users[place] += 1
    if _users[place] == 1:
        original = vars(owner)[name]
        function: Any = original.fget if isinstance(original, property) else original
        wrapper = functools.wraps(function)(wrap(function))
        _replaced[place] = original, original.getter(wrapper) if isinstance(original, property) else wrapper
        setattr(owner, name, _replaced[place][1])
    try:
        yield
    finally:
        _users[place] -= 1
        if not _users[place]:
            original, wrapper = _replaced.pop(place)
            del _users[place]
            if vars(owner).get(name) is wrapper:
                setattr(owner, name, original)


def _reader_wrapper(seen: Callable[[Call], Any], function: Any) -> Any:
    """Only the outermost reader counts: MONAI's knows the keys, and nibabel's inside it does not."""

    def read(*arguments: Any, **named: Any) -> Any:
        if _state.in_reader or not _state.listeners:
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
        if _state.in_pipeline or _state.in_reader or id(arguments[0]) not in _state.pipelines:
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
        if _state.in_reader or not _state.listeners or not is_cached(dataset, index):
            return function(dataset, index)
        _state.in_reader = True  # what the cache reads and transforms is not as loaded
        try:
            sample = function(dataset, index)
        finally:
            _state.in_reader = False
        with _reported(*_state.listeners):
            load_behind_cache(dataset, index)
        return sample

    return serve


def _tell(stage: Stage, seen: Callable[[Call], Any], call: Call) -> None:
    with _reported(*_state.listeners):
        for each in seen(call):
            for listener in _state.listeners:
                with _reported(listener):
                    listener.seen(stage, each)


@contextlib.contextmanager
def _reported(*listeners: Listener) -> Iterator[None]:
    """A fault of ours must not reach the dataset's code."""
    try:
        yield
    except Exception as error:
        for listener in listeners:
            listener.failed(error)
