"""origins.json: the origin of every row, by column, so that it can be told without the dataset."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbhelpers.model.records import Origin
from nbhelpers.report.storage.archive import Reader, Writer, require
from nbhelpers.report.storage.records import load_record
from nbhelpers.report.storage.values import dump_keys, load_keys
from nbhelpers.scan.files.own import OwnFiles
from nbhelpers.scan.origin import origin_of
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

    def __call__(self, row: int) -> Origin:
        route, files = self.routes[self.route_ids[row]], self.files[self.file_ids[row]]
        hops = tuple(
            (dataset, keys[row : row + 1].tolist()[0]) for dataset, keys in zip(route, self.hops, strict=False)
        )
        named = list(zip(("", *files[1::2]), files[::2], strict=False))
        return origin_of(self._own, row, hops, named, self.name_fields)

    @cached_property
    def _own(self) -> OwnFiles:
        return OwnFiles(self.scan)

    def dump(self, writer: Writer) -> None:
        writer.array("origins/route", self.route_ids, "<i4")
        writer.array("origins/files", self.file_ids, "<i4")
        hops = [dump_keys(writer, f"origins/hops/{depth}", keys) for depth, keys in enumerate(self.hops)]
        content = {"routes": self.routes, "hops": hops, "files": self.files, "name_fields": self.name_fields}
        writer.document("origins.json", content)

    @classmethod
    def load(cls, reader: Reader, scan: Scan) -> "OriginTable":
        content, rows = reader.document("origins.json"), len(scan.state)
        routes, files = (load_record(content[name], list[tuple[str, ...]]) for name in ("routes", "files"))
        name_fields = load_record(content["name_fields"], tuple[str, ...])
        require(set(name_fields) <= set(scan.columns), "an origin names an unknown field")
        require(all(len(each) % 2 for each in files if each), "an origin's file has no name")
        return cls(
            scan,
            routes,
            reader.array("origins/route.npy", "<i4", rows, len(routes)),
            [load_keys(reader, keys, rows) for keys in content["hops"]],
            files,
            reader.array("origins/files.npy", "<i4", rows, len(files)),
            name_fields,
        )
