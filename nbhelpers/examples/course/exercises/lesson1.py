"""The CT loader that dies at index 400."""

from typing import Any

import numpy as np

from nbhelpers.examples.course.marking import Grader, as_bool, call, equals, index_set, require
from nbhelpers.examples.course.practice import SMALL_SCAN, practice_loader
from nbhelpers.examples.phantom import head_phantom


def _bad_records(answer: Any) -> str:
    named, records = index_set(answer), {31, 85}
    training: Any = practice_loader("1.2").dataset
    inner = {training.dataset.indices.index(record) for record in records}
    outer = {training.indices.index(index) for index in inner}
    require(not named & outer, "That is an index of the loader's dataset. Follow it through the splits.")
    require(not named & inner, "You went through one Subset. There is another inside it.")
    require(named <= records, "You have named a healthy record. Compare each shape with the usual one.")
    require(named == records, "There are two bad records, and only one of them is empty.")
    return "An index means something only together with the dataset that it indexes."


def _is_usable(function: Any) -> str:
    def accepts(volume: np.ndarray, what: str, shape: tuple[int, ...] = SMALL_SCAN) -> bool:
        advice = "" if volume.size else "Test the shape first."
        return as_bool(call(function, volume.copy(), shape, on=what, advice=advice))

    head = head_phantom(0, SMALL_SCAN)
    require(accepts(head, "a healthy scan"), "It rejects a healthy scan.")
    require(accepts(head[:6], "a scan of 6 slices", head[:6].shape), "Use the `shape` that is given, not a fixed one.")
    for what, volume in {
        "a scan with no slices": head[:0],
        "a scan that lacks a slice": head[1:],
        "a scan that lacks a row": head[:, 1:],
        "a scan that lacks a column": head[..., 1:],
        "a scan with twice the slices": np.concatenate([head, head]),
        "a scan with its axes in another order": head.T,
        "a scan with an extra axis": head[..., None],
    }.items():
        require(not accepts(volume, what), f"It accepts {what}. Compare the whole shape.")

    not_the_value = "What matters is whether any two voxels differ, and not which values they have."
    for value in (0, -1000, -3024, 37):
        what = f"a scan that is all {value}"
        require(not accepts(np.full_like(head, value), what), f"It accepts {what}. {not_the_value}")
    one_voxel = np.zeros_like(head)
    one_voxel[3, 5, 7] = 1
    for what, volume in {
        "a scan with no value below 0": head + 1100,
        "a scan with no value above 0": np.minimum(head, -100),
        "a scan whose slices are all alike": np.broadcast_to(head[5], head.shape),
        "a scan in which just one voxel differs": one_voxel,
    }.items():
        require(accepts(volume, what), f"It rejects {what}, which is not blank. {not_the_value}")
    return "Run such a test where the data is made, and a fault cannot travel as far as the loader."


GRADERS: dict[str, Grader] = {
    "1.1": equals(
        (12, 18),
        "The batch and position moved, but the index did not. Write down indices.",
        "How many whole batches of 32 come before index 402, and how many samples are left over?",
        ((13, 19), "Batches and positions count from 0."),
        ((13, 18), "Batches count from 0."),
        ((12, 19), "Positions count from 0."),
        ((18, 12), "Give the batch first, and then the position."),
        ((12, 16), "That is where index 400 lies. The empty scan is index 402."),
        ((6, 20), "That is where record 212 would be with no split. The loader counts indices."),
    ),
    "1.2": _bad_records,
    "1.3": _is_usable,
}
