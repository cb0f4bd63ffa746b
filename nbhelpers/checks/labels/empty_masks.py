"""Every mask is empty, or one is where all the others are not. Many empty masks are healthy: they are the negatives."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels import targets
from nbhelpers.checks.labels.targets import Suspects, label_check, results_of
from nbhelpers.measure.label_counts import LABEL_COUNTS
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field, Value
from nbhelpers.model.roles import Role

MIN_SAMPLES = 8
MAX_SHARE = 0.05
MAX_SHARE_OF_CROPS = 0.3
"""Random crops are often empty by chance. Reading again tells those from the masks that always are."""


def suspects_in(evidence: Evidence) -> Iterator[Suspects]:
    most = MAX_SHARE_OF_CROPS if targets.is_random(evidence) else MAX_SHARE
    for field, role in targets.fields_with(evidence, Role.MASK):
        rows, ranges = results_of(evidence.scan, field, RANGE)
        empty = rows[(ranges["low"] == 0) & (ranges["high"] == 0)]
        is_odd = len(empty) == len(rows) or 0 < len(empty) <= max(1, most * len(rows))
        if role.is_target and len(rows) >= MIN_SAMPLES and is_odd:
            yield Suspects("empty mask", field, empty, len(rows), partial(_is_empty, field))


def _is_empty(field: Field, reading: Mapping[Field, Value]) -> bool:
    return reading[field].peak == 0


def find(evidence: Evidence) -> Iterator[Finding]:
    targets.require_fields(evidence, Role.MASK)
    evidence.require(evidence.read >= MIN_SAMPLES, f"It needs {MIN_SAMPLES} samples.")
    for suspects in suspects_in(evidence):
        confirmed = len(suspects.confirmed(evidence))
        if suspects.are_most:
            yield from _all_empty(evidence, suspects)
        elif 0 < confirmed <= max(1, MAX_SHARE * suspects.total):
            sure = confirmed <= max(2, 0.01 * suspects.total) and _never_small(evidence, suspects.field)
            yield suspects.finding(
                evidence,
                "warning" if sure and confirmed == len(suspects.rows) else "note",
                "has an empty mask",
                f"In {words.out_of(confirmed, suspects.total)}, {words.named(suspects.field)} holds "
                "only 0. The model is taught that there is nothing to find there.",
                "Look at the image. If it does show something, its mask was never drawn, or was lost on the way.",
            )


def _never_small(evidence: Evidence, field: Field) -> bool:
    """Where some masks are nearly empty, as at the ends of an organ, an empty one is no surprise."""
    shares = results_of(evidence.scan, field, LABEL_COUNTS)[1]["foreground"]
    shares = shares[shares > 0]
    return bool(len(shares) >= 2 * MIN_SAMPLES and np.quantile(shares, 0.05) >= np.median(shares) / 3)


def _all_empty(evidence: Evidence, suspects: Suspects) -> Iterator[Finding]:
    scan, images = evidence.scan, evidence.roles[suspects.field].belongs_to
    ranges = [results_of(scan, image, RANGE)[1] for image in images]
    if images and all((each["low"] == each["high"]).all() for each in ranges):
        return  # the images are blank too, as in a trial with made-up data
    # A loader that is not shuffled may be a test set with dummy masks.
    sure = targets.read_whole(evidence) and evidence.plan.order != "fixed"
    yield suspects.finding(
        evidence,
        "warning" if sure else "note",
        "has an empty mask",
        f"In all {suspects.total:,} samples, {words.named(suspects.field)} holds only 0. "
        "The loss will fall quickly, and the model will predict nothing.",
        "Look for a division by 255, as ToTensor does, before a cast to integers, or a comparison with a value that "
        "the masks do not hold. If these are dummy masks, all is well.",
    )


CHECK = label_check("empty_masks", "all masks empty, or one where the others are not", find, suspects=suspects_in)
