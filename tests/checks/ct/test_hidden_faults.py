"""Faults that a window or a crop hides, and healthy data that looks like them."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import nbhelpers as nbh
from tests.checks.ct.catalogue import BY_NAME, dicom_slices, heads, windowed
from tests.loaders import Made, alarms, ct, diagnose, loader_of, needs_fork, only
from tests.splits.data import AFFINE, Compose, study

pytestmark = needs_fork
REAL = Path(__file__).parents[4] / "shared" / "ct"


def found(loader):
    torch.manual_seed(0)
    return [(each.check, each.indices) for each in alarms(diagnose(loader))]


def test_every_scan_is_stacked_by_name_along_the_last_axis():
    finding = only(diagnose(loader_of(lambda index: windowed(index)[BY_NAME[::-1]].T[None].copy(), 8)))
    assert "every sample" in finding.headline and "10 before 2" in finding.message


def test_slices_by_name_behind_a_crop():
    dataset = Made(lambda index: dataset.transform(windowed(index)[BY_NAME if index == 5 else ...]), 8)
    dataset.transform = Compose(lambda volume: volume[int(torch.randint(18, ())) :][:6].copy())
    assert found(DataLoader(dataset, 2)) == [("slice_order", [5])]


def test_a_reversed_scan_is_blamed_and_a_random_flip_is_not():
    assert found(heads(lambda i: slice(None, None, -1 if i == 5 else 1))()) == [("slice_order", [5])]
    assert found(heads(lambda i: slice(None, None, -1 if torch.rand(()) < 0.2 else 1))()) == []


def test_feature_maps_have_no_order():
    def maps(index):
        dice = np.random.default_rng(index)
        return (dice.normal(size=(24, 2)) @ dice.normal(size=(2, 64 * 64))).reshape(24, 64, 64).astype("f4")

    assert found(loader_of(maps, 40)) == []


@pytest.mark.skipif(not REAL.is_dir(), reason="needs the real scans in ../shared/ct")
def test_a_band_in_the_phantom_as_served_as_loaded_and_from_read_volume(tmp_path):
    phantom = nbh.read_volume(REAL / "phantom_axial").array
    for index in range(6):
        hu = phantom[:, index::6, index::6].copy()[:, :84, :84]
        hu[10:15] = (hu[10:15] + 1024) * (2 if index == 4 else 1) - 1024
        np.save(tmp_path / f"{index}.npy", hu)
    scans = [np.load(tmp_path / f"{index}.npy") for index in range(6)]
    assert found(DataLoader(scans, 2)) == [("rescaled_slices", [4])]
    assert found(loader_of(lambda i: np.load(tmp_path / f"{i}.npy").clip(-160, 240), 6)) == [("rescaled_slices", [4])]
    assert found(nbh.VolumeFolder(tmp_path)) == [("rescaled_slices", [4])]


def test_videos_of_a_repeated_motion_are_not_shuffled():
    t, y, x = np.ogrid[:24, :64, :64]

    def swing(index):
        place = 32 + 16 * np.sin((0.8 if index % 5 == 0 else 0.1) * t + index)
        return np.exp(-((x - place) ** 2 + (y - 32) ** 2) / 64).astype("f4")

    assert found(loader_of(swing, 20)) == []


def test_monochrome1_that_the_dataset_inverts_is_no_fault():
    assert found(dicom_slices([3, 8], invert=True)) == []


def test_padding_far_above_bone():
    finding = only(diagnose(loader_of(lambda index: np.pad(ct(index).astype("f4"), 4, constant_values=62512))))
    assert "PixelPaddingValue" in finding.remedy


@pytest.mark.parametrize(("shift", "expected"), [(0, [("wrong_hu", [2])]), (1024, [])])
def test_a_file_that_is_not_in_hu_counts_unless_the_dataset_corrects_it(tmp_path, shift, expected):
    for index in range(8):
        np.save(tmp_path / f"{index}.npy", nbh.examples.head_phantom(index, (8, 48, 48)) + 1024 * (index == 2))

    def read(index):
        return (nbh.read_volume(tmp_path / f"{index}.npy").array - shift * (index == 2)).clip(-160, 240)

    assert found(loader_of(read, 8)) == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda files: {"mask": files["mask"][6:]}, "warning"),
        (lambda files: {"mask": files["mask"].repeat(2, 0), "mask_affine": AFFINE @ np.diag([0.5, 1, 1, 1])}, "note"),
    ],
)
def test_a_mask_of_another_size_behind_a_crop(tmp_path, change, expected):
    loader = study(tmp_path, {5: change}, count=8)
    cropped = Made(lambda i: {key: each[:16] for key, each in loader.dataset[i].items() if np.ndim(each) == 3}, 8)
    finding = only(diagnose(DataLoader(cropped, 2)))
    assert (finding.check, finding.indices, finding.severity) == ("loaded_masks", [5], expected)


@pytest.mark.skipif(not REAL.is_dir(), reason="needs the real scans in ../shared/ct")
@pytest.mark.parametrize("organs", [range(1, 118), [5, 6], [6]], ids=["all", "liver and stomach", "stomach"])
def test_gas_in_the_stomach_is_no_misplaced_mask(organs):
    hu, labels = (nbh.read_volume(REAL / f"upper_abdomen{end}.nii.gz", hu=not end).array for end in ("", "_mask"))
    labels, flipped = labels * np.isin(labels, organs), [9] * (len(organs) > 1)

    def slab(index):
        mask = labels[index : index + 8]
        return {"image": hu[index : index + 8].copy(), "mask": np.array(mask[..., ::-1] if index in flipped else mask)}

    dataset = Made(lambda index: dataset.transform(slab(index)), 22)
    dataset.transform = Compose()
    blamed = [each.indices for each in diagnose(DataLoader(dataset, 2)).findings if each.check == "misplaced_masks"]
    assert blamed == [flipped] * len(flipped)
