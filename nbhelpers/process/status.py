"""The file that a child shares with its supervisor: the slot, followed by the child's stack if it fails."""

import contextlib
import mmap
import os
import tempfile

from nbhelpers.process.jobs import SLOT_SIZE

PREFIX = "nbhelpers-status-"
_SLOT_BYTES = 8 * SLOT_SIZE


class Status:
    def __init__(self, path: str) -> None:
        self.path = path
        self.file = open(path, "r+b", buffering=0)  # noqa: SIM115
        self._map = mmap.mmap(self.file.fileno(), _SLOT_BYTES)
        self.slot = memoryview(self._map).cast("q")
        self.file.seek(_SLOT_BYTES)

    @classmethod
    def create(cls) -> "Status":
        descriptor, path = tempfile.mkstemp(prefix=PREFIX)
        os.write(descriptor, bytes(_SLOT_BYTES))
        os.close(descriptor)
        return cls(path)

    def stack(self) -> str:
        self.file.seek(_SLOT_BYTES)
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
