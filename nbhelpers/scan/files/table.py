"""The files that each row read. Their names are compressed, so that a million files take about 40 MB."""

import copy
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from enum import IntFlag
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nbhelpers.model.file_names import FileName

ENTRY = np.dtype([("identity", "<u8"), ("fingerprint", "<u8"), ("flags", "u1")])
"""`identity` is a hash of the absolute path and the member. `fingerprint` is one of the content, or 0 if unknown."""
MAX_FILES = 2**14 - 1
"""For one row."""
NAMES_PER_BLOCK = 512


class Flag(IntFlag):
    MISSING = 1
    FAILED = 2
    """The dataset caught an error in this file."""
    FIRST_READ = 4
    """A process's first read, in which a dataset may load what it needs only once."""
    WHOLE = 8
    """The fingerprint covers every byte."""
    MEMBER = 16
    UNHASHED = 32
    """The fingerprint is only the file's size so far."""


class Entry(NamedTuple):
    name: FileName
    identity: int
    flags: Flag


class FileChunk(NamedTuple):
    """The files of some rows, in the order in which they were opened."""

    rows: np.ndarray
    counts: np.ndarray
    entries: np.ndarray
    names: list[bytes]
    """From `packed`."""


def encoded(names: Sequence[FileName]) -> bytes:
    return "".join([f"{path}\0{member}\0" for path, member in names]).encode(errors="surrogatepass")


def decoded(text: bytes) -> list[FileName]:
    parts = text.decode(errors="surrogatepass").split("\0")
    return list(map(FileName, parts[:-1:2], parts[1::2]))


def packed(names: Sequence[FileName]) -> list[bytes]:
    """Paths share most of their letters, so blocks of them compress well."""
    starts = range(0, len(names), NAMES_PER_BLOCK)
    return [zlib.compress(encoded(names[start : start + NAMES_PER_BLOCK]), 1) for start in starts]


@lru_cache(4)
def _unpacked(block: bytes) -> list[FileName]:
    return decoded(zlib.decompress(block))


class FileTable:
    def __init__(self) -> None:
        self.spans = np.zeros(0, np.int64)
        """For each row, the number of its first entry times `MAX_FILES + 1`, plus its count.

        It ends at the last row that has files.
        """
        self._entries = [np.zeros(0, ENTRY)]
        self._blocks: list[bytes] = []
        self._block_starts: list[int] = []
        self._size = 0

    def __bool__(self) -> bool:
        return self._size > 0

    @property
    def entries(self) -> np.ndarray:
        if len(self._entries) > 1:
            self._entries = [np.concatenate(self._entries)]
        return self._entries[0]

    def absorb(self, chunk: FileChunk) -> None:
        """A row that is drawn twice keeps the files of its last read."""
        if (needed := int(chunk.rows.max(initial=-1)) + 1) > len(self.spans):
            self.spans = np.pad(self.spans, (0, needed - len(self.spans)))
        starts = self._size + np.cumsum(chunk.counts, dtype=np.int64) - chunk.counts
        self.spans[chunk.rows] = starts * (MAX_FILES + 1) + chunk.counts
        self._block_starts += range(self._size, self._size + len(chunk.entries), NAMES_PER_BLOCK)
        self._blocks += chunk.names
        self._entries.append(chunk.entries)
        self._size += len(chunk.entries)

    def selected(self, rows: np.ndarray) -> "FileTable":
        """A copy with these sorted rows, numbered anew."""
        other = copy.copy(self)
        other.spans = self.spans[rows[rows < len(self.spans)]]
        vars(other).update({name: list(held) for name, held in vars(self).items() if isinstance(held, list)})
        return other

    def numbers(self, row: int) -> range:
        """The numbers of a row's entries."""
        start, count = divmod(int(self.spans[row]), MAX_FILES + 1) if row < len(self.spans) else (0, 0)
        return range(start, start + count)

    def name(self, number: int) -> FileName:
        block = bisect_right(self._block_starts, number) - 1
        return _unpacked(self._blocks[block])[number - self._block_starts[block]]

    def of(self, row: int) -> list[Entry]:
        entries = self.entries
        return [
            Entry(self.name(number), int(entries["identity"][number]), Flag(int(entries["flags"][number])))
            for number in self.numbers(row)
        ]

    def flat(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the number of each entry, in order of rows."""
        starts, counts = np.divmod(self.spans, MAX_FILES + 1)
        rows = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        return rows, np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(len(rows))

    def name_blocks(self) -> Iterator[bytes]:
        """All names, `encoded`."""
        return map(zlib.decompress, self._blocks)
