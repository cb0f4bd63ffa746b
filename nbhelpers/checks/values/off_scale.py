"""A few samples are on another scale than the rest, such as 0 to 255 among 0 to 1."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding


def check(evidence: Evidence) -> Iterator[Finding]:
    for outliers in (outliers for outliers in evidence.outliers if outliers.aspect != "nonfinite"):
        field, rows = outliers.field, evidence.blamed(outliers)
        statistics = evidence.scan.columns[field].statistics
        assert statistics is not None
        usual = words.span(*(float(np.median(statistics[end][outliers.agreeing])) for end in ("low", "high")))
        if not len(rows):
            what = f"{words.named(field)} has far {outliers.aspect} values than the usual {usual}"
            yield evidence.by_chance("values", "warning", outliers.rows, what, field=field)
            continue
        odd = words.span(*statistics[int(rows[0])].tolist()[:2])
        step = "missed a scaling step, such as / 255" if outliers.aspect == "larger" else "were scaled twice"
        yield evidence.blame(
            "values",
            "warning",
            rows,
            "is on another scale" + words.in_field(field),
            f"At {evidence.index(rows[0])}, {words.named(field)} holds {odd}; a typical sample holds {usual}.",
            f"Check whether these samples {step}, or use another unit. Or skip them, which drops them from training.",
            field=field,
            repair=actions.Skip(),
        )
