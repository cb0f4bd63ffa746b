import pickle
import sys

import nibabel
import nrrd
import numpy as np
import pytest
import torch

from nbhelpers.ct.read import read_volume
from nbhelpers.ct.volume import VolumeError
from tests.ct.files import HEAD, SPACING, checks, cut, nifti

SUFFIXES = [".nii", ".nii.gz", ".nrrd", ".mha", ".zipped.mha", ".npy", ".npz"]


def write(folder, suffix):
    path = folder / f"head{suffix}"
    if suffix.startswith(".nii"):
        nifti(path, axes="RAS")
    elif suffix == ".nrrd":
        header = {"space": "right-anterior-superior", "space directions": np.diag(SPACING[::-1])}
        nrrd.write(str(path), HEAD[:, ::-1, ::-1], header, index_order="C")
    elif suffix.endswith(".mha"):
        sitk = pytest.importorskip("SimpleITK")
        image = sitk.GetImageFromArray(HEAD)
        image.SetSpacing(SPACING[::-1])
        sitk.WriteImage(sitk.DICOMOrient(image, "PIR"), path, useCompression="zipped" in suffix)
    elif suffix == ".npy":
        np.save(path, np.asfortranarray(HEAD.astype(">f8")[None]))
    else:
        np.savez_compressed(path, image=HEAD, mask=HEAD > 0)
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_gives_the_same_array(tmp_path, suffix):
    scan = read_volume(write(tmp_path, suffix).rename(tmp_path / f"TÊTE{suffix.upper()}"))
    assert torch.equal(torch.from_numpy(scan.array), torch.from_numpy(HEAD))
    assert (scan.array.dtype, scan.findings) == (np.int16, [])
    assert (scan.oriented, scan.spacing) == ((False, None) if ".np" in suffix else (True, SPACING))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("keep", [-40, 3000, 60, 0])
def test_half_copied_files(tmp_path, suffix, keep):
    path = write(tmp_path, suffix)
    cut(path, keep)
    with pytest.raises(VolumeError, match=f"head{suffix} .*half-copied") as caught:
        read_volume(path)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("suffix", [".nii.gz", ".zipped.mha", ".nrrd", ".npz"])
def test_damage_inside_compressed_voxels(tmp_path, suffix):
    path = write(tmp_path, suffix)
    whole = path.read_bytes()
    for at in range(600, 6000, 300):
        for damaged in (whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :], whole[:at].ljust(len(whole), b"\0")):
            path.write_bytes(damaged)
            with pytest.raises(VolumeError, match="damaged"):
                read_volume(path)


@pytest.mark.parametrize("suffix", [".nii", ".mha", ".npy"])
@pytest.mark.parametrize("share", [0.5, 0.03])
def test_a_download_that_stopped(tmp_path, suffix, share):
    path = write(tmp_path, suffix)
    whole = path.read_bytes()
    path.write_bytes(whole[: round(len(whole) * (1 - share))].ljust(len(whole), b"\0"))
    assert ("zero_tail", "warning") in [(each.check, each.severity) for each in read_volume(path).findings]
    assert read_volume(path, hu=False).findings == []


def test_zeros_that_are_background_or_padding_are_no_stopped_download(tmp_path):
    above_air = np.where(HEAD > -500, HEAD + 1024, 0)
    for array in (np.pad(above_air, [(0, 4), (0, 0), (0, 0)]), np.pad(HEAD, 3), np.pad(HEAD, [(0, 0), (0, 9), (0, 0)])):
        assert "zero_tail" not in checks(read_volume(nifti(tmp_path / "a.nii", array)))
    resampled = read_volume(nifti(tmp_path / "a.nii", np.pad(HEAD, [(0, 1), (0, 0), (0, 0)])))
    assert [finding.severity for finding in resampled.findings] == ["note"]


