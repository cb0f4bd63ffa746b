"""Lets a background thread have something done on the main thread, at a moment when none of the user's code runs.

That is between two cells, or while the user waits for us. Only then may we fork, or read a dataset that writes.
"""

import asyncio
import contextlib
import queue
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")
POLL_SECONDS = 0.01

# Not a SimpleQueue, whose `get` waits for ever if a signal such as SIGCHLD interrupts it just before its timeout.
_calls: queue.Queue[tuple[Callable[[], Any], Future[Any]]] = queue.Queue()
_thread = threading.local()
_kernel_loop: asyncio.AbstractEventLoop | None = None


def is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def is_background_thread() -> bool:
    return getattr(_thread, "is_background", False)


def enter_background() -> None:
    """The first call of each thread that nbhelpers starts."""
    _thread.is_background = True


def find_kernel_loop() -> None:
    """A Jupyter kernel runs its cells from an event loop, whose callbacks therefore run between cells."""
    global _kernel_loop
    if is_main_thread():
        with contextlib.suppress(RuntimeError):  # a script has none, so only `wait_until` makes the calls
            _kernel_loop = asyncio.get_running_loop()


def call(function: Callable[[], T]) -> T:
    """Outside our background threads the user is already waiting for us, so it is called at once."""
    if not is_background_thread():
        return function()
    result: Future[T] = Future()
    _calls.put((function, result))
    if _kernel_loop is not None and not _kernel_loop.is_closed():
        _kernel_loop.call_soon_threadsafe(_between_cells)
    return result.result()


def wait_until(condition: Callable[[], bool]) -> None:
    """Make the background threads' calls meanwhile, since the condition may depend on them."""
    while not condition():
        _make_next_call(POLL_SECONDS)


def _between_cells() -> None:
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # an idle kernel ignores interrupts
    try:
        _make_next_call(0)
    finally:
        signal.signal(signal.SIGINT, before)


def _make_next_call(wait_seconds: float) -> None:
    try:
        function, result = _calls.get(timeout=wait_seconds)
    except queue.Empty:
        return
    try:
        result.set_result(function())
    except BaseException as error:
        result.set_exception(error)
