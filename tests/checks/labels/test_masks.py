import io

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from nbhelpers.model.highlights import MarkValues
from tests.checks.labels.data import SIDE, blobs, checked, odd, photo, resized, seen
from tests.loaders import ct, noise


def segmented(mask_of, name="mask", image_of=photo):
    return checked(lambda i: {"image": image_of(i), name: mask_of(i)} if name else (image_of(i), mask_of(i)))


def binary(index):
    return blobs(index, [1])


def through_pil(mask, change):
    return np.array(change(Image.fromarray(mask.byte().numpy())))


def as_jpeg(image):
    image.save(file := io.BytesIO(), "jpeg")
    return Image.open(file)


def instances(index):
    count = int(np.random.default_rng(index).lognormal(1.5, 1.2)) + 1
    cells = torch.where(torch.arange(144) < count, torch.arange(144) + 1, 0).reshape(12, 12)
    return cells.repeat_interleave(4, 0).repeat_interleave(4, 1)


FAULTS = {
    "a stray value": (odd({7}, lambda i: blobs(i, [1, 40]), blobs), "stray_mask_values", "warning", [7]),
    "beside 255": (
        odd({7, 8}, lambda i: blobs(i, [128, 255]), lambda i: blobs(i, [1 + i % 20, 255])),
        "stray_mask_values",
        "warning",
        [7, 8],
    ),
    "in floats": (lambda i: blobs(i, [1, 200 if i == 7 else 2])[None].float(), "stray_mask_values", "warning", [7]),
    "among 0 and 255": (lambda i: blobs(i, [255, 128 if i == 7 else 255]), "stray_mask_values", "warning", [7]),
    "perhaps a rare organ": (odd({7}, lambda i: blobs(i, [1, 7]), blobs), "stray_mask_values", "note", [7]),
    "perhaps ignored": (odd({7}, lambda i: blobs(i, [2, 255]), blobs), "stray_mask_values", "note", [7]),
    "255 among 1": (lambda i: binary(i) * (255 if i % 20 == 3 else 1), "masks_of_255", "warning", [3, 23, 43]),
    "255 among 1, floats": (lambda i: binary(i) * (255.0 if i == 3 else 1.0), "masks_of_255", "warning", [3]),
    "1 among 255": (lambda i: binary(i) * (1 if i == 3 else 255), "masks_of_255", "warning", [3]),
    "255 in all": (lambda i: binary(i) * 255, "masks_of_255", "note", []),
    "all empty": (lambda i: (blobs(i) / 255).long(), "empty_masks", "warning", []),
    "one empty": (lambda i: blobs(i) * (i != 7), "empty_masks", "warning", [7]),
    "divided by 255": (lambda i: blobs(i, [3, 15])[None] / 255, "divided_masks", "warning", []),
    "divided, with 255": (lambda i: blobs(i, [3, 15, 255])[None] / 255, "divided_masks", "warning", []),
    "all blurred": (lambda i: resized(blobs(i, side=70, radius=16)), "blurred_masks", "warning", []),
    "one blurred": (
        odd({7}, lambda i: resized(blobs(i, [1], 70)), lambda i: binary(i).float()),
        "blurred_masks",
        "warning",
        [7],
    ),
    "perhaps soft": (lambda i: resized(blobs(i, [1], 70, 24)), "blurred_masks", "note", []),
    "one smaller": (lambda i: blobs(i, side=40 if i == 7 else SIDE), "mask_sizes", "warning", [7]),
    "all smaller": (lambda i: blobs(i, side=24), "mask_sizes", "note", []),
}


@pytest.mark.parametrize("name", ["mask", "label", None])
@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_gives_one_finding(case, name):
    mask_of, *finding = FAULTS[case]
    assert seen(segmented(mask_of, name)) == [tuple(finding)]


@pytest.mark.parametrize("change", [lambda image: image.resize((SIDE, SIDE)), lambda image: as_jpeg(image)])
def test_masks_of_bytes_that_were_blurred(change):
    side = SIDE if change(Image.new("L", (8, 8))).width == 8 else 70
    report = segmented(lambda i: through_pil(blobs(i, [255], side, 16), change))
    assert seen(report) == [("blurred_masks", "warning", [])]


