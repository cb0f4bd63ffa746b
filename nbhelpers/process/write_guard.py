"""Stops this process just before its first write, so that read-only children cannot race or leave half a file.

Noticing a write afterwards would be too late. Python's audit events show Python's writes on every system, and on Linux
a seccomp filter also shows those of native code. The filter binds only this process, and cannot be lifted.
"""

import ctypes
import functools
import mmap
import os
import platform
import signal
import stat
import struct
import sys
from collections.abc import Callable, Collection
from typing import Any

from nbhelpers.process import files
from nbhelpers.process.jobs import Write

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_EVENTS = {
    **dict.fromkeys(["os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.link", "os.symlink"], Write.FILE),
    **dict.fromkeys(["subprocess.Popen", "os.system", "os.posix_spawn", "os.fork"], Write.PROGRAM),
}

# The numbers of system calls on x86-64 and on ARM64, which lacks the older ones.
_ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_CHANGE_A_PATH = {
    "creat": (85, None), "rename": (82, None), "renameat": (264, 38), "renameat2": (316, 276), "mkdir": (83, None),
    "mkdirat": (258, 34), "rmdir": (84, None), "link": (86, None), "linkat": (265, 37), "unlink": (87, None),
    "unlinkat": (263, 35), "symlink": (88, None), "symlinkat": (266, 36), "truncate": (76, 45), "mknodat": (259, 33),
    "chmod": (90, None), "fchmodat": (268, 53), "utimensat": (280, 88), "setxattr": (188, 5),
}  # fmt: skip
_WRITE_TO_DESCRIPTOR = {
    "write": (1, 64), "writev": (20, 66), "pwrite64": (18, 68), "pwritev": (296, 70), "pwritev2": (328, 287),
    "ftruncate": (77, 46), "fallocate": (285, 47), "sendfile": (40, 71), "sendto": (44, 206), "sendmsg": (46, 211),
}  # fmt: skip
_READ_FROM_DESCRIPTOR = {"read": (0, 63), "readv": (19, 65), "recvfrom": (45, 207), "recvmsg": (47, 212)}
_START_A_PROGRAM = {"fork": (57, None), "vfork": (58, None), "execve": (59, 221)}
_UNREADABLE_ARGUMENTS = {"clone3": (435, 435), "openat2": (437, 437), "io_uring_setup": (425, 425)}
"""Refused as unknown, upon which libraries use the older calls."""
_OPEN, _OPENAT, _CLONE, _MMAP, _CONNECT = (2, None), (257, 56), (56, 220), (9, 222), (42, 203)

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _TRAP, _ENOSYS = 0x7FFF0000, 0x00030000, 0x00050000 | 38
_PR_GET_SECCOMP, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _MODE_FILTER = 21, 22, 38, 2
_CLONE_THREAD, _SA_SIGINFO = 0x10000, 4
_MOST_DESCRIPTORS = 500
"""A filter has at most 4,096 instructions. Past this many open files, any write to a descriptor counts."""

Instruction = tuple[int, int, int, int]
"""Of classic BPF: the operation, how many to skip if true and if false, and the operand."""
_keep_alive: list[Any] = []


@functools.cache
def sees_native_code() -> bool:
    if sys.platform != "linux" or platform.machine() not in _ARCHITECTURES:
        return False
    return bool(ctypes.CDLL(None).prctl(_PR_GET_SECCOMP, 0, 0, 0, 0) >= 0)


def install(stop: Callable[[Write], None], own: Collection[int], connections_write: bool) -> None:
    """`stop` must not return. `own` are the descriptors through which the supervisor is reached."""
    if sees_native_code():
        _install_filter(_program(own, connections_write), stop)
    audit_python(stop)


def audit_python(stop: Callable[[Write], None]) -> None:
    """The part of the guard that works on every system. It misses native code."""
    sys.dont_write_bytecode = True

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if arguments[2] & _WRITING and not isinstance(arguments[0], int):
                stop(Write.FILE)
        elif event in _EVENTS:
            stop(_EVENTS[event])

    sys.addaudithook(audit)


