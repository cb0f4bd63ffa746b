"""Stops this process just before its first write, so that read-only children cannot race or leave half a file.

Noticing a write afterwards would be too late. The guard cannot be lifted, so it is only for children.
"""

import os
import sys
from collections.abc import Callable
from typing import Any

from nbhelpers.process import seccomp
from nbhelpers.process.jobs import Write
from nbhelpers.process.patching import LibraryPatches

_EVENTS = {
    **dict.fromkeys(["os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.link", "os.symlink"], Write.FILE),
    **dict.fromkeys(["os.utime", "os.chmod", "os.truncate"], Write.FILE),
    **dict.fromkeys(["subprocess.Popen", "os.system", "os.posix_spawn", "os.fork"], Write.PROGRAM),
}
_WRITING = sum(seccomp.WRITING_FLAGS)


def opens_to_write(arguments: tuple[Any, ...]) -> bool:
    """Of an `open` audit event."""
    return bool(arguments[2] & _WRITING) and not isinstance(arguments[0], int)


def stop_python_writes(stop: Callable[[Write], None]) -> None:
    """The part of the guard that works on every system. `stop` must not return."""
    sys.dont_write_bytecode = True

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and opens_to_write(arguments):
            stop(Write.FILE)
        elif event in _EVENTS:
            stop(_EVENTS[event])
        elif event == "sqlite3.connect" and arguments[0] != ":memory:" and "mode=ro" not in os.fsdecode(arguments[0]):
            stop(Write.NATIVE)

    def guarded(open_hdf5: Any) -> Any:
        def init(file: Any, name: Any, mode: str = "r", *more: Any, **named: Any) -> None:
            if mode != "r" and isinstance(name, str | bytes | os.PathLike):
                stop(Write.NATIVE)
            open_hdf5(file, name, mode, *more, **named)

        return init

    sys.addaudithook(audit)
    # An HDF5 file that a child leaves open is damaged, so this native writer is watched even without seccomp.
    _hdf5.append(LibraryPatches([("h5py", "File.__init__", guarded)]).__enter__())


_hdf5: list[LibraryPatches] = []
"""Keeps the patch in place until the process ends."""
