"""Tells a sample's own files from those that it merely opens too, such as settings and lookup tables."""

from collections import Counter
from functools import cached_property

import numpy as np

from nbhelpers.model.file_names import Content, FileName, content_of, suffix_of
from nbhelpers.model.records import State
from nbhelpers.scan.files.table import Flag
from nbhelpers.scan.table import Scan

LATER_FILES = 200
_BEHIND_A_HEADER = ("raw", "zraw")


class OwnFiles:
    """For an indexed dataset."""

    def __init__(self, scan: Scan) -> None:
        self.scan, self.table = scan, scan.files

    def of(self, row: int) -> list[FileName]:
        """In the order of opening. A file that all samples read counts only where it holds their data."""
        if not self.table:
            return []
        numbers = [number for number in self.table.numbers(row) if self._usable[number]]
        own = [self.table.name(number) for number in numbers if not self._common[number]]
        common = (self.table.name(number) for number in numbers)
        names = own or [name for name in common if self._may_hold_samples(str(name))]
        return [name for name in names if suffix_of(name.path) not in _BEHIND_A_HEADER] or names

    def has_any(self, rows: np.ndarray) -> np.ndarray:
        return self._counts[rows] > 0 if self.table else np.zeros(len(rows), bool)

    def is_shared(self, row: int, name: FileName) -> bool:
        """Whether the next sample or the one before reads this file too."""
        others = [other for other in (row - 1, row + 1) if other >= 0]
        return any(entry.name.path == name.path for other in others for entry in self.table.of(other))

    def flat(self, common_too: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The row and the entry's number for each own file of each row that was read."""
        rows, numbers = self.table.flat()
        kept = (self._usable & ~self._common)[numbers] & self.scan.fine[rows]
        if common_too:  # for the rows that have no other
            kept |= self._usable[numbers] & self.scan.fine[rows] & (self._counts[rows] == 0)
        return rows[kept], numbers[kept]

    def shard_of(self, row: int) -> list[FileName] | None:
        """The file that a stream's worker had opened last. None unless it takes many samples from each file."""
        return None

    def was_read_well(self, path: str) -> bool:
        """Whether a read that did not fail has opened this file, which a failed read has opened too."""
        entries = (entry for row in self.scan.faults for entry in self.table.of(row))
        return next((entry.identity not in self._failures for entry in entries if str(entry.name) == path), False)

    def only_in_failures(self, row: int) -> list[FileName]:
        """The file that this read shares with other failed reads, and with no good one. It may be a random partner."""
        identities = self.table.entries["identity"]
        counts = {number: self._failures[int(identities[number])] for number in self.table.numbers(row)}
        most = max(counts.values(), default=0)
        return [self.table.name(number) for number, count in counts.items() if count == most > 1]

    def _may_hold_samples(self, path: str) -> bool:
        """A text file that all samples open is a setting or a list of labels."""
        return content_of(path) != Content.TEXT

    @cached_property
    def _failures(self) -> Counter[int]:
        rows, numbers = self.table.flat()
        identities, failed = self.table.entries["identity"][numbers], self.scan.state[rows] == State.FAILED
        return Counter(identities[failed & ~np.isin(identities, identities[~failed])].tolist())

    @cached_property
    def _usable(self) -> np.ndarray:
        """For each entry. Not if it is missing or has failed, or if only a process's first read opens its kind."""
        flags = self.table.entries["flags"]
        usable, first = flags & (Flag.MISSING | Flag.FAILED) == 0, flags & Flag.FIRST_READ != 0
        later = np.flatnonzero(~first)[:LATER_FILES].tolist()
        suffixes = {suffix_of(self.table.name(number).path) for number in later}
        for number in np.flatnonzero(first).tolist():
            path = self.table.name(number).path
            usual = suffix_of(path) in suffixes or content_of(path) == Content.MEDIA
            usable[number] &= usual or (not later and self._may_hold_samples(path))
        return usable

    @cached_property
    def _common(self) -> np.ndarray:
        """For each entry, whether more than half of the rows read that file."""
        identities, (_, numbers) = self.table.entries["identity"], self.table.flat()
        values, counts = np.unique(identities[numbers], return_counts=True)
        return np.isin(identities, values[counts > max(np.count_nonzero(self.scan.state) / 2, 2)])

    @cached_property
    def _counts(self) -> np.ndarray:
        rows, numbers = self.table.flat()
        return np.bincount(rows[(self._usable & ~self._common)[numbers]], minlength=len(self.scan.state))

    @cached_property
    def usual_count(self) -> int:
        """How many files of its own a sample reads."""
        counts = self._counts[self.scan.fine]
        return int(np.sort(counts)[len(counts) // 2]) if len(counts) else 1


class _StreamFiles(OwnFiles):
    def of(self, row: int) -> list[FileName]:
        """The last ones opened, since a stream may have passed over other files first."""
        return super().of(row)[-self.usual_count :] if self.table and not self._reads_ahead else []

    def flat(self, common_too: bool = False) -> tuple[np.ndarray, np.ndarray]:
        rows, numbers = super().flat(common_too)
        return (rows[:0], numbers[:0]) if self._reads_ahead or self._reads_shards else (rows, numbers)

    def shard_of(self, row: int) -> list[FileName] | None:
        if not self._reads_shards:
            return None
        rows = np.flatnonzero(self.table.spans[: row + 1])
        if (places := self.scan.stream_places) is not None:
            rows = rows[places[rows, 0] == places[row, 0]]
        return self.of(int(rows[-1]))[-1:] if len(rows) else []

    def _may_hold_samples(self, path: str) -> bool:
        return True

    @property
    def _reads_shards(self) -> bool:
        """Whether it opens a file now and then, and takes many samples from it."""
        return bool(self.table) and not self.usual_count

    @cached_property
    def _reads_ahead(self) -> bool:
        """A stream with a shuffle buffer opens many files for its first sample, and later those of other samples."""
        rows, numbers = self.table.flat()
        firsts = rows[self.table.entries["flags"][numbers] & Flag.FIRST_READ != 0]
        return bool(len(firsts)) and self._counts[firsts].min() > max(self.usual_count, 1)


def own_files(scan: Scan) -> OwnFiles:
    return _StreamFiles(scan) if scan.setup.stream else OwnFiles(scan)
