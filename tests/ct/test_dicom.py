import shutil
import sys

import numpy as np
import pydicom
import pytest
from pydicom import uid

from nbhelpers.ct.folder import VolumeFolder
from nbhelpers.ct.read import read_volume
from nbhelpers.ct.volume import VolumeError
from tests.ct.files import HEAD, SPACING, checks, compress, cut, edit, series


def test_a_series_as_it_really_comes(tmp_path):
    folder = tmp_path / "Müller 頭" / "study" / "SERIES 2"
    for k, path in enumerate(series(folder)):
        edit(path, InstanceNumber=k * 5 % 12)
        path.rename(path.with_suffix(["", ".DCM", ".001"][k % 3]))
    (folder / "notes.txt").write_text("hello")
    (folder / "._IM1").write_bytes(b"\0\5\x16\7")
    report = pydicom.dcmread(folder / "IM1", specific_tags=["SOPInstanceUID"])
    report.SOPClassUID = uid.XRayRadiationDoseSRStorage
    report.save_as(folder / "DOSE", enforce_file_format=True)
    scan = read_volume(tmp_path)
    assert np.array_equal(scan, HEAD)
    assert repr(scan) == "Volume((12, 32, 28) int16, 5 x 0.8 x 0.6 mm, LPS)"


def test_each_slice_gets_its_own_rescale(tmp_path):
    paths = series(tmp_path)
    edit(paths[3], RescaleIntercept=0, PixelData=HEAD[3].tobytes())
    assert np.array_equal(read_volume(tmp_path), HEAD)
    edit(paths[5], RescaleSlope=0.5, RescaleIntercept=0.25, PixelData=(2 * HEAD[5]).tobytes())
    array = read_volume(tmp_path).array
    assert array.dtype == np.float32
    assert np.array_equal(array[5], HEAD[5] + 0.25) and np.array_equal(array[:5], HEAD[:5])


def test_a_coronal_series_is_turned_to_lps(tmp_path):
    coronal = HEAD[::-1].transpose(1, 0, 2)
    for k, path in enumerate(series(tmp_path, coronal, (0.8, 5, 0.6), ImageOrientationPatient=[1, 0, 0, 0, 0, -1])):
        edit(path, ImagePositionPatient=[0, round(0.8 * k, 3), 55])
    scan = read_volume(tmp_path)
    assert np.array_equal(scan, HEAD)
    assert (scan.spacing, scan.stored_orientation, scan.findings) == (SPACING, "LIP", [])
    assert np.allclose(scan.affine @ [1, 1, 1, 1], [0.6, 0.8, 5, 1])


def item(**tags):
    dataset = pydicom.Dataset()
    dataset.update(tags)
    return [dataset]


def test_enhanced_multi_frame(tmp_path):
    dataset = pydicom.dcmread(series(tmp_path / "old", HEAD[:1])[0])
    del dataset.RescaleIntercept, dataset.RescaleSlope, dataset.PixelSpacing, dataset.ImagePositionPatient
    dataset.NumberOfFrames, dataset.PixelData = 12, (HEAD[::-1] + 1000).tobytes()
    dataset.SharedFunctionalGroupsSequence = item(
        PixelMeasuresSequence=item(PixelSpacing=[0.8, 0.6]),
        PixelValueTransformationSequence=item(RescaleSlope=1, RescaleIntercept=-1000),
    )
    dataset.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=item(ImagePositionPatient=[0, 0, -5 * k]))[0] for k in range(12)
    ]
    dataset.save_as(tmp_path / "enhanced")
    scan = read_volume(tmp_path / "enhanced")
    assert np.array_equal(scan, HEAD) and (scan.spacing, scan.findings) == (SPACING, [])


@pytest.mark.parametrize("syntax", ["RLELossless", "JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless"])
def test_compressed(tmp_path, syntax):
    paths = series(tmp_path, HEAD[4:7])
    for path in paths:
        compress(path, syntax)
    scan = read_volume(tmp_path)
    assert np.array_equal(scan, HEAD[4:7]) and all(finding.severity == "note" for finding in scan.findings)
    cut(paths[1], -100)
    with pytest.raises(VolumeError, match="IM2 is half-copied"):
        read_volume(tmp_path)


def test_a_missing_decoder_names_its_package(tmp_path, monkeypatch):
    compress(series(tmp_path, HEAD[:1])[0], "JPEGLSLossless")
    monkeypatch.setattr(pydicom.pixels.get_decoder(uid.JPEGLSLossless), "_available", {})
    with pytest.raises(VolumeError, match=r"IM1 is compressed as JPEG-LS.*pip install python-gdcm"):
        read_volume(tmp_path)


def test_no_preamble(tmp_path):
    for path in series(tmp_path):
        dataset = pydicom.dcmread(path)
        dataset.preamble, dataset.file_meta = None, pydicom.dataset.FileMetaDataset()
        dataset.save_as(path, implicit_vr=True)
    assert np.array_equal(read_volume(tmp_path), HEAD)


