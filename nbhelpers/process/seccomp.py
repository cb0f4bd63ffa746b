"""Has Linux end this process just before native code writes, through libseccomp.

Python's audit events miss `torch.save`, HDF5, OpenCV and every other native writer. Without this filter, several
children could fill one cache at once, where the user's loop has a single process.
"""

import ctypes
import functools
import mmap
import os
import stat
from collections.abc import Collection, Iterator
from typing import Any

from nbhelpers.process import files

WRITING_FLAGS = os.O_WRONLY, os.O_RDWR, os.O_CREAT, os.O_TRUNC
_CHANGE_A_PATH = (
    "creat rename renameat renameat2 mkdir mkdirat rmdir link linkat unlink unlinkat symlink symlinkat truncate "
    "mknodat chmod fchmodat utimensat setxattr"
)
_WRITE = "write writev pwrite64 pwritev pwritev2 ftruncate fallocate sendfile sendto sendmsg"
_READ = "read readv recvfrom recvmsg"
_MOST_DESCRIPTORS = 500
"""A filter has at most 4,096 instructions. Every descriptor past so many counts as inherited."""

# From seccomp.h and sched.h. TRAP and KILL both end the process with SIGSYS, but only TRAP lets it dump its stack.
_ALLOW, _TRAP, _KILL, _ENOSYS = 0x7FFF0000, 0x00030000, 0x80000000, 0x00050000 | 38
_EQUAL, _AT_LEAST, _MASKED_EQUAL = 4, 5, 7
_LEVEL_WITH_KILL, _CLONE_THREAD = 3, 0x10000

Condition = tuple[int, ...]
"""The number of an argument, a comparison, and its operands."""
Rule = tuple[int, str, list[Condition]]
"""What to do on these system calls if all the conditions hold."""


class _Comparison(ctypes.Structure):
    _fields_ = ("arg", ctypes.c_uint), ("op", ctypes.c_int), ("a", ctypes.c_uint64), ("b", ctypes.c_uint64)


@functools.cache
def _library() -> Any:
    try:
        library = ctypes.CDLL("libseccomp.so.2")
        return library if library.seccomp_api_get() >= _LEVEL_WITH_KILL else None
    except (OSError, AttributeError):  # another system, or a Linux without this library
        return None


def is_available() -> bool:
    """False also in a container whose kernel refuses filters."""
    return _library() is not None


def forbid_writes(own: Collection[int], connections_too: bool) -> None:
    """`own` are the descriptors through which the supervisor is reached. It does nothing where filters are refused."""
    if (library := _library()) is None:
        return
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(_ALLOW))
    for action, calls, conditions in _rules(own, connections_too):
        comparisons = (_Comparison * len(conditions))(*(_Comparison(*condition) for condition in conditions))
        for call in calls.split():
            number = library.seccomp_syscall_resolve_name(call.encode())
            library.seccomp_rule_add_array(context, action, number, len(conditions), comparisons)
    library.seccomp_load(context)


def _rules(own: Collection[int], connections_too: bool) -> Iterator[Rule]:
    yield _TRAP, f"{_CHANGE_A_PATH} fork vfork execve {'connect' * connections_too}", []
    yield _TRAP, "clone", [(0, _MASKED_EQUAL, _CLONE_THREAD, 0)]
    yield _ENOSYS, "clone3 openat2 io_uring_setup", []  # a filter cannot read their arguments; libc then falls back
    for flag in WRITING_FLAGS:
        yield _TRAP, "open", [(1, _MASKED_EQUAL, flag, flag)]
        yield _TRAP, "openat", [(2, _MASKED_EQUAL, flag, flag)]
    shared_to_write = [(place, _MASKED_EQUAL, bit, bit) for place, bit in ((2, mmap.PROT_WRITE), (3, mmap.MAP_SHARED))]
    inherited = []
    for descriptor, (about, flags) in sorted(files.open_descriptors().items()):
        is_pipe = stat.S_ISFIFO(about.st_mode) or stat.S_ISSOCK(about.st_mode)
        if descriptor not in own and (is_pipe or (stat.S_ISREG(about.st_mode) and flags & os.O_ACCMODE)):
            inherited.append((descriptor, is_pipe))
    for descriptor, is_pipe in inherited[:_MOST_DESCRIPTORS]:
        if is_pipe:
            yield _KILL, f"{_READ} {_WRITE}", [(0, _EQUAL, descriptor)]
        else:
            yield _TRAP, _WRITE, [(0, _EQUAL, descriptor)]
            yield _TRAP, "mmap", [(4, _EQUAL, descriptor), *shared_to_write]
    if len(inherited) > _MOST_DESCRIPTORS:
        yield _TRAP, _WRITE, [(0, _AT_LEAST, inherited[_MOST_DESCRIPTORS][0])]
