"""Hounsfield units."""

from random import Random
from typing import Any

import numpy as np

from nbhelpers.examples.course.function_exercise import FunctionExercise, Inputs, integers
from nbhelpers.examples.course.marking import (
    Grader,
    Wrong,
    as_bool,
    as_lists,
    close,
    require,
)


class ToHU(FunctionExercise):
    takeaway = "Convert first, then multiply, then add."
    advice_on_error = "Convert the stored values to float32 before any arithmetic."

    def solution(self, stored: np.ndarray, slope: float, intercept: float) -> np.ndarray:
        return stored.astype(np.float32) * slope + intercept

    def draw(self, random: Random, size: int) -> Inputs:
        dtype, low, high = random.choice([("int16", -2000, 3000), ("uint16", 0, 2000), ("uint16", 0, 65535)])
        stored = integers(random, low, high, *random.choice([(size,), (size, 2)])).astype(dtype)
        slope, intercept = random.choice([1, 2, 0.5]), random.choice([-1024, -1000, 0, -1000.25])
        return {"stored": stored, "slope": slope, "intercept": intercept}

    def judge(self, got: Any, wanted: np.ndarray, stored: np.ndarray, slope: float, intercept: float) -> None:
        if close(got, wanted, 0.01):
            return
        has_room = np.asarray(got).dtype.name in ("float32", "float64")
        require(has_room, f"The type must hold every result, negative, fractional or large. {self.advice_on_error}")
        raise Wrong("Convert, multiply by the slope first, and then add the intercept.")


class ApplyWindow(FunctionExercise):
    takeaway = "A fixed window gives a tissue the same number in every scan."
    keeps_inputs = True

    def solution(self, hu: np.ndarray, width: int, level: int) -> np.ndarray:
        return np.clip((hu - level) / width + 0.5, 0, 1)

    def draw(self, random: Random, size: int) -> Inputs:
        width, level = random.choice([80, 160, 400, 1500]), random.choice([-600, 40, 50, 400])
        hu = level + integers(random, -8, 8, *random.choice([(size + 1,), (size, 2)])) * width // 8
        return {"hu": hu.astype(random.choice(["int16", "float32"])), "width": width, "level": level}

    def judge(self, got: Any, wanted: np.ndarray, hu: np.ndarray, width: int, level: int) -> None:
        grey = np.asarray(as_lists(got))
        require(not ((grey < 0) | (grey > 1)).any(), "Every result should lie from 0 to 1. Scale, then clip.")
        # The tolerance admits the DICOM standard's formula, which is shifted by up to one HU.
        require(
            close(grey, wanted, tolerance=0.02),
            "The window runs from level - width / 2 to level + width / 2. Scale by that, not by the array's own range.",
        )


class HasGap(FunctionExercise):
    takeaway = "Only the positions can show this. The array cannot."
    draws_per_size = 40

    def solution(self, positions: list[float]) -> bool:
        return bool((abs(_relative_steps(positions) - 1) > 0.1).any())

    def draw(self, random: Random, size: int) -> Inputs:
        # Fewer than half of the steps are off, so that the median is plain and no step lies on the limit.
        steps = [1.0] * (2 + size // 2)
        steps += random.choices([0.925, 0.925, 1.075, 1.075, 0.875, 1.125, 0.5, 2], k=random.randrange(len(steps)))
        random.shuffle(steps)
        heights = random.choice([0, -10, 100]) + random.choice([0.4, 1, 8]) * np.cumsum([0, *steps])
        positions = heights.round(3).tolist()
        return {"positions": random.choice([positions, positions, random.sample(positions, len(positions))])}

    def judge(self, got: Any, wanted: bool, positions: list[float]) -> None:
        if as_bool(got) == wanted:
            return
        worst = max(_relative_steps(positions) - 1, key=abs)
        found = f"One step is {abs(worst):.1%} too {'long' if worst > 0 else 'short'}." if abs(worst) > 0.01 else ""
        order = "" if positions == sorted(positions) else "The positions may come in any order, so sort them."
        rule = "Allow 10% of the median step, either way."
        raise Wrong(" ".join(filter(None, [order, found or "All steps are equal.", rule])))


def _relative_steps(positions: list[float]) -> np.ndarray:
    steps = np.diff(sorted(positions))
    return steps / np.median(steps)


GRADERS: dict[str, Grader] = {"6.1": ToHU(), "6.2": ApplyWindow(), "6.3": HasGap()}
