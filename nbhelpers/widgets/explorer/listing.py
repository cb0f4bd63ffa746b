"""A list of samples from all over the dataset, which the table and the gallery show in place of a batch."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import Doubts
from nbhelpers.plots.measurements import Measurement, measurements_of, worst_first
from nbhelpers.report.results import Results


@dataclass(frozen=True, eq=False)
class Listing:
    tab: Literal["culprits", "dataset"]
    unsorted: np.ndarray
    where: str = ""
    """How the rows were chosen, as in "where label is 3". Empty for all of the tab's rows."""
    bar: str = ""
    """The profile's bar that chose them."""
    order: Measurement | None = None
    descending: bool = True

    @classmethod
    def whole(cls, results: Results, tab: str) -> "Listing":
        if tab == "culprits":
            return cls("culprits", worst_first(results, np.flatnonzero(results.samples.blamed)))
        return cls("dataset", np.flatnonzero(results.scan.state))

    @classmethod
    def of_finding(cls, results: Results, finding: Finding) -> "Listing":
        rows = results.plan.keys.rows(finding.indices)
        rows = rows if isinstance(finding.highlight, Doubts) else worst_first(results, rows)  # doubts are in order
        return cls("culprits" if finding.fails else "dataset", rows, f"of the finding “{finding.headline}”")

    @cached_property
    def rows(self) -> np.ndarray:
        return self.order.order(self.unsorted, self.descending) if self.order else self.unsorted

    def carried_to(self, results: Results) -> "Listing":
        """In later results of the same scan. Rows that were chosen by a click stay as they were."""
        rows = self.unsorted if self.where else self.whole(results, self.tab).unsorted
        same = (each for each in measurements_of(results) if each.title == self.order.title) if self.order else iter(())
        return replace(self, unsorted=rows[rows < len(results.scan.state)], bar="", order=next(same, None))
