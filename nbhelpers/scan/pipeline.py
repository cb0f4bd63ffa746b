"""Watches a sample pass through a composed pipeline, without wrapping or replacing any of its steps."""

import inspect
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FrameType, FunctionType
from typing import Any

import torch

from nbhelpers.loaders.resources import attributes, reachable
from nbhelpers.loaders.spec import LoaderSpec, function_in, name_of
from nbhelpers.measure.statistics import values_of
from nbhelpers.model.records import Step
from nbhelpers.process.jobs import PHASE, TASK, Phase, Slot
from nbhelpers.scan.origin import hops_to
from nbhelpers.scan.reader import WorkerContext, attempt, sample_reader

MAX_STEPS = 100
TIMING_SECONDS = 0.1
_PICKS_STEPS = re.compile("Random|OneOf|SomeOf|OneOrOther|Selective")


def _steps_of(pipeline: Any) -> list[Any]:
    """torchvision, MONAI, TorchIO and Albumentations all keep their steps in `transforms`."""
    if isinstance(pipeline, torch.nn.Sequential):
        return list(pipeline)
    steps = attributes(pipeline).get("transforms")
    is_pipeline = isinstance(steps, list | tuple) and (callable(pipeline) or hasattr(pipeline, "__getitem__"))
    return list(steps) if is_pipeline and steps is not None and all(map(callable, steps)) else []


def _picks_steps(container: Any) -> bool:
    chance = attributes(container).get("p")
    return bool(_PICKS_STEPS.search(name_of(container))) or (isinstance(chance, float) and chance < 1)


def steps_in(dataset: Any, key: Any) -> list[Any]:
    roots = [inner for inner, _ in hops_to(dataset, key)]
    steps = [step for _, held in reachable(*roots) for step in _steps_of(held)]
    # OneOf and its like count as one step, so that the traces of two samples have the same steps.
    return [step for step in steps if not _steps_of(step) or _picks_steps(step)]


def _step(name: str, sample: Any) -> Step:
    values, fault = attempt(values_of, sample)
    return Step(f"{name} (not measured: {fault.type})", {}) if fault else Step(name, values)


@dataclass(frozen=True)
class Tracing:
    """A job that yields (row, steps)."""

    context: WorkerContext
    keys: dict[int, Any]
    record: Callable[[str, Any], Any] = _step
    """Is given each step's name and result, and returns what to keep. A step that raises is kept as a `Step`."""

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[tuple[int, list[Any]]]:
        with self.context.entered(spec, slot):
            for row, key in self.keys.items():
                slot[PHASE], slot[TASK] = Phase.READ, row
                profiler, before = _StepProfiler(steps_in(spec.dataset, key), self.record), sys.getprofile()
                sys.setprofile(profiler)
                try:
                    _, fault = attempt(sample_reader(spec), key)
                finally:
                    sys.setprofile(before)
                steps = profiler.steps
                if fault and steps and profiler.returned_nothing:
                    steps[-1] = Step(steps[-1].name, {}, fault)
                yield row, steps


@dataclass(frozen=True)
class StepTiming:
    """A job that yields (a step's name, its share of the time to read a sample), in the order of the steps."""

    context: WorkerContext
    keys: list[Any]

    def __call__(self, spec: LoaderSpec, slot: Slot) -> Iterator[tuple[str, float]]:
        totals, whole, before = Counter[str](), 0.0, sys.getprofile()
        with self.context.entered(spec, slot):
            read, slot[PHASE] = sample_reader(spec), Phase.READ
            attempt(read, self.keys[0])  # the first read also pays for imports
            for key in self.keys[1:]:
                slot[TASK] += 1
                profiler, start = _StepProfiler(steps_in(spec.dataset, key), lambda *_: None), time.perf_counter()
                sys.setprofile(profiler)
                try:
                    attempt(read, key)
                finally:
                    sys.setprofile(before)
                whole += time.perf_counter() - start
                totals.update(profiler.seconds)
                if whole > TIMING_SECONDS:
                    break
        yield from ((name, seconds / whole) for name, seconds in totals.items())


class _StepProfiler:
    """A profile function. It sees each step's frame return, with the result."""

    def __init__(self, steps: list[Any], record: Callable[[str, Any], Any]) -> None:
        self._record = record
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
