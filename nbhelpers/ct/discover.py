"""Find the scans under a folder, reading as few headers as will do."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from nbhelpers.ct.dicom_frames import DICOM_SUFFIXES, looks_like_dicom, read_frames
from nbhelpers.ct.stored import reading
from nbhelpers.ct.volume import VolumeError

VOLUME_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd", ".npy", ".npz")
MAX_DEPTH = 32
_LITTER = {"thumbs.db", "desktop.ini", "__macosx", "__pycache__"}


@dataclass
class Found:
    scans: list[Path] = field(default_factory=list)
    """Volume files, multi-frame DICOM files and series folders, empty ones too."""
    passed_over: list[Path] = field(default_factory=list)
    """Folders that have files but no scan: scouts, dose reports, notes."""


def volume_suffix(name: str) -> str | None:
    return next((suffix for suffix in VOLUME_SUFFIXES if name.lower().endswith(suffix)), None)


def without_suffix(name: str) -> str:
    suffix = next((suffix for suffix in VOLUME_SUFFIXES + DICOM_SUFFIXES if name.lower().endswith(suffix)), "")
    return name[: len(name) - len(suffix)]


def existing(path: str | os.PathLike[str]) -> Path:
    path = Path(path).expanduser()
    if not os.path.exists(path):
        where = "" if path.is_absolute() else " A relative path starts from the working folder, os.getcwd()."
        raise VolumeError(f"{path} does not exist.{where}")
    return path


def entries(folder: Path) -> tuple[list[Path], list[Path]]:
    """A folder's files and subfolders in natural order, less what operating systems leave about."""
    with reading(folder, "a folder"):
        paths = [path for path in folder.iterdir() if path.name[0] != "." and path.name.lower() not in _LITTER]
        paths.sort(key=_natural)
        # A link to nowhere counts as a file, so that reading it fails aloud.
        return [p for p in paths if p.is_file() or not p.exists()], [p for p in paths if p.is_dir()]


def find_scans(root: Path) -> Found:
    found = Found()
    if root.is_dir():
        _search(root, found, ())
    else:
        found.scans.append(root)
    return found


def _search(folder: Path, found: Found, parents: tuple[Path, ...]) -> None:
    real = folder.resolve()
    if real in parents:  # a link back up the tree
        return
    if len(parents) > MAX_DEPTH:
        raise VolumeError(f"{folder} is more than {MAX_DEPTH} folders deep. Choose a folder nearer to the scans.")
    try:
        files, folders = entries(folder)
    except VolumeError:
        found.scans.append(folder)
        return
    here = [file for file in files if volume_suffix(file.name)]
    here += _dicom_scans(folder, [file for file in files if not volume_suffix(file.name)])
    found.scans += sorted(here, key=_natural)
    if not here and not folders:
        has_content = any(os.path.exists(file) and file.stat().st_size for file in files)
        (found.passed_over if has_content else found.scans).append(folder)
    for subfolder in folders:
        _search(subfolder, found, (*parents, real))


def _dicom_scans(folder: Path, files: list[Path]) -> Iterator[Path]:
    """The folder itself if it holds single slices, or else each multi-frame file in it."""
    whole, broken = [], []
    for file in files:
        try:
            frames = read_frames(file) if looks_like_dicom(file) else []
        except VolumeError:
            broken.append(file)
            continue
        frames = [frame for frame in frames if not (frame.is_scout or frame.is_colour)]
        if len(frames) == 1:
            yield folder
            return
        if frames:
            whole.append(file)
    if whole:
        yield from whole + broken
    elif broken:
        yield folder


def _natural(path: Path) -> tuple[list[str | int], str]:
    """A sort key that puts scan2 before scan10."""
    pieces = re.split(r"([0-9]+)", path.name.casefold())
    return [int(piece) if odd % 2 else piece for odd, piece in enumerate(pieces)], path.name