def test_a_stray_value_is_marked_and_named():
    [finding] = segmented(FAULTS["a stray value"][0]).findings
    assert finding.highlight == MarkValues((40,))
    assert finding.message == "At index 7, field 'mask' holds 40. The other masks hold 0, 1 and 2."


def test_masks_with_height_and_width_swapped():
    report = segmented(lambda i: blobs(i)[:30].T, image_of=lambda i: photo(i, 30))
    assert seen(report) == [("mask_sizes", "warning", [])]
    assert "swapped" in report.findings[0].remedy


def test_the_mask_of_a_volume_lacks_a_slice():
    report = segmented(lambda i: blobs(i, side=32).expand(15 if i == 7 else 16, -1, -1), image_of=ct)
    assert seen(report) == [("mask_sizes", "warning", [7])]


HEALTHY = {
    "a few of many classes": lambda i: blobs(i, [1 + i * 7 % 20, 255]),
    "one class, and 255 to ignore": lambda i: blobs(i, [i % 5 > 0, 255]),
    "-1 to ignore": lambda i: blobs(i, [1, 2, -1]),
    "a rare organ": lambda i: blobs(i, [1, 2, 3 if i == 7 else 0]),
    "gaps in the ids": lambda i: blobs(i, [1, 2, 4]),
    "grey levels as classes": lambda i: blobs(i, [85, 170, 255]),
    "instance ids": instances,
    "instance ids from 1000": lambda i: instances(i) + 26_000 * (instances(i) > 0),
    "a stack of instances": lambda i: torch.stack([binary(i + k) for k in range(4)])[: (3, 3, 3, 1, 0)[i % 5]].bool(),
    "one-hot": lambda i: F.one_hot(blobs(i), 3).movedim(-1, 0).float(),
    "one-hot, channels last": lambda i: F.one_hot(blobs(i), 6),
    "smoothed labels": lambda i: binary(i) * 0.9 + 0.05,
    "many negatives": lambda i: blobs(i) * (i % 3 == 0),
    "one positive": lambda i: blobs(i) * (i == 7),
    "noise": lambda i: (noise(i, SIDE, SIDE) * 21).long(),
    "thin nested shells": lambda i: sum(blobs(i, [1], radius=12).roll(k, 1) for k in range(3)),
    "a photo": lambda i: (photo(i + 100) * 255).byte(),
}


@pytest.mark.parametrize("name", ["mask", None])
@pytest.mark.parametrize("case", HEALTHY)
def test_healthy_masks_draw_no_finding(case, name):
    assert seen(segmented(HEALTHY[case], name)) == []


def heatmap(index):
    y, x = np.ogrid[:SIDE, :SIDE]
    peak = np.exp(-((y - 10 - index % 20) ** 2 + (x - 20) ** 2) / 8)
    return torch.tensor(np.where(peak > 0.01, peak, 0))


@pytest.mark.parametrize(
    ("name", "make"),
    [
        (None, heatmap),
        ("target", heatmap),
        (None, lambda i: binary(i) * (noise(i, SIDE, SIDE) + 2)),
        ("padding_mask", lambda i: torch.zeros(SIDE, SIDE, dtype=torch.bool)),
        ("pixel_mask", lambda i: binary(i) * (i != 7)),
    ],
    ids=["heatmap", "named heatmap", "depth", "padding", "pixel mask"],
)
def test_pictures_that_are_no_masks_draw_no_finding(name, make):
    assert seen(segmented(make, name)) == []


def test_the_last_slice_of_an_organ_is_empty_without_being_a_fault():
    report = segmented(lambda i: blobs(i, [1], radius=20 * np.sin(np.pi * i / 60)))
    assert report.ok


def test_an_empty_random_crop_is_not_blamed():
    torch.manual_seed(0)
    assert seen(segmented(lambda i: blobs(i) * (torch.rand(()) > 0.04))) == []
