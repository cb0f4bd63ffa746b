"""The parts from which an exercise's check is made."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Marker = Callable[[Any], str]
"""Takes an answer. Returns what to remember if it is right, and raises `Wrong` or `Unanswered` if not."""


class Wrong(Exception):
    """Its message is the nudge."""


class Unanswered(Exception):
    pass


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


def plain(value: Any) -> Any:
    """Tuples, arrays and tensors as lists, so that an answer is not marked on its brackets."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return [plain(item) for item in value] if isinstance(value, list | tuple | range) else value


def index_set(value: Any) -> set[int]:
    listed = list(value) if isinstance(value, set) else plain(value)
    is_list = isinstance(listed, list) and all(isinstance(item, int | np.integer) for item in listed)
    require(is_list, "Give a list of whole numbers, such as [3, 14].")
    return set(listed)


def close(got: Any, wanted: Any, tolerance: float = 1e-4) -> bool:
    return np.shape(got) == np.shape(wanted) and np.allclose(plain(got), plain(wanted), atol=tolerance)


def call(function: Any, *arguments: Any) -> Any:
    """A function whose body is still `return ...` has not been answered."""
    require(callable(function), "Pass the function itself, without calling it.")
    result = function(*arguments)
    if result is ...:
        raise Unanswered
    require(result is not None, "Your function returned None. Is a `return` missing?")
    return result


def equals(wanted: Any, praise: str, nudge: str, *slips: tuple[Any, str]) -> Marker:
    """Marks a question with one answer. `slips` pairs likely wrong answers with nudges of their own."""

    def mark(answer: Any) -> str:
        for slip, its_nudge in slips:
            require(plain(answer) != plain(slip), its_nudge)
        require(plain(answer) == plain(wanted), nudge)
        return praise

    return mark
