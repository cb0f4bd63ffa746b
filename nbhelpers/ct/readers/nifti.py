"""Read NIfTI-1 and NIfTI-2 files. nibabel parses the header, and the voxels are read straight into their array."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nbhelpers.ct.geometry import is_usable, spacing_of
from nbhelpers.ct.readers.arrays import spacing_conflict, three_axes, without_slice_axis, zero_tail
from nbhelpers.ct.stored import MAX_COMPRESSION, Stored, check_size, finding, reading
from nbhelpers.model.findings import Finding

_SPACE_UNIT_BITS = 0b111  # the other bits of xyzt_units are for time, or unassigned
_MILLIMETRES = {1: 1000.0, 3: 0.001}  # by unit code: metres and microns
_CHUNK_BYTES = 2**18  # small enough to stay in the processor's cache


def read_nifti(path: Path) -> Stored:
    from isal import igzip
    from nibabel.volumeutils import apply_read_scaling

    zipped = path.suffix.lower() == ".gz"
    file: Any
    with reading(path, "a NIfTI file"), (igzip.open if zipped else open)(path, "rb") as file:
        header = _read_header(file)
        pixdim = np.abs(header["pixdim"][1:4])  # taken first, since check_fix replaces a missing size with 1
        header.check_fix()
        shape, offset = header.get_data_shape(), header.get_data_offset() or header.single_vox_offset
        capacity = path.stat().st_size * (MAX_COMPRESSION if zipped else 1) - offset
        check_size(path, shape, header.get_data_dtype().itemsize, capacity)
        file.seek(offset)
        stored = three_axes(path, _read_voxels(file, shape[::-1], header.get_data_dtype()))
        while zipped and file.read(_CHUNK_BYTES):  # gzip tests its checksum only on reaching the end
            pass
        array = apply_read_scaling(stored, *header.get_slope_inter())
        if (steps := math.prod(shape[3:])) > 1:
            return without_slice_axis(array, steps)
        unit = _MILLIMETRES.get(int(header["xyzt_units"]) & _SPACE_UNIT_BITS, 1.0)
        findings = list(zero_tail(stored))
        if header["sform_code"] and header["qform_code"] and not is_usable(header.get_sform()):
            header["sform_code"] = 0
            message = "The header's sform matrix is empty or not a number, so its qform is used."
            remedy = "Write the file again with both. nibabel and MONAI would use the broken sform."
            findings.append(finding("empty_sform", "geometry", "note", "has an empty sform", message, remedy))
        if not (header["sform_code"] or header["qform_code"]):
            return Stored(array, spacing=pixdim[::-1] * unit, findings=findings)
        affine = np.diag([-unit, -unit, unit, 1]) @ header.get_best_affine()[:, [2, 1, 0, 3]]
        if header["sform_code"] and is_usable(affine):
            findings += [*_two_spacings(affine, pixdim * unit), *_two_orientations(header)]
        return Stored(array, affine, findings=findings)


def _read_header(file: Any) -> Any:
    import nibabel

    start = file.read(nibabel.Nifti2Header.sizeof_hdr)
    for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
        if kind.may_contain_header(start):
            return kind(start[: kind.sizeof_hdr], check=False)
    raise ValueError("it has no NIfTI header")


def _read_voxels(file: Any, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    array = np.empty(shape, dtype)
    content = array.reshape(-1).view(np.uint8)
    for start in range(0, content.size, _CHUNK_BYTES):
        chunk = content[start : start + _CHUNK_BYTES]
        if file.readinto(chunk) < chunk.size:
            raise EOFError("it ends before its voxels do")
    return array


def _two_spacings(affine: np.ndarray, pixdim: np.ndarray) -> list[Finding]:
    # Under a gantry tilt, converters write either the length of a step or the distance between the slices.
    readings = np.linalg.norm(affine[:3, 2::-1], axis=0).tolist(), spacing_of(affine)[::-1]
    conflicts = [list(spacing_conflict(sizes, pixdim.tolist(), ("sform matrix", "pixdim"))) for sizes in readings]
    return conflicts[1] if all(conflicts) else []


def _two_orientations(header: Any) -> Iterator[Finding]:
    from nibabel import aff2axcodes

    # An sform code above 2 maps to a template, and then the two matrices are meant to differ.
    quaternion = np.array([header[f"quatern_{part}"] for part in "bcd"], float)
    if not header["qform_code"] or header["sform_code"] > 2 or not np.linalg.norm(quaternion) <= 1 + 1e-7:
        return
    sform, qform = header.get_sform(), header.get_qform()
    if is_usable(qform) and (np.sum(sform[:3, :3] * qform[:3, :3], axis=0) <= 0).any():
        used, other = ("".join(aff2axcodes(matrix)) for matrix in (sform, qform))
        message = (
            f"The header gives two orientations: {used} in its sform matrix, which is used here, and {other} in its "
            "qform. Programs that use the qform show the scan flipped or turned."
        )
        remedy = "Compare it with the original series, and write the file again with one orientation in both."
        yield finding("two_orientations", "geometry", "warning", "has two different orientations", message, remedy)
