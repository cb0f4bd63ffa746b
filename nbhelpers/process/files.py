"""The files that a forked child inherits, and how it keeps from disturbing the user through them."""

import contextlib
import logging
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from typing import IO, Any

# For each file that this forked process has reopened: its descriptor, and the position at the fork.
_reopened: list[tuple[int, int]] = []


def open_descriptors() -> dict[int, tuple[os.stat_result, int]]:
    """The status and the flags of each, leaving out the standard streams and log files. Empty outside Linux."""
    if sys.platform != "linux":
        return {}
    import fcntl

    found = {}
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2} - _log_descriptors():
        with contextlib.suppress(OSError):  # the listing's own descriptor is closed by now
            found[descriptor] = os.fstat(descriptor), fcntl.fcntl(descriptor, fcntl.F_GETFL)
    return found


def _log_descriptors() -> set[int]:
    """A log handler appends whole lines that nobody reads back as data, so children share it as workers do."""
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    handlers = [handler for logger in loggers for handler in getattr(logger, "handlers", ())]
    files = [handler.stream for handler in handlers if isinstance(handler, logging.FileHandler)]
    return {file.fileno() for file in files if file and not file.closed}


def reopen_inherited() -> None:
    """Forked processes share an open file's position and lock. Opening it anew through /proc ends that sharing."""
    _reopened.clear()
    for descriptor, (about, flags) in open_descriptors().items():
        if stat.S_ISREG(about.st_mode) and not flags & (os.O_WRONLY | os.O_PATH):  # O_PATH only names a file
            with contextlib.suppress(PermissionError):  # it was handed to the user's process by a more privileged one
                position = os.lseek(descriptor, 0, os.SEEK_CUR)
                # O_NONBLOCK does nothing on a plain file. It tells this one from a later file with the same number.
                own = os.open(f"/proc/self/fd/{descriptor}", flags & (os.O_ACCMODE | os.O_APPEND) | os.O_NONBLOCK)
                os.lseek(own, position, os.SEEK_SET)
                os.dup2(own, descriptor, inheritable=False)
                os.close(own)
                _reopened.append((descriptor, position))


def moved_since_fork() -> tuple[str, ...]:
    """The names of the inherited files in which this process has read or sought."""
    still_open = [descriptor for descriptor, (_, flags) in open_descriptors().items() if flags & os.O_NONBLOCK]
    return tuple(
        os.path.basename(os.readlink(f"/proc/self/fd/{descriptor}")).removesuffix(" (deleted)")
        for descriptor, position in _reopened
        if descriptor in still_open and os.lseek(descriptor, 0, os.SEEK_CUR) != position
    )


def open_paths() -> list[str]:
    """Once for each time that this process has a file open."""
    paths = []
    with contextlib.suppress(OSError):  # listing takes a descriptor, and there may be none left
        paths += [os.readlink(f"/proc/self/fd/{descriptor}") for descriptor in open_descriptors()]
    return paths


def open_for_writing() -> int:
    """How many plain files this process has open for writing."""
    return sum(
        bool(stat.S_ISREG(about.st_mode) and flags & os.O_ACCMODE) for about, flags in open_descriptors().values()
    )


def open_file_limit() -> int:
    """0 where open files cannot be listed."""
    if sys.platform != "linux":
        return 0
    import resource

    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def holds_file_locks() -> bool:
    """HDF5, for one, locks a file while it is open, and nobody else can then write to it."""
    for descriptor in open_descriptors():
        with open(f"/proc/self/fdinfo/{descriptor}") as about:
            if "\nlock:" in about.read():
                return True
    return False


@contextlib.contextmanager
def positions_preserved(files: Sequence[IO[Any] | Any]) -> Iterator[None]:
    """Of the files that are only read. Going back in one that is written would make the next write overwrite data."""
    positions = []
    for file in files:
        with contextlib.suppress(OSError, ValueError):  # a pipe, or a closed file, has no position
            if file.readable() and not file.writable():
                positions.append((file, file.tell()))
    try:
        yield
    finally:
        for file, position in positions:
            if not file.closed:
                file.seek(position)
