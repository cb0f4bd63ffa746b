"""Watches a sample pass through a composed pipeline, without wrapping or replacing any of its steps."""

import inspect
import sys
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import Any, Self

from nbhelpers.loaders.pipelines import lone_transforms, steps_in
from nbhelpers.loaders.spec import function_in, name_of
from nbhelpers.measure.base import StepCall
from nbhelpers.measure.statistics import values_of
from nbhelpers.model.records import Step
from nbhelpers.scan.origin import hops_to
from nbhelpers.scan.reader import Key, Reader, attempt

MAX_STEPS = 100


def steps_at(dataset: Any, key: Key, *, lone_too: bool = False) -> list[Any]:
    """The steps of the datasets that this key leads through. With `lone_too`, a single transform counts as one."""
    datasets = [inner for inner, _ in hops_to(dataset, key.value)]
    return steps_in(*datasets) or (lone_transforms(*datasets) if lone_too else [])


def _step(name: str, sample: Any) -> Step:
    values, fault = attempt(values_of, sample)
    return Step(f"{name} (not measured: {fault.type})", {}) if fault else Step(name, values)


def traced(reader: Reader, key: Key, record: Callable[[str, Any], Any] = _step, lone_too: bool = False) -> list[Any]:
    """What `record` makes of the sample as loaded and after each step. A step that raises is kept as a `Step`."""
    with StepProfiler(reader.spec.dataset, key, record, lone_too) as profiler:
        _, fault = reader.read(key)
    if fault and profiler.steps and profiler.returned_nothing:
        profiler.steps[-1] = Step(profiler.steps[-1].name, {}, fault)
    return profiler.steps


class _StepWatcher(ABC):
    """Inside a `with` block, it is the profile function, and sees each step's frame start and return."""

    def __init__(self, steps: list[Any]) -> None:
        self._objects = {id(step) for step in steps}
        self._functions = {
            function.__code__: step for step in steps if isinstance(function := function_in(step), FunctionType)
        }
        self._running: tuple[FrameType, Any] | None = None
        self._started = 0

    def __enter__(self) -> Self:
        if self._objects and sys.getprofile() is None:  # a profiler of the user's could not be put back
            sys.setprofile(self)
        return self

    def __exit__(self, *_: object) -> None:
        if sys.getprofile() is self:
            sys.setprofile(None)

    def __call__(self, frame: FrameType, event: str, result: Any) -> None:
        if self._running is None:
            if event == "call" and self._started < MAX_STEPS:
                self._enter(frame)
        elif event == "return" and frame is self._running[0]:
            step, self._running = self._running[1], None
            self.returned(step, result)

    def _enter(self, frame: FrameType) -> None:
        code, names = frame.f_code, frame.f_code.co_varnames
        step, first = self._functions.get(code), 0
        method = code.co_name.rpartition(".")[2]  # Kornia puts the class before it
        if step is None and method in ("__call__", "forward") and code.co_argcount:
            step, first = frame.f_locals.get(names[0]), 1
            step = step if id(step) in self._objects else None
        if step is not None:
            self._running, self._started = (frame, step), self._started + 1
            self.started(_input_of(frame, first))

    @abstractmethod
    def started(self, given: Any) -> None: ...

    @abstractmethod
    def returned(self, step: Any, result: Any) -> None: ...


def _input_of(frame: FrameType, first: int) -> Any:
    """The arguments from place `first` on: one value, or a tuple such as (image, target)."""
    names, varargs, keywords, values = inspect.getargvalues(frame)
    named = [values.get(name) for name in names[first : frame.f_code.co_argcount]]
    further = [value for value in named[1:] if not isinstance(value, str | int | float | None)]
    given = (*named[:1], *further, *values.get(varargs or "", ()))
    if not given:  # Albumentations takes image=, mask=
        return values.get(keywords or "")
    return given[0] if len(given) == 1 else given


class StepProfiler(_StepWatcher):
    """Records the sample as loaded and after each step of a composed pipeline, and times the steps."""

    def __init__(self, dataset: Any, key: Key, record: Callable[[str, Any], Any], lone_too: bool = False) -> None:
        super().__init__(steps_at(dataset, key, lone_too=lone_too))
        self._record = record
        self._last: Any = None
        self._listed = False
        self.steps: list[Any] = []
        self.returned_nothing = False
        self.seconds: dict[str, float] = defaultdict(float)
        self._since = 0.0

    def started(self, given: Any) -> None:
        if not self.steps:
            self.steps.append(self._record("as loaded", given))
        self._since = time.perf_counter()

    def returned(self, step: Any, result: Any) -> None:
        self.seconds[name_of(step)] += time.perf_counter() - self._since
        # After a step that makes a list of crops, later steps run once per crop. Keep the first crop's.
        repeats = self._listed and step is self._last
        if not repeats or result is None:
            self.steps.append(self._record(name_of(step), result))
        self._last, self._listed = step, self._listed or isinstance(result, list)
        self.returned_nothing = result is None


class CallRecorder(_StepWatcher):
    """Records the input and the result of each call, since one sample may go through several pipelines."""

    def __init__(self, dataset: Any, key: Key, kept: Callable[[Any], Any]) -> None:
        super().__init__(steps_at(dataset, key, lone_too=True))
        self._kept = kept
        self._given: Any = None
        self._last_leaves: list[Any] = []
        self._listed = False
        self.calls: list[StepCall] = []

    def started(self, given: Any) -> None:
        leaves = _leaves(given)
        goes_on = self.calls and [*map(id, leaves)] == [*map(id, self._last_leaves)]
        self._given = self.calls[-1].result if goes_on else attempt(self._kept, given)[0]

    def returned(self, step: Any, result: Any) -> None:
        if not (self._listed and step is self.calls[-1].step):  # as above, only the first crop
            self.calls.append(StepCall(name_of(step), step, self._given, attempt(self._kept, result)[0]))
            self._last_leaves, self._listed = _leaves(result), self._listed or isinstance(result, list)


def _leaves(value: Any) -> list[Any]:
    """One level deep, since a pipeline may pack the same values anew for each step."""
    return [*value.values()] if type(value) is dict else [*value] if type(value) is tuple else [value]
