"""For each check of labels: what `tests/checks/catalogue.py` holds for the others."""

import torch

from tests.checks.labels.data import blobs, corners, photo, resized, scene, shuffled, tokens
from tests.loaders import loader_of, noise


def classes(label_of):
    return lambda: loader_of(lambda i: (noise(i, 6), label_of(i)))


def masks(mask_of):
    return lambda: shuffled(lambda i: (photo(i), mask_of(i)), 24)


def scenes(boxes_of, labels_of=lambda i: None):
    return lambda: shuffled(lambda i: scene(i, boxes_of(i), labels_of(i)), 24)


def answers(length_of):
    return lambda: loader_of(lambda i: {"labels": torch.where(torch.arange(32) < length_of(i), tokens(i), -100)})


def named(names, first=0):
    """The classes are numbered in the order of `names`."""
    return loader_of(lambda i: {"x": noise(first + i, 6), "label": i % len(names), "species": names[i % len(names)]})


NOTE, BY_HAND = {"severity": "note"}, {"repairs": False}
# check: (a faulty loader, its culprits, the field, what else differs from the usual, a healthy loader)
CASES = {
    "stray_classes": (classes(lambda i: 333 if i == 7 else i % 3), [7], "1", {}, classes(lambda i: i % 3 + (i == 8))),
    "single_class": (classes(lambda i: 1), [], "1", NOTE, classes(lambda i: int(i == 9))),
    "ordered_classes": (classes(lambda i: i // 20), [], "1", NOTE, classes(lambda i: i % 2)),
    "stray_mask_values": (masks(lambda i: blobs(i, [1, 40 if i == 7 else 2])), [7], "1", {}, masks(blobs)),
    "masks_of_255": (
        masks(lambda i: blobs(i, [255 if i == 7 else 1])),
        [7],
        "1",
        {},
        masks(lambda i: blobs(i, [1, 255])),
    ),
    "divided_masks": (masks(lambda i: blobs(i) / 255), [], "1", BY_HAND, masks(lambda i: blobs(i, [255]) / 255)),
    "blurred_masks": (
        masks(lambda i: resized(blobs(i, side=70, radius=16))),
        [],
        "1",
        BY_HAND,
        masks(lambda i: blobs(i).float()),
    ),
    "empty_masks": (masks(lambda i: blobs(i) * (i != 7)), [7], "1", {}, masks(lambda i: blobs(i) * (i % 2))),
    "mask_sizes": (masks(lambda i: blobs(i)[i == 7 :]), [7], "1", {}, masks(lambda i: blobs(i)[None])),
    "flat_boxes": (scenes(lambda i: corners(i)[:, [0, 1, 0 if i == 7 else 2, 3]]), [7], "1/boxes", {}, scenes(corners)),
    "boxes_outside": (
        scenes(lambda i: corners(i) + 50 * (i == 7)),
        [7],
        "1/boxes",
        {},
        scenes(lambda i: corners(i) + 1),
    ),
    "empty_box_lists": (
        scenes(lambda i: torch.tensor([]) if i == 7 else corners(i)),
        [7],
        "1/boxes",
        {},
        scenes(lambda i: corners(i, i % 3)),
    ),
    "box_label_counts": (
        scenes(corners, lambda i: torch.tensor([1]) if i == 7 else None),
        [7],
        "1/labels",
        {},
        scenes(corners),
    ),
    "blank_inputs": (
        lambda: loader_of(lambda i: (photo(i).long().float(), i % 3)),
        [],
        "0",
        {"kind": "values"} | BY_HAND,
        lambda: loader_of(lambda i: (photo(i) * (i % 2), i % 3)),
    ),
    "one_input": (
        lambda: loader_of(lambda i: (photo(0), i % 3)),
        [],
        "0",
        {"kind": "duplicates"} | BY_HAND,
        lambda: loader_of(lambda i: {"image": photo(0), "question": f"What is at place {i}?", "label": i % 3}),
    ),
    "shifted_classes": (
        lambda: named(["ant", "cat"], 100),
        [],
        "label",
        {"kind": "drift", "options": {"against": named(["ant", "bee", "cat"])}} | BY_HAND,
        lambda: named(["ant", "bee"], 100),
    ),
    "ignored_labels": (answers(lambda i: 9 * (i != 7)), [7], "labels", {}, answers(lambda i: 1 + i % 9)),
}
