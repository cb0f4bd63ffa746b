"""Records the files that each read opens, in the process that reads."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from nbhelpers.loaders.readers import reader_patches
from nbhelpers.model.file_names import Content, FileName, content_of
from nbhelpers.model.records import Caught, Fault
from nbhelpers.process import status
from nbhelpers.process.faults import fault_of
from nbhelpers.process.patching import LibraryPatches
from nbhelpers.scan.files.catching import Catching
from nbhelpers.scan.files.errors import chain_of, file_behind, is_data
from nbhelpers.scan.files.fingerprints import fingerprint_of, identity_of
from nbhelpers.scan.files.table import ENTRY, MAX_FILES, FileChunk, Flag, packed

MAX_CAUGHT = 5000
"""For one job. Later rows keep the flag on their file, without the error's text."""
_DAMAGE = (
    "OSError", "EOFError", "error", "BadZipFile", "TarError", "UnpicklingError", "JSONDecodeError", "ParseError",
    "XMLSyntaxError", "UnicodeDecodeError", "InvalidDicomError", "ImageFileError", "HeaderDataError", "NRRDError",
)  # fmt: skip
"""What decoders raise. `error` is that of zlib, struct, wave and OpenCV."""
_NO_FLAG = Flag(0)
_OPENERS = (
    ("builtins", "open"),
    ("io", "open"),
    ("tarfile", "bltn_open"),
    ("IPython.core.interactiveshell", "io_open"),
)
_listeners: dict[int, "FileRecorder"] = {}
"""By thread. Another thread may be reading ahead for another sample, so its files do not count."""


def _note_open(file: Any, writes: bool) -> None:
    recorder = _listeners.get(threading.get_ident())
    if recorder is not None and isinstance(file, str | bytes | os.PathLike) and is_data(path := os.fsdecode(file)):
        if writes:
            recorder.events.append(_Written(path))
        else:
            recorder.opened(FileName(path))


@functools.cache
def _audit_opens() -> None:
    """Python cannot remove an audit hook, so this is only for children."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            _note_open(arguments[0], bool(arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL)))

    sys.addaudithook(audit)


def _noting(open_file: Any) -> Any:
    """For the user's own process. It misses `os.open`, and a copy of `open` that a module has made."""

    def noting(file: Any, mode: str = "r", *more: Any, **named: Any) -> Any:
        _note_open(file, "r" not in mode)
        return open_file(file, mode, *more, **named)

    return noting


class _Written(NamedTuple):
    path: str


class _Failed(NamedTuple):
    error: BaseException
    name: FileName | None
    """Known if a wrapped reader has failed. Otherwise the error was seen in the dataset's own code."""


