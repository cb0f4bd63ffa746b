"""Ends a child that writes as Python ends a program, but only for what the child itself has opened and written."""

import atexit
import contextlib
import ctypes
import errno
import gc
import io
import mmap
import os
from typing import Any

from nbhelpers.process import files


def forget_inherited() -> list[Any]:
    """Drop the parent's exit handlers and its buffered output, which is the parent's to write. Return its files."""
    atexit._clear()  # noqa: SLF001
    output = {number for number, (_, flags) in files.open_descriptors().items() if flags & (os.O_WRONLY | os.O_APPEND)}
    buffered = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    inherited = [each for each in gc.get_objects() if type(each) in buffered and _descriptor_of(each) in output]
    originals = {descriptor: os.dup(descriptor) for descriptor in output}
    with open(os.devnull, "wb") as nowhere:
        for descriptor in output:
            os.dup2(nowhere.fileno(), descriptor)
    _flush(inherited)
    for descriptor, original in originals.items():
        os.dup2(original, descriptor, inheritable=False)
        os.close(original)
    return inherited


def close_opened(inherited: list[Any]) -> None:
    """Close all that was made since `gc.freeze()`, and flush the inherited files. Raises what could not be written."""
    atexit._run_exitfuncs()  # noqa: SLF001
    failures = []
    for opened in _owners_first([each for each in gc.get_objects() if _closer_of(each)]):
        try:
            getattr(opened, _closer_of(opened))()
        except Exception as error:
            failures.append(error)
    _flush(inherited)
    # The others come from a close() that takes arguments, or from closing twice, as when a queue's thread does it too.
    if lost := [error for error in failures if isinstance(error, OSError) and error.errno != errno.EBADF]:
        raise lost[0]


def _descriptor_of(file: Any) -> int | None:
    with contextlib.suppress(OSError, ValueError, AttributeError):  # it is in memory, or closed
        return int(file.fileno())
    return None


def _flush(opened: list[Any]) -> None:
    for file in opened:
        if not file.closed:
            file.flush()
    if os.name == "posix":
        ctypes.CDLL(None).fflush(None)  # the buffers of native code


def _closer_of(candidate: Any) -> str:
    """The system writes a memory map back by itself, and arrays may still point into it."""
    kind = type(candidate)
    if kind is mmap.mmap:
        return ""
    return next((name for name in ("__del__", "close") if any(name in vars(base) for base in kind.__mro__)), "")


def _owners_first(opened: list[Any]) -> list[Any]:
    """A gzip file, for one, writes its last bytes to the file inside it as it closes."""
    waiting, order = {id(each): each for each in opened}, []

    def visit(owner: Any) -> None:
        near = gc.get_referents(owner)
        for held in near + gc.get_referents(*(each for each in near if type(each) is dict)):
            if id(held) in waiting:
                visit(waiting.pop(id(held)))
        order.append(owner)

    while waiting:
        visit(waiting.popitem()[1])
    return order[::-1]
