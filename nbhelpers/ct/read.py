"""Read one scan, whatever its format."""

import os
from pathlib import Path

import numpy as np

from nbhelpers.ct.discover import VOLUME_SUFFIXES, entries, existing, find_scans, volume_suffix, without_links
from nbhelpers.ct.facts import record
from nbhelpers.ct.geometry import angle_findings, is_usable, spacing_of, to_lps
from nbhelpers.ct.readers.dicom_frames import looks_like_dicom
from nbhelpers.ct.readers.dicom_series import read_series
from nbhelpers.ct.readers.metaimage import read_metaimage
from nbhelpers.ct.readers.nifti import read_nifti
from nbhelpers.ct.readers.nrrd_files import read_nrrd
from nbhelpers.ct.readers.numpy_files import read_npy, read_npz
from nbhelpers.ct.stored import COPY_AGAIN, Stored, compact, finding, listed
from nbhelpers.ct.values import band_findings, order_findings, value_findings
from nbhelpers.ct.volume import Volume, VolumeError
from nbhelpers.model import words
from nbhelpers.model.findings import SEVERITIES

_READERS = {
    ".nii": read_nifti,
    ".nii.gz": read_nifti,
    ".nrrd": read_nrrd,
    ".nhdr": read_nrrd,
    ".mha": read_metaimage,
    ".mhd": read_metaimage,
    ".npy": read_npy,
}
_IMAGE_KEYS = ("image", "img", "volume", "ct", "scan")
_MASK_KEYS = ("mask", "seg", "segmentation", "label", "labels")


def read_volume(
    path: str | os.PathLike[str], *, hu: bool = True, series: int | None = None, key: str | None = None
) -> Volume:
    """Read a DICOM series or a NIfTI, NRRD, MetaImage, npy or npz file as Hounsfield units.

    The array is (z, y, x), turned to LPS where the file gives an orientation. Nothing is resampled or repaired:
    faults are listed in `.findings`, and a scan that cannot be read raises `VolumeError`.

    `hu=False` reads a label map, whose values are not judged. `series` chooses a DICOM series by its number, and
    `key` an array in an npz file.
    """
    volume = load(_only_scan(existing(path)), hu=hu, series=series, key=key)
    if hu:
        record(volume)
    return volume


def load(path: Path, *, hu: bool = True, series: int | None = None, key: str | None = None) -> Volume:
    """Read exactly this file, or the slices directly in this folder."""
    stored = _read_stored(existing(path), hu, series, key)
    array, affine, findings, orientation = stored.array, stored.affine, stored.findings, None
    spacing = [] if stored.spacing is None else list(stored.spacing)
    if hu and volume_suffix(path.name):
        findings += order_findings(array)
    if affine is not None and not is_usable(affine):
        message = "The header's orientation matrix is empty or not a number, so the array is left as stored."
        findings.append(finding("bad_affine", "geometry", "warning", "has a broken orientation", message, COPY_AGAIN))
        affine = None
    if affine is not None:
        findings += angle_findings(affine)
        steps = spacing_of(affine)
        array, affine, order, orientation = to_lps(array, affine)
        spacing = [steps[axis] for axis in order]
    array = compact(_in_c_order(array))
    if hu:
        findings += value_findings(array)
        if not any(each.kind == "values" and each.severity == "warning" for each in findings):
            findings += band_findings(array)
    else:
        findings = [each for each in findings if each.kind != "values"]
    findings.sort(key=lambda each: SEVERITIES.index(each.severity))
    # torch refuses negative strides, which a flipped axis of length 1 keeps, and warns of read-only arrays.
    if min(array.strides) < 0 or not array.flags.writeable:
        array = array.copy()
    return Volume(array, _rounded(spacing), findings, affine is not None, affine, orientation, stored.header_hu)


def _in_c_order(array: np.ndarray) -> np.ndarray:
    """Turn a flipped view into a C-ordered array in place. A copy would double the peak memory."""
    flipped = tuple(axis for axis, stride in enumerate(array.strides) if stride < 0)
    memory = np.flip(array, flipped)
    if not (flipped and memory.flags.c_contiguous and memory.flags.writeable):
        return array
    for k in range((len(array) + 1) // 2):
        memory[k], memory[-1 - k] = array[k].copy(), array[-1 - k].copy()
    return memory


def _rounded(spacing: list[float]) -> tuple[float, float, float] | None:
    if len(spacing) != 3 or not all(0 < step < np.inf for step in spacing):
        return None
    z, y, x = (float(f"{step:.7g}") for step in spacing)
    return z, y, x


def _only_scan(path: Path) -> Path:
    found = find_scans(path)
    scans = without_links(found.scans, path) or found.passed_over or [path]
    if path in scans:
        return path
    if len(scans) > 1 and found.scans:
        raise VolumeError(
            f"{path} holds {words.count(len(scans), 'scan')}: {listed([scan.relative_to(path) for scan in scans])}. "
            "Give the path of one, or open them all with nbh.VolumeFolder(path)."
        )
    return scans[0] if len(scans) == 1 else path


def _read_stored(path: Path, hu: bool, series: int | None, key: str | None) -> Stored:
    suffix = None if path.is_dir() else volume_suffix(path.name)
    if key is not None and suffix != ".npz":
        raise VolumeError(f"key= chooses an array in a .npz file, and {path} is not one.")
    if series is not None and suffix:
        raise VolumeError(f"series= chooses a DICOM series, and {path} is not DICOM.")
    if path.is_dir():
        return read_series(path, entries(path)[0], series)
    if not path.stat().st_size:
        raise VolumeError(f"{path} is empty (0 bytes), perhaps half-copied. {COPY_AGAIN}")
    if suffix == ".npz":
        return read_npz(path, key, _IMAGE_KEYS if hu else _MASK_KEYS)
    if suffix:
        return _READERS[suffix](path)
    if not looks_like_dicom(path):
        raise VolumeError(
            f"{path} is not DICOM, and its name ends in none of {', '.join(VOLUME_SUFFIXES)}. "
            "If it is an archive, unpack it first."
        )
    return read_series(path, [path], series)
