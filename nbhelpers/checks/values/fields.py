"""Chooses the fields whose numbers a model reads."""

import re
from collections.abc import Iterator

import numpy as np

from nbhelpers.measure.statistics import RANGE
from nbhelpers.model.records import Field
from nbhelpers.scan.table import Scan

_HEADER = re.compile(r"(^|[_/])meta_dict/")
"""A file's header, which no model reads. NIfTI, for one, writes NaN for a field that is not set."""


def numeric_fields(scan: Scan) -> Iterator[tuple[Field, np.ndarray, np.ndarray]]:
    """Each such field, with the rows in which it holds numbers, and their ranges."""
    for field, rows, ranges in scan.results(RANGE):
        if scan.columns[field].commonest().family != "text" and not _HEADER.search(field or ""):
            yield field, rows, ranges
