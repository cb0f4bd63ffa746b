"""Chooses the fields whose numbers a model reads."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.loaders.adapters import is_metadata
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model.records import Field
from nbhelpers.scan.table import Scan


def numeric_fields(scan: Scan) -> Iterator[tuple[Field, np.ndarray, np.ndarray]]:
    """Each such field, with the rows in which it holds numbers, and their ranges."""
    for field, rows, ranges in scan.results(RANGE):
        if scan.columns[field].commonest().family != "text" and not is_metadata(field or ""):
            yield field, rows, ranges
