"""What the checks of labels share: their fields, the values that those hold, and suspects to read again."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.measure.base import Measure, Measures
from nbhelpers.measure.label_counts import LABEL_COUNTS, listed_values
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding, Kind, Severity
from nbhelpers.model.records import Field, Value
from nbhelpers.model.roles import FieldRole, Role
from nbhelpers.scan.needs import Suspicion
from nbhelpers.scan.outcomes import Topic
from nbhelpers.scan.table import Scan

MEASURES = (RANGE, LABEL_COUNTS)
_PLURALS = {Role.CLASS: "classes", Role.MASK: "masks"}


def fields_with(evidence: Evidence, role: Role) -> list[tuple[Field, FieldRole]]:
    return [(field, found) for field, found in evidence.roles.items() if found.role is role]


def first_mask(evidence: Evidence) -> Field:
    """The field for a finding on masks as they are loaded."""
    return next((field for field, _ in fields_with(evidence, Role.MASK)), None)


def require_fields(evidence: Evidence, role: Role) -> list[tuple[Field, FieldRole]]:
    fields = fields_with(evidence, role)
    evidence.require(fields, f"No field was recognised as {_PLURALS.get(role, role)}.")
    return fields


def require_sample_classes(evidence: Evidence) -> list[Field]:
    fields = [field for field, role in require_fields(evidence, Role.CLASS) if role.is_sample_class]
    evidence.require(fields, "No field holds the class of a whole sample.")
    return fields


def results_of(scan: Scan, field: Field, measure: Measure) -> tuple[np.ndarray, np.ndarray]:
    """The rows that were read and measured, and their results."""
    column = scan.columns[field]
    rows, results = np.flatnonzero(scan.fine & column.measured(measure)), column.results(measure)
    return rows, np.zeros(0, measure.columns) if results is None else results.take(rows)


def held_values(scan: Scan, field: Field) -> tuple[np.ndarray, np.ndarray]:
    """Two arrays that pair each row with each integer that it holds.

    A sample with too many distinct values to list gives only those that were listed, or its lowest, and its highest.
    """
    rows, ranges = results_of(scan, field, RANGE)
    counted, counts = results_of(scan, field, LABEL_COUNTS)
    places, listed, _ = listed_values(counts)
    is_counted = np.isin(rows, counted)
    is_complete = np.isin(rows, counted[counts["distinct"] == np.bincount(places, minlength=len(counted))])
    with_high = ~is_complete & (is_counted | (ranges["high"] > ranges["low"]))
    rows = np.concatenate([counted[places], rows[~is_counted], rows[with_high]])
    values = np.concatenate([listed, ranges["low"][~is_counted], ranges["high"][with_high]])
    whole = np.isfinite(values) & (values == np.floor(values))
    return rows[whole], values[whole]


def classes_of(scan: Scan, field: Field) -> tuple[list[Any], np.ndarray]:
    """For a field with one class in each sample: the classes, sorted, and each row's place among them, or -1."""
    column, codes = scan.columns[field], np.full(len(scan.state), -1)
    if column.commonest().family == "text":
        rows = np.flatnonzero(scan.fine & column.where(lambda form: form.family == "text"))
        values = np.array([column.text_at(row) for row in rows.tolist()], str)
    else:
        rows, ranges = results_of(scan, field, RANGE)
        finite = np.isfinite(ranges["low"])
        rows, values = rows[finite], ranges["low"][finite].astype(np.int64)
    classes, codes[rows] = np.unique(values, return_inverse=True)
    return classes.tolist(), codes


def held_classes(scan: Scan, field: Field) -> tuple[np.ndarray, np.ndarray]:
    """As `held_values`, but also for classes that are texts."""
    if scan.columns[field].commonest().family != "text":
        return held_values(scan, field)
    classes, codes = classes_of(scan, field)
    return np.flatnonzero(codes >= 0), np.array(classes, str)[codes[codes >= 0]]