class FileRecorder:
    def __init__(self, in_stream: bool, hashes: bool) -> None:
        self._hashes = hashes
        self.events: list[FileName | _Written | _Failed] = []
        """Since the last call of `keep` or `discard`."""
        self._catching = Catching(lambda error: self.events.append(_Failed(error, None)), in_stream)
        openers = [] if status.is_child() else [(module, name, _noting) for module, name in _OPENERS]
        self._patches, self._folder = LibraryPatches([*reader_patches(self), *openers]), os.getcwd()
        self._first, self._caught_left = Flag.FIRST_READ, MAX_CAUGHT
        self._kept: list[tuple[int, dict[FileName, Flag]]] = []
        self._caught: dict[int, Caught] = {}
        self._rows: tuple[int | None, int | None] = None, None
        """The last two that were read."""

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        if status.is_child():
            _audit_opens()
        with self._patches:
            try:
                self._resume()
                yield
            finally:
                self._pause()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """For a job's `yield`: in the user's process, other code runs until the job goes on."""
        self._pause()
        yield
        self._resume()

    def _resume(self) -> None:
        self._patches.update()
        self.events.clear()
        _listeners[threading.get_ident()] = self
        self._catching.look()

    def _pause(self) -> None:
        self._catching.stop()
        _listeners.pop(threading.get_ident(), None)

    def opened(self, name: FileName) -> None:
        if threading.get_ident() in _listeners:
            self.events.append(name)
            status.note_file(str(_within(name, self._folder)))

    def failed(self, name: FileName, error: BaseException) -> None:
        if threading.get_ident() in _listeners:
            self.events.append(_Failed(error, name))

    def discard(self) -> None:
        """Forget what has happened since the last read. It belongs to no row."""
        if self.events:
            self.events.clear()
            self._catching.forget()
            status.note_file("")
        self._patches.update()

    def attempt(self, row: int, read: Callable[..., Any], *arguments: Any) -> tuple[Any, Fault | None]:
        """The sample, or the fault."""
        try:
            sample = read(*arguments)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return None, self.fault(row, error)
        if self.events:
            self.keep(row)
        self._rows = self._rows[-1], row
        return sample, None

    def end_stream(self, row: int) -> None:
        """This read gave no sample, so an error that it caught goes to the one before."""
        self._kept = [kept for kept in self._kept if kept[0] != row]
        if (caught := self._caught.pop(row, None)) and self._rows[0] is not None:
            self._caught.setdefault(self._rows[0], caught)

    def keep(self, row: int) -> None:
        """Call it after a read that has returned a sample."""
        files, failures = self._replay()
        for name, error in failures.items():
            if name is not None:
                files[name] = files.get(name, self._first) | Flag.FAILED
            self._keep_caught(row, name, error)
        self._end_read(row, files)

    def fault(self, row: int, error: BaseException) -> Fault:
        """Call it after a read that has raised. Returns the fault, with the file that it is about."""
        chain = chain_of(error)
        native = [each.name for each in self.events if type(each) is _Failed and each.error in chain and each.name]
        opened, (files, failures) = self._opened(len(self.events)), self._replay()
        name = native[0] if native else file_behind(error, opened)
        # As when OpenCV returns None, or a dataset raises its own error after several tries.
        earlier = [each for each, cause in failures.items() if each and not isinstance(cause, FileNotFoundError)]
        if len(earlier) == 1 and not native and name not in failures:
            name = earlier[0]
        if name is not None:
            files.setdefault(name, self._first)
        fault = fault_of(error)
        self._end_read(row, files)
        return fault._replace(file=str(nearby(name))) if name else fault

    def _opened(self, end: int) -> list[FileName]:
        return [event for event in self.events[:end] if type(event) is FileName]

    def _replay(self) -> tuple[dict[FileName, Flag], dict[FileName | None, BaseException]]:
        """The files in the order of opening, and the errors in those that were not opened again afterwards."""
        files: dict[FileName, Flag] = {}
        failures: dict[FileName | None, BaseException] = {}
        written, seen = set(), []
        for place, event in enumerate(self.events):
            if type(event) is FileName:
                files[event] = self._first
                failures.pop(event, None)
            elif type(event) is _Written:
                written.add(event.path)
            elif type(event) is _Failed and event.error not in seen:
                seen.append(event.error)
                if (name := event.name or file_behind(event.error, self._opened(place))) or not failures:
                    failures.setdefault(name, event.error)
        if written or any(name.member for name in files):
            hidden = written | {name.path for name in files if name.member}
            files = {name: flag for name, flag in files.items() if name.member or name.path not in hidden}
        return files, {name: error for name, error in failures.items() if not name or name.path not in written}

    def _keep_caught(self, row: int, name: FileName | None, error: BaseException) -> None:
        """Code catches errors for good reasons too, such as a label file that need not exist."""
        missing = name is not None and not name.member and not os.path.lexists(name.path)
        kinds = {kind.__name__ for cause in chain_of(error) for kind in type(cause).__mro__}
        damaged = not missing and "FileNotFoundError" not in kinds and not kinds.isdisjoint(_DAMAGE)
        telling = damaged or self._catching.replaced or (name and content_of(str(name)) != Content.TEXT)
        if telling and self._caught_left and not (row in self._caught and self._caught[row].damaged):
            self._caught_left -= 1
            fault = fault_of(error)._replace(file=str(nearby(name)) if name else "")
            self._caught[row] = Caught(fault, missing, damaged, self._catching.replaced)

    def _end_read(self, row: int, files: dict[FileName, Flag]) -> None:
        if files:
            self._kept.append((row, files))
        self._first = _NO_FLAG
        self.discard()

    def take(self) -> tuple[FileChunk | None, dict[int, Caught]]:
        """What was kept since the last call. It opens files, so call it while paused."""
        kept, caught, self._kept, self._caught = self._kept, self._caught, [], {}
        return _chunk_of(kept, self._hashes), caught


def nearby(name: FileName) -> FileName:
    """Relative to the working folder, if it lies inside that."""
    return _within(name, os.getcwd())


def _within(name: FileName, folder: str) -> FileName:
    path = name.path.removeprefix(folder + os.sep).removeprefix("." + os.sep)
    return name if path == name.path else FileName(path, name.member)


def _chunk_of(kept: list[tuple[int, dict[FileName, Flag]]], hashes: bool) -> FileChunk | None:
    if not kept:
        return None
    folder, fingerprint = os.getcwd(), functools.cache(fingerprint_of)
    names, entries = [], []
    for _, files in kept:
        for name, flags in list(files.items())[:MAX_FILES]:
            content, more = (0, Flag.MEMBER) if name.member else fingerprint(name.path, hashes)
            names.append(name := _within(name, folder))
            entries.append((identity_of(name, folder), content, int(flags) | int(more)))
    rows, counts = np.array([(row, min(len(files), MAX_FILES)) for row, files in kept], np.int32).T
    return FileChunk(rows, counts, np.array(entries, ENTRY), packed(names))
