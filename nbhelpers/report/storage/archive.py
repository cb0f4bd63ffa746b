"""The container of a saved report, and the limits within which it is opened."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nbhelpers.report.storage.atomic import PathLike, replacing

FORMAT = "nbhelpers-report"
VERSION = 2
MANIFEST = "manifest.json"
MAX_UNPACKED = 8 * 2**30
FREE_UNPACKED = 64 * 2**20
MAX_RATIO = 50
_AGAIN = "Get a fresh copy, or diagnose the loader and save it again."
# What zipfile, json and numpy raise on bad bytes, and our decoders on a document of the wrong shape.
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, TypeError, LookupError, RuntimeError, OverflowError,
    AttributeError,
)  # fmt: skip


class _Refusal(Exception):
    """Why a file is not opened. The message goes after the file's name."""


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _allowance(packed: int) -> int:
    return min(max(FREE_UNPACKED, MAX_RATIO * packed), MAX_UNPACKED)


class Archive:
    """JSON documents and flat arrays, by name.

    Taking a member removes it, so a forged file cannot multiply its size by naming one member many times.
    """

    def __init__(self, members: dict[str, bytes]) -> None:
        self._members = members

    def put_document(self, name: str, content: dict[str, Any]) -> None:
        self._members[name] = json.dumps(content, allow_nan=False, separators=(",", ":")).encode()

    def take_document(self, name: str) -> Any:
        return json.loads(self._members.pop(name))

    def put_array(self, name: str, values: Any, dtype: Any = None) -> None:
        np.save(data := io.BytesIO(), np.ascontiguousarray(values, dtype), allow_pickle=False)
        self._members[f"{name}.npy"] = data.getvalue()

    def take_array(self, name: str, dtype: Any, length: int | None = None, below: int | None = None) -> np.ndarray:
        """A flat array, of any plain dtype if that is None. With `below`, its values are from 0 to below that."""
        # np.load would first allocate whatever size the header claims.
        data = io.BytesIO(self._members.pop(name := f"{name}.npy"))
        require(np.lib.format.read_magic(data) == (1, 0), f"{name} is not in .npy format 1.0")
        shape, _, found = np.lib.format.read_array_header_1_0(data)
        wanted = found if dtype is None else np.dtype(dtype)
        require(found == wanted and len(shape) == 1, f"{name} is not a flat array of {wanted}")
        values = np.frombuffer(data.getvalue(), found, offset=data.tell()).copy()  # it refuses Python objects
        require(values.shape == shape and length in (None, len(values)), f"{name} has the wrong length")
        require(below is None or ((values >= 0) & (values < below)).all(), f"{name} has a value out of range")
        return values

    def write(self, path: PathLike) -> None:
        unpacked = sum(map(len, self._members.values()))
        if unpacked > MAX_UNPACKED:
            raise ValueError(f"This report is over {MAX_UNPACKED >> 30} GiB. Diagnose fewer samples, with limit=.")
        with replacing(path) as file:
            self._pack(file, zipfile.ZIP_DEFLATED)
            if unpacked > _allowance(file.tell()):  # so regular that it would be taken for a zip bomb
                file.seek(0)
                file.truncate()
                self._pack(file, zipfile.ZIP_STORED)

    def _pack(self, file: BinaryIO, compression: int) -> None:
        with zipfile.ZipFile(file, "w") as zipped:
            for name, data in self._members.items():
                zipped.writestr(zipfile.ZipInfo(name), data, compression, compresslevel=1)


def _unpack(zipped: zipfile.ZipFile, packed: int) -> Archive:
    if MANIFEST not in zipped.namelist():
        raise _Refusal(f"is a zip file, but not a report from report.save(): it has no {MANIFEST}.")
    if (unpacked := sum(member.file_size for member in zipped.infolist())) > _allowance(packed):
        raise _Refusal(
            f"would unpack to {unpacked >> 20:,} MiB, and the limit for a file of its size is "
            f"{_allowance(packed) >> 20:,} MiB. report.save() writes no such file, so it was not opened."
        )
    manifest = json.loads(_read(zipped, zipped.getinfo(MANIFEST)))
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise _Refusal("is a zip file, but not a report from report.save().")
    require(type(version := manifest["version"]) is int and version > 0, "the version is not a positive number")
    if version > VERSION:
        raise _Refusal(
            f"was saved by a newer nbhelpers, in format {version}; this one reads up to format {VERSION}. "
            "Upgrade nbhelpers to open it."
        )
    return Archive({member.filename: _read(zipped, member) for member in zipped.infolist()})


def _read(zipped: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    require(member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), f"{member.filename} is not deflated")
    with zipped.open(member) as file:
        return file.read(member.file_size + 1)  # read() would inflate all of a member that understates its size


@contextmanager
def reading(path: PathLike) -> Iterator[Archive]:
    """Whatever goes wrong inside the block is blamed on the file."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}. Give the path that was passed to report.save().")
    with open(path, "rb") as file:
        if not (start := file.read(2)):
            raise ValueError(f"{path} is empty. {_AGAIN}")
        if start != b"PK":
            raise ValueError(f"{path} is not a report from report.save(). HTML and Markdown cannot be loaded.")
        if not zipfile.is_zipfile(file):
            raise ValueError(f"{path} is damaged: its end is missing, as after an unfinished download. {_AGAIN}")
        try:
            with zipfile.ZipFile(file) as zipped:
                yield _unpack(zipped, path.stat().st_size)
        except _Refusal as refusal:
            raise ValueError(f"{path} {refusal}") from None
        except _DAMAGE as error:
            problem = f"missing: {error}" if isinstance(error, KeyError) else str(error) or type(error).__name__
            raise ValueError(f"{path} is damaged ({problem[:200]}). {_AGAIN}") from error
