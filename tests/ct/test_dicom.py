import shutil

import numpy as np
import pydicom
import pytest
from pydicom import uid

from nbhelpers.ct.read import read_volume
from nbhelpers.ct.volume import VolumeError
from tests.ct.files import HEAD, SPACING, checks, cut, edit, series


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


def compress(path, syntax):
    gdcm = pytest.importorskip("gdcm")
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()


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