def test_time_or_channels_are_not_slices(tmp_path):
    nibabel.Nifti1Image(HEAD.T[:, :, None], np.eye(4)).to_filename(tmp_path / "a.nii")
    nrrd.write(str(tmp_path / "b.nrrd"), HEAD, {"kinds": ["space", "space", "time"]}, index_order="C")
    for name in ("a.nii", "b.nrrd"):
        scan = read_volume(tmp_path / name)
        assert (checks(scan), scan.spacing, scan.oriented) == (["time_axis"], None, False)


def test_headers_that_contradict_themselves(tmp_path):
    def read(change, shear=0):
        affine = np.diag([-0.6, -0.8, 5, 1])
        affine[1, 2] = shear
        image = nibabel.Nifti1Image(HEAD.T, affine)
        change(image.header)
        image.to_filename(tmp_path / "a.nii")
        return read_volume(tmp_path / "a.nii")

    scan = read(lambda header: header.set_zooms((0.6, 0.8, 2.5)))
    assert (checks(scan), scan.spacing) == (["two_spacings"], SPACING)
    assert "2.5 x 0.8 x 0.6 mm in its pixdim" in scan.findings[0].message
    assert checks(read(lambda header: header.set_qform(np.diag([0.6, -0.8, 5, 1]), 1))) == ["two_orientations"]
    assert checks(read(lambda header: header.set_zooms((0.6, 0.8, 5)), shear=2)) == ["tilt"]
    assert checks(read(lambda header: None, shear=2)) == ["tilt"]
    header = {"space": "LPS", "space directions": np.diag(SPACING[::-1]), "spacings": [1, 1, 1]}
    nrrd.write(str(tmp_path / "b.nrrd"), HEAD, header, index_order="C")
    assert checks(read_volume(tmp_path / "b.nrrd")) == ["two_spacings"]


@pytest.mark.parametrize("units", [2 + 64, 2 + 56, 2 + 128])
def test_unassigned_bits_in_the_nifti_units(tmp_path, units):
    content = bytearray(nifti(tmp_path / "a.nii").read_bytes())
    content[123] = units
    (tmp_path / "a.nii").write_bytes(content)
    assert read_volume(tmp_path / "a.nii").spacing == SPACING


@pytest.mark.parametrize("entry", ["s%02d.raw 1 12 1", "s%02d.raw", "LIST", "LIST 2D"])
def test_a_metaimage_with_a_file_for_each_slice(tmp_path, entry):
    pytest.importorskip("SimpleITK")
    names = [f"s{k:02}.raw" for k in range(1, 13)]
    for name, plane in zip(names, HEAD, strict=True):
        plane.tofile(tmp_path / name)
    header = ["NDims = 3", "DimSize = 28 32 12", "ElementType = MET_SHORT", f"ElementDataFile = {entry}"]
    (tmp_path / "a.mhd").write_text("\n".join(header + names * ("LIST" in entry)) + "\n")
    assert np.array_equal(read_volume(tmp_path / "a.mhd"), HEAD)
    cut(tmp_path / "s07.raw", 100)
    with pytest.raises(VolumeError, match=r"s07\.raw is half-copied"):
        read_volume(tmp_path / "a.mhd")


@pytest.mark.parametrize("axes", ["LPS", "RAS", "LAI", "PIR", "SRA", "ILP", "ALS"])
def test_any_stored_orientation_comes_out_lps(tmp_path, axes):
    scan = read_volume(nifti(tmp_path / "a.nii", axes=axes))
    assert np.array_equal(scan, HEAD)
    assert (scan.spacing, scan.stored_orientation) == (SPACING, axes)
    assert np.allclose(scan.affine @ [1, 1, 1, 1], [0.6, 0.8, 5, 1], atol=1e-4)


