"""Makes the shared memory maps that a forked child inherits copy-on-write.

A dataset that normalises a writable `np.memmap` in place would otherwise change the user's file with every read of
ours. No system call is made for such a write, so the write guard cannot see it. Arrays and tensors point into the
maps, which therefore have to stay at their addresses: hence `MAP_FIXED`.
"""

import ctypes
import mmap
import os
import sys

from nbhelpers.process import files, status

_MAP_FIXED, _MAP_NORESERVE = 0x10, 0x4000


def unshare_maps(locks_too: bool) -> bool:
    """Make every writable shared memory map copy-on-write. Return whether there was one that can hold data."""
    if sys.platform != "linux":
        return False
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        shared = [line.rstrip("\n").split(maxsplit=5) for line in maps if " rw-s " in line]
    by_inode = {about.st_ino: f"/proc/self/fd/{number}" for number, (about, _) in files.open_descriptors().items()}
    holds_data = False
    for span, _, offset, _, inode, path in (entry for entry in shared if len(entry) == 6):
        is_device = path.startswith("/dev/") and not path.startswith(("/dev/shm/", "/dev/zero"))
        is_lock = path.startswith("/dev/shm/sem.")
        if is_device or not path.startswith("/") or status.PREFIX in path or (is_lock and not locks_too):
            continue
        start, end = (int(address, 16) for address in span.split("-"))
        sources = [each for each in (path, by_inode.get(int(inode), "")) if os.path.isfile(each)]
        source = next((each for each in sources if os.stat(each).st_ino == int(inode)), None)
        _map_privately(start, end - start, source, int(offset, 16))
        holds_data |= not is_lock
    return holds_data


def _map_privately(start: int, size: int, path: str | None, offset: int) -> None:
    """Memory with no file to map again is copied."""
    remap = ctypes.CDLL(None).mmap
    remap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long
    protection, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _MAP_FIXED | _MAP_NORESERVE
    if path is None:
        contents = bytes((ctypes.c_char * size).from_address(start))
        remap(start, size, protection, flags | mmap.MAP_ANONYMOUS, -1, 0)
        ctypes.memmove(start, contents, size)
    else:
        with open(path, "rb") as file:
            remap(start, size, protection, flags, file.fileno(), offset)