def move(path, x=0, z=0):
    edit(path, ImagePositionPatient=np.add(pydicom.dcmread(path).ImagePositionPatient, [x, 0, z]).tolist())


TRAPS = {
    "missing_slices": (lambda paths: paths[4].unlink(), 11, "IM4 and IM6"),
    "doubled_slices": (lambda paths: shutil.copy(paths[4], f"{paths[4]} copy"), 13, "IM5 and IM5 copy"),
    "uneven_gaps": (lambda paths: move(paths[4], z=1.5), 12, "3.5 to 6.5 mm"),
    "shifted_slices": (lambda paths: move(paths[4], x=9), 12, "IM5 lies 9 mm"),
    "scout": (lambda paths: edit(paths[0], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]), 11, "IM1"),
    "several_series": (lambda paths: edit(paths[0], SeriesInstanceUID="1.2", SeriesNumber=7), 11, "series 7"),
    "no_positions": (lambda paths: edit(paths[4], ImagePositionPatient=None), 12, "IM5"),
    "rescale_type": (lambda paths: edit(paths[4], RescaleType="MGML"), 12, "MGML"),
    "not_ct": (lambda paths: [edit(path, Modality="MR") for path in paths], 12, "MR"),
    "hu_rescale_skipped": (lambda paths: [edit(path, RescaleIntercept=None) for path in paths], 12, "Intercept"),
}


@pytest.mark.parametrize("check", TRAPS)
def test_each_trap_is_one_finding_without_patient_data(tmp_path, check):
    spoil, slices, evidence = TRAPS[check]
    spoil(series(tmp_path, PatientName="Secret^Name", PatientID="Secret", SeriesDescription="Secret"))
    scan = read_volume(tmp_path)
    assert (checks(scan), len(scan.array), scan.spacing) == ([check], slices, SPACING)
    assert evidence in scan.findings[0].message
    assert "Secret" not in repr(vars(scan))


def test_two_thicknesses_are_not_missing_slices(tmp_path):
    for k, path in enumerate(series(tmp_path)[8:], 1):
        move(path, z=5 * k)
    assert checks(read_volume(tmp_path)) == ["uneven_gaps"]


def test_tilt(tmp_path):
    series(tmp_path, tilt=20)
    scan = read_volume(tmp_path)
    assert [finding.headline for finding in scan.findings] == ["the scan has a gantry tilt of 20.0 degrees"]
    assert scan.spacing[0] == pytest.approx(5 * np.cos(np.radians(20)), abs=1e-4)


def test_choosing_a_series(tmp_path):
    for path in series(tmp_path / "other", HEAD[:3], SeriesNumber=9):
        (tmp_path / f"B{path.name}").write_bytes(path.read_bytes())
    series(tmp_path)
    assert np.array_equal(read_volume(tmp_path, series=9), HEAD[:3])
    with pytest.raises(VolumeError, match=r"no series 4.*series 2.*series 9"):
        read_volume(tmp_path, series=4)


def test_a_last_slice_that_is_cut_anywhere_is_an_error(tmp_path):
    last = series(tmp_path, HEAD[:2])[-1]
    whole = last.read_bytes()
    for keep in [*range(0, 1000, 7), len(whole) - 2]:
        last.write_bytes(whole[:keep])
        with pytest.raises(VolumeError, match=r"IM2 .*half-copied"):
            read_volume(tmp_path)


@pytest.mark.parametrize("tags", [{"Rows": 65535, "Columns": 65535}, {"NumberOfFrames": 2**31 - 1}])
def test_an_absurd_size_is_refused(tmp_path, tags):
    edit(series(tmp_path, HEAD[:1])[0], **tags)
    with pytest.raises(VolumeError, match="IM1 claims a size"):
        read_volume(tmp_path)


