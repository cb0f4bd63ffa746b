"""NaN or infinity, which turns the loss into NaN without any error."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding

_CAUSES = "Look for a division by a zero range or deviation, the log of 0, or a missing value in a table."


def check(evidence: Evidence) -> Iterator[Finding]:
    for outliers in (outliers for outliers in evidence.outliers if outliers.aspect == "nonfinite"):
        field, rows = outliers.field, evidence.blamed(outliers)
        statistics = evidence.scan.columns[field].statistics
        assert statistics is not None
        nan = np.isnan(statistics["low"][outliers.rows])
        what = "NaN" if nan.all() else "NaN or infinity" if nan.any() else "infinity"
        total = len(outliers.rows) + len(outliers.agreeing)
        place = "" if field is None else f"{words.named(field)} of "
        message = (
            f"There is {what} in {place}{len(outliers.rows):,} of {words.count(total, 'sample')}. "
            "One such value is enough to make the loss and the weights NaN."
        )
        if len(rows):
            remedy = f"{_CAUSES} Or skip these samples, which drops them from training."
            predicate = f"holds {what}" + words.in_field(field)
            yield evidence.blame(
                "values", "warning", rows, predicate, message, remedy, field=field, repair=actions.Skip()
            )
        elif len(outliers.agreeing):
            yield evidence.by_chance(
                "values", "warning", outliers.rows, f"{words.named(field)} holds {what}", field=field
            )
        else:
            yield Finding(
                "values", "warning", message, _CAUSES, field=field, headline=f"{words.named(field)} always holds {what}"
            )
