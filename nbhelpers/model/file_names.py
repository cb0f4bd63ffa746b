"""The name of a file that a sample reads, and what its suffix says."""

import os
from enum import Enum, auto
from typing import NamedTuple


class Content(Enum):
    MEDIA = auto()
    """A picture, a scan, a sound or a video."""
    ARRAYS = auto()
    """Numbers of any meaning, or an archive."""
    TEXT = auto()
    """Annotations, or settings."""
    UNKNOWN = auto()


_SUFFIXES = {
    Content.MEDIA: "jpg jpeg jfif png bmp gif tif tiff webp ppm pgm pbm pfm exr hdr jp2 heic avif svs ndpi dcm dicom "
    "ima nii mha mhd nrrd nhdr mgz img wav flac mp3 ogg opus m4a sph mp4 avi mov mkv webm",
    Content.ARRAYS: "npy npz pt pth pkl pickle h5 hdf5 hdf nc mat bin raw flo ply pcd off obj parquet arrow "
    "safetensors tfrecord zip tar tgz mdb",
    Content.TEXT: "txt json jsonl xml csv tsv yaml yml pts",
}
_CONTENTS = {suffix: content for content, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_HOLDS_ARRAYS = ("npz", "pt", "pth")
"""Zip files whose members are not files to their user."""


def suffix_of(path: str) -> str:
    """In lower case, without its dot and without that of a compression. Empty for the numbers that end a DICOM UID."""
    stem, suffix = os.path.splitext(path.lower())
    if suffix in (".gz", ".bz2", ".xz", ".zst"):
        suffix = os.path.splitext(stem)[1]
    return "" if suffix[1:].isdigit() else suffix[1:]


def content_of(path: str) -> Content:
    return _CONTENTS.get(suffix_of(path), Content.UNKNOWN)


class FileName(NamedTuple):
    path: str
    member: str = ""
    """Of an archive, or a dataset in an HDF5 file, whose names start with a slash."""

    @property
    def is_archived(self) -> bool:
        """Whether the member is a file in its own right, as in a zip or a tar, and not an array."""
        is_array = self.member.startswith("/") or suffix_of(self.path) in _HOLDS_ARRAYS
        return bool(self.member) and not is_array

    def __str__(self) -> str:
        """A file in an archive is written as if the archive were a folder."""
        return f"{self.path}/{self.member.removeprefix('./')}" if self.is_archived else self.path
