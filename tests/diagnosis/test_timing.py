"""Where a loader's time goes."""

import time

import pytest
from torch.utils.data import DataLoader

import nbhelpers as nbh
from tests.loaders import Made, diagnose, flat, noise


def double(signal):
    return 2 * signal


def smooth(signal):
    time.sleep(0.04)
    return signal


class Transformed(Made):
    def __init__(self, make):
        super().__init__(make)
        self.transforms = [double, smooth]

    def __getitem__(self, index):
        signal = self.make(index)
        for transform in self.transforms:
            signal = transform(signal)
        return signal


def test_the_slow_transform_is_named_and_saved(tmp_path):
    report = diagnose(DataLoader(Transformed(lambda index: noise(index, 8)), 4))
    steps = dict(report.timing.steps)
    assert list(steps) == ["reading", "double", "smooth", "collating"]
    assert sum(steps.values()) == pytest.approx(report.timing.reading + report.timing.collating)
    assert "Most of the loader's time goes into smooth" in flat(report)
    report.save(tmp_path / "report.nbh")
    assert dict(nbh.Report.load(tmp_path / "report.nbh").timing.steps) == pytest.approx(steps)


def test_the_report_of_a_loader_that_fails_leaves_speed_out():
    report = diagnose(DataLoader(Transformed(lambda index: noise(index, 8 - (index == 5))), 4))
    assert report.culprits == [5]
    assert "time goes into" not in flat(report)
