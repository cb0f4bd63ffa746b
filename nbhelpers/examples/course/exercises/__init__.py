"""Marks the exercises, with one module for each lesson. Reading those modules spoils them."""

import importlib
from typing import Any

from nbhelpers.examples.course.exercises.mysteries import MYSTERIES
from nbhelpers.examples.course.marking import Feedback, Grader, Unanswered, Wrong

_LESSONS = [importlib.import_module(f"{__name__}.lesson{number}") for number in range(1, 14)]
GRADERS: dict[str, Grader] = {name: grader for lesson in _LESSONS for name, grader in lesson.GRADERS.items()}
GRADERS.update(MYSTERIES)


def check(exercise: str, answer: Any) -> Feedback:
    """Mark the answer to an exercise such as "1.2". An error in the answer becomes feedback, and is not raised."""
    if exercise not in GRADERS:
        raise ValueError(f"There is no exercise {exercise!r}. Choose from {', '.join(GRADERS)}.")
    try:
        if any(part is ... for part in (answer if isinstance(answer, tuple) else [answer])):
            raise Unanswered
        return Feedback("Correct", GRADERS[exercise](answer))
    except Unanswered:
        return Feedback("Not answered yet", "Replace the three dots, and run the cell again.")
    except Wrong as nudge:
        return Feedback("Not yet", str(nudge))
    except Exception as error:
        return Feedback("Not yet", f"Trying your answer raised {type(error).__name__}: {error}")
