from pathlib import Path

import numpy as np
import pydicom
import pytest

from nbhelpers.ct.folder import VolumeFolder
from nbhelpers.ct.hu import Verdict, judge
from nbhelpers.examples.phantom import head_phantom
from nbhelpers.examples.scan_files import write_scans
from tests.ct.files import checks, slices_shuffled

DATA = Path(__file__).parents[2] / "data"
SHAPE = (40, 64, 64)


def test_phantoms_are_seeded_fresh_and_healthy():
    head_phantom(0, SHAPE)[:] = 0
    heads = [head_phantom(seed, SHAPE) for seed in range(8)]
    assert np.array_equal(heads[5], head_phantom(5, SHAPE))
    assert len({head.tobytes() for head in heads}) == 8
    assert {(head.dtype.name, judge(head), slices_shuffled(head)) for head in heads} == {("int16", Verdict.HU, False)}


def test_a_bleed_is_a_small_bright_patch():
    healthy, bleeding = head_phantom(1, SHAPE), head_phantom(1, SHAPE, bleed=True)
    clot = bleeding > healthy + 20
    assert 0 < clot.mean() < 0.01 and 60 < np.median(bleeding[clot]) < 90


@pytest.mark.parametrize("shape", [(0, 25, 25), (1, 1, 1), (3, 7, 200)])
def test_any_shape(shape):
    assert head_phantom(2, shape, bleed=True).shape == shape


def test_the_lesson_data_shows_one_trap_each():
    dataset = VolumeFolder(DATA / "scans", DATA / "labels.csv")
    assert [checks(dataset.volume(k)) for k in range(4)] == [["hu_padded"], ["missing_slices"], ["tilt"], ["scout"]]
    assert [sample["label"] for sample in dataset] == ["normal", "bleed", "normal", "bleed"]


def test_the_lesson_data_is_what_the_command_writes(tmp_path):
    scans = write_scans(tmp_path)
    names = sorted(path.relative_to(scans) for path in scans.glob("*/*"))
    assert names == sorted(path.relative_to(DATA / "scans") for path in DATA.glob("scans/*/*"))
    assert (tmp_path / "labels.csv").read_bytes() == (DATA / "labels.csv").read_bytes()
    for name in names:
        new, kept = (pydicom.dcmread(folder / name) for folder in (scans, DATA / "scans"))
        # Processors differ in the last bit of a float, which can round a pixel the other way.
        assert np.abs(new.pixel_array - kept.pixel_array).max() <= 2
        del new.PixelData, kept.PixelData
        assert new == kept
