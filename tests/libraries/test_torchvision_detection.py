"""torchvision's detectors, with random weights, take a training step on the batches of both conventions."""

import pytest
import torch
from torch.utils.data import DataLoader

from nbhelpers.fixes import DetectionLists, DetectionPad
from tests.checks.labels.data import SIDE, checked, corners, scene, seen, with_centres, with_sizes
from tests.fixes.test_detection import scenes

detection = pytest.importorskip("torchvision.models.detection")

UNTRAINED = {"weights": None, "weights_backbone": None, "num_classes": 2}
MODELS = {
    "Faster R-CNN": lambda: detection.fasterrcnn_resnet50_fpn(
        min_size=64, max_size=96, box_batch_size_per_image=16, **UNTRAINED
    ),
    "SSD": lambda: detection.ssd300_vgg16(**UNTRAINED),
}


def unpadded(target):
    rows = zip(target["boxes"], target["labels"], target["boxes_mask"], strict=True)
    return [{"boxes": boxes[valid], "labels": labels[valid]} for boxes, labels, valid in rows]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("convention", [DetectionLists, DetectionPad])
def test_a_training_step(name, convention):
    torch.manual_seed(0)
    model = MODELS[name]().train()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    images, targets = next(iter(DataLoader(scenes("pair"), batch_size=2, collate_fn=convention(scale=True))))
    weight = next(parameter for parameter in model.parameters() if parameter.ndim == 4)
    before = weight.detach().clone()

    loss = sum(model(list(images), targets if convention is DetectionLists else unpadded(targets)).values())
    loss.backward()
    optimizer.step()

    assert loss.isfinite() and weight.isfinite().all() and not torch.equal(weight, before)


def declared(make):
    tv_tensors = pytest.importorskip("torchvision.tv_tensors")

    def sample(i):
        boxes, format = make(i)
        return scene(i, tv_tensors.BoundingBoxes(boxes, format=format, canvas_size=(SIDE, SIDE)))

    return checked(sample)


def test_boxes_are_read_in_the_format_that_each_sample_declares():
    mixed = declared(lambda i: (corners(i), "XYXY") if i % 3 else (with_centres(corners(i)), "CXCYWH"))
    assert seen(mixed) == []
    [finding] = declared(lambda i: (with_sizes(corners(i)), "XYXY")).findings
    assert finding.check == "flat_boxes" and 'format="XYWH"' in finding.remedy
