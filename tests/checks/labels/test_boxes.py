import numpy as np
import pytest
import torch
import torch.nn.functional as F

from nbhelpers.plots.fetching import sample_of
from nbhelpers.plots.fields import layout_of
from nbhelpers.plots.previews import preview_of
from nbhelpers.report.results import Results
from tests.checks.labels.data import SIDE, checked, corners, photo, scene, seen, with_centres, with_sizes
from tests.loaders import noise

FORMATS = {
    "corners": lambda boxes: boxes,
    "sizes": with_sizes,
    "centres": with_centres,
    "centres in fractions": lambda boxes: with_centres(boxes) / SIDE,
    "corners in fractions": lambda boxes: boxes / SIDE,
}


def with_box(box, index=14):
    return lambda i: torch.vstack([corners(i), torch.tensor([box])]) if i == index else corners(i)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("boxes_of", "found"),
    [
        (corners, []),
        (with_box([20.0, 10, 20, 30]), [("flat_boxes", "warning", [14])]),
        (with_box([30.0, 10, 20, 30]), [("flat_boxes", "warning", [14])]),
        (with_box([60.0, 10, 70, 30]), [("boxes_outside", "warning", [14])]),
        (with_box([30.0, 10, 90, 30]), [("boxes_outside", "warning", [14])]),
        (with_box([30.0, 10, 51, 30]), [("boxes_outside", "note", [14])]),
        (with_box([0.0, 0, 49, 49]), []),
    ],
    ids=["healthy", "no width", "inverted", "outside", "far over the edge", "over the edge", "counted from 1"],
)
def test_one_box_in_each_format(boxes_of, found, format):
    assert seen(checked(lambda i: scene(i, FORMATS[format](boxes_of(i))))) == found


def test_boxes_in_a_tuple():
    boxes_of = with_box([20.0, 10, 20, 30])
    assert seen(checked(lambda i: (photo(i), boxes_of(i).numpy()))) == [("flat_boxes", "warning", [14])]


def placeholder(i):
    return torch.zeros(1, 4) if i == 14 else corners(i)


FAULTS = {
    "the image was resized alone": (lambda i: scene(i, corners(i) * 3), "boxes_outside", []),
    "the same with sizes": (lambda i: scene(i, with_sizes(corners(i) * 3)), "boxes_outside", []),
    "pixels among fractions": (lambda i: scene(i, corners(i) / (1 if i == 14 else SIDE)), "boxes_outside", [14]),
    "fractions among pixels": (lambda i: scene(i, corners(i) / (SIDE if i == 14 else 1)), "flat_boxes", [14]),
    "a placeholder": (lambda i: scene(i, placeholder(i)), "flat_boxes", [14]),
    "an empty list": (lambda i: scene(i, torch.tensor([]) if i == 14 else corners(i)), "empty_box_lists", [14]),
    "a label too few": (
        lambda i: scene(i, corners(i), torch.ones(1 + i % 4 - (i == 14), dtype=torch.int64)),
        "box_label_counts",
        [14],
    ),
    "always one label": (lambda i: scene(i, corners(i), torch.ones(1, dtype=torch.int64)), "box_label_counts", []),
}


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_gives_one_finding(case):
    make, check, indices = FAULTS[case]
    assert seen(checked(make)) == [(check, "warning", indices)]


def test_a_box_that_a_random_crop_flattens_blames_no_sample():
    torch.manual_seed(0)
    report = checked(lambda i: scene(i, corners(i).clamp(max=2 if torch.rand(()) < 0.06 else SIDE)), 100)
    assert seen(report) == [("flat_boxes", "warning", [])]


def bird(i):
    """Large and near the corner, so that its sizes mostly pass for corners."""
    dice = np.random.default_rng(i)
    start = dice.uniform(0, 0.4, 2)
    return torch.tensor([[*start, *dice.uniform(0.33, 1 - start)]]) * SIDE


def padded(i, value):
    return scene(i, F.pad(corners(i), (0, 0, 0, 5 - i % 4), value=value), torch.tensor([1 + i % 3] * 2 + [value] * 4))


