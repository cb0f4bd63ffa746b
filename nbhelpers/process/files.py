"""Keeps a child's reading from moving the positions of files that the user has open."""

import contextlib
import ctypes
import mmap
import os
import sys
from collections.abc import Iterator, Sequence
from typing import IO, Any

_MAP_FIXED, _MAP_NORESERVE = 0x10, 0x4000
# For each file that this forked process has reopened: a descriptor of its own, and the position at the fork.
_reopened: list[tuple[int, int]] = []


def reopen_inherited() -> None:
    """Forked processes share one position per open file. Opening each anew through /proc gives this one its own."""
    if sys.platform != "linux":
        return
    import fcntl

    _reopened.clear()
    # Chosen before any is opened: the listing holds its own descriptor, whose number the first new one would take.
    for descriptor in [int(name) for name in os.listdir("/proc/self/fd") if os.path.isfile(f"/proc/self/fd/{name}")]:
        with contextlib.suppress(OSError):
            flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
            if descriptor <= 2 or flags & os.O_WRONLY:
                continue
            position = os.lseek(descriptor, 0, os.SEEK_CUR)
            own = os.open(f"/proc/self/fd/{descriptor}", flags & (os.O_ACCMODE | os.O_APPEND))
            os.lseek(own, position, os.SEEK_SET)
            os.dup2(own, descriptor, inheritable=False)
            _reopened.append((own, position))


def unshare_maps() -> None:
    """A write through an inherited memory map would change the user's file. Map each again, copy-on-write."""
    if sys.platform != "linux":
        return
    remap = ctypes.CDLL(None).mmap
    remap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        shared = [line.rstrip("\n").split(maxsplit=5) for line in maps if " rw-s " in line]
    for span, _, offset, _, inode, path in (entry for entry in shared if len(entry) == 6):
        # Locks and shared values, our own slot among them, are files under /dev or deleted ones.
        if path.startswith("/dev/") or not os.path.isfile(path) or os.stat(path).st_ino != int(inode):
            continue
        start, end = (int(address, 16) for address in span.split("-"))
        with contextlib.suppress(OSError), open(path, "rb") as file:
            flags = mmap.MAP_PRIVATE | _MAP_FIXED | _MAP_NORESERVE
            remap(start, end - start, mmap.PROT_READ | mmap.PROT_WRITE, flags, file.fileno(), int(offset, 16))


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
