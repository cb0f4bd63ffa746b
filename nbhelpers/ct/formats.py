"""Readers for the formats that keep a scan in one file: NIfTI, NRRD, MetaImage and numpy's own."""

import gzip
import zipfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from nbhelpers.ct.geometry import affine_from
from nbhelpers.ct.stored import COPY_AGAIN, MAX_COMPRESSION, Stored, check_size, listed, reading
from nbhelpers.ct.volume import VolumeError

_NRRD_SPACES = {
    "left-posterior-superior": (1, 1, 1), "lps": (1, 1, 1),
    "right-anterior-superior": (-1, -1, 1), "ras": (-1, -1, 1),
    "left-anterior-superior": (1, -1, 1), "las": (1, -1, 1),
}  # fmt: skip
_MILLIMETRES = {"meter": 1000, "m": 1000, "cm": 10, "micron": 0.001, "microns": 0.001, "um": 0.001}


def read_nifti(path: Path) -> Stored:
    import nibabel

    zipped = path.suffix.lower() == ".gz"
    file: Any
    with reading(path, "a NIfTI file"), (gzip.open if zipped else open)(path, "rb") as file:
        start = file.read(540)
        kinds = [k for k in (nibabel.Nifti1Image, nibabel.Nifti2Image) if k.header_class.may_contain_header(start)]
        if not kinds:
            raise ValueError("it has no NIfTI header")
        file.seek(0)
        image: Any = kinds[0].from_file_map(kinds[0].make_file_map({"image": file}), mmap=False)
        header = image.header
        capacity = path.stat().st_size * (MAX_COMPRESSION if zipped else 1) - image.dataobj.offset
        check_size(path, image.shape, header.get_data_dtype().itemsize, capacity)
        array = _three_axes(path, np.asarray(image.dataobj).T)
        file.read(1)  # gzip tests its checksum only on reaching the end
        unit = _MILLIMETRES.get(header.get_xyzt_units()[0], 1)
        if not (header["sform_code"] or header["qform_code"]):
            return Stored(array, spacing=header["pixdim"][3:0:-1] * unit)
        return Stored(array, np.diag([-unit, -unit, unit, 1]) @ image.affine[:, [2, 1, 0, 3]])


def read_nrrd(path: Path) -> Stored:
    import nrrd

    with reading(path, "an NRRD file"), path.open("rb") as file:
        header = nrrd.read_header(file)
        check_size(path, header["sizes"])
        array = _three_axes(path, nrrd.read_data(header, file, str(path), index_order="C"))
        unit = _MILLIMETRES.get(header.get("space units", ["mm"])[0], 1)
        steps = np.array([row for row in header.get("space directions", []) if row is not None], float)[::-1] * unit
        steps = steps[np.isfinite(steps).all(axis=-1)] if steps.size else steps
        if steps.shape != (3, 3):
            return Stored(array, spacing=header.get("spacings", [])[::-1])
        signs = _NRRD_SPACES.get(header.get("space", "").lower())
        if signs is None:
            return Stored(array, spacing=np.linalg.norm(steps, axis=1))
        return Stored(array, affine_from(steps * signs, header.get("space origin", np.zeros(3)) * signs * unit))


def read_metaimage(path: Path) -> Stored:
    try:
        import SimpleITK
    except ImportError:
        raise VolumeError(f"{path} is a MetaImage file, which needs SimpleITK: pip install SimpleITK") from None

    with reading(path, "a MetaImage file"):
        _check_metaimage(path)
        image = SimpleITK.ReadImage(str(path), imageIO="MetaImageIO")
        array = _three_axes(path, SimpleITK.GetArrayFromImage(image))
        if image.GetDimension() != 3:
            return Stored(array)
        steps = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()).T[::-1]
        return Stored(array, affine_from(steps, np.array(image.GetOrigin())))


def _check_metaimage(path: Path) -> None:
    """SimpleITK believes the header, and fills in what a short file lacks."""
    header = {}
    with path.open("rb") as file:
        for line in islice(file, 1000):
            key, _, value = line.decode(errors="replace").partition("=")
            header[key.strip()] = value.strip()
            if "ElementDataFile" in header:
                break
        header_size = file.tell()
    if not {"DimSize", "ElementDataFile"} <= header.keys():
        raise ValueError("its header is incomplete")
    if header.get("ElementNumberOfChannels", "1") != "1":
        raise VolumeError(f"{path} has several channels. A CT scan has one value per voxel.")
    local = header["ElementDataFile"].upper() == "LOCAL"
    held = path.stat().st_size - header_size if local else (path.parent / header["ElementDataFile"]).stat().st_size
    zipped = header.get("CompressedData", "").lower() == "true"
    kind = header.get("ElementType", "")
    itemsize = 1 if "CHAR" in kind else 2 if "SHORT" in kind else 8 if "DOUBLE" in kind else 4
    check_size(path, [int(n) for n in header["DimSize"].split()], itemsize, held * (MAX_COMPRESSION if zipped else 1))
    if held < int(header.get("CompressedDataSize", 0)):
        raise VolumeError(f"{path} is half-copied: it ends before its compressed voxels do. {COPY_AGAIN}")


def read_npy(path: Path) -> Stored:
    with reading(path, "a .npy file"), path.open("rb") as file:
        return Stored(_numpy_array(path, file, path.stat().st_size))


def read_npz(path: Path, key: str | None, likely_keys: Sequence[str]) -> Stored:
    with reading(path, "a .npz file"), zipfile.ZipFile(path) as archive:
        members = {entry.filename[:-4]: entry for entry in archive.infolist() if entry.filename.endswith(".npy")}
        if key is None:
            candidates = [name for name in members if name.lower() in likely_keys]
            if not candidates:
                candidates = [name for name, entry in members.items() if len(_npy_header(archive.open(entry))[0]) > 1]
            key = candidates[0] if len(candidates) == 1 else None
        if key not in members:
            raise VolumeError(
                f"{path} holds the arrays {listed([repr(name) for name in members], 10) or '(none)'}. "
                "Choose one with read_volume(path, key=...)."
            )
        with archive.open(members[key]) as file:
            return Stored(_numpy_array(path, file, members[key].file_size))


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    major, _ = np.lib.format.read_magic(file)
    read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(file)
    return shape, dtype


def _numpy_array(path: Path, file: IO[bytes], size: int) -> np.ndarray:
    shape, dtype = _npy_header(file)
    if dtype.hasobject:
        raise VolumeError(f"{path} holds pickled objects, which can run code when read. Save a plain numeric array.")
    check_size(path, shape, dtype.itemsize, size - file.tell())
    file.seek(0)
    return _three_axes(path, np.lib.format.read_array(file, allow_pickle=False))


def _three_axes(path: Path, array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise VolumeError(f"{path} holds {array.dtype} values. A CT scan has one real number per voxel.")
    while array.ndim > 3 and 1 in array.shape:
        array = array.squeeze(array.shape.index(1))
    if array.ndim not in (2, 3):
        raise VolumeError(f"{path} has the shape {array.shape}, and a scan has three axes. Save one scan to a file.")
    if array.size == 0:
        raise VolumeError(f"{path} has no voxels: its shape is {array.shape}. Export the scan again.")
    return array if array.ndim == 3 else array[None]
