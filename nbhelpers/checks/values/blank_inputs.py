"""Every picture or recording is blank, or a few recordings are silent. A few blank pictures are healthy: tiles are."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.targets import Suspects, fields_with, repeated, rereading, results_of
from nbhelpers.checks.splits.matching import inputs_of
from nbhelpers.checks.values.intensities import MEASURES
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field
from nbhelpers.model.roles import SIGNALS, Role

MIN_SAMPLES = 8
NEARLY_ALL = 0.9
MAX_SILENT = 0.05
"""Of the recordings. More are there on purpose, as the examples of silence are in keyword spotting."""


def _silent(evidence: Evidence) -> Iterator[Suspects]:
    for field, _ in fields_with(evidence, Role.AUDIO):
        rows, ranges = results_of(evidence.scan, field, RANGE)
        silent = rows[ranges["low"] == ranges["high"]]
        if len(rows) >= MIN_SAMPLES and 0 < len(silent) <= max(2, MAX_SILENT * len(rows)):
            yield Suspects("silent", field, silent, len(rows), lambda read, of=field: read[of].low == read[of].high)  # type: ignore[misc]


def find(evidence: Evidence) -> Iterator[Finding]:
    fields = [field for field in inputs_of(evidence) if evidence.roles[field].role in SIGNALS]
    evidence.require(fields, "No input was recognised as an image, a volume or a recording.")
    evidence.require(evidence.read >= MIN_SAMPLES, f"It needs {MIN_SAMPLES} samples.")
    for field in fields:
        rows, ranges = results_of(evidence.scan, field, RANGE)
        values, counts = np.unique(ranges["low"][ranges["low"] == ranges["high"]], return_counts=True)
        if len(rows) >= MIN_SAMPLES and counts.max(initial=0) >= NEARLY_ALL * len(rows):
            yield _all_blank(evidence, field, int(counts.max()), len(rows), float(values[counts.argmax()]))
    for suspects in _silent(evidence):
        is_by_chance = not len(suspects.confirmed(evidence))
        yield suspects.finding(
            evidence,
            "note" if is_by_chance or suspects.field not in fields else "warning",  # a source of a mix may be silent
            "is silent",
            f"In {suspects.share}, {words.named(suspects.field)} holds a single value from start to end, so there is "
            "nothing to hear.",
            "Play the file. If it has sound, look for a cast to integers, or a crop past its end.",
            kind="values",
        )


def _all_blank(evidence: Evidence, field: Field, count: int, total: int, value: float) -> Finding:
    state = "silent" if evidence.roles[field].role is Role.AUDIO else "blank"
    return Finding(
        "values",
        "warning",
        f"In {words.out_of(count, total)}, {words.named(field)} holds only {words.number(value)}. "
        "The model has nothing to learn from.",
        "Look at a sample after each transform. The usual causes are a window or a clip that was meant for another "
        "scale, and a cast to integers after scaling to 0 to 1.",
        field=field,
        headline=f"{'nearly ' * (count < total)}every sample is {state}" + words.in_field(field),
    )


CHECK = Check(
    "blank_inputs",
    "every picture blank, or a silent recording",
    Stage.SCALE,
    find,
    kinds=("values",),
    measures=MEASURES,
    rereads=rereading(_silent),
    explains={"blank_inputs": repeated},
)
