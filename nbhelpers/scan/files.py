"""Keeps a child's reading from moving the positions of files that the user has open."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from typing import IO, Any

# For each file that this forked process has reopened: a descriptor of its own, and the position at the fork.
_reopened: list[tuple[int, int]] = []


def reopen_inherited() -> None:
    """Forked processes share one position per open file. Opening each anew through /proc gives this one its own."""
    if sys.platform != "linux":
        return
    import fcntl

    _reopened.clear()
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
            if descriptor <= 2 or flags & os.O_WRONLY or not stat.S_ISREG(os.fstat(descriptor).st_mode):
                continue
            position = os.lseek(descriptor, 0, os.SEEK_CUR)
            own = os.open(f"/proc/self/fd/{descriptor}", flags & (os.O_ACCMODE | os.O_APPEND))
            os.lseek(own, position, os.SEEK_SET)
            os.dup2(own, descriptor, inheritable=False)
            _reopened.append((own, position))


def moved_since_fork() -> tuple[str, ...]:
    return tuple(
        os.path.basename(os.readlink(f"/proc/self/fd/{own}")).removesuffix(" (deleted)")
        for own, position in _reopened
        if os.lseek(own, 0, os.SEEK_CUR) != position
    )


@contextlib.contextmanager
def positions_preserved(files: Sequence[IO[Any] | Any]) -> Iterator[None]:
    positions = []
    for file in files:
        with contextlib.suppress(OSError, ValueError):  # a pipe, or closed
            if file.readable():
                positions.append((file, file.tell()))
    try:
        yield
    finally:
        for file, position in positions:
            with contextlib.suppress(OSError, ValueError):
                file.seek(position)
