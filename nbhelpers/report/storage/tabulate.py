"""Lays the origins of all rows out as columns."""

from collections.abc import Callable

import numpy as np

from nbhelpers.loaders.filenames import Files
from nbhelpers.model.records import Origin
from nbhelpers.report.storage.origins import OriginTable
from nbhelpers.scan.origin import Origins
from nbhelpers.scan.table import Scan


def tabulate(scan: Scan, origin: Callable[[int], Origin]) -> OriginTable:
    if isinstance(origin, OriginTable):
        return origin
    assert isinstance(origin, Origins)
    size = len(scan.state)
    routes: dict[tuple[str, ...], int] = {}
    files: dict[Files, int] = {(): 0}
    route_ids, file_ids = np.zeros(size, np.int32), np.zeros(size, np.int32)
    hops: list[np.ndarray] = []
    for route, names, found in origin.routes(np.arange(size)):
        route_ids[route.rows] = routes.setdefault(names, len(routes))
        if any(found):
            file_ids[route.rows] = [files.setdefault(each, len(files)) for each in found]
        hops += [np.zeros(size, np.int64) for _ in route.keys[len(hops) :]]
        for depth, keys in enumerate(route.keys):
            hops[depth] = hops[depth].astype(np.result_type(hops[depth], keys), copy=False)
            hops[depth][route.rows] = keys
    flat: list[tuple[str, ...]] = [sum(each, ())[1:] for each in files]
    return OriginTable(scan, list(routes), route_ids, hops, flat, file_ids, tuple(origin.fields))
