"""What a scan knows of each sample, as columns to count, group and sort by."""

import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from nbhelpers.checks.subjects import subjects
from nbhelpers.measure.moments import CHANNELS, MOMENTS
from nbhelpers.measure.statistics import LEVEL, RANGE
from nbhelpers.model.findings import SEVERITIES
from nbhelpers.model.records import Field, State
from nbhelpers.report.results import Results
from nbhelpers.scan.columns import Column
from nbhelpers.scan.files.own import own_files

MOST_AXES = 6
MOST_CATEGORIES = 1000
MOST_PATHS = 100_000
"""Looking up more would hold the explorer up."""
READ_TIME, FOLDER = "seconds to read", "folder"


@dataclass(frozen=True, eq=False)
class Measurement:
    """One number for each row. It is worked out on first use, since a scan may have millions of rows."""

    field: Field
    name: str
    """Empty for a field that is a single number or text."""
    compute: Callable[[], np.ndarray]
    categories: tuple[str, ...] = ()
    """For a text field, the text that each number stands for, commonest first."""

    @cached_property
    def values(self) -> np.ndarray:
        """NaN for a row that does not have it."""
        return self.compute()

    @property
    def title(self) -> str:
        field = f"field {self.field}" if self.field and self.field.isdigit() else self.field
        return ": ".join(filter(None, [field, self.name])) or "value"

    def text_at(self, row: int) -> str:
        value = self.values[row]
        return "" if np.isnan(value) else self.categories[int(value)] if self.categories else f"{value:.7g}"

    def order(self, rows: np.ndarray, descending: bool) -> np.ndarray:
        """Rows that do not have it come last."""
        return rows[np.argsort(-self.values[rows] if descending else self.values[rows], kind="stable")]


def measurements_of(results: Results) -> list[Measurement]:
    """Single values such as labels come first, and the time to read last."""
    scan = results.scan
    found = [each for field in results.fields.names for each in _of_field(field, scan.columns[field], scan.fine)]
    found.sort(key=lambda each: bool(each.name))
    return [
        *folders_of(results),
        *found,
        *of_subjects(results),
        Measurement(None, READ_TIME, lambda: np.where(scan.state, scan.seconds, np.nan)),
    ]


def folders_of(results: Results) -> Iterator[Measurement]:
    """The outermost folder in which the samples' files differ, which often stands for a site or a class."""
    scan = results.scan
    if not scan.files or len(scan.state) > MOST_PATHS or FOLDER in results.fields.names:
        return
    rows, numbers = own_files(scan).flat()
    rows, firsts = np.unique(rows, return_index=True)
    folders = [os.path.dirname(scan.files.name(number).path).split(os.sep) for number in numbers[firsts].tolist()]
    depth = sum(1 for _ in itertools.takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False)))
    names = [folder[depth] if depth < len(folder) else "." for folder in folders]
    if 1 < len(set(names)) <= min(MOST_CATEGORIES, len(names) / 2):
        yield _of_names(None, rows, names, len(scan.state), FOLDER)


def of_subjects(results: Results) -> Iterator[Measurement]:
    """Such as the spacing of a scan, or the share of a text that is padding."""
    for subject in subjects():
        yield from (Measurement(None, title, values.view) for title, values in subject.measurements(results.evidence))


def _of_field(field: Field, column: Column, fine: np.ndarray) -> Iterator[Measurement]:
    shape = column.commonest().shape
    if column.texts is not None:
        yield from _of_texts(field, column, fine)
    for axis in range(min(len(shape), MOST_AXES)):
        yield Measurement(field, f"axis {axis}", partial(sizes_on, column, axis))
    if column.results(RANGE) is not None:
        ends = {"low": "lowest value", "high": "highest value"} if shape else {"high": ""}
        for end, name in ends.items():
            yield Measurement(field, name, partial(_measured, column.by_measure[RANGE.name], end))
    coded = [name for subject in subjects() for name in subject.coded_measures]
    for measure, results in column.by_measure.items() if shape else ():
        for name in results.dtype.names or ():
            # 64-bit unsigned columns hold hashes, whose order means nothing.
            is_number = name != "state" and not results.dtype[name].shape and results.dtype[name] != np.uint64
            if is_number and measure not in (RANGE.name, CHANNELS.name, *coded):
                title = {LEVEL.name: "median magnitude", MOMENTS.name: name}.get(measure, f"{measure} {name}")
                title = title.replace("_", " ")
                yield Measurement(field, title, partial(_measured, results, name))


def _of_texts(field: Field, column: Column, fine: np.ndarray) -> Iterator[Measurement]:
    """Only a text that many samples share, such as a site or a class name, is worth counting."""
    rows = np.flatnonzero(fine & column.where(lambda form: form.family == "text"))
    spread = rows[:: max(len(rows) // (2 * MOST_CATEGORIES), 1)].tolist()
    if not 0 < len({*map(column.text_at, spread)}) <= min(MOST_CATEGORIES, len(spread) / 2):
        return
    yield _of_names(field, rows, [*map(column.text_at, rows.tolist())], len(fine))


def _of_names(field: Field, rows: np.ndarray, names: list[str], size: int, title: str = "") -> Measurement:
    codes = {name: code for code, (name, _) in enumerate(Counter(names).most_common())}
    values = np.full(size, np.nan)
    values[rows] = [*map(codes.__getitem__, names)]
    return Measurement(field, title, values.view, tuple(codes))


def sizes_on(column: Column, axis: int) -> np.ndarray:
    """NaN for rows with another number of axes than most, since their axes mean something else."""
    rank = len(column.commonest().shape)
    return np.array([form.shape[axis] if len(form.shape) == rank else np.nan for form in column.forms])[column.ids]


def _measured(results: np.ndarray, name: str) -> np.ndarray:
    return np.where(results["state"] == State.FINE, results[name], np.nan)


def worst_first(results: Results, rows: np.ndarray) -> np.ndarray:
    """Culprits by severity, then by how far the field at fault is from the dataset's median in size or range."""
    severity, distance = np.full(len(rows), len(SEVERITIES)), np.zeros(len(rows))
    for finding in reversed(results.findings):
        blamed = np.isin(rows, results.plan.keys.rows(finding.indices))
        if blamed.any():
            severity[blamed] = SEVERITIES.index(finding.severity)
            distance[blamed] = _distance(results, finding.field, rows[blamed], by_size=finding.kind == "shape")
    return rows[np.lexsort((-distance, severity))]


def _distance(results: Results, field: Field, rows: np.ndarray, by_size: bool) -> np.ndarray:
    """A sample that cannot be read, or that holds NaN, is the farthest."""
    column, distance = results.scan.columns.get(field), np.where(results.scan.fine[rows], 0, np.inf)
    if column is None:
        return distance
    if by_size:
        compared = [sizes_on(column, axis) for axis in range(len(column.commonest().shape))]
    else:
        ranges = column.results(RANGE)
        compared = [] if ranges is None else [_measured(ranges, end) for end in ("low", "high")]
    for values in compared:
        if (finite := values[np.isfinite(values)]).size:
            # arcsinh is a logarithm that takes 0 and negative numbers, so ratios count and not differences.
            apart = np.abs(np.arcsinh(values[rows]) - np.arcsinh(np.median(finite)))
            distance = np.maximum(distance, np.nan_to_num(apart, nan=np.inf, posinf=np.inf))
    return distance
