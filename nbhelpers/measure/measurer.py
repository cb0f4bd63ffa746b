"""Measures a batch field by field. Working on columns keeps the cost of a tiny sample below that of collating it."""

from collections import defaultdict
from dataclasses import dataclass, field
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch

from nbhelpers.measure import statistics
from nbhelpers.measure.forms import MAX_DEPTH, MAX_FIELDS, MAX_POSITIONS, form_of, items_of, join, numbers_of
from nbhelpers.model.records import Field, Flaw, Form

MAX_TEXT = 60
SMALL = 1024
"""Arrays up to this size are stacked and measured together."""
_TENSOR_FORM = attrgetter("shape", "dtype", "requires_grad", "is_cpu", "layout")
_ARRAY_FORM = attrgetter("shape", "dtype", "strides")

Signature = tuple[tuple[Field, Form], ...]


class Block(NamedTuple):
    """The measurements of some rows that have one form in one field."""

    field: Field
    parent: Field
    form: Form
    rows: np.ndarray
    statistics: np.ndarray | None
    texts: list[bytes]


@dataclass
class _Pending:
    parent: Field
    rows: list[int] = field(default_factory=list)
    numbers: list[Any] = field(default_factory=list)
    stacks: list[np.ndarray] = field(default_factory=list)
    measured: list[np.ndarray] = field(default_factory=list)
    texts: list[bytes] = field(default_factory=list)

    def statistics(self) -> np.ndarray | None:
        if self.numbers:
            return statistics.of_many(np.array(self.numbers, np.float64))
        if self.stacks:
            return statistics.of_many(np.concatenate(self.stacks))
        return np.concatenate(self.measured) if self.measured else None


class Measurer:
    def __init__(self) -> None:
        self._pending: dict[tuple[Field, Form], _Pending] = {}
        self._fields: set[Field] = set()
        self._signature: list[tuple[Field, Form]] = []
        self._alike = True
        self._budget = 0
        self.gaps: set[str] = set()
        """What could not be measured."""
        self.pending_bytes = 0

    def add(self, rows: list[int], samples: list[Any]) -> Signature | None:
        """Return the forms that all the samples share, or None if they differ or may differ."""
        self._signature, self._alike, self._budget = [], True, 4 * MAX_FIELDS
        try:
            self._column(None, None, rows, samples, 0)
        except Exception as error:  # a lazy container or an exotic tensor; collating will show whether it matters
            self._gap(f"Some fields could not be measured ({type(error).__name__}).")
        return tuple(self._signature) if self._alike else None

    def take(self) -> list[Block]:
        pending, self._pending, self.pending_bytes = self._pending, {}, 0
        blocks = []
        for (name, form), held in pending.items():
            numbers = held.statistics()
            numbers = numbers if numbers is not None and len(numbers) == len(held.rows) else None
            blocks.append(Block(name, held.parent, form, np.array(held.rows, np.int32), numbers, held.texts))
        return blocks

    def _gap(self, reason: str) -> None:
        self.gaps.add(reason)
        self._alike = False

    def _column(self, name: Field, parent: Field, rows: list[int], values: Any, depth: int) -> None:
        self._budget -= 1
        if self._budget < 0 or (name not in self._fields and len(self._fields) >= MAX_FIELDS):
            return self._gap(f"Only the first {MAX_FIELDS} fields of the samples were measured.")
        self._fields.add(name)
        groups = _by_form(rows, values, depth == 0)
        self._alike &= len(groups) == 1
        inner: dict[Any, tuple[list[int], Any]] = {}
        for form, (group_rows, group) in groups.items():
            self._signature.append((name, form))
            self._record(name, parent, form, group_rows, group)
            if form.is_container and form.flaw != Flaw.TOO_DEEP:
                if form.family == "sequence" and form.shape[0] > MAX_POSITIONS:
                    self._gap(f"Only the first {MAX_POSITIONS} items of a list were measured.")
                for key, (key_rows, column) in _inner_columns(form, group_rows, group).items():
                    known = inner.get(key)
                    inner[key] = ([*known[0], *key_rows], [*known[1], *column]) if known else (key_rows, column)
        for key, (key_rows, column) in inner.items():
            self._alike &= len(key_rows) == len(rows)
            self._descend(join(name, key), name, key_rows, column, depth + 1)

    def _descend(self, name: str, parent: Field, rows: list[int], values: Any, depth: int) -> None:
        if depth == 3:  # few samples go deeper, so the others do not pay for this
            deep = [_too_deep(value, MAX_DEPTH - depth, {}) for value in values]
            for row, value in ((row, value) for row, value, bad in zip(rows, values, deep, strict=True) if bad):
                self._record(name, parent, form_of(value)._replace(flaw=Flaw.TOO_DEEP), [row], [])
                self._alike = False
            rows = [row for row, bad in zip(rows, deep, strict=True) if not bad]
            values = [value for value, bad in zip(values, deep, strict=True) if not bad]
        if rows:
            self._column(name, parent, rows, values, depth)

    def _record(self, name: Field, parent: Field, form: Form, rows: list[int], values: Any) -> None:
        held = self._pending.get((name, form)) or self._pending.setdefault((name, form), _Pending(parent))
        held.rows.extend(rows)
        if form.family == "number":
            if not form.flaw and "complex" not in form.dtype:
                held.numbers.extend(values)
        elif form.family in ("text", "path"):
            held.texts.extend(map(_preview, values))
        elif form.dtype and len(values) and 0 not in form.shape:
            if (first := numbers_of(values[0], form)) is None:
                return
            if first.size > SMALL:
                for value in values:
                    held.measured.append(statistics.of_one(numbers_of(value, form)))  # type: ignore[arg-type]
            else:
                held.stacks.append(_stack(values, form))
                self.pending_bytes += held.stacks[-1].nbytes


