"""The parts from which an exercise's marking is made."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch

Grader = Callable[[Any], str]
"""Takes an answer. Returns the point to remember if it is right, and raises `Wrong` or `Unanswered` if not."""


class Wrong(Exception):
    """Its message is a nudge: what is wrong with the answer, without the solution."""


class Unanswered(Exception):
    """The answer still holds the three dots that the exercise came with."""


@dataclass(frozen=True)
class Feedback:
    status: Literal["Correct", "Not yet", "Not answered yet"]
    advice: str

    def __bool__(self) -> bool:
        return self.status == "Correct"

    def __repr__(self) -> str:
        return f"{self.status}. {self.advice}"


def require(holds: Any, nudge: str) -> None:
    if not holds:
        raise Wrong(nudge)


def as_lists(value: Any) -> Any:
    """Tuples, arrays, tensors and generators as lists, so that an answer is not marked on its brackets."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | dict):
        return [as_lists(item) for item in value]
    return value


def index_set(value: Any) -> set[int]:
    listed = as_lists(value)
    require(isinstance(listed, list), "Give a list of whole numbers, such as [3, 14].")
    require(not any(isinstance(item, bool) for item in listed), "Give the indices, not True or False for each sample.")
    require(all(isinstance(item, int) for item in listed), "Give a flat list of whole numbers, such as [3, 14].")
    return set(listed)


def close(got: Any, wanted: Any, tolerance: float = 1e-4) -> bool:
    got, wanted = (np.asarray(as_lists(value)) for value in (got, wanted))
    return got.shape == wanted.shape and np.allclose(got, wanted, atol=tolerance)


def raised(error: Exception) -> str:
    return f"raises {type(error).__name__}: {str(error).rstrip('.')}."


def call(function: Any, *arguments: Any) -> Any:
    """The result of the learner's function. A generator is run to its end, so that its errors arise here."""
    result = function(*arguments)
    if result is ...:
        raise Unanswered
    require(result is not None, "Your function returns None. Is a `return` missing?")
    return list(result) if isinstance(result, Iterator) else result


def as_pair(result: Any, nudge: str) -> tuple[Any, Any]:
    require(isinstance(result, tuple | list) and len(result) == 2, nudge)
    return result[0], result[1]


def as_tensor(result: Any) -> torch.Tensor:
    require(isinstance(result, torch.Tensor), f"Return one tensor. This is of type {type(result).__name__}.")
    return result


def as_bool(result: Any) -> bool:
    require(np.ndim(result) == 0, "Return one True or False, not one for each element.")
    return bool(result)


def _rounded(value: Any) -> Any:
    """Without the error of floating point, so that 100 * 0.68 is 68."""
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return round(value, 4) if isinstance(value, float) else value


def equals(wanted: Any, takeaway: str, nudge: str, *mistakes: tuple[Any, str]) -> Grader:
    """Marks a question with one answer. `mistakes` pairs likely wrong answers with nudges of their own."""

    def mark(answer: Any) -> str:
        require(not isinstance(answer, str), "Answer with numbers, and not with a text in quotes.")
        given = _rounded(as_lists(answer))
        for mistake, its_nudge in mistakes:
            require(given != as_lists(mistake), its_nudge)
        require(given == as_lists(wanted), nudge)
        return takeaway

    return mark
