"""Follows an index through wrappers to the sample's own record. It looks at attributes and reads no sample."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset

from nbhelpers.loaders.adapters import spec_of
from nbhelpers.loaders.filenames import Files, files_in
from nbhelpers.loaders.keys import IDENTIFIER, keys_of, plain
from nbhelpers.loaders.resources import attributes
from nbhelpers.loaders.spec import length_of
from nbhelpers.measure.hashes import digest
from nbhelpers.measure.measurer import Measurer
from nbhelpers.model.records import Origin
from nbhelpers.scan.chunk import Chunk
from nbhelpers.scan.files.own import OwnFiles, own_files
from nbhelpers.scan.plan import Plan
from nbhelpers.scan.table import Scan

MAX_HOPS = 32
MAX_NAMES = 2
LEAST_IN_A_FOLDER = 3


class Route(NamedTuple):
    """Rows that pass through the same datasets, outermost first, with their keys in each."""

    rows: np.ndarray
    datasets: tuple[Any, ...]
    keys: tuple[np.ndarray, ...]

    def only(self, chosen: np.ndarray) -> "Route":
        return Route(self.rows[chosen], self.datasets, tuple(keys[chosen] for keys in self.keys))

    def into(self, dataset: Any, keys: np.ndarray) -> "Route":
        return Route(self.rows, (*self.datasets, dataset), (*self.keys, keys))


def hops_to(dataset: Any, key: Any) -> list[tuple[Any, Any]]:
    """(dataset, key) at each level, outermost first."""
    [route] = _followed(Route(np.zeros(1, np.intp), (dataset,), (_as_array([key]),)))
    return [
        (dataset, key),
        *((inner, keys.item()) for inner, keys in zip(route.datasets[1:], route.keys[1:], strict=True)),
    ]


def innermost(dataset: Any, keys: np.ndarray) -> np.ndarray:
    """For each key, a hash of its index in the innermost dataset, and of that dataset's class and length."""
    found = np.zeros(len(keys), np.uint64)
    for route in _followed(Route(np.arange(len(keys)), (dataset,), (keys,))):
        inner, indices = route.datasets[-1], route.keys[-1]
        numbers = [digest(repr(key)) for key in indices] if indices.dtype == object else indices
        # Two parts of a ConcatDataset may be alike in both, so what lies before a part counts too.
        offsets = [
            outer - own
            for held, outer, own in zip(route.datasets, route.keys, route.keys[1:], strict=False)
            if isinstance(held, ConcatDataset)
        ]
        start = np.uint64(digest(f"{type(inner).__name__} {length_of(inner)} {[int(each[0]) for each in offsets]}"))
        found[route.rows] = np.array(numbers, np.uint64) + start
    return found


def _followed(route: Route) -> Iterator[Route]:
    """As far inwards as each key fits. It takes many keys at once, since a saved report has the origin of every row."""
    dataset, keys = route.datasets[-1], route.keys[-1]
    left = np.ones(len(keys), bool)
    whole = np.flatnonzero([_is_index(key) for key in keys] if keys.dtype == object else left)
    if len(route.datasets) < MAX_HOPS and len(whole):
        for chosen, inner, inner_keys in _one_level_in(dataset, keys[whole].astype(np.int64)):
            left[whole[chosen]] = False
            yield from _followed(route.only(whole[chosen]).into(inner, inner_keys))
    if left.any():
        yield route.only(left)


def _one_level_in(dataset: Any, keys: np.ndarray) -> Iterator[tuple[np.ndarray, Any, np.ndarray]]:
    """For each dataset directly inside: the places in `keys` that lead to it, the dataset, and their keys in it."""
    if not isinstance(dataset, Subset | ConcatDataset):
        if (inner := _wrapped_by(dataset)) is not None:
            yield np.arange(len(keys)), inner, keys
        return
    size = len(dataset.indices) if isinstance(dataset, Subset) else dataset.cumulative_sizes[-1]
    places = np.flatnonzero((-size <= keys) & (keys < size))
    keys = keys[places] % max(size, 1)
    if isinstance(dataset, ConcatDataset):
        starts = np.array([0, *dataset.cumulative_sizes])
        parts = np.searchsorted(starts, keys, side="right") - 1
        order = np.argsort(parts, kind="stable")
        for chosen in filter(len, np.split(order, np.flatnonzero(np.diff(parts[order])) + 1)):
            part = parts[chosen[0]]
            yield places[chosen], dataset.datasets[part], keys[chosen] - starts[part]
    elif isinstance(indices := dataset.indices, np.ndarray | torch.Tensor):
        yield places, dataset.dataset, _as_array(indices[keys].tolist())
    else:
        if hasattr(indices, "keys"):  # a pandas Series is indexed by its labels
            labelled = np.array([key in indices for key in keys.tolist()], bool)
            places, keys = places[labelled], keys[labelled]
        yield places, dataset.dataset, _as_array([indices[key] for key in keys.tolist()])


def _as_array(keys: list[Any]) -> np.ndarray:
    keys = [plain(key) for key in keys]
    return np.fromiter(keys, np.int64 if all(map(_is_index, keys)) else object, len(keys))


def _is_index(key: Any) -> bool:
    return type(key) is int and abs(key) < 2**63


