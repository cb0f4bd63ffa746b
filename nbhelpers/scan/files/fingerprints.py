"""Hashes that tell whether two files are one, or copies of each other."""

import os
import stat
from functools import lru_cache

import numpy as np

from nbhelpers.measure.hashes import digest
from nbhelpers.model.file_names import FileName
from nbhelpers.scan.files.table import FileTable, Flag

WHOLE_UP_TO = 2**18
"""Bytes. Of a larger file, the fingerprint takes its size and `PIECES` pieces."""
PIECES, PIECE = 8, 2**12


def identity_of(name: FileName, folder: str) -> int:
    """`folder` is the working folder."""
    parent, file = os.path.split(name.path)
    return digest(f"{_resolved(folder, parent)}\0{file}\0{name.member}")


@lru_cache(1024)
def _resolved(folder: str, parent: str) -> str:
    return os.path.realpath(os.path.join(folder, parent))


def fingerprint_of(path: str, hashed: bool = True) -> tuple[int, int]:
    """With its flags. 0 for what is not a plain file with some content. A pipe must not even be opened."""
    try:
        about = os.stat(path)
        if not stat.S_ISREG(about.st_mode) or not (size := about.st_size):
            return 0, 0
        if not hashed:
            return size, Flag.UNHASHED
        with open(path, "rb", buffering=0) as file:
            if size <= WHOLE_UP_TO:
                return digest(file.read(size)), Flag.WHOLE
            pieces = []
            for piece in range(PIECES):
                file.seek((size - PIECE) * piece // (PIECES - 1))
                pieces.append(file.read(PIECE))
            return digest(b"".join(pieces), seed=size), 0
    except (FileNotFoundError, NotADirectoryError):
        return 0, 0 if "://" in path else Flag.MISSING
    except (OSError, ValueError):  # the dataset's own read has failed too, and that is recorded
        return 0, 0


def whole_hash(path: str) -> int | None:
    try:
        return digest(np.memmap(path, np.uint8, "r"))
    except (OSError, ValueError):  # it has gone since
        return None


def hash_files(table: FileTable, only_of_equal_size: bool = False) -> None:
    """Fingerprint the files of which only the size is known."""
    entries = table.entries
    numbers = np.flatnonzero(entries["flags"] & Flag.UNHASHED)
    if only_of_equal_size:
        firsts = np.unique(entries["identity"][numbers], return_index=True)[1]
        sizes, counts = np.unique(entries["fingerprint"][numbers[firsts]], return_counts=True)
        numbers = numbers[np.isin(entries["fingerprint"][numbers], sizes[counts > 1])]
    fingerprint = lru_cache(1024)(fingerprint_of)
    for number in numbers.tolist():
        entries["fingerprint"][number], flags = fingerprint(table.name(number).path)
        entries["flags"][number] ^= int(Flag.UNHASHED | flags & Flag.WHOLE)


def sizes_would_collide(pilot: FileTable, samples: int) -> bool:
    """If so, files are better hashed as they are read: by all readers, and while they are in the page cache."""
    entries = pilot.entries[pilot.entries["flags"] & Flag.UNHASHED != 0]
    sizes = np.sort(entries["fingerprint"][np.unique(entries["identity"], return_index=True)[1]])
    # The pilot's sizes are this far apart, and those of all samples so many times closer.
    return len(sizes) < 2 or float(np.median(np.diff(sizes))) * len(sizes) < 10 * samples
