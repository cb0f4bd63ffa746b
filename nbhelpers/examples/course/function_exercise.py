"""Marks a function against the solution on seeded, generated inputs, and shows the smallest on which it is wrong."""

import io
from abc import ABC, abstractmethod
from contextlib import redirect_stdout
from copy import deepcopy
from functools import cached_property
from random import Random
from typing import Any

import numpy as np
import torch

from nbhelpers.examples.course.marking import Unanswered, Wrong, as_lists, call, raised, require

Inputs = dict[str, Any]
SIZES = range(1, 13)
_MOST_SHOWN = 24
"""Of the items of a list or an array."""


class FunctionExercise(ABC):
    """A subclass gives the solution, draws inputs, and judges a result beside the solution's."""

    takeaway: str
    advice_on_error = ""
    draws_per_size = 25
    keeps_inputs = False
    """Whether the exercise says that the inputs must not change."""
    one_right_result = True

    @abstractmethod
    def solution(self, *arguments: Any, **named: Any) -> Any: ...

    @abstractmethod
    def draw(self, random: Random, size: int) -> Inputs:
        """Inputs by name, which grow with `size`. Edge cases have to be likely."""

    @abstractmethod
    def judge(self, *results: Any, **inputs: Any) -> None:
        """Takes the learner's result, the solution's, and the inputs. Raises `Wrong` with a nudge."""

    def run(self, *function: Any, **inputs: Any) -> Any:
        """The result of the learner's function, or of the solution, on one set of inputs."""
        return call(*function, *inputs.values())

    def __call__(self, function: Any) -> str:
        require(callable(function), "Pass the function itself, without calling it.")
        for inputs in self._smallest_first:
            self._try(function, inputs)
        return self.takeaway

    @cached_property
    def _smallest_first(self) -> list[Inputs]:
        random = Random(0)
        drawn = [self.draw(random, size) for size in SIZES for _ in range(self.draws_per_size)]
        return sorted(drawn, key=_count)

    def _try(self, function: Any, inputs: Inputs) -> None:
        wanted, given = self.run(self.solution, **deepcopy(inputs)), deepcopy(inputs)
        results: dict[str, Any] = {}
        printed = io.StringIO()  # a learner's print() would otherwise fill the page
        try:
            with redirect_stdout(printed):
                results["yours"] = got = self._result(function, given)
            if self.keeps_inputs:
                for name, value in inputs.items():
                    unchanged = as_lists(given[name]) == as_lists(value)
                    require(unchanged, f"It changes the `{name}` that it is given. Work on a copy, or make a new one.")
            self.judge(got, wanted, **inputs)
        except Wrong as nudge:
            if results or (self.one_right_result and nudge.__cause__):  # beside a result, or in place of an error
                results["expected" if self.one_right_result else "could be"] = wanted
            rows = [(name, _shown(value)) for name, value in (*inputs.items(), *results.items())]
            rows += [("printed", line) for line in printed.getvalue().splitlines()[:_MOST_SHOWN]]
            width = max(len(name) for name, _ in rows)
            table = [f"  {name:{width}}  {text}" for name, text in rows]
            raise Wrong("\n".join([str(nudge), "The smallest case that went wrong:", *table])) from nudge

    def _result(self, function: Any, inputs: Inputs) -> Any:
        try:
            return self.run(function, **inputs)
        except (Wrong, Unanswered):
            raise
        except Exception as error:
            raise Wrong(f"It {raised(error)} {self.advice_on_error}".strip()) from error


def integers(random: Random, low: int, high: int, *shape: int) -> np.ndarray:
    """An array of whole numbers from `low` to `high`, both included."""
    return np.random.default_rng(random.getrandbits(32)).integers(low, high, shape, endpoint=True)


def _count(value: Any) -> int:
    """How many numbers and texts a value holds."""
    if isinstance(value, np.ndarray | torch.Tensor):
        return int(np.prod(value.shape))
    if isinstance(value, dict | list | tuple):
        return sum(map(_count, value.values() if isinstance(value, dict) else value))
    return 1


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray | torch.Tensor):
        if _count(value) <= _MOST_SHOWN:
            return " ".join(repr(value).split()).replace("[ ", "[")
        low, high = value.min().item(), value.max().item()
        values = f"all {low:g}" if low == high else f"from {low:g} to {high:g}"
        return f"{'tensor' if torch.is_tensor(value) else 'array'} of shape {tuple(value.shape)}, {values}"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_shown(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        items = [_shown(item) for item in value]
        if len(items) > _MOST_SHOWN:
            items[4:-2] = [f"... {len(items) - 6} more"]
        listed = ", ".join(items)
        return f"[{listed}]" if isinstance(value, list) else f"({listed}{',' * (len(items) == 1)})"
    return repr(value.item() if isinstance(value, np.generic) else value)
