"""Every label of a sample is -100, which the loss ignores. A batch of only such samples has a NaN loss."""

from collections.abc import Iterator, Mapping
from functools import partial

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.targets import Suspects, fields_with, require_fields, rereading, results_of
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field, Value
from nbhelpers.model.roles import IGNORE_INDEX, Role


def suspects_in(evidence: Evidence) -> Iterator[Suspects]:
    for field, _ in fields_with(evidence, Role.TOKENS):
        rows, ranges = results_of(evidence.scan, field, RANGE)
        if len(odd := rows[ranges["high"] == IGNORE_INDEX]):
            yield Suspects("ignored", field, odd, len(rows), partial(_is_ignored, field))


def _is_ignored(field: Field, reading: Mapping[Field, Value]) -> bool:
    return reading[field].high == IGNORE_INDEX


def find(evidence: Evidence) -> Iterator[Finding]:
    require_fields(evidence, Role.TOKENS)
    for suspects in suspects_in(evidence):
        # Random masking leaves a short text with no label now and then, and a test set may have none at all.
        by_chance = not len(suspects.confirmed(evidence)) and evidence.samples_meet
        is_test_set = len(suspects.rows) == suspects.total and evidence.plan.order == "fixed"
        yield suspects.finding(
            evidence,
            "note" if by_chance or is_test_set else "warning",
            "has only ignored labels",
            f"In {suspects.share}, every value of {words.named(suspects.field)} is {IGNORE_INDEX}, which the loss "
            "ignores. Such a sample teaches nothing, and a batch of only such samples has a NaN loss.",
            "Check whether truncation cut the answer off, or the marker that starts the answer was not found.",
        )


CHECK = Check(
    "ignored_labels",
    "a sample whose labels are all ignored",
    Stage.LABELS,
    find,
    kinds=("labels",),
    measures=[RANGE],
    rereads=rereading(suspects_in),
)
