"""Finds a sample's files in the lists, tables and maps that its dataset holds."""

import itertools
import os
import re
from typing import Any

import numpy as np

from nbhelpers.loaders.resources import attributes
from nbhelpers.loaders.spec import length_of

MAX_FILES = 5
MAX_ENTRIES = 16
_FILE_NAME = re.compile(r"[^\n]*\.[A-Za-z][A-Za-z0-9]{1,5}|[^\s]*[/\\][^\n]*")
IDENTIFIER = re.compile(r"(?i:(^|[_/ ])(id|uid|uuid|key|name|filename|file|path|folder))$|[a-z]I[Dd]$")


def files_in(dataset: Any, key: Any) -> list[tuple[str, str]]:
    """(name, path) of this key's files, from any list, dict or table of the dataset's with an entry for each sample."""
    size = length_of(dataset)
    for store in (dataset, *attributes(dataset).values()):
        entry = None
        if type(store) is dict and isinstance(key, int | str | tuple):
            entry = store.get(key)
        elif isinstance(key, int) and size is not None and 0 <= key < size:
            if type(store) in (list, tuple) or (type(store) is np.ndarray and store.dtype.kind in "OU"):
                entry = store[key] if length_of(store) == size else None
            elif type(store).__name__ in ("DataFrame", "Series") and len(store) == size:
                entry = store.iloc[[key]].to_numpy().ravel().tolist()
            elif hasattr(type(store), "with_format") and not isinstance(store, dict) and length_of(store) == size:
                entry = _undecoded_row(store, key)
        if isinstance(entry, dict):  # such as an image and its mask, either of which may be the bad one
            inside = itertools.islice(dict.items(entry), MAX_ENTRIES)
            if files := [(str(name), path) for name, inner in inside if (path := _path_of(inner, 1))]:
                return files[:MAX_FILES]
        elif path := _path_of(entry):
            return [("", path)]
    return only_file_of(dataset)


def only_file_of(dataset: Any) -> list[tuple[str, str]]:
    """The memory map or HDF5 file that holds all the samples, if there is just one."""
    held = [dataset, *attributes(dataset).values()]
    paths = {_path_of(_file_behind(store)) for store in held} - {""}
    return [("", paths.pop())] if len(paths) == 1 else []


def _file_behind(store: Any) -> Any:
    if isinstance(store, np.memmap):
        return store.filename
    if type(store).__module__.startswith("h5py.") and hasattr(type(store), "file"):
        return store.file.filename if store else None  # false once it is closed
    is_path = isinstance(store, str | os.PathLike)
    return store if is_path and str(store).endswith((".h5", ".hdf5")) else None  # opened on the first read


def _undecoded_row(table: Any, key: int) -> dict[str, Any]:
    """Of a Hugging Face dataset. In the Arrow format it opens no file and runs no transform."""
    row = table.with_format("arrow")[key]
    return {
        column.name: row[column.name][0].as_py()
        for column in row.schema
        if IDENTIFIER.search(column.name) or "path: string" in str(column.type)
    }


def _path_of(entry: Any, depth: int = 0) -> str:
    if isinstance(entry, os.PathLike) or (isinstance(entry, str) and len(entry) < 1024 and _FILE_NAME.fullmatch(entry)):
        path = str(entry)
        here = os.getcwd() + os.sep
        return path.removeprefix(here) if len(here) > 2 else path
    if depth < 2 and isinstance(entry, dict | list | tuple):
        inner = list(dict.values(entry) if isinstance(entry, dict) else entry)[:MAX_ENTRIES]
        return next(filter(None, (_path_of(item, depth + 1) for item in inner)), "")
    return ""
