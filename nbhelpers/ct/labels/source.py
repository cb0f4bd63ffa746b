"""Each scan's label, from a CSV file or a mapping."""

import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nbhelpers.ct.labels.cells import is_missing, typed
from nbhelpers.ct.labels.columns import choose_columns
from nbhelpers.ct.labels.join import ScanNames
from nbhelpers.ct.labels.sheet import read_sheet
from nbhelpers.ct.stored import listed


@dataclass(frozen=True)
class Labels:
    by_index: dict[int, Any]
    unused: list[str]
    """The names that mean no scan."""
    gaps: dict[int, str] = field(default_factory=dict)
    """For each scan whose row has no label, a sentence on what stands there."""


def match_labels(source: Any, scans: ScanNames, name_column: str | None, label_column: str | None) -> Labels:
    if isinstance(source, str | os.PathLike):
        return _from_sheet(Path(source).expanduser(), scans, name_column, label_column)
    if not hasattr(source, "items") or hasattr(source, "columns"):
        raise TypeError(f"labels must be a CSV file or a mapping from name to label, not {type(source).__name__}.")
    by_index, unused = scans.assign(source.items(), "labels")
    # pandas reads a blank cell as NaN.
    blank = [index for index, label in by_index.items() if isinstance(label, float) and math.isnan(label)]
    return Labels(by_index, unused, {index: f"The labels give it {by_index.pop(index)}." for index in blank})


def _from_sheet(path: Path, scans: ScanNames, name_column: str | None, label_column: str | None) -> Labels:
    sheet = read_sheet(path, lambda cell: bool(scans.resolve(cell)), list(filter(None, (name_column, label_column))))
    if sheet is None:
        raise ValueError(
            f"{path} needs a column of scan names and one of labels, and no row has both. "
            f"The scans are called {listed(scans.names)}."
        )
    names, labels = choose_columns(sheet, scans, name_column, label_column)
    rows = [row for row in sheet.rows if row.cell(names)]
    join = scans.join([row.cell(names) for row in rows], path)
    joined = [row for row in rows if scans.resolve(row.cell(names)) in join.places]
    for row in joined:
        if sheet.headings and len(row.cells) > len(sheet.headings):
            raise ValueError(
                f"{path}, line {row.line} has more cells than headings. Quote text that has {sheet.delimiter!r}."
            )
    cells = {row.line: row.cell(labels) for row in joined if not is_missing(row.cell(labels))}
    if not cells:
        raise ValueError(f"{path} has no labels: {sheet.describe(labels)} is blank or an error for every scan.")
    values = dict(zip(cells, typed(path, cells), strict=True))
    by_index = scans.values(join, ((row.cell(names), values[row.line]) for row in joined if row.line in values), path)
    by_name = {scans.resolve(row.cell(names)): row for row in joined}
    gaps = {
        index: f"{path}, line {by_name[name].line} has {by_name[name].cell(labels)!r} for it."
        for index, name in join.scans.items()
        if index not in by_index
    }
    labelled = (row.cell(names) for row in rows if not is_missing(row.cell(labels)))
    return Labels(by_index, [name for name in labelled if scans.resolve(name) not in join.places], gaps)