def listed(values: Iterable[float]) -> str:
    """Sorted values, with a run of them as "0 to 20"."""
    numbers = np.array(sorted(values))
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
    parts = [[f"{run[0]:.10g} to {run[-1]:.10g}"] if len(run) > 3 else [f"{each:.10g}" for each in run] for run in runs]
    return words.listed([text for part in parts for text in part])


@dataclass(frozen=True, eq=False)
class Suspects:
    """The samples that had a fault in one field. A random transform may have caused it, so they can be read again."""

    aspect: str
    field: Field
    rows: np.ndarray
    total: int
    """How many samples could have had it."""
    shows_in: Callable[[Mapping[Field, Value]], bool]
    measures: tuple[Measure, ...] = ()

    @property
    def topic(self) -> Topic:
        return self.aspect, self.field, None

    @property
    def are_most(self) -> bool:
        return len(self.rows) > self.total / 2

    @property
    def share(self) -> str:
        return words.out_of(len(self.rows), self.total)

    def confirmed(self, evidence: Evidence) -> np.ndarray:
        """The rows, unless reading them again showed that the fault strikes at random."""
        return evidence.scan.confirmed(self.topic, self.rows)

    def finding(
        self,
        evidence: Evidence,
        severity: Severity,
        predicate: str,
        message: str,
        remedy: str,
        kind: Kind = "labels",
        **more: Any,
    ) -> Finding:
        """It blames the samples and offers to skip them, unless most have the fault or it strikes at random."""
        more["field"], predicate = self.field, predicate + words.in_field(self.field)
        if self.are_most:
            who = "every sample" if len(self.rows) == self.total else "the typical sample"
            return Finding(kind, severity, message, remedy, headline=f"{who} {predicate}", **more)
        if not len(rows := self.confirmed(evidence)):
            message += " They were mostly fine when read again, so a random transform does this and none is to blame."
            return Finding(kind, severity, message, remedy, headline=f"a sample {predicate}, at random", **more)
        remedy = f"{remedy} Or {words.skip(rows)}."
        return evidence.blame(kind, severity, rows, predicate, message, remedy, repair=actions.Skip(), **more)


def read_whole(evidence: Evidence) -> bool:
    """Whether a finding may speak of all samples."""
    return bool(evidence.scan.finished and not evidence.plan.cut and evidence.scan.state.all())


def is_random(evidence: Evidence) -> bool:
    return evidence.scan.randomness.is_random


def rereading(suspects_in: Callable[[Evidence], Iterable[Suspects]]) -> Callable[[Evidence], Iterator[Suspicion]]:
    """For `Check.rereads`."""

    def suspicion(suspects: Suspects) -> Suspicion:
        def shows_in(reading: Mapping[Field, Value] | None) -> bool:
            return reading is not None and suspects.field in reading and suspects.shows_in(reading)

        return Suspicion(suspects.topic, suspects.rows, shows_in, suspects.measures)

    return lambda evidence: (suspicion(each) for each in suspects_in(evidence) if not each.are_most)


def in_same_field(own: Finding, later: Finding) -> Finding | None:
    """For `Check.explains`: a later finding on the same field, and on no other samples."""
    covers = not own.indices or own.covers(later)
    return own if own.field == later.field and own.severity != "note" and covers else None


def repeated(own: Finding, later: Finding) -> Finding | None:
    """For `Check.explains`: where a sample is a list of crops, each crop is a field and gives the same finding."""
    return own if not own.indices and not later.indices and own.remedy == later.remedy else None


def label_check(
    name: str,
    looks_for: str,
    find: Callable[[Evidence], Iterable[Finding]],
    measures: Measures = MEASURES,
    suspects: Callable[[Evidence], Iterable[Suspects]] = lambda _evidence: (),
    explains: Iterable[str] = (),
) -> Check:
    """A check whose `suspects` are read again, and whose finding is reported once for a list of crops.

    `explains` names the checks whose findings in the same field follow from this one's.
    """
    merges = {name: repeated} | dict.fromkeys(explains, in_same_field)
    return Check(
        name, looks_for, Stage.LABELS, find, measures, rereads=rereading(suspects), explains=merges, kinds=("labels",)
    )
