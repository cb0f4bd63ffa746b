"""Compares a culprit with a typical sample after each transform, to find the step at which they part."""

import math
from dataclasses import dataclass, replace
from itertools import zip_longest

from nbhelpers.checks.evidence import Evidence
from nbhelpers.measure.statistics import MIN_FOR_LEVEL
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field, Step, Value

OTHER_SCALE = 20
SHIFT, LASTING_SHIFT = 0.5, 0.1
"""As shares of the typical range: how far both ends move in a shift, and how far the lower end then has to stay."""
AIR, MIN_HU_SHIFT = (-1100, -900), 500


@dataclass(frozen=True)
class Trace:
    """A sample and a typical one, after each step of the dataset's pipeline."""

    rows: tuple[tuple[str, str, str], ...]
    """(step, the sample, the typical one)"""
    parts_at: int | None
    """The first step from which on they stay apart. 0 means that the sample differed as loaded."""
    evened_out: range = range(0)
    """The last steps at which they differed, if a later step makes them alike."""

    @property
    def conclusion(self) -> str:
        if self.parts_at is None and self.evened_out:
            first, last = self.evened_out.start, self.evened_out.stop
            since = f"from step {first}, {self.rows[first][0]}," if first else "as loaded,"
            return f"The sample differs {since} until step {last}, {self.rows[last][0]}, evens that out or hides it."
        if self.parts_at is None:
            return "The two stay alike through every step."
        if self.parts_at == 0:
            return "The sample differs as loaded, and no step evens that out."
        return f"They part at step {self.parts_at}, {self.rows[self.parts_at][0]}."

    def lines(self) -> list[str]:
        table = [("step", "this sample", "a typical one"), *self.rows]
        widths = [max(len(row[column]) for row in table) for column in (0, 1)]
        marks = ["   ", *(">> " if step == self.parts_at else "   " for step in range(len(self.rows)))]
        return [f"{mark}{a:{widths[0]}}  {b:{widths[1]}}  {c}" for mark, (a, b, c) in zip(marks, table, strict=True)]

    def __repr__(self) -> str:
        return "\n".join([self.conclusion, *self.lines()])


def trace_of(ours: list[Step], typical: list[Step], field: Field, kind: str = "") -> Trace:
    """Only a difference of the finding's `kind` counts: when a NaN is traced, different sizes do not."""
    rows, apart, shifted = [], [], False
    last = _value(ours[-1], field) if ours else None
    if kind == "values" and last is not None and not last.is_finite:
        kind = "nonfinite"
    for step, other in zip_longest(ours, typical):
        one, usual = _value(step, field), _value(other, field)
        rows.append(((step or other).name, _text(step, one), _text(other, usual)))
        shifted = kind in ("values", "") and _is_shifted(one, usual, shifted)
        failed = step is None or step.fault is not None
        apart.append(failed or shifted or (kind != "load" and _differ(one, usual, kind)))
    end = max((place + 1 for place, differs in enumerate(apart) if differs), default=0)
    start = max((place + 1 for place, differs in enumerate(apart[:end]) if not differs), default=0)
    return Trace(tuple(rows), start) if apart and end == len(apart) else Trace(tuple(rows), None, range(start, end))


def _is_shifted(one: Value | None, usual: Value | None, was_shifted: bool) -> bool:
    """Whether an offset sets two arrays apart, as a missing intercept does. A brighter photo is not shifted."""
    if one is None or usual is None or not (one.is_finite and usual.is_finite and usual.low < usual.high):
        return False
    span, low, high = usual.high - usual.low, one.low - usual.low, one.high - usual.high
    if was_shifted:
        return abs(low) > LASTING_SHIFT * span
    if math.prod(usual.form.shape) < MIN_FOR_LEVEL:
        return False
    # In CT the top of the range follows bone and metal, so only air is a guide.
    is_ct = AIR[0] <= usual.low <= AIR[1] and usual.high < 2**15 and len(usual.form.shape) >= 2
    return (is_ct and abs(low) >= MIN_HU_SHIFT) or (low * high > 0 and min(abs(low), abs(high)) >= SHIFT * span)


def _value(step: Step | None, field: Field) -> Value | None:
    """A pipeline may see the whole sample, or only the one field."""
    if step is None or not step.values:
        return None
    leaves = {name: value for name, value in step.values.items() if not value.form.is_container}
    inside = {name: value for name, value in leaves.items() if name and field and field.endswith(name)}
    if field and not inside:  # a list of crops, each of which has the field
        inside = {name: value for name, value in leaves.items() if name and name.endswith(f"/{field}")}
    largest = max((inside or leaves or step.values).values(), key=lambda value: math.prod(value.form.shape))
    return leaves.get(field, largest)


def _text(step: Step | None, value: Value | None) -> str:
    if step is None or step.fault:
        return f"raises {step.fault.type}" if step and step.fault else "not reached"
    if value is None:
        return ""
    form = f"{value.form} {value.form.dtype}" if value.form.family == "image" else str(value.form)
    return ", ".join(filter(None, [form, words.span(value.low, value.high)]))


def _differ(one: Value | None, usual: Value | None, kind: str) -> bool:
    if one is None or usual is None:
        return one is not usual
    peaks = sorted(max(abs(value.low), abs(value.high)) for value in (one, usual))
    finite = [math.isfinite(value.low + value.high) for value in (one, usual)]
    values = finite[0] != finite[1] or (all(finite) and peaks[1] > OTHER_SCALE * peaks[0] > 0)
    by_kind = {
        "values": values,
        "nonfinite": finite[0] != finite[1],
        "shape": one.form.shape != usual.form.shape,
        "dtype": one.form.dtype != usual.form.dtype,
    }
    return by_kind.get(kind, values or one.form != usual.form)


def with_steps(evidence: Evidence, finding: Finding) -> Finding:
    confirmation = evidence.scan.confirmation
    if confirmation.typical not in confirmation.steps or not finding.indices:
        return finding
    ours = confirmation.steps.get(int(evidence.plan.keys.rows(finding.indices[:1])[0]))
    if not ours:
        return finding
    trace = trace_of(ours, confirmation.steps[confirmation.typical], finding.field, finding.kind)
    return (
        finding if trace.parts_at is None else replace(finding, details=(*finding.details, ("transforms", repr(trace))))
    )
