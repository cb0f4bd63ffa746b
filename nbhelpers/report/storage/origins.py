"""origins.json: the origin of every row, by column, so that it can be told without the dataset."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbhelpers.loaders import filenames
from nbhelpers.model.records import Origin
from nbhelpers.report.storage.archive import Archive, require
from nbhelpers.report.storage.records import load_record
from nbhelpers.report.storage.values import dump_keys, load_keys
from nbhelpers.scan.files.own import OwnFiles, own_files
from nbhelpers.scan.origin import Origins, origin_of
from nbhelpers.scan.table import Scan

Files = tuple[str, ...]
"""What the dataset lists for a sample: a path, then the name and the path of each further file in turn."""


@dataclass(frozen=True, eq=False)
class OriginTable:
    scan: Scan
    routes: list[tuple[str, ...]]
    """The names of the datasets that an index passes through."""
    route_ids: np.ndarray
    hops: list[np.ndarray]
    """For each depth, the key of each row."""
    files: list[Files]
    file_ids: np.ndarray
    name_fields: tuple[str, ...]

    @classmethod
    def of(cls, scan: Scan, origin: Callable[[int], Origin]) -> "OriginTable":
        if isinstance(origin, cls):
            return origin
        assert isinstance(origin, Origins)
        size = len(scan.state)
        routes: dict[tuple[str, ...], int] = {}
        files: dict[filenames.Files, int] = {(): 0}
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
        return cls(scan, list(routes), route_ids, hops, flat, file_ids, tuple(origin.fields))

    def __call__(self, row: int) -> Origin:
        route, files = self.routes[self.route_ids[row]], self.files[self.file_ids[row]]
        hops = tuple(
            (dataset, keys[row : row + 1].tolist()[0]) for dataset, keys in zip(route, self.hops, strict=False)
        )
        named = list(zip(("", *files[1::2]), files[::2], strict=False))
        return origin_of(self._own, row, hops, named, self.name_fields)

    @cached_property
    def _own(self) -> OwnFiles:
        return own_files(self.scan)

    def dump(self, archive: Archive) -> None:
        archive.put_array("origins/route", self.route_ids, "<i4")
        archive.put_array("origins/files", self.file_ids, "<i4")
        hops = [dump_keys(archive, f"origins/hops/{depth}", keys) for depth, keys in enumerate(self.hops)]
        content = {"routes": self.routes, "hops": hops, "files": self.files, "name_fields": self.name_fields}
        archive.put_document("origins.json", content)

    @classmethod
    def load(cls, archive: Archive, scan: Scan) -> "OriginTable":
        content, rows = archive.take_document("origins.json"), len(scan.state)
        routes, files = (load_record(content[name], list[tuple[str, ...]]) for name in ("routes", "files"))
        name_fields = load_record(content["name_fields"], tuple[str, ...])
        require(set(name_fields) <= set(scan.columns), "an origin names an unknown field")
        require(all(len(each) % 2 for each in files if each), "an origin's file has no name")
        return cls(
            scan,
            routes,
            archive.take_array("origins/route", "<i4", rows, len(routes)),
            [load_keys(archive, keys, rows) for keys in content["hops"]],
            files,
            archive.take_array("origins/files", "<i4", rows, len(files)),
            name_fields,
        )
