"""Keeps what files held before a child changed them, so that the supervisor can put them back.

It is kept in a folder, since several children add to it and any of them may be killed. It sees Python's writes only.
"""

import contextlib
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from nbhelpers.process.write_guard import opens_to_write

MAX_BYTES = 2**28
"""Of one file."""
_CHANGED_ARGUMENTS = {"os.remove": [0], "os.rmdir": [0], "os.mkdir": [0], "os.rename": [0, 1], "os.truncate": [0]}


class Journal(NamedTuple):
    folder: str

    @classmethod
    @contextlib.contextmanager
    def opened(cls) -> Iterator["Journal"]:
        with tempfile.TemporaryDirectory(prefix="nbhelpers-journal-") as folder:
            yield cls(folder)

    def record(self, refuse: Callable[[], None]) -> None:
        """For the rest of this child's life. `refuse` is called in place of a change that could not be undone."""

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            places = [0] if event == "open" and opens_to_write(arguments) else _CHANGED_ARGUMENTS.get(event, ())
            in_open_folder = event != "open" and event != "os.truncate" and places and arguments[-1] != -1
            for path in (arguments[place] for place in places if not in_open_folder):
                if not isinstance(path, int) and not (path := os.path.realpath(os.fsdecode(path))).startswith(inside):
                    self._keep(Path(path), refuse)

        inside, sys.dont_write_bytecode = os.path.realpath(self.folder), True
        sys.addaudithook(audit)

    def _keep(self, path: Path, refuse: Callable[[], None]) -> None:
        entry = Path(self.folder, xxhash.xxh3_128_hexdigest(os.fsencode(path)))
        if entry.exists() or (path.exists() and not path.is_file()):
            return
        if path.exists() and path.stat().st_size > MAX_BYTES:
            refuse()
        with contextlib.suppress(FileExistsError):  # another child was first
            entry.mkdir()
            if path.exists():
                shutil.copy2(path, entry / "contents")
            (entry / f"{time.monotonic_ns():020}.path").write_bytes(os.fsencode(path))

    def undo(self) -> bool:
        """Call it once the children have ended. Returns whether they had changed anything."""
        # Latest first, so that a new folder is empty by its turn.
        entries = sorted(Path(self.folder).glob("*/*.path"), key=lambda entry: entry.name, reverse=True)
        for entry in entries:
            path, contents = Path(os.fsdecode(entry.read_bytes())), entry.with_name("contents")
            if contents.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(contents, path)
            elif path.is_file():
                path.unlink()
            elif path.is_dir() and not any(path.iterdir()):
                path.rmdir()
        return bool(entries)
