"""Read NumPy's .npy and .npz files."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np

from nbhelpers.ct.readers.arrays import three_axes, zero_tail
from nbhelpers.ct.stored import Stored, check_size, listed, reading
from nbhelpers.ct.volume import VolumeError


def read_npy(path: Path) -> Stored:
    with reading(path, "a .npy file"), path.open("rb") as file:
        return _read_array(path, file, path.stat().st_size)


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
            return _read_array(path, file, members[key].file_size)


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    major, _ = np.lib.format.read_magic(file)
    read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(file)
    return shape, dtype


def _read_array(path: Path, file: IO[bytes], size: int) -> Stored:
    shape, dtype = _npy_header(file)
    if dtype.hasobject:
        raise VolumeError(f"{path} holds pickled objects, which can run code when read. Save a plain numeric array.")
    check_size(path, shape, dtype.itemsize, size - file.tell())
    file.seek(0)
    array = three_axes(path, np.lib.format.read_array(file, allow_pickle=False))
    return Stored(array, findings=list(zero_tail(array)))
