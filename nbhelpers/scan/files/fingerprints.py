"""Hashes that tell whether two files are one, or copies of each other."""

import os
import stat
from functools import lru_cache

import xxhash

from nbhelpers.model.file_names import FileName
from nbhelpers.scan.files.table import Flag

WHOLE_UP_TO = 2**18
"""Bytes. Of a larger file, the fingerprint takes its size and `PIECES` pieces."""
PIECES, PIECE = 8, 2**12


def identity_of(name: FileName, folder: str) -> int:
    """`folder` is the working folder."""
    parent, file = os.path.split(os.path.join(folder, name.path))
    return xxhash.xxh3_64_intdigest(f"{_resolved(parent)}\0{file}\0{name.member}".encode(errors="surrogatepass"))


_resolved = lru_cache(1024)(os.path.realpath)


def fingerprint_of(path: str) -> tuple[int, Flag]:
    """0 for what is not a plain file with some content. A pipe must not even be opened."""
    try:
        about = os.stat(path)
        if not stat.S_ISREG(about.st_mode) or not (size := about.st_size):
            return 0, Flag(0)
        with open(path, "rb", buffering=0) as file:
            if size <= WHOLE_UP_TO:
                return xxhash.xxh3_64_intdigest(file.read(size)), Flag.WHOLE
            digest = xxhash.xxh3_64(seed=size)
            for piece in range(PIECES):
                file.seek((size - PIECE) * piece // (PIECES - 1))
                digest.update(file.read(PIECE))
            return digest.intdigest(), Flag(0)
    except (FileNotFoundError, NotADirectoryError):
        return 0, Flag(0) if "://" in path else Flag.MISSING
    except (OSError, ValueError):  # the dataset's own read has failed too, and that is recorded
        return 0, Flag(0)
