"""Hounsfield units."""

from typing import Any

import numpy as np

from nbhelpers.examples.course.marking import Grader, as_bool, call, close, require


def _to_hu(function: Any) -> str:
    convert = "Convert the stored values to float32 before any arithmetic."
    for values, dtype, slope, intercept in (
        ([0, 1024, 3001], "int16", 1, -1024),
        ([0, 1024, 3001], "int16", 2, -1000),
        ([0, 1024, 3001], "uint16", 1, -1024),
        ([-2000, 1, 3001], "int16", 0.5, -1000.25),
        ([[0, 40000], [1024, 65535]], "uint16", 2, -1000),
    ):
        stored = np.array(values, dtype)
        what = f"the {dtype} values {values} with {slope=} and {intercept=}"
        hu = np.asarray(call(function, stored.copy(), slope, intercept, on=what, advice=convert))
        wanted = stored.astype(float) * slope + intercept
        advice = "Multiply by the slope first, and then add the intercept."
        if dtype == "uint16" or slope < 1 or hu.dtype == np.float16:
            advice = f"The type must hold every result, negative, fractional or large. {convert}"
        require(close(hu, wanted, 0.01), f"On {what}, it gives {hu.tolist()}, not {wanted.tolist()}. {advice}")
    return "Convert first, then multiply, then add."


def _window(function: Any) -> str:
    ends = "The bottom of the window is level - width / 2, and the top is level + width / 2."
    for width, level, values, advice in (
        (80, 40, [-1000, 0, 20, 40, 60, 80, 1000], ends),
        (400, 50, [-1000, -150, -50, 50, 150, 250, 1000], ends),
        (1500, -600, [[-975, -600], [-450, -225]], "Scale by the window, and not by the array's own range."),
    ):
        hu, what = np.array(values, np.int16), f"the int16 values {values} with {width=} and {level=}"
        grey = np.asarray(call(function, given := hu.copy(), width, level, on=what))
        require(np.array_equal(given, hu), "It changes the array that it is given. Make a new one.")
        require(grey.min() >= 0 and grey.max() <= 1, "Every result should lie from 0 to 1. Scale, then clip.")
        wanted = np.clip((hu - level) / width + 0.5, 0, 1)
        # The tolerance admits the DICOM standard's formula, which is shifted by up to one HU.
        gives = f"it gives {grey.astype(float).round(2).tolist()}, not {wanted.round(2).tolist()}"
        require(close(grey, wanted, tolerance=0.02), f"On {what}, {gives}. {advice}")
    return "A fixed window gives a tissue the same number in every scan."


def _has_gap(function: Any) -> str:
    for positions, gap, advice in (
        ([0.0, 5.0, 10.0, 15.0], False, "All its steps are equal."),
        ([0.0, 1.0, 2.0, 4.0, 5.0], True, "One step is twice the others."),
        ([0.0, 15.0, 5.0, 20.0, 10.0], False, "The positions may come in any order. Sort them."),
        ([5.0, -10.0, 0.0, -5.0], False, "Positions may be negative. Sort them as they are."),
        ([0.0, 0.7, 1.401, 2.1], False, "Headers are rounded. Allow 10% either way."),
        ([0.0, 2.0, 3.0, 4.0, 5.0], True, "The odd step may come first. Compare each with the median step."),
        ([0.0, 1.0, 2.0, 3.0, 5.0], True, "The odd step may come last."),
        ([0.0, 5.0, 10.0, 12.0, 17.0, 22.0], True, "A step may also be too short."),
        ([0.0, 5.375, 10.375, 15.375, 20.375, 25.0], False, "Allow 10% of the median step, not of another one."),
        ([0.0, 0.5, 1.0, 1.5625], True, "The last step is 12.5% above the median step, and the limit is 10% of that."),
    ):
        found = as_bool(call(function, list(positions), on=f"the positions {positions}"))
        require(found == gap, f"On {positions}, it should return {gap}. {advice}")
    return "Only the positions can show this. The array cannot."


GRADERS: dict[str, Grader] = {"6.1": _to_hu, "6.2": _window, "6.3": _has_gap}
