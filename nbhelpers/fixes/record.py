"""A record of skipped samples that every worker can add to."""

import json
import os
import tempfile
import weakref
from pathlib import Path
from typing import Any

from nbhelpers.loaders.keys import in_order, plain


class SkipLog:
    """One line of JSON for each skip. It is a file because a path reaches workers under any start method."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        if path is None:
            descriptor, path = tempfile.mkstemp(prefix="nbhelpers-skipped-", suffix=".jsonl")
            os.close(descriptor)
            weakref.finalize(self, _remove, path, os.getpid())
        self.path = Path(path).absolute()
        self.path.touch()
        self._written: set[Any] = set()

    def add(self, index: Any, reason: str) -> None:
        index = plain(index)
        if index not in self._written:
            self._written.add(index)
            line = json.dumps({"index": index, "reason": reason[:500]}, default=repr) + "\n"
            # One unbuffered append, so that the lines of different workers do not mingle.
            with self.path.open("ab", buffering=0) as file:
                file.write(line.encode())

    def read(self) -> dict[Any, str]:
        finished_lines = self.path.read_bytes().split(b"\n")[:-1] if self.path.exists() else []
        reasons = {plain(entry["index"]): entry["reason"] for entry in map(json.loads, finished_lines)}
        return {index: reasons[index] for index in in_order(reasons)}


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # forked workers inherit the finalizer
        Path(path).unlink(missing_ok=True)
