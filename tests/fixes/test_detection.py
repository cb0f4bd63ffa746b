import pickle

import numpy as np
import pytest
import torch
from PIL import Image

from nbhelpers.fixes import DetectionLists, DetectionPad

BOXES = [[[1, 2, 5, 4], [6, 0, 9, 3]], [], [[0, 5, 2, 11]]]
SIZES = [(8, 10), (6, 6), (12, 7)]
FORMS = {
    "pair": lambda image, boxes, labels: (Image.fromarray(image), {"boxes": boxes, "labels": labels}),
    "triple": lambda image, boxes, labels: (image, np.array(boxes), torch.tensor(labels)),
    "flat": lambda image, boxes, labels: {"image": image, "boxes": boxes, "labels": labels, "id": 3},
    "nested": lambda image, boxes, labels: {"image": image, "target": {"boxes": boxes, "labels": labels}, "id": 3},
}


def scenes(form):
    """Pictures that are white exactly inside their boxes."""
    samples = []
    for boxes, size in zip(BOXES, SIZES, strict=True):
        image = np.zeros((*size, 3), np.uint8)
        for left, top, right, bottom in boxes:
            image[top:bottom, left:right] = 255
        samples.append(FORMS[form](image, boxes, [1] * len(boxes)))
    return samples


def assert_aligned(image, boxes):
    expected = torch.zeros_like(image)
    for left, top, right, bottom in boxes.long():
        expected[:, top:bottom, left:right] = 1
    assert torch.equal(image, expected)


@pytest.mark.parametrize("form", FORMS)
def test_lists(form):
    images, targets = DetectionLists(scale=True)(scenes(form))
    assert [image.shape for image in images] == [(3, *size) for size in SIZES]
    for image, target, boxes in zip(images, targets, BOXES, strict=True):
        assert target["boxes"].shape == (len(boxes), 4)
        assert (target["boxes"].dtype, target["labels"].dtype) == (torch.float32, torch.int64)
        assert target.get("id") == (3 if form in ("flat", "nested") else None)
        assert_aligned(image, target["boxes"])


@pytest.mark.parametrize("form", FORMS)
def test_padded(form):
    collate = pickle.loads(pickle.dumps(eval(repr(DetectionPad(scale=True, multiple=8, max_boxes=3)))))
    batch = collate(scenes(form))
    images, target = batch if isinstance(batch, list) else (batch["image"], batch.get("target", batch))
    assert images.shape == (3, 3, 16, 16) and target["image_size"].tolist() == list(map(list, SIZES))
    assert target["labels"].tolist() == [[1, 1, -1], [-1, -1, -1], [1, -1, -1]]
    for image, boxes, valid, original in zip(images, target["boxes"], target["boxes_mask"], BOXES, strict=True):
        assert boxes[valid].tolist() == original
        assert_aligned(image, boxes[valid])


def test_instance_masks_and_batches_without_any_box():
    samples = [
        (torch.ones(3, side, side), {"boxes": torch.ones(n, 4), "masks": torch.ones(n, side, side)}, "name")
        for n, side in ((0, 9), (2, 5))
    ]
    _, target, names = DetectionPad()(samples)
    assert target["masks"].shape == (2, 2, 9, 9) and target["masks"].sum() == 50 and names == ["name"] * 2
    assert DetectionPad()(samples[:1])[1]["boxes"].shape == (1, 0, 4)


def test_a_model_that_edits_its_targets_cannot_reach_the_dataset():
    image, boxes = torch.ones(3, 4, 4), torch.ones(1, 4)
    images, targets = DetectionLists()([(image, {"boxes": boxes})])
    images[0].zero_(), targets[0]["boxes"].zero_()
    assert image.all() and boxes.all()


@pytest.mark.parametrize("collate", [DetectionLists(), DetectionPad()])
@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ((torch.ones(3, 0, 4), {"boxes": []}), "image has shape"),
        ((torch.ones(3, 4, 4), {"boxes": [[0, 0, 1, 1]], "labels": []}), "must match"),
        ((torch.ones(3, 4, 4), {"boxes": [0, 0, 1, 1]}), "a row for each box"),
        ((torch.ones(3, 4, 4), {"boxes": None}), "must hold numbers"),
        ((torch.ones(3, 4, 4), {"bbox": []}), "no 'boxes'"),
        (None, "Expected"),
    ],
)
def test_broken_samples_are_named(collate, odd, message):
    with pytest.raises(ValueError, match=f"position 1 .*{message}"):
        collate([scenes("pair")[0], odd])
