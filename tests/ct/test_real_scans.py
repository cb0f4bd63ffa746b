"""Scanners' own files, which are not part of the repository."""

import json
from pathlib import Path

import numpy as np
import pytest

from nbhelpers.ct.geometry import mask_findings
from nbhelpers.ct.hu import FAULTS, Verdict, judge
from nbhelpers.ct.read import read_volume
from nbhelpers.ct.slopes import rescaled_band
from tests.ct.files import checks, slices_shuffled

REAL = Path(__file__).parents[2].parent / "shared" / "ct"
pytestmark = pytest.mark.skipif(not REAL.is_dir(), reason="the real CT files are not beside this checkout")


def test_every_file_matches_an_independent_reader():
    files = json.loads((REAL / "expected.json").read_text())
    assert files
    for name, expected in files.items():
        scan = read_volume(REAL / name)
        assert list(scan.shape) == expected["shape"], name
        assert scan.spacing == (expected["spacing"] and pytest.approx(expected["spacing"], abs=1e-3)), name
        measured = [scan.array.min(), scan.array.max(), scan.array.mean()]
        assert measured == pytest.approx([expected[key] for key in ("min", "max", "mean")], abs=1e-3), name
        assert checks(scan) == (["tilt", "scout"] if "tilt" in name else []), name


def test_the_liver_is_on_the_patients_right_in_every_format():
    mask = read_volume(REAL / "upper_abdomen_mask.nii.gz", hu=False)
    assert np.nonzero(mask.array == 5)[2].mean() < mask.shape[2] / 2
    for suffix in ("nii.gz", "nrrd", "mha"):
        scan = read_volume(REAL / f"upper_abdomen.{suffix}")
        assert np.median(scan.array[mask.array == 5]) == 46
        assert mask_findings(scan, mask) == []


@pytest.mark.parametrize("name", ["abdomen", "chest", "upper_abdomen"])
def test_faults_are_seen_in_human_scans_and_only_when_there(name):
    hu = read_volume(REAL / f"{name}.nii.gz").array
    assert judge(hu) is Verdict.HU
    assert not {judge(plane, strict=False) for plane in hu} & FAULTS.keys()
    assert judge(hu + 1024) is Verdict.RESCALE_SKIPPED
    assert judge(hu - 1024) is Verdict.RESCALE_TWICE
    assert slices_shuffled(hu[sorted(range(len(hu)), key=lambda k: str(k + 1))])


def test_bands_and_file_name_order_in_the_phantom_which_is_mostly_air():
    hu = read_volume(REAL / "phantom_axial").array.astype("f4")
    assert [rescaled_band(hu, axis) for axis in range(3)] == [None] * 3
    for first, last in (3, 3), (9, 14), (18, 22), (20, 27):
        for slope in 0.5, 1.3, 2:
            faulty = hu.copy()
            faulty[first : last + 1] = (faulty[first : last + 1] + 1024) * slope - 1024
            assert rescaled_band(faulty, 0) == (first, last), slope
    windowed = hu.clip(-160, 240)
    assert not slices_shuffled(windowed)
    assert slices_shuffled(windowed[sorted(range(28), key=lambda k: f"I{10 * (k + 1)}")])
