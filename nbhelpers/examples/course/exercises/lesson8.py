"""From the model's error to the sample."""

from typing import Any

import torch

from nbhelpers.examples.course.marking import Grader, as_bool, as_lists, call, equals, require


def _is_refused(function: Any) -> str:
    for values, classes, refused, advice in (
        ([0, 1, 2], 3, False, "These are the three classes."),
        ([0, 2, 255], 3, False, "255 is ignored."),
        ([255, 255], 3, False, "255 is ignored, even if nothing else is left."),
        ([0, 3], 3, True, "With three classes, the highest is 2."),
        ([0, 7, 255], 3, True, "A bad value can hide below the 255."),
        ([-1, 0, 1], 3, True, "A class cannot be negative."),
        ([0, 4], 5, False, "Use the number of classes that you are given."),
    ):
        what = f"a mask that holds {values}, with {classes} classes"
        answer = as_bool(call(function, torch.tensor([values, values]), classes, on=what))
        require(answer == refused, f"On {what}, it should give {refused}. {advice}")
    return "It sets the ignored value aside, and tests both ends."


def _without_flat(function: Any) -> str:
    good = [1, 2, 5, 9]
    for bad, what, advice in (
        ([4, 2, 4, 9], "a box with no width", "x2 must be above x1, and not just equal."),
        ([1, 6, 5, 6], "a box with no height", "Test the height too."),
        ([5, 9, 1, 2], "a box that ends before it starts", "Two negative sides give a positive area."),
        ([0, 0, 0, 0], "a box of zeros", "It has no area."),
    ):
        result = call(function, torch.tensor([bad, good, [0, 0, 0.5, 0.5]]), torch.tensor([7, 8, 9]), on=what)
        require(isinstance(result, tuple | list) and len(result) == 2, "Return the boxes and their classes.")
        boxes, classes = as_lists(result)
        require(bad not in boxes, f"It keeps {what}. {advice}")
        require(boxes == [good, [0, 0, 0.5, 0.5]], "It loses a good box. A small box still has an area.")
        require(classes == [8, 9], "The classes no longer match the boxes. Drop the same ones from both.")
    boxes, _ = call(function, torch.zeros(1, 4), torch.ones(1), on="an image whose only box is flat")
    require(getattr(boxes, "shape", None) == (0, 4), "With no box left, the shape should be (0, 4).")
    return "Boxes and classes stay in step, and no boxes have shape (0, 4)."


GRADERS: dict[str, Grader] = {
    "8.1": equals(
        6,
        "The outputs are numbered 0 to 5, and two of them are never used.",
        "The highest label must be the number of an output.",
        (4, "There are four classes, but the label 5 asks for output number 5."),
        (5, "Five outputs are numbered 0 to 4."),
    ),
    "8.2": _is_refused,
    "8.3": _without_flat,
}
