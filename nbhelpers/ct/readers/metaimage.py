"""Read MetaImage files with SimpleITK, after checking what it does not: it fills in what a damaged file lacks."""

import math
import zlib
from itertools import islice
from pathlib import Path

import numpy as np

from nbhelpers.ct.geometry import affine_from
from nbhelpers.ct.readers.arrays import three_axes, without_slice_axis, zero_tail
from nbhelpers.ct.stored import COPY_AGAIN, Stored, check_size, reading
from nbhelpers.ct.volume import VolumeError

_MAX_HEADER_LINES = 1000
_CHUNK_BYTES = 2**16
_ZLIB_OR_GZIP = 32 + 15  # zlib's wbits for a stream with either header


def read_metaimage(path: Path) -> Stored:
    try:
        import SimpleITK
    except ImportError:
        raise VolumeError(f"{path} is a MetaImage file, which needs SimpleITK: pip install SimpleITK") from None

    with reading(path, "a MetaImage file"):
        _check_files(path)
        image = SimpleITK.ReadImage(str(path), imageIO="MetaImageIO")
        array, axes = three_axes(path, SimpleITK.GetArrayFromImage(image)), image.GetDimension()
        if (steps := math.prod(image.GetSize()[3:])) > 1:
            return without_slice_axis(array, steps)
        findings = list(zero_tail(array))
        if axes < 3:
            return Stored(array, findings=findings)
        matrix = (np.reshape(image.GetDirection(), (axes, axes)) * image.GetSpacing())[:3, :3]
        return Stored(array, affine_from(matrix.T[::-1], np.array(image.GetOrigin()[:3])), findings=findings)


def _check_files(path: Path) -> None:
    header, header_size = _read_header(path)
    if header.get("ElementNumberOfChannels", "1") != "1":
        raise VolumeError(f"{path} has several channels. A CT scan has one value per voxel.")
    shape = [int(size) for size in header["DimSize"].split()]
    check_size(path, shape)
    kind = header.get("ElementType", "")
    itemsize = 1 if "CHAR" in kind else 2 if "SHORT" in kind else 8 if "DOUBLE" in kind or "LONG_LONG" in kind else 4
    files = _data_files(path, header["ElementDataFile"], header_size, shape)
    needed = math.prod(shape) * itemsize // len(files)
    for file in files:
        start = header_size if file == path else max(int(header.get("HeaderSize", 0)), 0)
        zipped = header.get("CompressedData", "").lower() == "true"
        held = _inflated_size(file, start) if zipped else file.stat().st_size - start
        if held < needed:
            raise VolumeError(f"{file} is half-copied: it holds {held:,} of {needed:,} bytes of voxels. {COPY_AGAIN}")


def _read_header(path: Path) -> tuple[dict[str, str], int]:
    """The header's entries, and its length in bytes."""
    header = {}
    with path.open("rb") as file:
        for line in islice(file, _MAX_HEADER_LINES):
            key, _, value = line.decode(errors="replace").partition("=")
            header[key.strip()] = value.strip()
            if "ElementDataFile" in header:  # always the last entry
                break
        if not (header.get("DimSize") and header.get("ElementDataFile")):
            raise ValueError("its header is incomplete")
        return header, file.tell()


def _data_files(path: Path, entry: str, header_size: int, shape: list[int]) -> list[Path]:
    """Where the voxels are: in this file, in another, in those listed below the header, or in `s%03d.raw 1 20 1`."""
    words = entry.split()
    if entry.upper() == "LOCAL":
        return [path]
    if words[0] == "LIST":
        axes_in_file = int(words[1][0]) if len(words) > 1 else len(shape) - 1
        count = math.prod(shape[axes_in_file:])
        names = [line.strip() for line in path.read_bytes()[header_size:].decode().splitlines() if line.strip()]
    elif "%" in entry:
        count, numbers = shape[-1], list[int]()
        while len(numbers) < 3 and words[-1].isdecimal():
            numbers.insert(0, int(words.pop()))
        first = numbers[0] if numbers else 1
        last = numbers[1] if len(numbers) > 1 else first + count - 1
        step = numbers[2] if len(numbers) > 2 else max((last - first) // count, 1)
        names = [" ".join(words) % number for number in range(first, last + 1, step)[:count]]
    else:
        count, names = 1, [entry]
    if len(names) < count:
        raise VolumeError(f"{path} names {len(names)} files of voxels, and its size needs {count}. {COPY_AGAIN}")
    return [path.parent / name for name in names[:count]]


def _inflated_size(path: Path, start: int) -> int:
    """Decompress to the end, where the checksum is tested."""
    stream, size = zlib.decompressobj(_ZLIB_OR_GZIP), 0
    with path.open("rb") as file:
        file.seek(start)
        while not stream.eof and (chunk := file.read(_CHUNK_BYTES)):
            size += len(stream.decompress(chunk))
    if not stream.eof:
        raise EOFError("its compressed voxels have no end")
    return size