UNPLACED = {"ImagePositionPatient": None, "ImageOrientationPatient": None}
NO_SCANS = {
    "dose page": {"SOPClassUID": uid.SecondaryCaptureImageStorage, **UNPLACED},
    "dose page stored as CT": {"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]},
    "segmentation": {"SOPClassUID": uid.SegmentationStorage, "Modality": "SEG"},
    "dose map": {"SOPClassUID": uid.RTDoseStorage, "Modality": "RTDOSE"},
}


@pytest.mark.parametrize("kind", NO_SCANS)
def test_images_that_are_no_scan_are_left_out(tmp_path, kind):
    series(tmp_path / "axial", HEAD[4:6])
    for path in series(tmp_path / "extra", HEAD[4:7]):
        edit(path, **NO_SCANS[kind])
    assert VolumeFolder(tmp_path).names == ["axial"]
    assert "no_scan" in checks(read_volume(tmp_path / "extra"))
    for path in (tmp_path / "extra").iterdir():
        path.rename(tmp_path / "axial" / f"A{path.name}")
    scan = read_volume(tmp_path / "axial")
    assert np.array_equal(scan, HEAD[4:6]) and checks(scan) == ["extra_images"]


def test_a_stack_of_secondary_captures_is_a_scan(tmp_path):
    for path in series(tmp_path / "converted"):
        edit(path, **NO_SCANS["dose page"])
    assert checks(VolumeFolder(tmp_path).volume(0)) == ["no_positions"]


@pytest.mark.parametrize("implicit", [False, True])
def test_a_modality_lut_replaces_the_rescale(tmp_path, implicit):
    table = (np.arange(4096) // 2).astype("<u2")
    for path in series(tmp_path, HEAD[4:6]):
        dataset = pydicom.dcmread(path)
        del dataset.RescaleSlope, dataset.RescaleIntercept
        dataset.ModalityLUTSequence = item(ModalityLUTType="HU")
        dataset.ModalityLUTSequence[0].add_new(
            "LUTDescriptor", "SS" if dataset.PixelRepresentation else "US", [4096, 10, 16]
        )
        dataset.ModalityLUTSequence[0].add_new("LUTData", "OW", table.tobytes())
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        dataset.save_as(path)
    assert np.array_equal(read_volume(tmp_path), table[(HEAD[4:6] + 1024 - 10).clip(0)])


def test_12_bit_jpeg(monkeypatch):
    pytest.importorskip("gdcm")
    path = pydicom.data.get_testdata_file("JPGExtended.dcm", download=False)
    array = read_volume(path).array
    assert (array.shape, array.max()) == ((1, 1024, 256), 264)
    monkeypatch.setitem(sys.modules, "gdcm", None)
    with pytest.raises(VolumeError, match="12-bit JPEG, which needs a decoder: pip install python-gdcm"):
        read_volume(path)


@pytest.mark.parametrize("syntax", [uid.DeflatedExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_pixels_that_are_read_after_the_header(tmp_path, syntax):
    large = HEAD[4:6].repeat(3, axis=1).repeat(3, axis=2)
    for path in series(tmp_path, large):
        dataset = pydicom.dcmread(path)
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.save_as(path)
    assert np.array_equal(read_volume(tmp_path), large)
    cut(path, -500)
    with pytest.raises(VolumeError, match="IM2 is half-copied"):
        read_volume(tmp_path)


def test_a_slice_whose_download_stopped(tmp_path):
    path = series(tmp_path)[5]
    path.write_bytes(path.read_bytes()[:-900] + bytes(900))
    [finding] = read_volume(tmp_path).findings
    assert finding.check == "zero_tail" and "IM6" in finding.message


def store(path, stored, **tags):
    """Replace a slice's stored values. A tag is given as (VR, value)."""
    dataset = pydicom.dcmread(path)
    dataset.set_pixel_data(stored, "MONOCHROME2", 16, generate_instance_uid=False)
    for keyword, (vr, value) in tags.items():
        dataset.add_new(keyword, vr, value)
    dataset.save_as(path)


@pytest.mark.parametrize(
    ("dtype", "filler", "tags"),
    [
        ("u2", 63536, {"PixelPaddingValue": ("US", 63536)}),
        ("u2", 63536, {"PixelPaddingValue": ("SS", -2000)}),
        ("i2", -2000, {"PixelPaddingValue": ("US", 63536)}),
        ("i2", [-2000, -1990], {"PixelPaddingValue": ("SS", -1980), "PixelPaddingRangeLimit": ("SS", -2000)}),
        ("i2", 1054, {"PixelPaddingValue": ("SS", 1054)}),  # the brain has this value too, and keeps it
    ],
)
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_padding_is_served_as_air(tmp_path, dtype, filler, tags, syntax):
    expected = HEAD.clip(-1024)
    stored = (expected + 1024).astype(dtype)
    stored[:, :2, :2], expected[:, :2, :2] = filler, -1000
    for path, plane in zip(series(tmp_path), stored, strict=True):
        store(path, plane, **tags)
        dataset = pydicom.dcmread(path)
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.save_as(path)
    scan = read_volume(tmp_path)
    assert np.array_equal(scan.array, expected) and checks(scan) == ["pixel_padding"]


def test_padding_that_is_air_already_is_left_alone(tmp_path):
    hu = np.where(HEAD < -1000, np.int16(-1024), HEAD)
    for path, plane in zip(series(tmp_path), hu, strict=True):
        store(path, (plane + 1024).astype("u2"), PixelPaddingValue=("US", 0))
    scan = read_volume(tmp_path)
    assert np.array_equal(scan.array, hu) and not checks(scan)


@pytest.mark.parametrize("marked", [range(4, 7), range(12)])
@pytest.mark.parametrize("inverted", [False, True])
def test_monochrome1_is_a_warning_only_where_the_values_are_inverted(tmp_path, marked, inverted):
    paths = series(tmp_path)
    for k in marked:
        if inverted:
            store(paths[k], (3071 - HEAD[k].clip(-1024)).astype("u2"))
        edit(paths[k], PhotometricInterpretation="MONOCHROME1")
    first = read_volume(tmp_path).findings[0]
    assert (first.check, first.severity) == (("negative_slices", "warning") if inverted else ("monochrome1", "note"))
    assert paths[marked[0]].name in first.message