HEALTHY = {
    "padded with 0": lambda i: padded(i, 0),
    "padded with -1": lambda i: padded(i, -1),
    "most with no box": lambda i: scene(i, corners(i, 2 * (i % 5 == 0))),
    "large objects with sizes": lambda i: scene(i, bird(i)),
    "y first": lambda i: {"image": photo(i, 30, 90), "bbox": corners(i, None, 30, 90)[:, [1, 0, 3, 2]]},
    "images of many sizes": lambda i: {"image": photo(i, 20 + i, 90 - i), "boxes": corners(i, None, 20 + i, 90 - i)},
    "channels last": lambda i: {"image": photo(i, 30, 90).movedim(0, -1), "boxes": corners(i, None, 30, 90)},
    "original boxes too": lambda i: {"image": photo(i), "boxes": corners(i), "orig_boxes": corners(i) * 9},
    "with a class column": lambda i: {"image": photo(i), "boxes": F.pad(corners(i), (1, 0))},
    "lines of text": lambda i: scene(i, torch.tensor([[1.0 + i % 3, 8 + i % 30, 30 + i % 14, 5]])),
    "with an angle": lambda i: {"image": photo(i), "boxes": torch.hstack([corners(i) * 2, noise(i, 1 + i % 4, 1)])},
    "with a depth": lambda i: {"image": noise(i, 9, 20, 20), "boxes": torch.tensor([[1, 2, 3, 7, 9 + i % 9, 15]])},
    "a table of five columns": lambda i: (photo(i), (noise(i, 8, 5) * 400).long()),
    "one box": lambda i: {"image": photo(i), "bbox": corners(i, 1)[0], "label": i % 3},
    "labels of the whole image": lambda i: {"image": photo(i), "boxes": corners(i), "labels": noise(i, 20).round()},
    "points": lambda i: (photo(i), noise(i, 200 + i, 4) * 80 - 40),
    "lists": lambda i: {"image": photo(i), "bboxes": corners(i, i % 3).tolist(), "labels": [1] * (i % 3)},
}


@pytest.mark.parametrize("case", HEALTHY)
def test_healthy_boxes_draw_no_finding(case):
    assert seen(checked(HEALTHY[case])) == []


def flipped(boxes):
    return torch.stack([SIDE - boxes[:, 0], boxes[:, 1], SIDE - boxes[:, 2], boxes[:, 3]], 1)


@pytest.mark.parametrize(("every", "scale"), [(1, 1), (1, SIDE), (6, 1)])
def test_corners_that_a_flip_left_unsorted_are_not_taken_for_sizes(every, scale):
    report = checked(lambda i: scene(i, (corners(i) if i % every else flipped(corners(i))) / scale))
    assert seen(report) == [("flat_boxes", "warning", [] if every == 1 else [*range(0, 60, every)])]
    assert "(x1, y1, x2, y2)" in report.findings[0].message


def classes(i, count):
    return (torch.arange(count)[:, None] + i) % 3 + 70.0 * (i == 30)


def wide(i):
    return with_box([30.0, 10, 90, 30])(i)


def coco(i):
    polygons = [[[1.0] * (6 + 2 * place)] for place in range(5)]
    objects = zip(with_sizes(wide(i)).tolist(), classes(i, 5).ravel().int().tolist(), polygons, strict=False)
    return photo(i), [{"segmentation": each, "bbox": box, "category_id": kind} for box, kind, each in objects]


def yolo(i, boxes):
    return torch.hstack([classes(i, len(boxes)), with_centres(boxes) / SIDE])


CONVENTIONS = {
    "whole pixels, then the class": lambda i: (photo(i), torch.hstack([wide(i), classes(i, len(wide(i)))]).round()),
    "YOLO": lambda i: {"img": photo(i), "labels": yolo(i, wide(i))},
    "YOLO with a batch column": lambda i: (photo(i), F.pad(yolo(i, wide(i)), (1, 0))),
    "YOLO padded": lambda i: (photo(i), F.pad(yolo(i, wide(i)), (0, 0, 0, 8 - len(wide(i))))),
    "a column of classes": lambda i: {"img": photo(i), "bboxes": wide(i), "cls": classes(i, len(wide(i)))},
    "a list of objects": coco,
    "many bands": lambda i: (
        noise(i, SIDE, SIDE + 2, 13),
        {"boxes": wide(i), "cls": classes(i, len(wide(i)))[:, 0]},
    ),
}


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_every_box_is_checked_and_drawn(convention):
    report = checked(CONVENTIONS[convention])
    assert sorted(seen(report)) == [("boxes_outside", "warning", [14]), ("stray_classes", "warning", [30])]
    results = Results.of(report)
    preview = preview_of(sample_of(results, 14), layout_of(results, report.findings[-1].field))
    height, width, _ = preview.data.shape
    drawn = preview.boxes.corners[:4] * (width, height, width, height)
    assert np.allclose(drawn, wide(14)[[3, 0, 1, 2]], atol=0.51)
    assert preview.boxes.labels[:4].tolist() == [2, 2, 0, 1] and preview.boxes.marked[0]


def test_boxes_that_often_cross_the_edge_get_a_note():
    report = checked(lambda i: scene(i, corners(i) + torch.tensor([-8, -8, 8, 8])))
    assert [finding[:2] for finding in seen(report)] == [("boxes_outside", "note")]
