"""Watches a sample pass through a composed pipeline, without wrapping or replacing any of its steps."""

import inspect
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import Any

from nbhelpers.loaders.pipelines import steps_in
from nbhelpers.loaders.spec import function_in, name_of
from nbhelpers.measure.statistics import values_of
from nbhelpers.model.records import Step
from nbhelpers.scan.origin import hops_to
from nbhelpers.scan.reader import Key, Reader, attempt

MAX_STEPS = 100


def steps_at(dataset: Any, key: Key) -> list[Any]:
    """The steps of the datasets that this key leads through."""
    return steps_in(*(inner for inner, _ in hops_to(dataset, key.value)))


def _step(name: str, sample: Any) -> Step:
    values, fault = attempt(values_of, sample)
    return Step(f"{name} (not measured: {fault.type})", {}) if fault else Step(name, values)


def traced(reader: Reader, key: Key, record: Callable[[str, Any], Any] = _step) -> list[Any]:
    """What `record` makes of the sample as loaded and after each step. A step that raises is kept as a `Step`."""
    with StepProfiler(reader.spec.dataset, key, record) as profiler:
        _, fault = reader.read(key)
    if fault and profiler.steps and profiler.returned_nothing:
        profiler.steps[-1] = Step(profiler.steps[-1].name, {}, fault)
    return profiler.steps


class StepProfiler:
    """Inside a `with` block, it is the profile function, and sees each step's frame return with its result."""

    def __init__(self, dataset: Any, key: Key, record: Callable[[str, Any], Any]) -> None:
        self._record, steps = record, steps_at(dataset, key)
        self._objects = {id(step) for step in steps}
        self._functions = {
            function.__code__: step for step in steps if isinstance(function := function_in(step), FunctionType)
        }
        self._running: tuple[FrameType, Any] | None = None
        self._last: Any = None
        self._listed = False
        self.steps: list[Any] = []
        self.returned_nothing = False
        self.seconds: dict[str, float] = defaultdict(float)
        self._since = 0.0

    def __enter__(self) -> "StepProfiler":
        if sys.getprofile() is None:  # a profiler of the user's could not be put back
            sys.setprofile(self)
        return self

    def __exit__(self, *_: object) -> None:
        if sys.getprofile() is self:
            sys.setprofile(None)

    def __call__(self, frame: FrameType, event: str, result: Any) -> None:
        if event == "call" and self._running is None and len(self.steps) < MAX_STEPS:
            self._enter(frame)
        elif event == "return" and self._running is not None and frame is self._running[0]:
            step, self._running = self._running[1], None
            self.seconds[name_of(step)] += time.perf_counter() - self._since
            # After a step that makes a list of crops, later steps run once per crop. Keep the first crop's.
            repeats = self._listed and step is self._last
            if not repeats or result is None:
                self.steps.append(self._record(name_of(step), result))
            self._last, self._listed = step, self._listed or isinstance(result, list)
            self.returned_nothing = result is None

    def _enter(self, frame: FrameType) -> None:
        code, names = frame.f_code, frame.f_code.co_varnames
        step, first = self._functions.get(code), 0
        if step is None and code.co_name in ("__call__", "forward") and code.co_argcount:
            step, first = frame.f_locals.get(names[0]), 1
            step = step if id(step) in self._objects else None
        if step is None:
            return
        self._running = frame, step
        if not self.steps:
            name = names[first] if first < code.co_argcount else inspect.getargs(code).varargs
            given = frame.f_locals.get(name or "")
            if first >= code.co_argcount and isinstance(given, tuple) and len(given) == 1:  # *inputs
                given = given[0]
            elif first >= code.co_argcount and not given and code.co_flags & inspect.CO_VARKEYWORDS:
                given = frame.f_locals.get(inspect.getargs(code).varkw or "")  # Albumentations takes image=, mask=
            self.steps.append(self._record("as loaded", given))
        self._since = time.perf_counter()
