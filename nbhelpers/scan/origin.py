"""Follows an index through wrappers to the sample's own record. It looks at attributes and reads no sample."""

import bisect
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Subset

from nbhelpers.loaders.filenames import IDENTIFIER, files_in
from nbhelpers.loaders.resources import attributes
from nbhelpers.loaders.spec import length_of
from nbhelpers.model.records import Origin, Setup
from nbhelpers.scan.table import Scan

MAX_HOPS = 32
MAX_NAMES = 2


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
            elif (inner := wrapped_by(dataset)) is not None:
                dataset = inner
            else:
                break
        except (IndexError, KeyError, TypeError):
            break
        key = key.item() if getattr(key, "ndim", None) == 0 else key
        hops.append((dataset, key))
    return hops


def wrapped_by(dataset: Any) -> Any:
    """The one dataset inside a wrapper that adds a transform: as long as the wrapper, which has no index table."""
    size, held = length_of(dataset), attributes(dataset).values()
    tables = [inner for inner in held if not isinstance(inner, str) and hasattr(inner, "__getitem__")]
    tables = [inner for inner in tables if length_of(inner) == size]
    is_dataset = len(tables) == 1 and any("Dataset" in base.__name__ for base in type(tables[0]).__mro__[1:])
    return tables[0] if is_dataset and tables[0] is not dataset else None


class Origins:
    """Looks up the origin of a row when it is asked for, so that a million rows cost nothing."""

    def __init__(self, scan: Scan, dataset: Any) -> None:
        self._scan, self.dataset = scan, dataset
        self.fields = _identifying_fields(scan)

    def __call__(self, row: int) -> Origin:
        scan = self._scan
        if scan.stream_places is not None:
            worker, position = scan.stream_places[row].tolist()
            return origin_of(scan, row, ((stream_name(scan.setup, worker), position),), [], self.fields)
        hops = hops_to(self.dataset, scan.index(row))
        route = tuple((type(dataset).__name__, key) for dataset, key in hops)
        return origin_of(scan, row, route, files_in(*hops[-1]), self.fields)


def stream_name(setup: Setup, worker: int) -> str:
    return f"worker {worker}'s {setup.dataset}" if setup.num_workers > 1 else setup.dataset


def origin_of(
    scan: Scan, row: int, hops: tuple[tuple[str, Any], ...], files: Sequence[tuple[str, str]], fields: Sequence[str]
) -> Origin:
    """`files` are (name, path). An identifying field that a path already spells out is not repeated."""
    named = [(field, text) for field in fields if (text := _name_in(scan, field, row))]
    new = [(field, text) for field, text in named if not any(text.strip("'.") in path for _, path in files)]
    return Origin(hops, files[0][1] if files else "", (*files[1:], *new))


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
    return (named or distinct[:1])[:MAX_NAMES]