def _install_filter(program: list[Instruction], stop: Callable[[Write], None]) -> None:
    libc, handler_type = ctypes.CDLL(None, use_errno=True), ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p)
    # Python's own handlers run later, when the caller has gone on. The second int of siginfo_t is the filter's answer.
    handler = handler_type(lambda _signal, about: stop(Write(ctypes.c_int.from_address(about + 4).value)))
    _keep_alive.append(handler)
    action = struct.pack("P128xiP", ctypes.cast(handler, ctypes.c_void_p).value, _SA_SIGINFO, 0)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    described = struct.pack("HP", len(program), ctypes.addressof(code))
    if (
        libc.sigaction(signal.SIGSYS, action, None)
        or libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        or libc.prctl(_PR_SET_SECCOMP, _MODE_FILTER, described, 0, 0)
    ):
        raise OSError(ctypes.get_errno(), "writes cannot be watched for")


def _program(own: Collection[int], connections_write: bool) -> list[Instruction]:
    column, architecture = _ARCHITECTURES[platform.machine()]
    writable, pipes = _inherited(own)
    allow: Instruction = (_RETURN, 0, 0, _ALLOW)

    def trap(write: Write) -> Instruction:
        return _RETURN, 0, 0, _TRAP | write

    def load_argument(number: int) -> Instruction:
        return _LOAD, 0, 0, 16 + 8 * number

    def if_opens_to_write(flags: int) -> list[Instruction]:
        return [load_argument(flags), (_IF_ANY_BIT, 0, 1, _WRITING), trap(Write.FILE), allow]

    def if_among(argument: int, descriptors: list[int], write: Write) -> list[Instruction]:
        if len(descriptors) > _MOST_DESCRIPTORS:
            tests = [step for each in (1, 2, *own, 2**32 - 1) for step in ((_IF_EQUAL, 0, 1, each), allow)]
            return [load_argument(argument), *tests, trap(write)]
        tests = [step for each in descriptors for step in ((_IF_EQUAL, 0, 1, each), trap(write))]
        return [load_argument(argument), *tests, allow]

    def unless_bit(argument: int, bit: int) -> list[Instruction]:
        return [load_argument(argument), (_IF_ANY_BIT, 1, 0, bit), allow]

    maps_to_write = unless_bit(2, mmap.PROT_WRITE) + unless_bit(3, mmap.MAP_SHARED)
    rules: list[tuple[Collection[tuple[int, int | None]], list[Instruction]]] = [
        (_READ_FROM_DESCRIPTOR.values(), if_among(0, pipes[:_MOST_DESCRIPTORS], Write.OPEN_PIPE)),
        (_WRITE_TO_DESCRIPTOR.values(), if_among(0, writable, Write.OPEN_HANDLE)),
        ([_MMAP], maps_to_write + if_among(4, writable, Write.OPEN_HANDLE)),
        ([_OPENAT], if_opens_to_write(2)),
        ([_OPEN], if_opens_to_write(1)),
        (_CHANGE_A_PATH.values(), [trap(Write.FILE)]),
        (_START_A_PROGRAM.values(), [trap(Write.PROGRAM)]),
        ([_CLONE], [load_argument(0), (_IF_ANY_BIT, 0, 1, _CLONE_THREAD), allow, trap(Write.PROGRAM)]),
        (_UNREADABLE_ARGUMENTS.values(), [(_RETURN, 0, 0, _ENOSYS)]),
        ([_CONNECT], [trap(Write.CONNECTION) if connections_write else allow]),
    ]
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), allow, (_LOAD, 0, 0, 0)]
    for calls, body in rules:
        numbers = [number for call in calls if (number := call[column]) is not None]
        program += [(_IF_EQUAL, len(numbers) - place, 0, number) for place, number in enumerate(numbers)]
        program += [(0x05, 0, 0, len(body)), *body]  # none of them: jump over the body
    return [*program, allow]


def _inherited(own: Collection[int]) -> tuple[list[int], list[int]]:
    """The open descriptors through which a write reaches others, and those from which a read takes data away."""
    writable, pipes = [], []
    for descriptor, (about, flags) in files.open_descriptors().items():
        is_pipe = stat.S_ISFIFO(about.st_mode) or stat.S_ISSOCK(about.st_mode)
        if descriptor not in own and flags & (os.O_WRONLY | os.O_RDWR) and (is_pipe or stat.S_ISREG(about.st_mode)):
            writable.append(descriptor)
        if descriptor not in own and is_pipe:
            pipes.append(descriptor)
    return writable, pipes
