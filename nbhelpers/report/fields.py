"""Looks up the fields that the views offer, and chooses the one to show first."""

import math
from functools import cached_property
from typing import Any

from nbhelpers.model import words
from nbhelpers.model.records import Field, Form
from nbhelpers.report.samples import Samples


class Fields:
    def __init__(self, samples: Samples) -> None:
        self._scan, self._samples = samples.scan, samples

    @cached_property
    def names(self) -> list[Field]:
        """The leaves, and any container that is at fault itself."""
        leaves, at_fault = set(self._scan.leaves()), {finding.field for finding in self._samples.findings} - {None}
        return [field for field in self._scan.columns if field in leaves or field in at_fault]

    def checked(self, field: Any) -> Field:
        """Validate a field's name from the user."""
        name = None if field is None else str(field)
        if name not in self._scan.columns:
            raise ValueError(
                f"The samples have no field {field!r}. They have {words.listed([*map(repr, self.names)])}."
            )
        return name

    @cached_property
    def usual_forms(self) -> dict[Field, Form]:
        """The commonest type and shape of each of `names`."""
        return {field: self._scan.columns[field].commonest() for field in self.names}

    @cached_property
    def largest(self) -> Field:
        forms = self.usual_forms
        return max(forms, key=lambda field: (bool(forms[field].dtype), math.prod(forms[field].shape)), default=None)

    def default(self, row: int | None = None) -> Field:
        """The field to show first: the one at fault (in this row, if it is a culprit), or else the largest."""
        findings = (self._samples.findings_on(row) if row is not None else []) or self._samples.findings
        return next((finding.field for finding in findings if finding.field in self.names), self.largest)
