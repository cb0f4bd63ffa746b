"""Which transform did it? tests/libraries does the same with the real libraries' pipelines."""

import pytest
import torch
from torch.utils.data import DataLoader, Subset

from tests.loaders import Made, ct, diagnose, loader_of, needs_fork, noise, only

pytestmark = needs_fork


class Compose:
    def __init__(self, *transforms):
        self.transforms = transforms

    def __call__(self, sample):
        for transform in self.transforms:
            sample = transform(sample)
        return sample


class Crop(torch.nn.Module):
    def forward(self, image):
        return image[:, :8, :8]


def standardise(image):
    return (image - image.mean()) / image.std()


def to_rgb(image):
    return image.expand(3, -1, -1)


def loader_with(odd, *steps):
    class Photos(Made):
        def __getitem__(self, index):
            return self.transform(self.make(index)), 0

    dataset = Photos(lambda index: odd if index == 6 else noise(index, 1, 10, 12))
    dataset.transform = Compose(*steps)
    return DataLoader(Subset(dataset, range(1, 40)), 4)


@pytest.mark.parametrize(
    ("odd", "conclusion", "last"),
    [
        (torch.full((1, 20, 20), 255.0), "They part at step 3, standardise.", "holds NaN"),
        (noise(0, 2, 10, 12), "They part at step 1, to_rgb.", "not reached"),
        (noise(0, 1, 5, 12), "The sample differs as loaded", "(3, 5, 8) float32"),
    ],
)
def test_the_step_where_a_culprit_parts_from_a_typical_sample(odd, conclusion, last):
    report = diagnose(loader_with(odd, to_rgb, Compose(Crop(), standardise)))
    trace = report.trace(5)
    assert [row[0] for row in trace.rows] == ["as loaded", "to_rgb", "Crop", "standardise"]
    assert trace.conclusion.startswith(conclusion)
    assert last in trace.rows[-1][1]
    assert dict(only(report).details)["transforms"] == repr(trace)


def test_without_a_pipeline_it_says_so():
    with pytest.raises(ValueError, match="no composed pipeline"):
        diagnose(loader_of(float)).trace(0)


def test_a_pipeline_in_the_body_of_the_class_is_found():
    class Photos(Made):
        transform = Compose(to_rgb, Crop())

        def __getitem__(self, index):
            return self.transform(self.make(index))

    trace = diagnose(Photos(lambda index: noise(index, 1, 10, 12), 8)).trace(1)
    assert [row[0] for row in trace.rows] == ["as loaded", "to_rgb", "Crop"]
    assert trace.conclusion == "The two stay alike through every step."


@pytest.mark.parametrize(
    ("last", "conclusion"),
    [
        (lambda scan: scan / 1000, "The sample differs as loaded, and no step evens that out."),
        (standardise, "The sample differs as loaded, until step 2, standardise, evens that out or hides it."),
    ],
)
def test_a_scan_that_is_1024_higher_is_not_alike(last, conclusion):
    class Scans(Made):
        def __getitem__(self, index):
            scan = torch.from_numpy(ct(index)).float() + 1024 * (index == 3)
            scan[0, 0, 0] = 3071 if index != 3 else 1024  # a filling, so that the tops of the ranges say nothing
            return self.transform(scan)

    dataset = Scans(None, 8)
    dataset.transform = Compose(torch.nn.Identity(), last)
    assert diagnose(dataset).trace(3).conclusion == conclusion
