import subprocess
import sys

import numpy as np
import pytest

from nbhelpers.ct.hu import FAULTS, Verdict, judge
from nbhelpers.examples.phantom import head_phantom
from tests.ct.files import slices_shuffled

HEAD = head_phantom(3, (40, 64, 64))
BREAK = {
    Verdict.RESCALE_SKIPPED: lambda hu: (hu + 1024).astype(np.uint16),
    Verdict.RESCALE_TWICE: lambda hu: hu - 1024,
    Verdict.PLUS_32768: lambda hu: (hu.astype(int) + 32768).astype(np.uint16),
    Verdict.PLUS_8192: lambda hu: hu + 8192,
    Verdict.MINUS_8192: lambda hu: hu - 8192.0,
    Verdict.CAST_TO_UINT16: lambda hu: hu.astype(np.uint16),
    Verdict.UNSIGNED_12_BIT: lambda hu: hu & 4095,
}


@pytest.mark.parametrize("verdict", FAULTS)
def test_each_fault_is_named_and_its_correction_restores_hu(verdict):
    broken = BREAK[verdict](HEAD)
    assert judge(broken) is judge(broken[20]) is verdict
    assert np.array_equal(eval(FAULTS[verdict].correction, {"x": broken}), HEAD)


@pytest.mark.parametrize("dtype", ["<i2", ">i2", "i8", "f2", "f4", ">f8"])
def test_dtype_and_strides_do_not_matter(dtype):
    array = HEAD.astype(dtype)
    assert {judge(view) for view in (array, array.T, array[::-1, :, ::2], array[None], array.ravel())} == {Verdict.HU}


def test_nan_and_arrays_with_nothing_to_judge():
    assert judge(np.where(HEAD > 900, np.nan, HEAD)) is Verdict.HU
    for array in (np.full((9, 9), np.nan), HEAD[:0], np.array(5), HEAD > 0, HEAD / 1000, HEAD.clip(-160, 240)):
        assert judge(array) is Verdict.UNKNOWN


@pytest.mark.parametrize("filler", [-1500, -2000, -2048, -3024, -32768])
def test_padding_is_not_taken_for_a_double_rescale(filler):
    padded = HEAD.copy()
    padded[:, :8] = filler
    assert judge(padded) is Verdict.HU_PADDED
    assert not {judge(plane, strict=False) for plane in padded} & FAULTS.keys()


def test_bone_is_needed_only_when_strict():
    boneless = np.where(HEAD > 100, 40, HEAD) + 1024
    assert judge(boneless) is Verdict.UNKNOWN
    assert judge(boneless, strict=False) is Verdict.RESCALE_SKIPPED


def test_other_kinds_of_image_get_no_fault():
    rng = np.random.default_rng(0)
    shape = (64, 64)
    for level in np.geomspace(300, 60000, 120):
        inside = rng.random(shape) < rng.uniform(0.1, 0.7)
        tissues = rng.choice([0.3, 0.7, 1.0, 1.4], shape, p=[0.15, 0.4, 0.4, 0.05]) * level * inside
        images = {
            "microscopy": 100 + rng.normal(0, 8, shape) + inside * rng.lognormal(np.log(level), 0.3, shape),
            "mri": np.hypot(tissues + rng.normal(0, level / 40, shape), rng.normal(0, level / 40, shape)),
            "depth": inside * rng.uniform(level, 3 * level, shape),
            "wall": inside * np.where(rng.random(shape) < 0.9, level, 1.5 * level),
            "noise": rng.uniform(0, level, shape),
            "mask": inside * 65535,
        }
        for name, image in images.items():
            assert judge(image.clip(0, 65535).astype(np.uint16)) is Verdict.UNKNOWN, (name, level)


def test_shuffled_slices():
    assert slices_shuffled(np.random.default_rng(0).permutation(HEAD))
    assert slices_shuffled(HEAD[sorted(range(40), key=lambda k: str(k + 1))])


def test_slices_in_order_raise_no_alarm():
    rng = np.random.default_rng(0)
    alike = [HEAD[20] + rng.normal(0, 6, (depth, 64, 64)) for depth in range(1, 60, 3)]
    mirrored, blank = np.concatenate([HEAD, HEAD[::-1]]), np.full((20, 20, 20), np.nan)
    for array in (HEAD, HEAD[::-1], HEAD[::3], HEAD.T, HEAD[:0], mirrored, blank, *alike):
        assert not slices_shuffled(array)


def test_judging_imports_no_file_reader():
    code = "import sys, nbhelpers.ct.hu, nbhelpers.ct.facts; assert not {'pydicom', 'nibabel'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
