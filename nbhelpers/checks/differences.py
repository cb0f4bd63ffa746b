"""Where samples disagree: field by field and axis by axis, against the majority of the whole dataset."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal

import numpy as np

from nbhelpers.measure.names import is_of_objects
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model.records import Field, Flaw, Form, Value
from nbhelpers.scan.columns import ABSENT, Column
from nbhelpers.scan.needs import Suspicion, Values
from nbhelpers.scan.outcomes import Topic
from nbhelpers.scan.table import Scan

Aspect = Literal["key", "type", "flaw", "ndim", "size", "empty", "dtype"]
UNCOLLATABLE = ("none", "dataclass", "image", "path", "instance", "object")


@dataclass(frozen=True, eq=False)
class Difference:
    aspect: Aspect
    field: Field
    axis: int | None
    usual: Any
    """The commonest value of the aspect. For a flaw or an uncollatable type, the healthy one, even if it is rare."""
    rows: np.ndarray
    """The rows that have another value."""
    agreeing: np.ndarray
    """The rows that have the usual one."""
    variants: dict[Any, np.ndarray]
    """`rows`, by value."""
    clear: bool
    """Whether `rows` can be blamed: they are a clear minority, or faulty in themselves beside healthy ones."""

    @property
    def topic(self) -> Topic:
        return self.aspect, self.field, self.axis

    @property
    def groups(self) -> dict[Any, np.ndarray]:
        """All rows by value, the usual value first."""
        return {self.usual: self.agreeing, **self.variants}

    def shows_in(self, reading: Values) -> bool:
        if reading is None:
            return False
        form = reading[self.field].form if self.field in reading else ABSENT
        found = aspect_of(form, self.aspect, self.axis)
        return found is not None and found != self.usual


@dataclass(frozen=True, eq=False)
class Outliers:
    """Rows whose values in one field are at fault, such as those that hold NaN."""

    aspect: str
    field: Field
    rows: np.ndarray
    agreeing: np.ndarray
    """The rows whose values are fine."""
    is_odd: Callable[[Value], bool]
    """The same test, for a sample that is read again."""

    @property
    def topic(self) -> Topic:
        return self.aspect, self.field, None

    @property
    def clear(self) -> bool:
        return bool(len(self.agreeing))

    def shows_in(self, reading: Values) -> bool:
        return reading is not None and self.field in reading and self.is_odd(reading[self.field])


def suspicions(found: Iterable[Difference | Outliers]) -> list[Suspicion]:
    """For `Check.rereads`. Only samples that could be blamed are worth reading again."""
    return [Suspicion(each.topic, each.rows, each.shows_in) for each in found if each.clear]


def aspect_of(form: Form, aspect: Aspect, axis: int | None = None) -> Hashable:
    """None where the aspect does not apply."""
    if aspect == "key":
        return form != ABSENT
    if form == ABSENT:
        return None
    if aspect == "type":
        return form.type if form.family in ("instance", "object") else form.family
    if aspect == "flaw":
        return form.flaw
    if aspect == "dtype":
        return form.dtype or None
    if aspect == "ndim":
        return len(form.shape) if form.is_array or form.family == "image" else None
    if aspect == "empty":
        return 0 in form.shape
    return form.shape[axis] if axis is not None and axis < len(form.shape) else None


def differences_in(scan: Scan) -> list[Difference]:
    found: list[Difference] = []
    comparable: dict[Field, np.ndarray] = {}
    for field, column in scan.columns.items():
        if is_of_objects(field):  # the list that they are gathered from is compared
            continue
        among = scan.fine if field is None else comparable[column.parent]
        if field is not None and not (column.ids[among] > 0).all():
            keyed = scan.columns[column.parent].where(lambda form: form.family != "sequence")
            found += _compare(column, field, "key", among & keyed)
        among = among & (column.ids > 0)
        form = column.forms[-1]
        if len(column.forms) > 2 or form.flaw or form.family in UNCOLLATABLE:
            for difference in _in_column(column, field, among):
                found.append(difference)
                if difference.aspect == "type" and difference.clear:
                    among[difference.rows] = False
        if not scan.setup.collate:  # torch does not look into an instance, so the shapes in there do not matter
            among = among & ~column.where(lambda form: form.family == "instance")
        comparable[field] = among
    return found


def _in_column(column: Column, field: Field, among: np.ndarray) -> Iterator[Difference]:
    among = among.copy()
    # Recordings may have thousands of forms that differ only in their length.
    forms, kinds = column.forms[1:], {*map(attrgetter("family", "type", "dtype", "flaw"), column.forms[1:])}
    shapes = [*map(attrgetter("shape"), forms)]
    only_sizes = len(kinds) == len({*map(len, shapes)}) == 1 and all(map(all, shapes))
    if only_sizes and not forms[0].flaw and forms[0].is_array:
        yield from (each for axis in range(len(shapes[0])) for each in _compare(column, field, "size", among, axis))
        return
    yield from _compare(column, field, "flaw", among)
    for aspect in ("type", "empty", "ndim") if _empty_is_a_fault(column, among) else ("type", "ndim"):
        for difference in _compare(column, field, aspect, among):
            yield difference
            # Sizes and dtypes mean nothing across types or numbers of axes.
            if len(difference.agreeing):
                among[difference.rows] = False
    yield from _compare(column, field, "dtype", among)
    for axis in range(max(len(form.shape) for form in column.forms)):
        yield from _compare(column, field, "size", among, axis)


def _compare(
    column: Column, field: Field, aspect: Aspect, among: np.ndarray, axis: int | None = None
) -> list[Difference]:
    """At most one difference."""
    values = [aspect_of(form, aspect, axis) for form in column.forms]
    distinct = list(dict.fromkeys(values))
    code_of = {value: code for code, value in enumerate(distinct)}
    codes = np.array([-1 if value is None else code_of[value] for value in values], np.int32)[column.ids]
    rows = np.flatnonzero(among & (codes >= 0))
    codes = codes[rows]
    counts = np.bincount(codes, minlength=len(distinct))
    if not len(rows):
        return []
    # Ties go to the earlier row, so that the result does not depend on which child answered first.
    usual = distinct[codes[np.argmax((counts == counts.max())[codes])]]
    clear = _is_clear(counts[counts > 0], aspect)
    if aspect in ("flaw", "empty"):
        usual, clear = Flaw.NONE if aspect == "flaw" else False, True
    elif aspect == "type":
        healthy = {code_of[aspect_of(form, "type")] for form in column.forms[1:] if form.family not in UNCOLLATABLE}
        healthy = {code for code in healthy if counts[code]}
        if len(healthy) < np.count_nonzero(counts):
            usual = distinct[max(healthy, key=lambda code: (counts[code], str(distinct[code])))] if healthy else ""
            clear |= len(healthy) == 1
    agrees = codes == code_of.get(usual, -1)
    if agrees.all():
        return []
    odd, odd_codes = rows[~agrees], codes[~agrees]
    order = np.argsort(odd_codes, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(odd_codes[order])) + 1)
    variants = {distinct[odd_codes[group[0]]]: odd[group] for group in sorted(groups, key=lambda group: group[0])}
    return [Difference(aspect, field, axis, usual, odd, rows[agrees], variants, clear and bool(agrees.any()))]


def _is_clear(counts: np.ndarray, aspect: Aspect) -> bool:
    """Whether the majority is clear. Sizes need a larger one, since a count of boxes also has a commonest value."""
    total, others = counts.sum(), len(counts) - 1
    share = counts.max() / total
    if aspect != "size":
        return bool(share >= 2 / 3)
    return bool(share >= 0.85 or (share >= 0.75 and (others <= 2 or total <= 20)) or (share >= 2 / 3 and others == 1))


def _empty_is_a_fault(column: Column, among: np.ndarray) -> bool:
    """An image may have no boxes and no instance masks. A scan or a recording of size 0 is broken."""
    forms = [column.forms[number] for number in np.unique(column.ids[among]) if column.forms[number].is_array]
    empty, full = [form for form in forms if 0 in form.shape], [form for form in forms if 0 not in form.shape]
    if not empty or not full:
        return False
    axis, typical = empty[0].shape.index(0), max(full, key=lambda form: math.prod(form.shape))
    signal = math.prod(typical.shape) >= 256 and (typical.shape[-1] > 8 or len(typical.shape) > 2)
    tokens = len(typical.shape) == 1 and typical.dtype in ("int32", "int64")
    rare = column.where(lambda form: 0 in form.shape)[among].mean() < 0.25
    return bool(
        signal
        and not tokens
        and rare
        and min((form.shape[axis] for form in full if axis < len(form.shape)), default=3) >= 3
    )


def typical_rows(scan: Scan, differences: list[Difference], count: int = 1) -> list[int]:
    """Rows that agree with the majority in as much as possible, and have no other fault."""
    oddness = np.where(scan.fine, 0, 1000).astype(np.int32)
    for difference in differences:
        oddness[difference.rows] += 10 if difference.clear else 1
    oddness[list(scan.rejected)] += 20
    for _, rows, ranges in scan.results(RANGE):
        oddness[rows] += 5 * np.isnan(ranges["low"])
    best = oddness.min(initial=1000)
    return np.flatnonzero(oddness == best)[:count].tolist() if best < 1000 else []