def _stack(values: Any, form: Form) -> Any:
    if form.family != "tensor":
        foreign = hasattr(values[0], "asnumpy")  # numpy would take MXNet's arrays apart number by number
        return np.array([numbers_of(value, form) for value in values] if foreign else values)
    plain = form.type == "Tensor"
    return numbers_of(torch.stack(values if plain else [value.as_subclass(torch.Tensor) for value in values]), form)


def _by_form(rows: list[int], values: Any, is_sample: bool) -> dict[Form, tuple[list[int], Any]]:
    kinds = set(map(type, values))
    if len(kinds) == 1 and _one_form(kinds.pop(), values, is_sample):
        return {form_of(values[0], is_sample): (rows, values)}
    groups: dict[Form, tuple[list[int], Any]] = defaultdict(lambda: ([], []))
    for row, value in zip(rows, values, strict=True):
        group = groups[form_of(value, is_sample)]
        group[0].append(row)
        group[1].append(value)
    return groups


def _one_form(kind: type, values: Any, is_sample: bool) -> bool:
    """A quick yes for the commonest columns."""
    if kind is torch.Tensor:
        return not values[0].is_nested and len(set(map(_TENSOR_FORM, values))) == 1
    if kind is np.ndarray:
        return len(set(map(_ARRAY_FORM, values))) == 1
    if kind is int:
        return max(values) < 2**63 and min(values) >= -(2**63)
    if kind is tuple:
        return is_sample and len(values[0]) <= 16 and len(set(map(len, values))) == 1
    return kind in (dict, str, float, bool) or issubclass(kind, np.number)


def _inner_columns(form: Form, rows: list[int], values: Any) -> dict[Any, tuple[list[int], Any]]:
    if form.type == "tuple" and form.shape[0] <= MAX_POSITIONS:
        return {place: (rows, column) for place, column in enumerate(zip(*values, strict=True))}
    if form.type == "dict" and len(values[0]) <= MAX_FIELDS:
        keys = values[0].keys()
        if all(map(keys.__eq__, map(dict.keys, values))):
            return {key: (rows, list(map(itemgetter(key), values))) for key in keys}
    columns: dict[Any, tuple[list[int], Any]] = defaultdict(lambda: ([], []))
    for row, value in zip(rows, values, strict=True):
        for key, inner in items_of(value, form):
            columns[key][0].append(row)
            columns[key][1].append(inner)
    return columns


def _too_deep(value: Any, levels: int, cleared: dict[int, Any]) -> bool:
    form = form_of(value)
    if not form.is_container or id(value) in cleared:
        return False
    if levels == 0 or any(_too_deep(inner, levels - 1, cleared) for _, inner in items_of(value, form)):
        return True
    cleared[id(value)] = value
    return False


def _preview(text: Any) -> bytes:
    if isinstance(text, bytes):
        return repr(text[: MAX_TEXT // 4]).encode()
    text = str(text)
    if len(text) > MAX_TEXT:  # the end of a path tells more than its start
        text = "..." + text[3 - MAX_TEXT :] if "/" in text[-MAX_TEXT:] else text[: MAX_TEXT - 3] + "..."
    return text.encode(errors="replace")