def _wrapped_by(dataset: Any) -> Any:
    """The dataset inside a wrapper that passes indices on: its only indexable attribute of the same length."""
    size, held = length_of(dataset), attributes(dataset).values()
    tables = [inner for inner in held if not isinstance(inner, str) and hasattr(inner, "__getitem__")]
    tables = [inner for inner in tables if length_of(inner) == size]
    is_dataset = len(tables) == 1 and any("Dataset" in base.__name__ for base in type(tables[0]).__mro__[1:])
    return tables[0] if is_dataset and tables[0] is not dataset else None


class Origins:
    """Looks up the origin of a row when it is asked for, so that a million rows cost nothing."""

    def __init__(self, scan: Scan, dataset: Any) -> None:
        self._scan, self.dataset = scan, dataset
        self.fields, self._own = _identifying_fields(scan), own_files(scan)

    def __call__(self, row: int) -> Origin:
        [(route, names, [files])] = self.routes(np.array([row]))
        hops = tuple((name, keys.item()) for name, keys in zip(names, route.keys, strict=True))
        return origin_of(self._own, row, hops, files, self.fields)

    def routes(self, rows: np.ndarray) -> Iterator[tuple[Route, tuple[str, ...], list[Files]]]:
        """Each route that some of the rows take, with the names of its datasets and the files of each of its rows."""
        scan, setup = self._scan, self._scan.setup
        if scan.stream_places is None:
            for route in self.followed(rows):
                names = tuple(type(dataset).__name__ for dataset in route.datasets)
                yield route, names, self._listed(route)
            return
        workers, positions = scan.stream_places[rows].T
        for worker in np.unique(workers).tolist():
            route = Route(rows, (self.dataset,), (positions,)).only(workers == worker)
            name = f"worker {worker}'s {setup.dataset}" if setup.num_workers > 1 else setup.dataset
            yield route, (name,), [()] * len(route.rows)

    def followed(self, rows: np.ndarray) -> Iterator[Route]:
        return _followed(Route(rows, (self.dataset,), (self._scan.plan.keys.indices[rows],)))

    def _listed(self, route: Route) -> list[Files]:
        """What the dataset lists for a sample counts only where the sample was not seen to read a file."""
        unseen = np.flatnonzero(~self._own.has_any(route.rows))
        listed: list[Files] = [()] * len(route.rows)
        if len(unseen):
            found = files_in(route.datasets[-1], route.keys[-1][unseen].tolist())
            for place, files in zip(unseen.tolist(), found, strict=True):
                listed[place] = files
        return listed


def origin_in(dataset: Any, key: Any, sample: Any) -> Origin:
    """The origin of one sample, through a scan of just that sample. `sample` is None if it could not be read."""
    keys, draws = keys_of([key])
    scan = Scan(spec_of(DataLoader(dataset, sampler=[key])).setup, Plan(keys, draws, np.arange(2), 1))
    measurer = Measurer()
    measurer.add([0], [sample])
    scan.absorb(Chunk(measurer.take(), [0], [0.0]))
    return Origins(scan, dataset)(0)


def origin_of(
    own: OwnFiles, row: int, hops: tuple[tuple[str, Any], ...], listed: Sequence[tuple[str, str]], fields: Sequence[str]
) -> Origin:
    """`listed` are (name, path) of the files that the dataset lists for the row."""
    shard = own.shard_of(row)
    seen = own.of(row) or shard or []
    files = tuple(dict.fromkeys(map(str, seen))) or tuple(path for _, path in listed)
    members = [name.member for name in seen if name.member and not name.is_archived and own.is_shared(row, name)]
    named = [(field, text) for field in fields if (text := _name_in(own.scan, field, row))]
    # An identifying field that a path already spells out is not repeated.
    new = [(field, text) for field, text in named if not any(text.strip("'.") in path for path in files)]
    names = (
        *([("dataset", member) for member in members[:1]] if seen else [each for each in listed[1:] if each[0]]),
        *new,
    )
    path = _own_folder(own, row, files) or next(iter(files), "")
    return Origin(hops, path, names, files, inferred=bool(files) and (not seen or shard is not None))


def _own_folder(own: OwnFiles, row: int, files: Sequence[str]) -> str:
    """The folder of a sample's slices or frames, if its neighbours have theirs elsewhere."""
    folders = {os.path.dirname(file) for file in files}
    if len(files) < LEAST_IN_A_FOLDER or len(folders) > 1 or not own.of(row):
        return ""
    others = [own.of(other)[:1] for other in (row - 1, row + 1) if 0 <= other < len(own.scan.state)]
    return "" if any(os.path.dirname(str(name)) in folders for names in others for name in names) else folders.pop()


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
        if is_text or (IDENTIFIER.search(field) and form.dtype.startswith("int") and form.shape in ((), (1,))):
            values = {_name_in(scan, field, row) for row in rows}
            if IDENTIFIER.search(field) and len(values) >= min(2, len(rows)):
                named.append(field)
            elif len(values) > 0.9 * len(rows):
                distinct.append(field)
    by_key = {field.rpartition("/")[2]: field for field in reversed(named)}  # each crop of a list repeats them
    return ([field for field in named if field in by_key.values()] or distinct[:1])[:MAX_NAMES]
