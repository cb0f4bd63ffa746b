"""Looks up the fields that the views offer, and chooses the one to show first."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from nbhelpers.checks.values.intensities import are_finite
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field, Form
from nbhelpers.report.samples import Samples


class Fields:
    def __init__(self, samples: Samples) -> None:
        self._scan, self._samples = samples.scan, samples
        self._unusual: dict[int, Field] = {}

    @cached_property
    def names(self) -> list[Field]:
        """The leaves, and any container that is at fault itself."""
        leaves, at_fault = set(self._scan.leaves()), {finding.field for finding in self._samples.findings} - {None}
        return [field for field in self._scan.columns if field in leaves or field in at_fault]

    def checked(self, field: Any) -> Field:
        """Validate a field's name from the user."""
        name = None if field is None else str(field)
        if name not in self._scan.columns:
            raise ValueError(f"The samples have no field {field!r}. They have {words.quoted(self.names)}.")
        return name

    @cached_property
    def usual_forms(self) -> dict[Field, Form]:
        """The commonest type and shape of each of `names`."""
        return {field: self._scan.columns[field].commonest() for field in self.names}

    @cached_property
    def largest(self) -> Field:
        """An array, or else a text of several words, before a single number or a name."""

        def size(field: Field) -> tuple[int, int]:
            form, column = self.usual_forms[field], self._scan.columns[field]
            if self.is_prose(field):
                return 2, sum(len(column.text_at(row)) for row in self._first_rows)
            return 3 if form.dtype and math.prod(form.shape) > 1 else bool(form.dtype), math.prod(form.shape)

        return max(self.usual_forms, key=size, default=None)

    def is_prose(self, field: Field) -> bool:
        """Whether it holds texts of several words, unlike a name or a path."""
        if field not in self.names or self.usual_forms[field].family != "text":
            return False
        texts = [*map(self._scan.columns[field].text_at, self._first_rows)]
        # Chinese and Japanese have no spaces.
        return 2 * sum(len(text.split()) > 3 or (len(text) > 20 and not text.isascii()) for text in texts) > len(texts)

    @cached_property
    def _first_rows(self) -> list[int]:
        return np.flatnonzero(self._scan.fine)[:50].tolist()

    def default(self, row: int | None = None) -> Field:
        """The field to show first: the one at fault (in this row, if it is a culprit), or else the largest."""
        own = [] if row is None else self._samples.findings_on(row)
        failing = [finding for finding in self._samples.findings if finding.fails]
        at_fault = (self.at_fault(finding, row if own else None) for finding in own or failing)
        return next((field for field in at_fault if field in self.names), self.largest)

    def chosen(self, field: Any, row: int | None = None) -> Field:
        """The field that the user has named, or else the default."""
        return self.default(row) if field is None else self.checked(field)

    def at_fault(self, finding: Finding, row: int | None = None) -> Field:
        """Where only the model has refused a sample, the finding names no field, and the most unusual one is taken."""
        if finding.field is not None or finding.kind != "step" or not finding.indices:
            return finding.field
        return self._most_unusual(self._samples.row_of(finding.indices[0]) if row is None else row)

    def _most_unusual(self, row: int) -> Field:
        """The field whose range lies farthest from that of every healthy sample."""
        if row not in self._unusual:
            distances = {field: self._distance(field, row) for field in self.names}
            farthest = max(distances, key=distances.__getitem__, default=None)
            self._unusual[row] = farthest if distances.get(farthest, 0) > 0 else self.largest
        return self._unusual[row]

    def _distance(self, field: Field, row: int) -> float:
        """As a share of the healthy samples' whole range."""
        ranges = self._scan.columns[field].results(RANGE)
        if ranges is None or ranges[row]["low"] > ranges[row]["high"]:
            return 0
        own, healthy = ranges[row], ranges[self._scan.fine & ~self._samples.blamed & are_finite(ranges)]
        if not len(healthy):
            return 0
        beyond = [(healthy[end].min() - own[end], own[end] - healthy[end].max()) for end in ("low", "high")]
        return float(np.nan_to_num(np.max(beyond) / (healthy["high"].max() - healthy["low"].min() or 1), nan=np.inf))
