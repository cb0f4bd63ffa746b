"""The function that was given as `embed` raises, or gives no usable vector, so its checks cover less or nothing."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.likeness.vectors import embedded
from nbhelpers.measure import vectors
from nbhelpers.model import words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require(evidence.given.embed, "No embed= was given.")
    evidence.require(evidence.scan.finished, "The scan did not finish.")
    scan, found = evidence.scan, embedded(evidence)
    fault, wanted = scan.failed_measures.get(vectors.NAME), np.flatnonzero(evidence.collated & scan.fine)
    evidence.require(fault or found, "No batch could be brought to embed=. A stream that writes is not read twice.")
    missing = np.setdiff1d(wanted, found.rows if found else [])
    if not len(missing):
        return
    cause = "fails" if fault else "returns NaN or infinity, or could not be run"
    yield Finding(
        "step",
        "warning" if fault or len(missing) == len(wanted) else "note",
        f"For {words.out_of(len(missing), len(wanted))}, such as {evidence.index(missing[0])}, embed= "
        f"{cause}. Wrong labels, outliers and drift are neither found nor ruled out among those.",
        "embed= gets a batch as your loop does, and returns one vector for each sample, as in embed=lambda batch: "
        "backbone(batch[0]). Move the batch to the model's device inside it.",
        headline=f"embed= gives no vector for {words.count(len(missing), 'sample')}",
        details=fault.details if fault else (),
    )


CHECK = Check("failing_embed", "batches for which embed= gives no vectors", Stage.SURPRISES, find, kinds=("step",))
