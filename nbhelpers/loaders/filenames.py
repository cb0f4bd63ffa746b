"""Finds a sample's files in the lists, tables and maps that its dataset holds."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from nbhelpers.loaders.adapters import table_adapter
from nbhelpers.loaders.adapters.base import is_instance
from nbhelpers.loaders.resources import attributes
from nbhelpers.loaders.spec import length_of

MAX_FILES = 5
MAX_ENTRIES = 16
_FILE_NAME = re.compile(r"[^\n]*\.[A-Za-z][A-Za-z0-9]{1,5}|[^\s]*[/\\][^\n]*")

Files = tuple[tuple[str, str], ...]
"""(name, path) of each of a sample's files."""


def files_in(dataset: Any, keys: Sequence[Any]) -> list[Files]:
    """For each key, from the first of the dataset's lists, dicts and tables whose entry for it names a file."""
    size, stores = length_of(dataset), (dataset, *attributes(dataset).values())
    found: list[Files] = []
    for store in stores:
        if (entries := _entries_of(store, keys, size)) is not None:
            found = [files or _files_of(entry) for files, entry in itertools.zip_longest(found, entries, fillvalue=())]
    # A memory map or an HDF5 file holds all the samples, and is named if there is just one.
    paths = {_path_of(_file_behind(store)) for store in stores} - {""}
    shared = (("", paths.pop()),) if len(paths) == 1 else ()
    return [files or shared for files in found] or [shared] * len(keys)


def _entries_of(store: Any, keys: Sequence[Any], size: int | None) -> Iterable[Any] | None:
    """None unless the store has an entry for each sample, of a kind that may name a file."""
    if type(store) is dict:
        return (store.get(key) if isinstance(key, int | str | tuple) else None for key in keys) if store else None
    is_list = type(store) in (list, tuple) or (type(store) is np.ndarray and store.dtype.kind in "OU")
    is_pandas = is_instance(store, "pandas", "NDFrame") and store.iloc[:1].to_numpy().dtype == object
    adapter = table_adapter(store)
    if not size or not (is_list or is_pandas or adapter) or length_of(store) != size:
        return None
    fits = [isinstance(key, int) and 0 <= key < size for key in keys]
    rows = list(itertools.compress(keys, fits))
    entries: Iterator[Any]
    if adapter:
        entries = (adapter.row_of(store, row) for row in rows)
    elif is_pandas:
        entries = iter(store.iloc[rows].to_numpy().tolist())
    else:
        entries = map(store.__getitem__, rows)
    return (next(entries) if fitting else None for fitting in fits)


def _files_of(entry: Any) -> Files:
    if isinstance(entry, dict):  # such as an image and its mask, either of which may be the bad one
        inside = itertools.islice(dict.items(entry), MAX_ENTRIES)
        return tuple((str(name), path) for name, inner in inside if (path := _path_of(inner, 1)))[:MAX_FILES]
    return (("", path),) if (path := _path_of(entry)) else ()


def _file_behind(store: Any) -> Any:
    if isinstance(store, np.memmap):
        return store.filename
    if type(store).__module__.startswith("h5py.") and hasattr(type(store), "file"):
        return store.file.filename if store else None  # false once it is closed
    is_path = isinstance(store, str | os.PathLike)
    return store if is_path and str(store).endswith((".h5", ".hdf5")) else None  # opened on the first read


def _path_of(entry: Any, depth: int = 0) -> str:
    if isinstance(entry, os.PathLike) or (isinstance(entry, str) and len(entry) < 1024 and _FILE_NAME.fullmatch(entry)):
        path = str(entry)
        here = os.getcwd() + os.sep
        return path.removeprefix(here) if len(here) > 2 else path
    if depth < 2 and isinstance(entry, dict | list | tuple):
        inner = list(dict.values(entry) if isinstance(entry, dict) else entry)[:MAX_ENTRIES]
        return next(filter(None, (_path_of(item, depth + 1) for item in inner)), "")
    return ""
