"""The pilot decides what the sweep measures, and what does not fit its plan is measured in full."""

import shutil

import numpy as np
import pytest
from PIL import Image

import nbhelpers as nbh
from nbhelpers.checks import CHECKS
from nbhelpers.checks.base import Check, Stage
from nbhelpers.measure.base import Measure
from nbhelpers.measure.signatures import PICTURE_SIGNATURE
from nbhelpers.model.roles import Role
from nbhelpers.report.results import Results
from nbhelpers.scan.files.table import Flag
from tests.checks.likeness.data import picture
from tests.loaders import diagnose, loader_of, needs_fork, noise

pytestmark = needs_fork


@pytest.fixture(autouse=True)
def unhurried_pilot(monkeypatch):
    monkeypatch.setattr("nbhelpers.scan.pilot.PILOT_SECONDS", 60)


class OfClasses(Measure):
    name, columns, roles = "of classes", np.dtype([("seen", "?")]), (Role.MASK, Role.CLASS)

    def of(self, array):
        return (True,)


def test_a_measure_runs_on_its_roles_and_on_what_does_not_fit(monkeypatch):
    monkeypatch.setitem(CHECKS, "trial", Check("trial", "", Stage.VALUES, lambda _: (), measures=[OfClasses()]))
    loader = loader_of(lambda i: (noise(i, 3, 16, 16).double() if i == 7 else noise(i, 3, 16, 16), i % 3), 300, 20)
    measured = {field: rows.tolist() for field, rows, _ in Results.of(diagnose(loader)).scan.results(OfClasses())}
    assert measured == {"0": [7], "1": list(range(300))}


def test_a_picture_that_is_signed_as_loaded_is_not_signed_again_as_served(tmp_path):
    for index in range(300):
        picture(3 if index == 200 else index).save(tmp_path / f"{index}.jpg", quality=60 if index == 200 else 90)
    report = diagnose(loader_of(lambda i: np.array(Image.open(tmp_path / f"{i}.jpg")), 300, 20))
    assert [(finding.check, finding.indices) for finding in report.findings] == [("near_copies", [200])]
    assert not list(Results.of(report).scan.results(PICTURE_SIGNATURE))


def test_only_files_of_equal_size_are_hashed_until_the_report_is_saved(tmp_path):
    for index in range(300):
        with open(tmp_path / f"{index}.bin", "wb") as file:
            file.write(bytes([index % 256, index // 256]))
            file.truncate(100 + 500 * index)
    shutil.copy(tmp_path / "3.bin", tmp_path / "200.bin")

    def read(index):
        with open(tmp_path / f"{index}.bin", "rb"):
            return noise(index, 3, 16, 16)

    report = diagnose(loader_of(read, 300, 20))
    assert [(finding.check, finding.indices) for finding in report.findings] == [("copies", [200])]
    assert np.count_nonzero(Results.of(report).scan.files.entries["flags"] & Flag.UNHASHED) == 298
    report.save(tmp_path / "report.nbh")
    assert not (Results.of(nbh.Report.load(tmp_path / "report.nbh")).scan.files.entries["flags"] & Flag.UNHASHED).any()
