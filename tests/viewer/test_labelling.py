"""A mask's numbers may be labels, scores or a value to ignore."""

import numpy as np
import pytest

from nbhelpers.ct.planes import IGNORED, IGNORED_COLOUR, open_stack
from nbhelpers.ct.windows import PRESETS
from tests.viewer.scans import LABELS, body

SCAN = body()
LOGITS = (SCAN - 500.5) / 97
BORDER = np.broadcast_to(np.arange(64) < 6, SCAN.shape)


def drawn(mask):
    stack = open_stack(SCAN, mask)
    return np.stack([stack.cut_labels("axial", index) for index in range(len(SCAN))]), " ".join(stack.notes)


@pytest.mark.parametrize(
    ("mask", "says"),
    [
        (LOGITS, "taken for logits"),
        (LOGITS.astype(np.float16), "taken for logits"),
        (1 / (1 + np.exp(-LOGITS)), "taken for probabilities"),
        (np.stack([-LOGITS, LOGITS]), "read as scores"),
        (np.stack([1.0 - LABELS, LABELS]), "read as one-hot"),
        (np.where(BORDER, -0.1, LABELS), "nearest-neighbour"),
    ],
)
def test_scores_are_drawn_as_the_labels_that_they_predict(mask, says):
    labels, notes = drawn(mask)
    assert np.array_equal(labels, LABELS) and says in notes


def test_a_heat_map_is_not_drawn_as_labels():
    stack = open_stack(SCAN, np.abs(LOGITS))
    assert stack.labels is None and "not labels" in stack.notes[0]


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
@pytest.mark.parametrize("value", [-100, -1, 255, 65535])
def test_an_ignored_value_gets_stripes_and_no_colour(value, dtype):
    mask = np.where(BORDER, value, LABELS.astype(dtype))
    labels, notes = drawn(mask)
    assert np.array_equal(labels, np.where(BORDER, IGNORED, LABELS.astype(int)))
    assert ("'ignore'" in notes) == (value > 0)
    border = open_stack(SCAN, mask).picture("axial", 3, PRESETS["brain"])[:, :4].reshape(-1, 3)
    assert set(map(tuple, border.tolist())) == {(0, 0, 0), IGNORED_COLOUR}


@pytest.mark.parametrize("mask", [LABELS * 255, LABELS * 3.0, np.arange(SCAN.size).reshape(SCAN.shape) % 256])
def test_labels_stay_as_they_are_and_255_may_be_one(mask):
    labels, notes = drawn(mask)
    assert np.array_equal(labels, mask) and not notes


def test_one_voxel_of_a_class_shows_that_255_is_ignored():
    mask = np.zeros((40, 128, 128), np.uint8)
    mask[:, 0], mask[0, 5, 5] = 255, 2
    assert open_stack(mask, mask).cut_labels("axial", 20).min() == IGNORED
