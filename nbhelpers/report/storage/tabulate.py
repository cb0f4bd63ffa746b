"""Works out the origins of all rows at once. Asking `Origins` row by row would take a minute for a million."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import ConcatDataset, Subset

from nbhelpers.loaders.filenames import files_in, only_file_of
from nbhelpers.loaders.resources import attributes
from nbhelpers.loaders.spec import length_of
from nbhelpers.model.records import Origin
from nbhelpers.report.storage.origins import Files, OriginTable
from nbhelpers.scan.origin import MAX_HOPS, Origins, hops_to, stream_name, wrapped_by
from nbhelpers.scan.table import Scan


class _Route(NamedTuple):
    """Rows that pass through the same datasets, with their keys in each."""

    rows: np.ndarray
    names: tuple[str, ...]
    keys: tuple[np.ndarray, ...]
    innermost: Any

    def into(self, dataset: Any, keys: np.ndarray, chosen: Any = slice(None)) -> "_Route":
        outer = (each[chosen] for each in self.keys)
        return _Route(self.rows[chosen], (*self.names, type(dataset).__name__), (*outer, keys), dataset)


def tabulate(scan: Scan, origin: Callable[[int], Origin]) -> OriginTable:
    if isinstance(origin, OriginTable):
        return origin
    assert isinstance(origin, Origins)
    size = len(scan.state)
    routes: dict[tuple[str, ...], int] = {}
    files: dict[Files, int] = {(): 0}
    route_ids, file_ids = np.zeros(size, np.int32), np.zeros(size, np.int32)
    hops: list[np.ndarray] = []
    for route in _routes(scan, origin.dataset):
        route_ids[route.rows] = routes.setdefault(route.names, len(routes))
        if scan.stream_places is None:
            found = _files_of(route.innermost, route.keys[-1])
            file_ids[route.rows] = [files.setdefault(each, len(files)) for each in found]
        hops += [np.zeros(size, np.int64) for _ in route.keys[len(hops) :]]
        for depth, keys in enumerate(route.keys):
            hops[depth] = hops[depth].astype(np.result_type(hops[depth], keys), copy=False)
            hops[depth][route.rows] = keys
    return OriginTable(scan, list(routes), route_ids, hops, list(files), file_ids, tuple(origin.fields))


def _routes(scan: Scan, dataset: Any) -> Iterator[_Route]:
    if scan.stream_places is not None:
        workers, positions = scan.stream_places.T
        for worker in np.unique(workers).tolist():
            rows = np.flatnonzero(workers == worker)
            yield _Route(rows, (stream_name(scan.setup, worker),), (positions[rows],), dataset)
    elif len(scan.state):
        yield from _followed(_Route(np.arange(len(scan.state)), (), (), None).into(dataset, scan.plan.keys.indices))


def _followed(route: _Route) -> Iterator[_Route]:
    dataset, keys = route.innermost, route.keys[-1]
    if len(route.names) >= MAX_HOPS:
        yield route
    elif keys.dtype == object:
        yield from _one_by_one(route)
    elif not isinstance(dataset, Subset | ConcatDataset):
        inner = wrapped_by(dataset)
        yield from [route] if inner is None else _followed(route.into(inner, keys))
    elif isinstance(dataset, Subset):
        indices = _integers(dataset.indices)
        fits = 0 <= keys.min() <= keys.max() < len(indices)
        yield from _followed(route.into(dataset.dataset, indices[keys])) if fits else _one_by_one(route)
    elif 0 <= keys.min() <= keys.max() < dataset.cumulative_sizes[-1]:
        starts = np.array([0, *dataset.cumulative_sizes])
        parts = np.searchsorted(starts, keys, side="right") - 1
        order = np.argsort(parts, kind="stable")
        for chosen in np.split(order, np.flatnonzero(np.diff(parts[order])) + 1):
            part = parts[chosen[0]]
            yield from _followed(route.into(dataset.datasets[part], keys[chosen] - starts[part], chosen))
    else:
        yield from _one_by_one(route)


def _integers(indices: Any) -> np.ndarray:
    """Empty where they are anything else."""
    listed = indices.tolist() if hasattr(indices, "tolist") else indices
    plain = isinstance(listed, list | tuple | range) and all(isinstance(each, int | np.integer) for each in listed)
    return np.array(listed if plain else [], np.int64)


def _one_by_one(route: _Route) -> Iterator[_Route]:
    """For keys that are not plain integers, or that do not fit."""
    paths = [hops_to(route.innermost, key) for key in route.keys[-1].tolist()]
    alike: dict[tuple[int, ...], list[int]] = {}
    for place, hops in enumerate(paths):
        alike.setdefault(tuple(id(dataset) for dataset, _ in hops), []).append(place)
    for places in alike.values():
        part = route._replace(rows=route.rows[places], keys=tuple(keys[places] for keys in route.keys))
        for depth, (dataset, _) in enumerate(paths[places[0]][1:], 1):
            part = part.into(dataset, np.fromiter((paths[place][depth][1] for place in places), object, len(places)))
        yield part


def _files_of(dataset: Any, keys: np.ndarray) -> list[Files]:
    """For each key, or just one entry that holds for all."""
    size = length_of(dataset)
    stores = [store for store in (dataset, *attributes(dataset).values()) if _may_name_files(store, size)]
    shared = _flat(only_file_of(dataset))
    if not stores:
        return [shared]
    index = _Index(size, [*map(_quick_to_index, stores)])
    return [_flat(files_in(index, key)) or shared for key in keys.tolist()]


def _may_name_files(store: Any, size: int | None) -> bool:
    if type(store) is dict:
        return bool(store)
    if type(store).__name__ in ("DataFrame", "Series"):
        return len(store) == size and store.iloc[:1].to_numpy().dtype == object
    texts = type(store) is np.ndarray and store.dtype.kind in "OU"
    return (type(store) in (list, tuple) or texts or hasattr(type(store), "with_format")) and length_of(store) == size


def _quick_to_index(store: Any) -> Any:
    return store.to_numpy().reshape(len(store), -1).tolist() if hasattr(store, "iloc") else store


class _Index:
    """A dataset cut down to its tables with an entry for each sample, which is much quicker to search."""

    __slots__ = ("__dict__", "_size")

    def __init__(self, size: int | None, stores: list[Any]) -> None:
        self._size = size
        vars(self).update({str(number): store for number, store in enumerate(stores)})

    def __len__(self) -> int:
        return self._size or 0


def _flat(files: list[tuple[str, str]]) -> Files:
    return sum(files, ())[1:]
