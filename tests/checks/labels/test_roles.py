import numpy as np
import pytest
import torch
from PIL import Image

import nbhelpers as nbh
from nbhelpers.model.roles import BoxFormat
from nbhelpers.report.results import Results
from tests.checks.labels.data import SIDE, blobs, checked, corners, photo, tokens, with_centres, with_sizes
from tests.loaders import ct, noise

FIELDS = {
    "image": ("image", photo),
    "scan": ("volume", ct),
    "thumbnail": ("image", lambda i: Image.fromarray((noise(i, 16, 16, 3) * 255).byte().numpy())),
    "depth": ("image", lambda i: noise(i, SIDE, SIDE)),
    "label": ("mask", blobs),
    "liver": ("mask", lambda i: blobs(i, [1]).bool()),
    "bboxes": ("boxes", corners),
    "category_ids": ("class", lambda i: torch.ones(1 + i % 4, dtype=torch.int64)),
    "class": ("class", lambda i: i % 3),
    "site": ("class", lambda i: "AB"[i % 2]),
    "input_ids": ("tokens", tokens),
    "attention_mask": ("unknown", lambda i: torch.ones(32, dtype=torch.int64)),
    "clip": ("audio", lambda i: noise(i, 1, 2000) - 0.5),
    "image_id": ("identifier", lambda i: i),
    "age": ("unknown", lambda i: i % 5),
    "price": ("unknown", lambda i: i * 1.5),
    "caption": ("unknown", lambda i: f"photo number {i}"),
}


def roles_of(make):
    return Results.of(checked(make, 40)).roles


def test_each_field_gets_its_role_and_a_saved_report_has_the_same(tmp_path):
    report = checked(lambda i: {name: make(i) for name, (_, make) in FIELDS.items()}, 24)
    roles = Results.of(report).roles
    assert {name: role.role for name, role in roles.items()} == {name: role for name, (role, _) in FIELDS.items()}
    assert (roles["label"].belongs_to[0], roles["category_ids"].belongs_to) == ("image", ("bboxes",))
    assert (roles["class"].is_target, roles["site"].is_target) == (True, False)
    assert (roles["image"].channel_axis, roles["thumbnail"].channel_axis) == (0, 2)
    report.save(tmp_path / "roles.nbh")
    assert Results.of(nbh.Report.load(tmp_path / "roles.nbh")).roles == roles


@pytest.mark.parametrize(
    ("second", "role"),
    [
        (blobs, "mask"),
        (lambda i: blobs(i)[None].float(), "mask"),
        (lambda i: (photo(i) * 255).byte(), "image"),
        (lambda i: i % 4, "class"),
        (lambda i: i, "unknown"),
        (lambda i: 1990 + i % 4, "unknown"),
        (corners, "boxes"),
        (lambda i: noise(i, 8, 4) - 0.5, "unknown"),
    ],
)
def test_an_item_of_a_tuple_is_known_by_its_values(second, role):
    assert roles_of(lambda i: (photo(i), second(i)))["1"].role == role


def test_the_mask_of_a_crop_belongs_to_that_crop():
    roles = roles_of(lambda i: [{"image": photo(i), "label": blobs(i)} for _ in range(2)])
    assert roles["1/label"].belongs_to == ("1/image",)


@pytest.mark.parametrize(
    ("convert", "format"),
    [
        (lambda boxes: boxes, BoxFormat("xyxy")),
        (with_sizes, BoxFormat("xywh")),
        (with_centres, BoxFormat("cxcywh")),
        (lambda boxes: boxes[:, [1, 0, 3, 2]], BoxFormat("xyxy", y_first=True)),
        (lambda boxes: boxes / torch.tensor([80, 40] * 2), BoxFormat("xyxy", fractions=True)),
        (lambda boxes: with_sizes(boxes) / torch.tensor([80, 40] * 2), BoxFormat("xywh", fractions=True)),
        (lambda boxes: with_centres(boxes) / torch.tensor([80, 40] * 2), BoxFormat("cxcywh", fractions=True)),
    ],
)
def test_the_format_of_boxes_comes_from_all_samples(convert, format):
    found = roles_of(lambda i: {"image": photo(i, 40, 80), "boxes": convert(corners(i, None, 40, 80))})["boxes"]
    assert found.box_format == format
    boxes = corners(3, None, 40, 80)
    assert np.allclose(format.corners(convert(boxes).numpy(), 40, 80), boxes, atol=1e-3)
