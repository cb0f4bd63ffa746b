"""Tells a deadlock from a slow read without waiting for the timeout. Only Linux shows what a thread waits for."""

import platform
from pathlib import Path

_FUTEX = {"x86_64": "202", "aarch64": "98"}.get(platform.machine())
_PRIVATE = 0x80


def waiting_state(pid: int) -> tuple[str, ...]:
    """Empty unless every thread waits, with no time limit, for another thread of the same process.

    The state counts context switches, so if it is the same a moment later, no thread has run in between.
    """
    state = []
    try:
        for thread in Path(f"/proc/{pid}/task").iterdir():
            call, *arguments = (thread / "syscall").read_text().split()
            if call != _FUTEX or not int(arguments[1], 16) & _PRIVATE or int(arguments[3], 16):
                return ()
            state.append((thread / "status").read_text())
    except OSError:  # it has ended, or the system does not tell: the timeout decides
        return ()
    return tuple(state)
