"""The files that a dataset lists for a sample. This is for data that was loaded earlier, so that no read opens it."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from nbhelpers.loaders.adapters import table_adapter
from nbhelpers.loaders.resources import attributes, is_instance
from nbhelpers.loaders.spec import length_of
from nbhelpers.model.file_names import Content, content_of

MAX_FILES = 5
MAX_ENTRIES = 16
_SEPARATOR = re.compile(r"[\s,;|]+")

Files = tuple[tuple[str, str], ...]
"""(name, path) of each of a sample's files."""


def files_in(dataset: Any, keys: Sequence[Any]) -> list[Files]:
    """For each key, from the dataset's lists, dicts and tables that have an entry for each sample."""
    size, stores = length_of(dataset), (dataset, *attributes(dataset).values())
    found: list[Files] = []
    for store in stores:
        if (entries := _entries_of(store, keys, size)) is not None:
            found = [files + _files_of(entry) for files, entry in itertools.zip_longest(found, entries, fillvalue=())]
    # A memory map holds all the samples, and is named if there is just one.
    paths = {_path_of(store.filename) for store in stores if isinstance(store, np.memmap)} - {""}
    shared = (("", paths.pop()),) if len(paths) == 1 else ()
    return [tuple(dict.fromkeys(files))[:MAX_FILES] or shared for files in found] or [shared] * len(keys)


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
        return tuple((str(name), path) for name, inner in inside if (path := _path_of(inner, 1)))
    if isinstance(entry, str) and (columns := _columns_of(entry)):
        return tuple(("", path) for path in map(_path_of, columns))
    inner = entry[:MAX_ENTRIES] if isinstance(entry, list | tuple) else [entry]
    return tuple(("", path) for item in inner if (path := _path_of(item, 1)))


def _columns_of(line: str) -> list[str]:
    """The files in a line of a list file, such as "scan.npy mask.npy" or "cat.jpg,3". Empty for a name with a space."""
    columns = _SEPARATOR.split(line.strip()) if len(line) < 1024 else []
    named = [column for column in columns if content_of(column) != Content.UNKNOWN]
    is_line = len(columns) > 1 and named[:1] == columns[:1] and not os.path.exists(line)
    return named if is_line else []


def _path_of(entry: Any, depth: int = 0) -> str:
    """A text counts only if it ends like a data file. A label such as "T-shirt/top" does not."""
    is_line = isinstance(entry, str) and len(entry) < 1024 and "\n" not in entry
    if isinstance(entry, os.PathLike) or (is_line and content_of(entry) != Content.UNKNOWN):
        path = str(entry)
        here = os.getcwd() + os.sep
        return path.removeprefix(here) if len(here) > 2 else path
    if depth < 2 and isinstance(entry, dict | list | tuple):
        inner = list(dict.values(entry) if isinstance(entry, dict) else entry)[:MAX_ENTRIES]
        return next(filter(None, (_path_of(item, depth + 1) for item in inner)), "")
    return ""
