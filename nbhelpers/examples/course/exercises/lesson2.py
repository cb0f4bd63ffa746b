"""How a DataLoader makes a batch."""

from copy import deepcopy
from typing import Any

import torch
from torch.utils.data import default_collate

from nbhelpers.examples.course.marking import Grader, Wrong, as_lists, call, equals, index_set, require


def _odd_ones(function: Any) -> str:
    for shapes, odd, advice in (
        ([(3,), (3,), (2,), (3,), (4,)], [2, 4], "Return the index of every sample that is smaller or larger."),
        ([(2,), (3,), (3,), (3,)], [0], "The first sample may be the odd one. Compare with the commonest shape."),
        ([(5,), (5,)], [], "When all shapes agree, none is odd."),
        ([(4,), (6,), (4,), (6,), (4,)], [1, 3], "An odd shape may occur more than once."),
        ([(2, 3), (2, 4), (3, 2), (2, 3), (2, 3)], [1, 2], "Compare every axis of the shape."),
    ):
        what = f"tensors of shapes {', '.join(map(str, shapes))}"
        named = index_set(call(function, [torch.ones(shape) for shape in shapes], on=what))
        require(named == set(odd), f"On {what}, it gives {sorted(named)} and should give {odd}. {advice}")
    return "These few lines solve most shape errors."


def _strict_collate(function: Any) -> str:
    batches: dict[str, list[Any]] = {
        "samples with the same keys": [{"x": 1, "y": 2}, {"x": 3, "y": 4}],
        "samples with the same keys in another order": [{"x": 1, "y": 2}, {"y": 4, "x": 3}],
        "a batch of one sample": [{"image": torch.ones(2), "name": "a", "label": 0}],
    }
    for what, samples in batches.items():
        batch, wanted = call(function, deepcopy(samples), on=what), default_collate(samples)
        same = isinstance(batch, dict) and _fields(batch) == _fields(wanted)
        require(same, f"On {what}, it should return what default_collate returns.")

    for keys in (("xy", "xy", "xyz"), ("xy", "xy", "x"), ("xy", "xy", "xz"), ("xy", "xyz", "xy"), ("x", "xy", "xy")):
        listed = ", ".join(f"({', '.join(names)})" for names in keys)
        try:
            function([dict.fromkeys(names, 1) for names in keys])
        except ValueError:
            continue
        except Exception as error:
            outcome = f"raises {type(error).__name__}"
        else:
            outcome = "raises nothing"
        raise Wrong(f"On samples with the keys {listed}, it {outcome}. It should raise ValueError.")
    return "A loud failure is better than a lost field."


def _fields(batch: dict[str, Any]) -> dict[str, Any]:
    return {key: (type(value), as_lists(value)) for key, value in batch.items()}


GRADERS: dict[str, Grader] = {
    "2.1": equals(
        [[15, 10], [13, 13]],
        "The sampler alone decides what is read, how often, and in what order.",
        "Cut the sampler's indices into pairs, then look each one up in the dataset.",
        ([[5, 0], [3, 3]], "Those are the indices. A batch holds what the dataset returns for them."),
        ([[15, 10], [13, 13], [11]], "What does drop_last do with a short final batch?"),
        ([[15, 10], [13, 11]], "The sampler asks for index 3 twice, and the loader does as it is asked."),
        ([[10, 11], [12, 13], [14, 15]], "That is the dataset's own order. The sampler chooses the indices."),
        ([15, 10, 13, 13], "Those are the right samples. Group them, with one list for each batch."),
    ),
    "2.2": _odd_ones,
    "2.3": _strict_collate,
}
