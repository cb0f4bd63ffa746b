import pickle
import threading

import numpy as np
import pytest
from torch.utils.data import DataLoader

from nbhelpers.checks.ct.scan_geometry import findings_across
from nbhelpers.ct.facts import VolumeFacts, recording
from nbhelpers.ct.folder import VolumeFolder
from nbhelpers.ct.read import read_volume
from nbhelpers.ct.volume import VolumeError
from tests.ct.files import HEAD, cut, nifti, series

BONE = (HEAD > 300).astype(np.uint8)


def findings(dataset):
    facts = {}
    for index in range(len(dataset)):
        with recording() as facts[index]:
            dataset[index]
        assert len(facts[index]) == 1
    return [(finding.check, finding.indices) for finding in findings_across(pickle.loads(pickle.dumps(facts)))]


def test_nested_folders_in_natural_order(tmp_path):
    series(tmp_path / "p10" / "study" / "axial", HEAD[:2])
    series(tmp_path / "p10" / "study" / "topo", HEAD[:1], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    cut(series(tmp_path / "p2", HEAD[:1])[0], 200)
    nifti(tmp_path / "p1" / "ä.nii.gz")
    nifti(tmp_path / ".ipynb_checkpoints" / "old.nii")
    (tmp_path / "p3").mkdir()
    (tmp_path / "p3" / "Thumbs.db").write_text("x")
    (tmp_path / "README").write_text("x")
    (tmp_path / "p1" / "loop").symlink_to(tmp_path)
    dataset = VolumeFolder(tmp_path)
    assert dataset.names == ["p1/ä.nii.gz", "p2", "p3", "p10/study/axial"]
    assert dataset.paths == [tmp_path / name for name in dataset.names]
    assert "p10/study/topo" in repr(dataset)
    assert dataset[-1]["name"] == "p10/study/axial"
    for index, cause in ((1, "IM1 is half-copied"), (2, "p3 has no slices")):
        with pytest.raises(VolumeError, match=cause):
            dataset[index]


def test_one_scan_is_a_folder_of_one_and_none_is_an_error(tmp_path):
    with pytest.raises(VolumeError, match="holds no scans"):
        VolumeFolder(tmp_path)
    for path in (series(tmp_path / "a")[0].parent, nifti(tmp_path / "b.nii")):
        [sample] = VolumeFolder(path)
        assert sample["name"] == path.name and np.array_equal(sample["image"], HEAD)


def test_integer_and_float_scans_collate_in_a_worker(tmp_path):
    for name, array in (("a", HEAD), ("b", HEAD + 0.5)):
        nifti(tmp_path / f"{name}.nii", array)
        nifti(tmp_path / f"{name}_mask.nii", BONE)
    dataset = pickle.loads(pickle.dumps(VolumeFolder(tmp_path, {"a": 0, "b": 1})))
    [batch] = DataLoader(dataset, batch_size=2, num_workers=1)
    assert batch["image"].shape == batch["mask"].shape == (2, *HEAD.shape)
    assert (batch["label"].tolist(), batch["name"]) == ([0, 1], ["a.nii", "b.nii"])
    assert VolumeFolder(tmp_path, transform=sorted)[0] == ["image", "mask", "name"]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("case{}.nii", "CASE{}_seg.nii.gz"),
        ("case{}/imaging.nii", "case{}/segmentation.nii"),
        ("volume-{}.nii", "segmentation-{}.nii"),
        ("imagesTr/liver_{}_0000.nii", "labelsTr/liver_{}.nii"),
        ("images/p{}/study/head.nii", "masks/p{}.nii"),
    ],
)
def test_masks_among_the_scans_are_paired(tmp_path, image, mask):
    for k in (1, 2, 10):
        nifti(tmp_path / image.format(k))
        nifti(tmp_path / mask.format(k), BONE * k, axes="RAS")
    dataset = VolumeFolder(tmp_path)
    assert np.array_equal([sample["mask"] for sample in dataset], [BONE, BONE * 2, BONE * 10])
    assert findings(dataset) == []


def test_masks_that_do_not_match(tmp_path):
    for name in "abcde":
        nifti(tmp_path / f"{name}.nii", axes="RAS")
    drawn = tmp_path / "drawn"
    nifti(drawn / "a.nii", BONE, shift=0.03)
    nifti(drawn / "b.nii", BONE[1:])
    nifti(drawn / "c.nii", BONE, shift=0.6)
    np.save(drawn / "d.npy", BONE)
    with pytest.raises(VolumeError, match=r"e\.nii has no mask"):
        VolumeFolder(tmp_path, masks=drawn)[4]
    nifti(drawn / "e.nii", BONE)
    expected = [("mask_shape", [1]), ("mask_position", [2]), ("mask_orientation", [3])]
    assert findings(VolumeFolder(tmp_path, masks={path.stem: path for path in drawn.iterdir()})) == expected
    nifti(drawn / "spare.nii", BONE)
    assert findings(VolumeFolder(tmp_path, masks=drawn)) == [*expected, ("left_out", [])]


def test_findings_merge_by_cause_and_scans_are_compared(tmp_path):
    for k in range(7):
        spacing = (1 if k == 2 else 5, 0.6 + 0.06 * k, 0.6 + 0.06 * k)
        nifti(tmp_path / f"{k}.nii", HEAD + 1024 * (k in (1, 4)), spacing, "RAS" if k == 3 else "LPS")
    np.save(tmp_path / "7.npy", HEAD)
    assert findings(VolumeFolder(tmp_path)) == [
        ("hu_rescale_skipped", [1, 4]),
        ("odd_spacing", [2]),
        ("odd_orientation", [7]),
        ("odd_orientation", [3]),
    ]


def test_with_no_majority_nobody_is_blamed():
    facts = {k: [VolumeFacts(spacing=(z, 1, 1))] for k, z in enumerate([1, 1, 1, 5, 5, 5])}
    assert [(finding.severity, finding.indices) for finding in findings_across(facts)] == [("note", [])]


def test_recording_sees_only_this_thread_and_this_block(tmp_path):
    path = nifti(tmp_path / "a.nii")
    with recording() as facts:
        read_volume(path)
        thread = threading.Thread(target=read_volume, args=[path])
        thread.start()
        thread.join()
    read_volume(path)
    assert facts == [VolumeFacts(HEAD.shape, (5, 0.8, 0.6), "LPS")]


def test_links_do_not_count_a_scan_twice(tmp_path):
    root = tmp_path / "scans"
    for patient in ("p1", "p2"):
        nifti(root / patient / "ct.nii")
    nifti(root / "p1" / "mask.nii", BONE)
    (root / "p2" / "mask.nii").symlink_to(root / "p1" / "mask.nii")  # as tools that store equal files once do
    (root / "latest").symlink_to(root / "p2")
    dataset = VolumeFolder(root)
    assert dataset.names == ["p1/ct.nii", "p2/ct.nii"] and all("mask" in sample for sample in dataset)
    assert [finding.message for finding in dataset.findings] == [
        "Left out 1 link to a scan that is already in the dataset: latest/ct.nii."
    ]
    (tmp_path / "dicom" / "links").mkdir(parents=True)
    for path in series(tmp_path / "dicom" / "series"):
        (tmp_path / "dicom" / "links" / path.name).symlink_to(path)
    assert VolumeFolder(tmp_path / "dicom").names == ["series"]
    assert np.array_equal(read_volume(tmp_path / "dicom"), HEAD)
    assert len(VolumeFolder(tmp_path / "dicom" / "links")) == 1
