"""Finds what a dataset holds beside its data: random generators, open files, shared memory, threads and locks."""

import functools
import io
import itertools
import logging
import multiprocessing.connection
import multiprocessing.synchronize
import queue
import random
import shelve
import socket
import sqlite3
import sys
import threading
import types
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from nbhelpers.process.randomness import GENERATOR_TYPES

MAX_OBJECTS = 3000
MAX_ITEMS = 24
_OPAQUE = (str, bytes, int, float, type(None), type, types.ModuleType, logging.Logger, logging.Handler)
_THREAD_LOCKS = (type(threading.Lock()), type(threading.RLock()))


@dataclass
class Resources:
    generators: list[Any] = field(default_factory=list)
    files: list[io.IOBase] = field(default_factory=list)
    live_threads: bool = False
    thread_locks: bool = False
    process_locks: bool = False
    open_for_writing: bool = False
    """A file or a database whose handle keeps state, which another process's writes would make stale."""
    shared_memory: bool = False
    """A writable memory map or a shared tensor, which pickling would turn into a copy."""
    read_once: bool = False
    """An iterator or a queue."""
    pipes: bool = False
    """A socket or a pipe, as a queue between processes has."""
    on_accelerator: bool = False


def resources_of(*roots: Any) -> Resources:
    found = Resources()
    for _, held in reachable(*roots):
        if isinstance(held, GENERATOR_TYPES) and not isinstance(held, random.SystemRandom):
            found.generators.append(held)
        elif isinstance(held, io.IOBase):
            found.files.append(held)
        found.live_threads |= isinstance(held, threading.Thread) and held.is_alive()
        found.thread_locks |= isinstance(held, _THREAD_LOCKS)
        found.process_locks |= isinstance(held, multiprocessing.synchronize.SemLock)
        found.open_for_writing |= _is_open_for_writing(held)
        found.shared_memory |= _is_shared_memory(held)
        found.read_once |= isinstance(held, Iterator | queue.Queue | queue.SimpleQueue) and not isinstance(
            held, io.IOBase
        )
        found.pipes |= isinstance(held, socket.socket | multiprocessing.connection.Connection)
        found.on_accelerator |= isinstance(held, torch.Tensor) and held.device.type not in ("cpu", "meta")
    return found


def _is_open_for_writing(held: Any) -> bool:
    module = type(held).__module__
    if isinstance(held, io.IOBase):
        return not isinstance(held, io.StringIO | io.BytesIO) and not held.closed and held.writable()
    if module.startswith("h5py.") and hasattr(type(held), "file"):
        return bool(held) and held.file.mode != "r"  # false once it is closed
    return isinstance(held, sqlite3.Connection | shelve.Shelf) or module.startswith(("dbm.", "_dbm", "_gdbm"))


def _is_shared_memory(held: Any) -> bool:
    if isinstance(held, np.memmap):
        return held.mode in ("r+", "w+")
    is_tensor = isinstance(held, torch.Tensor) and not torch.nn.parameter.is_lazy(held)
    return is_tensor and held.is_cpu and held.layout == torch.strided and held.is_shared()


def reachable(*roots: Any) -> Iterator[tuple[str, Any]]:
    """Objects near the roots, nearest first, each with the expression that leads to it. Runs none of their code."""
    waiting = deque(("", root) for root in roots)
    seen: dict[int, Any] = {}
    while waiting and len(seen) < MAX_OBJECTS:
        path, held = waiting.popleft()
        if isinstance(held, _OPAQUE) or type(held) is np.ndarray or id(held) in seen:
            continue
        seen[id(held)] = held
        yield path, held
        waiting.extend((path + step, inner) for step, inner in contents(held))


def contents(held: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(held, (torch.Tensor, np.ndarray, threading.Thread, io.IOBase, *GENERATOR_TYPES)):
        return
    if isinstance(held, dict):
        yield from ((f"[{key!r}]", value) for key, value in itertools.islice(dict.items(held), MAX_ITEMS))
    elif type(held) in (list, tuple, set):
        yield from ((f"[{place}]", item) for place, item in enumerate(itertools.islice(held, MAX_ITEMS)))
    elif isinstance(held, types.MethodType):
        yield ".__self__", held.__self__
    elif isinstance(held, functools.partial):
        yield from ((".func", held.func), (".args", held.args), (".keywords", held.keywords))
    elif isinstance(held, types.FunctionType):
        yield from _variables_of(held)
    else:
        yield from ((f".{name}", value) for name, value in attributes(held).items())
        yield from _class_attributes(held)
        for method in ("__getitem__", "__iter__", "__call__"):
            function = getattr(type(held), method, None)
            if isinstance(function, types.FunctionType):
                yield from _variables_of(function)


def is_instance(value: Any, package: str, name: str) -> bool:
    """`isinstance`, for a class of a package that may not be installed."""
    kinds = *type(value).__mro__, *value.__class__.__mro__  # a proxy has another `__class__` than its type
    return any(kind.__name__ == name and kind.__module__.split(".")[0] == package for kind in kinds)


def attributes(held: Any) -> dict[str, Any]:
    try:
        return dict(object.__getattribute__(held, "__dict__"))
    except AttributeError:
        return {}


def _class_attributes(held: Any) -> Iterator[tuple[str, Any]]:
    """A dataset's transform or generator may be set in the body of its class. Libraries keep only constants there."""
    for kind in type(held).__mro__:
        file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
        if kind.__module__.partition(".")[0] in sys.stdlib_module_names or "site-packages" in file:
            continue
        for name, value in vars(kind).items():
            value = value.__func__ if isinstance(value, staticmethod) else value
            if not name.startswith("__") and not hasattr(type(value), "__get__"):
                yield f".{name}", value


def _variables_of(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    """Notebooks often keep a generator or a table in a global or a closure."""
    for cell in function.__closure__ or ():
        try:
            yield " (closure)", cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    if "site-packages" not in function.__code__.co_filename:
        for name in function.__code__.co_names:
            if name in function.__globals__:
                yield f" (global {name})", function.__globals__[name]
