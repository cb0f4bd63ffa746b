"""Sees the exceptions that a dataset catches, through a trace function.

Tracing slows Python down, so it stays on only for a dataset that was seen to run a function with an `except` clause.
"""

import dis
import inspect
import sys
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from torch.utils.data import Dataset

from nbhelpers.process.faults import is_users_code

CALLS_PER_LOOK = 1000
_CONTROL_FLOW = (StopIteration, GeneratorExit, ImportError, KeyboardInterrupt)
_HANDLER, _WITH_HANDLER = dis.opmap["PUSH_EXC_INFO"], dis.opmap["WITH_EXCEPT_START"]


@lru_cache(8192)
def _may_catch(code: CodeType, in_stream: bool) -> bool:
    if (
        code.co_name != "__getitem__"
        and not is_users_code(code.co_filename)
        and not (in_stream and _is_pipeline_stage(code))
    ):
        return False
    operations = code.co_code[::2]
    return operations.count(_HANDLER) > operations.count(_WITH_HANDLER)


def _is_pipeline_stage(code: CodeType) -> bool:
    """A library's generator, such as those of webdataset, which give their errors to a handler and go on."""
    return bool(code.co_flags & inspect.CO_GENERATOR) and "site-packages" in code.co_filename


def _is_users_or_a_datasets(frame: FrameType) -> bool:
    """A library's other functions catch much that means nothing, as those of pydicom's and h5py's `Dataset` do."""
    code = frame.f_code
    return (
        is_users_code(code.co_filename) or _is_pipeline_stage(code) or isinstance(frame.f_locals.get("self"), Dataset)
    )


def _key_in(frame: FrameType) -> Any:
    code = frame.f_code
    key: Any = (
        frame.f_locals.get(code.co_varnames[1]) if code.co_name == "__getitem__" and code.co_argcount > 1 else None
    )
    return int(key) if hasattr(type(key), "__index__") and getattr(key, "shape", ()) == () else None


class Catching:
    def __init__(self, on_error: Callable[[BaseException], None], in_stream: bool) -> None:
        self._on_error, self._in_stream = on_error, in_stream
        self._calls_left = 0
        self._catches = False
        self._failing: tuple[CodeType, int] | None = None
        self.replaced = False
        """Whether a `__getitem__` has caught an error and gone on with another index."""

    def look(self) -> None:
        """Trace the next calls. A debugger or a coverage tool keeps its own trace function."""
        self._calls_left = CALLS_PER_LOOK
        if sys.gettrace() is None:
            sys.settrace(self._on_call)

    def stop(self) -> None:
        if sys.gettrace() == self._on_call:
            sys.settrace(None)

    def forget(self) -> None:
        self._failing, self.replaced = None, False

    def _on_call(self, frame: FrameType, _event: str, _argument: Any) -> Any:
        if _may_catch(frame.f_code, self._in_stream) and _is_users_or_a_datasets(frame):
            self._catches, frame.f_trace_lines = True, False
            self._compare_key(frame)
            return self._in_frame
        self._calls_left -= 1
        if self._calls_left < 0 and not self._catches:
            sys.settrace(None)
        return None

    def _in_frame(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "return":
            self._compare_key(frame)
        elif event == "exception" and not issubclass(argument[0], _CONTROL_FLOW):
            if self._failing is None and (key := _key_in(frame)) is not None:
                self._failing = frame.f_code, key
            self._on_error(argument[1].with_traceback(argument[2]))
        return self._in_frame

    def _compare_key(self, frame: FrameType) -> None:
        if self._failing and frame.f_code is self._failing[0]:
            self.replaced |= _key_in(frame) not in (None, self._failing[1])
