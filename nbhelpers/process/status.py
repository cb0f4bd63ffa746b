"""The file that a child shares with its supervisor: the slot, the file it is reading, and its stack if it fails."""

import contextlib
import mmap
import os
import tempfile

from nbhelpers.process.jobs import SLOT_SIZE

PREFIX = "nbhelpers-status-"
_SLOT_BYTES = 8 * SLOT_SIZE
_MAPPED_BYTES = _SLOT_BYTES + 4096
_own: list[mmap.mmap] = []
"""The map of this process, if it is a supervised child."""


def is_child() -> bool:
    return bool(_own)


def note_file(path: str) -> None:
    """Lets the supervisor name the file if the process now crashes or hangs."""
    for shared in _own:
        text = os.fsencode(path)[: _MAPPED_BYTES - _SLOT_BYTES - 1] + b"\0"
        shared[_SLOT_BYTES : _SLOT_BYTES + len(text)] = text


class Status:
    def __init__(self, path: str) -> None:
        self.path = path
        self.file = open(path, "r+b", buffering=0)  # noqa: SIM115
        self._map = mmap.mmap(self.file.fileno(), _MAPPED_BYTES)
        self.slot = memoryview(self._map)[:_SLOT_BYTES].cast("q")
        self.file.seek(_MAPPED_BYTES)

    @classmethod
    def create(cls) -> "Status":
        descriptor, path = tempfile.mkstemp(prefix=PREFIX)
        os.write(descriptor, bytes(_MAPPED_BYTES))
        os.close(descriptor)
        return cls(path)

    def adopt(self) -> None:
        """Call this in the child."""
        _own[:] = [self._map]

    def noted_file(self) -> str:
        return os.fsdecode(self._map[_SLOT_BYTES:].partition(b"\0")[0])

    def stack(self) -> str:
        self.file.seek(_MAPPED_BYTES)
        return self.file.read().decode(errors="replace")

    def unlink(self) -> None:
        """The child does this as soon as it has the file open, so that not even `kill -9` leaves it behind."""
        with contextlib.suppress(FileNotFoundError, PermissionError):  # Windows keeps a file that is open
            os.unlink(self.path)

    def close(self) -> None:
        self.slot.release()
        self._map.close()
        self.file.close()
        self.unlink()
