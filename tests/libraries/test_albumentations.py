import numpy as np
import pytest
from torch.utils.data import DataLoader

from tests.loaders import Made, diagnose, needs_fork

pytestmark = needs_fork


@pytest.fixture(scope="module")
def albumentations():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")  # or importing it asks the network for a newer version
        return pytest.importorskip("albumentations")


def segmentation(transform):
    def read(index):
        side = 12 if index == 5 else 24
        image = np.random.default_rng(index).integers(0, 255, (side, 24, 3), np.uint8)
        result = transform(image=image, mask=np.zeros((side, 24), np.uint8))
        return result["image"], result["mask"]

    return DataLoader(Made(read, 12), 4)


def test_trace_starts_from_the_named_arguments(albumentations):
    a = albumentations
    steps = [a.HorizontalFlip(), a.OneOf([a.Blur(3), a.InvertImg()], p=1), a.Normalize()]
    trace = diagnose(segmentation(a.Compose(steps))).trace(5)
    assert [row[0] for row in trace.rows] == ["as loaded", "HorizontalFlip", "OneOf", "Normalize"]
    assert trace.rows[0][1].startswith("(12, 24, 3) uint8") and trace.rows[0][2].startswith("(24, 24, 3) uint8")
    assert trace.parts_at == 0


def test_trace_marks_the_step_that_raises(albumentations):
    a = albumentations
    trace = diagnose(segmentation(a.Compose([a.HorizontalFlip(), a.RandomCrop(16, 16), a.Normalize()]))).trace(5)
    assert trace.rows[trace.parts_at][:2] == ("RandomCrop", "raises CropSizeError")


def test_trace_keeps_a_nested_pipeline_that_may_be_skipped_in_line(albumentations):
    a = albumentations
    maybe = a.Compose([a.HorizontalFlip(), a.VerticalFlip()], p=0.5)
    report = diagnose(segmentation(a.Compose([maybe, a.Resize(8, 8)], seed=0)))
    for index in range(1, 5):
        assert [row[0] for row in report.trace(index).rows] == ["as loaded", "Compose", "Resize"]
