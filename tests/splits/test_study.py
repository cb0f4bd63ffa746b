"""CT as it is loaded, behind a window and a random crop. Each fault by itself is in the catalogue of checks."""

from pathlib import Path

import numpy as np
import pydicom
import pytest
import torch
from torch.utils.data import DataLoader

import nbhelpers as nbh
from nbhelpers.ct.slopes import rescaled_band
from tests.loaders import Made, alarms, diagnose, needs_fork, only
from tests.splits.data import AFFINE, study

pytestmark = needs_fork
SITE_C = dict.fromkeys(range(2, 24, 4), lambda files: {"scan": files["scan"] + 1024})
REAL = Path(__file__).parents[3] / "shared" / "ct"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_a_site_that_was_not_rescaled_is_named(tmp_path):
    finding = only(diagnose(study(tmp_path, SITE_C)))
    assert finding.indices == list(SITE_C)
    assert "all the samples whose field 'site' is 'C'" in finding.message


def test_a_site_that_the_dataset_corrects_is_only_a_note(tmp_path):
    assert not alarms(diagnose(study(tmp_path, SITE_C, correct=lambda scan, site: scan - 1024 * (site == "C"))))


def test_a_windowed_scan(tmp_path):
    windowed = {5: lambda files: {"scan": (files["scan"].clip(-160, 240) + 160) / 400 * 255}}
    report = diagnose(study(tmp_path, windowed))
    assert (report.culprits, Path(report.origin(5).path).name) == ([5], "case5.nii")


def test_contrast_agent_and_a_mask_that_is_stored_another_way_round_are_no_faults(tmp_path):
    turned = AFFINE @ np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, -1, 19], [0, 0, 0, 1]])
    changes = {
        3: lambda files: {"scan": files["scan"] + 110 * (files["mask"] > 0)},
        4: lambda files: {"mask": files["mask"][..., ::-1], "mask_affine": turned},
    }
    assert not alarms(diagnose(study(tmp_path, changes)))


@pytest.mark.parametrize("rescales", [False, True])
def test_dicom_slices_whose_rescale_nobody_reads(rescales, request):
    files = sorted((request.config.rootpath / "data/scans/clean").iterdir())

    def read(index):
        file = pydicom.dcmread(files[index])
        values = file.pixel_array.astype("f4")
        return (values * file.RescaleSlope + file.RescaleIntercept if rescales else values).clip(0, 80) / 80

    assert [each.check for each in alarms(diagnose(DataLoader(Made(read, 20), 4)))] == ["wrong_hu"] * (not rescales)


@pytest.mark.skipif(not REAL.is_dir(), reason="needs the real scans in ../shared/ct")
@pytest.mark.parametrize("name", ["abdomen.nii.gz", "chest.nii.gz", "upper_abdomen.nii.gz"])
def test_a_band_of_slices_in_real_scans(name):
    scan = nbh.read_volume(REAL / name).array.astype("f4")
    for step in 1, 2, 3, 5:
        assert [rescaled_band(scan[::step], axis) for axis in range(3)] == [None] * 3
    first, last = len(scan) // 3, len(scan) // 2
    for change in (lambda hu: hu * 2), (lambda hu: (hu + 1024) * 0.5 - 1024), (lambda hu: hu + 1024):
        faulty = scan.copy()
        faulty[first : last + 1] = change(faulty[first : last + 1])
        assert rescaled_band(faulty, 0) == (first, last)


@pytest.mark.parametrize("shape", [(24, 48, 48), (16, 64, 64), (32, 100, 100), (100, 128, 128)])
def test_a_band_is_told_from_the_ends_of_a_head(shape):
    for seed in range(6):
        scan = nbh.examples.head_phantom(seed, shape)
        assert [rescaled_band(scan, axis) for axis in range(3)] == [None] * 3
    middle = len(scan) // 2
    for first in middle - 1, middle:
        faulty = scan.copy()
        faulty[first : middle + 1] *= 2
        assert rescaled_band(faulty, 0) == (first, middle)


@pytest.mark.parametrize("window", [lambda hu: hu.clip(-160, 240), lambda hu: hu.clip(0, 80) / 80])
def test_a_windowed_scan_among_scans_that_are_served_in_hu(window):
    def scan(index):
        hu = nbh.examples.head_phantom(index, (20, 64, 64)).astype("f4")
        return window(hu) if index in (3, 11) else hu

    [finding] = alarms(diagnose(DataLoader(Made(scan, 16), 4)))
    assert (finding.check, finding.indices, "windowed" in finding.headline) == ("wrong_hu", [3, 11], True)


def test_patches_of_soft_tissue_are_not_windowed():
    head = nbh.examples.head_phantom(0, (40, 128, 128))
    corners = np.random.default_rng(0).integers(0, (24, 96, 96), (400, 3))
    patches = [head[z : z + 16, y : y + 32, x : x + 32] for z, y, x in corners]
    assert not [each for each in diagnose(DataLoader(patches, 8)).findings if "windowed" in each.headline]


def test_a_mask_of_many_organs_is_checked_like_any_other(tmp_path):
    def organs(files):
        x, y, _ = np.indices(files["mask"].shape)
        return {"mask": (files["scan"] > -500) * (1 + x // 4 + 12 * (y // 6)) * (y < 30)}

    faults = dict.fromkeys(range(24), organs)
    faults[5] = lambda files: organs(files) | {"mask_affine": AFFINE + np.eye(4, k=3) * 30}
    [finding] = alarms(diagnose(study(tmp_path, faults)))
    assert (finding.check, finding.indices) == ("mask_affines", [5])
