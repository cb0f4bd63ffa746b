"""Find the scans under a folder, reading as few headers as will do."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path

from nbhelpers.ct.readers.dicom_frames import DICOM_SUFFIXES, MAX_PAGES, Content, looks_like_dicom, read_file
from nbhelpers.ct.stored import reading
from nbhelpers.ct.volume import VolumeError

VOLUME_SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd", ".npy", ".npz")
MAX_DEPTH = 32
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx", "__pycache__"}


@dataclass
class Found:
    scans: list[Path] = field(default_factory=list)
    """Volume files, multi-frame DICOM files and series folders, empty ones too."""
    passed_over: list[Path] = field(default_factory=list)
    """Folders that have files but no scan: scouts, dose pages, segmentations, notes."""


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
    """A folder's files and subfolders in natural order, without hidden files and those of the operating system."""
    with reading(folder, "a folder"):
        paths = [path for path in folder.iterdir() if path.name[0] != "." and path.name.lower() not in _SYSTEM_FILES]
        paths.sort(key=_natural)
        # A link to nowhere counts as a file, so that reading it raises an error.
        return [p for p in paths if p.is_file() or not p.exists()], [p for p in paths if p.is_dir()]


def find_scans(root: Path) -> Found:
    found = Found()
    if root.is_dir():
        _search(root, found, ())
    else:
        found.scans.append(root)
    return found


def without_links(scans: list[Path], root: Path) -> list[Path]:
    """Each scan once, however many symbolic links lead to it. It keeps its own path if that is among them."""
    real_root = os.path.realpath(root)
    by_target: dict[int | str, list[tuple[bool, Path]]] = defaultdict(list)
    for scan in scans:
        real = os.path.realpath(scan)
        linked = Path(real) != real_root / scan.relative_to(root)
        # A series may be a real folder in which each slice is a link.
        slices = _real_files(real)
        linked |= any(os.path.dirname(file) != real for file in slices)
        by_target[hash(slices) if slices else real].append((linked, scan))
    kept = {min(paths, key=itemgetter(0))[1] for paths in by_target.values()}
    return [scan for scan in scans if scan in kept]


def _real_files(folder: str) -> frozenset[str]:
    if not (os.path.isdir(folder) and os.access(folder, os.R_OK | os.X_OK)):
        return frozenset()
    with os.scandir(folder) as listing:
        files = [entry for entry in listing if entry.name[0] != "." and entry.is_file()]
    return frozenset(os.path.realpath(file) if file.is_symlink() else file.path for file in files)


def _search(folder: Path, found: Found, parents: tuple[Path, ...]) -> None:
    real = folder.resolve()
    if real in parents:  # a link back up the tree
        return
    if len(parents) > MAX_DEPTH:
        raise VolumeError(f"{folder} is more than {MAX_DEPTH} folders deep. Choose a folder nearer to the scans.")
    try:
        files, folders = entries(folder)
    except VolumeError:  # raised again when the folder is read as a scan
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
    whole, broken, pages = [], [], 0
    for file in files:
        try:
            frames = read_file(file).frames if looks_like_dicom(file) else []
        except VolumeError:  # raised again when the scan is read
            broken.append(file)
            continue
        if len(frames) == 1 and frames[0].content is Content.PAGE:
            pages += 1
        frames = [frame for frame in frames if frame.content is Content.SLICE]
        if len(frames) == 1 or pages > MAX_PAGES:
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