def test_nifti_scale_units_and_no_orientation(tmp_path):
    image = nibabel.Nifti2Image((HEAD.T + 1024).astype(np.uint16)[..., None], None)
    image.header.set_slope_inter(1, -1024)
    image.header.set_zooms((0.0006, 0.0008, 0.005, 1))
    image.header.set_xyzt_units("meter")
    image.to_filename(tmp_path / "a.nii")
    scan = read_volume(tmp_path / "a.nii")
    assert np.array_equal(scan, HEAD) and (scan.spacing, scan.oriented) == (SPACING, False)


@pytest.mark.parametrize(
    ("check", "array"),
    [
        ("not_finite", np.where(HEAD > 1000, np.nan, HEAD)),
        ("hu_rescale_twice", HEAD - 1024),
        ("hu_cast_to_uint16", HEAD.astype(np.uint16)),
        ("hu_padded", np.where(np.arange(28) < 3, -3024, HEAD)),
        ("not_hu", (HEAD / 2048 + 0.5).astype(np.float32)),
        ("no_air", HEAD.clip(-160, 240)),
        ("blank", HEAD * 0),
    ],
)
def test_values_are_reported_and_left_alone(tmp_path, check, array):
    path = nifti(tmp_path / "a.nii", array)
    scan = read_volume(path)
    assert checks(scan) == [check] and np.array_equal(scan, array, equal_nan=True)
    assert read_volume(path, hu=False).findings == []


@pytest.mark.parametrize(("side", "cause"), [(30000, "past the limit"), (1000, "more than the file holds")])
def test_absurd_sizes(tmp_path, side, cause):
    header = nibabel.Nifti1Header()
    header.set_data_shape((side,) * 3)
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(100))
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<i2", "fortran_order": False, "shape": (side,) * 3})
    for name in ("a.nii", "a.npy"):
        with pytest.raises(VolumeError, match=cause):
            read_volume(tmp_path / name)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{}], object), "pickled"),
        (np.zeros((2, 3, 4, 5)), "three axes"),
        (HEAD[:0], "no voxels"),
        (HEAD * 1j, "complex"),
    ],
)
def test_arrays_that_are_no_scan(tmp_path, array, cause):
    np.savez(tmp_path / "a.npz", image=array)
    with pytest.raises(VolumeError, match=cause):
        read_volume(tmp_path / "a.npz")


def test_choosing_an_array_in_an_npz(tmp_path):
    np.savez(tmp_path / "a.npz", before=HEAD, after=HEAD[:3])
    with pytest.raises(VolumeError, match=r"'before', 'after'.*key="):
        read_volume(tmp_path / "a.npz")
    assert read_volume(tmp_path / "a.npz", key="after").shape == (3, 32, 28)
    assert np.array_equal(read_volume(write(tmp_path, ".npz"), hu=False), HEAD > 0)


def test_paths_that_are_not_one_scan(tmp_path, monkeypatch):
    with pytest.raises(VolumeError, match="the folder is empty"):
        read_volume(tmp_path)
    monkeypatch.setitem(sys.modules, "SimpleITK", None)
    for name in ("a.mha", "b.nii", "c.zip"):
        (tmp_path / name).write_text("text")
    causes = {"a.mha": "pip install SimpleITK", "c.zip": "unpack", "d": "does not exist", "": "2 scans.*VolumeFolder"}
    for name, cause in causes.items():
        with pytest.raises(VolumeError, match=cause):
            read_volume(tmp_path / name)


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_broken_sform_gives_way_to_the_qform(tmp_path, value):
    path = nifti(tmp_path / "scan.nii", axes="RAS")
    with path.open("r+b") as file:
        header = nibabel.Nifti1Header.from_fileobj(file)
        header.set_qform(header.get_sform(), 1)
        header["srow_x"] = header["srow_y"] = header["srow_z"] = value
        file.seek(0)
        file.write(header.binaryblock)
    scan = read_volume(path)
    assert np.array_equal(scan.array, HEAD) and scan.spacing == pytest.approx(SPACING)
    assert [(each.check, each.severity) for each in scan.findings] == [("empty_sform", "note")]
