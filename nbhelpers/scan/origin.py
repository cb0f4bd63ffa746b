"""Follows an index through wrappers to the sample's own record. It looks at attributes and reads no sample."""

import bisect
import itertools
import os
import re
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Subset

from nbhelpers.records import Origin
from nbhelpers.scan.holdings import attributes
from nbhelpers.scan.subject import length_of
from nbhelpers.scan.table import Scan

MAX_HOPS = 32
MAX_NAMES = 2
MAX_FILES = 5
MAX_ENTRIES = 16
_FILE_NAME = re.compile(r"[^\n]*\.[A-Za-z][A-Za-z0-9]{1,5}|[^\s]*[/\\][^\n]*")
_IDENTIFIER = re.compile(r"(?i:(^|[_/ ])(id|uid|uuid|key|name|filename|file|path|folder))$|[a-z]I[Dd]$")


def hops_to(dataset: Any, key: Any) -> list[tuple[Any, Any]]:
    """(dataset, key) at each level, outermost first. Stops where the key does not fit."""
    hops = [(dataset, key)]
    while len(hops) < MAX_HOPS and not isinstance(key, list | tuple | str):
        try:
            if isinstance(dataset, Subset):
                dataset, key = dataset.dataset, dataset.indices[key]
            elif isinstance(dataset, ConcatDataset):
                key = key + len(dataset) if key < 0 else key
                part = bisect.bisect_right(dataset.cumulative_sizes, key)
                dataset, key = dataset.datasets[part], key - (dataset.cumulative_sizes[part - 1] if part else 0)
            elif (inner := _wrapped_by(dataset)) is not None:
                dataset = inner
            else:
                break
        except (IndexError, KeyError, TypeError):
            break
        key = key.item() if getattr(key, "ndim", None) == 0 else key
        hops.append((dataset, key))
    return hops


def _wrapped_by(dataset: Any) -> Any:
    """The one dataset inside a wrapper that adds a transform: as long as the wrapper, which has no index table."""
    size, held = length_of(dataset), attributes(dataset).values()
    tables = [inner for inner in held if not isinstance(inner, str) and hasattr(inner, "__getitem__")]
    tables = [inner for inner in tables if length_of(inner) == size]
    is_dataset = len(tables) == 1 and any("Dataset" in base.__name__ for base in type(tables[0]).__mro__[1:])
    return tables[0] if is_dataset and tables[0] is not dataset else None


class Origins:
    """Looks up the origin of a row when it is asked for, so that a million rows cost nothing."""

    def __init__(self, scan: Scan, dataset: Any) -> None:
        self._scan, self._dataset = scan, dataset
        self._fields = _identifying_fields(scan)

    def __call__(self, row: int) -> Origin:
        scan = self._scan
        names = tuple((field, text) for field in self._fields if (text := _name_in(scan, field, row)))
        if scan.stream_places is not None:
            worker, position = scan.stream_places[row].tolist()
            owner = f"worker {worker}'s " if scan.setup.num_workers > 1 else ""
            return Origin(((owner + scan.setup.dataset, position),), names=names)
        hops = hops_to(self._dataset, scan.index(row))
        (_, path), *others = _files_in(*hops[-1]) or [("", "")]
        paths = [path, *(other for _, other in others)]
        names = tuple(
            (field, text) for field, text in names if not any(text.strip("'.") in each for each in paths if each)
        )
        names = (*others, *names)
        return Origin(tuple((type(dataset).__name__, key) for dataset, key in hops), path, names)


def _name_in(scan: Scan, field: str, row: int) -> str:
    value = scan.columns[field].value(row)
    if value.form.family in ("text", "path"):
        return repr(scan.columns[field].text_at(row))
    return str(int(value.low)) if value.form.dtype.startswith("int") and value.low == value.high else ""


def _identifying_fields(scan: Scan) -> list[str]:
    """Texts that differ from sample to sample, and whole numbers that are named like an id."""
    rows = np.flatnonzero(scan.fine)[:200].tolist()
    named, distinct = [], []
    for field in (field for field in scan.leaves() if field is not None):
        form = scan.columns[field].commonest()
        is_text = form.family in ("text", "path") and form.type != "bytes"
        if is_text or (_IDENTIFIER.search(field) and form.dtype.startswith("int") and form.shape in ((), (1,))):
            values = {_name_in(scan, field, row) for row in rows}
            if _IDENTIFIER.search(field) and len(values) >= min(2, len(rows)):
                named.append(field)
            elif len(values) > 0.9 * len(rows):
                distinct.append(field)
    return (named or distinct[:1])[:MAX_NAMES]


def _files_in(dataset: Any, key: Any) -> list[tuple[str, str]]:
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
    return _only_file_of(dataset)


def _only_file_of(dataset: Any) -> list[tuple[str, str]]:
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
        if _IDENTIFIER.search(column.name) or "path: string" in str(column.type)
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
