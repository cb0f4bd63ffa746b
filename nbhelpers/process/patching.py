"""Wraps functions of other libraries for the length of a `with` block. No library is imported for it."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

Wrap = Callable[[Any], Any]
"""From a function to the one that is called in its place."""
Patch = tuple[str, str, Wrap]
"""A module's name, a function or `Class.method` in it, and how to wrap that."""

_IMMUTABLE_CLASS = 1 << 8
_lock = threading.RLock()
_patched: dict[tuple[Any, str], tuple[Any, list[Wrap]]] = {}
"""The original and its wrappers. Scans in different threads may end in any order."""


@contextlib.contextmanager
def patched(owner: Any, name: str, wrap: Wrap) -> Iterator[None]:
    """`owner` is a module or a class. Of a property, the getter is wrapped."""

    def install() -> None:
        function: Any = original.fget if isinstance(original, property) else original
        for each in wraps:
            function = functools.wraps(function)(each(function))
        setattr(owner, name, original.getter(function) if wraps and isinstance(original, property) else function)

    with _lock:
        original, wraps = _patched.setdefault((owner, name), (vars(owner)[name], []))
        wraps.append(wrap)
        install()
    try:
        yield
    finally:
        with _lock:
            wraps.remove(wrap)
            if wraps:
                install()
            else:
                setattr(owner, name, _patched.pop((owner, name))[0])


class LibraryPatches(contextlib.ExitStack):
    """Applies each patch once its library has been imported, and takes them all back on exit."""

    def __init__(self, patches: Iterable[Patch]) -> None:
        super().__init__()
        self._waiting, self._modules = list(patches), 0

    def __enter__(self) -> "LibraryPatches":
        self.update()
        return self

    def update(self) -> None:
        """Call it between reads, since a dataset may import its library in `__getitem__`."""
        if len(sys.modules) != self._modules:
            self._modules = len(sys.modules)
            self._waiting = [patch for patch in self._waiting if not self._apply(*patch)]

    def _apply(self, module_name: str, function: str, wrap: Wrap) -> bool:
        module, (class_name, _, name) = sys.modules.get(module_name), function.rpartition(".")
        owner: Any = vars(module).get(class_name) if module and class_name else module
        if owner is None or not hasattr(owner, name):
            return False
        if class_name and owner.__flags__ & _IMMUTABLE_CLASS:  # as OpenCV's are, so a subclass takes its place
            self.callback(setattr, module, class_name, owner)
            setattr(module, class_name, owner := type(class_name, (owner,), {}))
        if name not in vars(owner):
            setattr(owner, name, getattr(owner, name))
            self.callback(delattr, owner, name)
        self.enter_context(patched(owner, name, wrap))
        return True
