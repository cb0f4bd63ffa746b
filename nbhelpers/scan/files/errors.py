"""Which file an exception is about, from the exception itself and the frames that it passed through."""

import io
import os
import re
import traceback
from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import FrameType
from typing import Any

from nbhelpers.loaders.readers import path_in
from nbhelpers.loaders.resources import attributes
from nbhelpers.model.file_names import Content, FileName, content_of
from nbhelpers.process.faults import MAX_CAUSES, is_users_code

MAX_PATH = 4096
_NOT_DATA_FILE = re.compile(
    r"\.(py[ciod]?|so(\.\d+)*|dll|dylib|ttf|otf|ttc|afm|ini|cfg|conf|toml|lock|log|pem|crt|nb[ci])$"
)
_NOT_DATA_FOLDER = re.compile(
    r"[/\\](site|dist)-packages[/\\]|[/\\]__pycache__[/\\]|[/\\]\.(config|fonts)[/\\]"
    r"|^/(proc|sys|etc|usr/share|dev(?!/shm))/|^" + re.escape(os.path.dirname(os.__file__) + os.sep)
)
_HANDLES = ("filename", "name", "file_like", "fp", "_fp", "fileobj", "_file", "raw", "_fileobj")
"""The attributes in which the objects of PIL, nibabel, gzip and others keep their file."""


def is_data(path: str) -> bool:
    """False for code, fonts, settings and the system's own files."""
    end = max(path.rfind("/"), path.rfind(os.sep)) + 1
    return not path.startswith("<") and _may_hold_data(path[:end]) and not _NOT_DATA_FILE.search(path, end)


@lru_cache(1024)
def _may_hold_data(folder: str) -> bool:
    return not _NOT_DATA_FOLDER.search(folder)


def file_behind(error: BaseException, opened: Sequence[FileName] | None) -> FileName | None:
    """None unless the evidence points to one file. `opened` are the read's files in order, or None if unobserved."""
    for cause in chain_of(error)[::-1]:
        frames = [frame for frame, _ in traceback.walk_tb(cause.__traceback__)][::-1]
        named = _named_by(cause, frames, opened or ())
        if len(named) > 1:
            return None
        if found := next(iter(named), None) or _being_read(frames, opened):
            return found
    return None


def chain_of(error: BaseException) -> list[BaseException]:
    """The error, and those that it was raised from. A missing file that was handled is no cause."""
    chain = [error]
    while len(chain) < MAX_CAUSES and (cause := chain[-1].__cause__ or chain[-1].__context__):
        if not chain[-1].__cause__ and isinstance(cause, FileNotFoundError | LookupError):
            break
        chain.append(cause)
    return chain


def _named_by(error: BaseException, frames: list[FrameType], opened: Sequence[FileName]) -> set[FileName]:
    """The files that the error spells out. A file that was not opened has to be a variable's value as well."""
    if isinstance(error, OSError) and (path := path_in(error.filename)) and is_data(path):
        return {FileName(path)}
    message = " ".join(str(part) for part in error.args if isinstance(part, str | os.PathLike))
    held = (path_in(value) for frame in frames for value in _variables(frame))
    paths = {path for path in held if len(path) < MAX_PATH and content_of(path) != Content.UNKNOWN}
    known = {os.path.abspath(name.path) for name in opened} | {name.member for name in opened}
    names = [*opened, *(FileName(path) for path in paths if path not in known and os.path.abspath(path) not in known)]
    named = {name: text for name in names if _spelled_out(text := name.member or name.path, message)}
    # "7.png" is also spelled out in "masks/7.png".
    whole = {name for name, text in named.items() if not any(text in other != text for other in named.values())}
    return {
        name for name in whole if not any(other.path == name.path and other.member > name.member for other in whole)
    }


def _spelled_out(path: str, message: str) -> bool:
    path = path.removeprefix("./")
    return path in message and bool(re.search(rf"(?<![\w-]){re.escape(path)}(?![\w/-])", message))


def _variables(frame: FrameType) -> list[Any]:
    return list(frame.f_locals.values()) if frame.f_locals is not frame.f_globals else []


def _being_read(frames: list[FrameType], opened: Sequence[FileName] | None) -> FileName | None:
    """The file of the innermost function that was given just one.

    Other variables prove nothing: after a loop over slices, one of them still holds the last slice's path.
    """
    by_text = {name.member or name.path: name for name in opened or ()}
    for frame in frames:
        code, variables = frame.f_code, frame.f_locals
        given = [variables.get(name) for name in code.co_varnames[: code.co_argcount]]
        paths = {path for value in given if (path := path_in(value)) in by_text or (opened is None and _is_file(path))}
        # The user's function may have gone on to other files, whose names it has made from this one.
        if is_users_code(code.co_filename):
            paths &= {opened[-1].member or opened[-1].path} if opened else set()
        else:
            handles: list[Any] = [value for value in given if isinstance(value, io.IOBase)]
            handles += given[:1] if code.co_varnames[:1] == ("self",) and code.co_name not in _NOT_A_READER else []
            behind = (path for handle in handles for path in _paths_of(handle))
            paths |= {path for path in behind if path in by_text or (opened is None and _is_file(path))}
        if paths:
            [path, *others] = paths
            return None if others else by_text.get(path, FileName(path))
    return None


_NOT_A_READER = ("__getitem__", "__getitems__", "__iter__", "__next__", "__call__")


def _is_file(path: str) -> bool:
    return 0 < len(path) < MAX_PATH and "\0" not in path and is_data(path) and os.path.isfile(path)


def _paths_of(handle: Any, depth: int = 0) -> Iterator[str]:
    """Runs none of the object's own code, unless it is one of Python's files."""
    if path := path_in(handle):
        yield path
    elif type(handle).__module__ == "_io":
        yield path_in(getattr(handle, "name", None))
    elif depth < 3:
        held = attributes(handle)
        yield from next((paths for name in _HANDLES if any(paths := [*_paths_of(held.get(name), depth + 1)])), ())
