"""Measures a batch field by field. Working on columns keeps the cost of a tiny sample below that of collating it."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import torch

from nbhelpers.measure.base import Measure
from nbhelpers.measure.block import Block, BlockBuilder, may_apply
from nbhelpers.measure.forms import MAX_DEPTH, MAX_FIELDS, MAX_POSITIONS, form_of, items_by_key, items_of, join
from nbhelpers.measure.objects import is_object_list
from nbhelpers.measure.plan import IN_FULL, MeasurePlan
from nbhelpers.measure.ragged import LONG, RaggedBuilder, ragged_rows
from nbhelpers.measure.stacks import Stack, StackedSamples, stack_of
from nbhelpers.model import words
from nbhelpers.model.records import Field, Flaw, Form

_TENSOR_FORM = attrgetter("shape", "dtype", "requires_grad", "is_cpu", "layout")
_ARRAY_FORM = attrgetter("shape", "dtype", "strides")

Signature = tuple[tuple[Field, Form], ...]


class Measurer:
    def __init__(self, plan: MeasurePlan = IN_FULL) -> None:
        self._plan = plan
        self._pending: dict[tuple[Field, Form], BlockBuilder] = {}
        self._ragged: dict[tuple[Any, ...], RaggedBuilder] = {}
        self._by_length: dict[tuple[Any, ...], dict[int, tuple[Measure, ...]]] = {}
        """For each field and kind of row, the measures that apply to each length."""
        self._fields: set[Field] = set()
        self._signature: list[tuple[Field, Form]] = []
        self._alike = True
        self._budget = 0
        self.gaps: set[str] = set()
        """Sentences on the fields that were not looked into."""

    def add(self, rows: list[int], samples: Sequence[Any]) -> Signature | None:
        """Return the forms that all the samples share, or None if they differ or may differ."""
        self._signature, self._alike, self._budget = [], True, 4 * MAX_FIELDS
        if isinstance(samples, StackedSamples):
            self._record_stack(None, None, rows, Stack(form_of(samples[0], is_sample=True), None))
            for place, stack in enumerate(samples.stacks()):
                self._record_stack(join(None, place), None, rows, stack)
        else:
            self._descend(None, None, rows, samples, 0)
        return tuple(self._signature) if self._alike else None

    def take(self) -> list[Block]:
        builders = [*self._pending.values(), *self._ragged.values()]
        self._pending, self._ragged = {}, {}
        return [builder.finish() for builder in builders]

    def _gap(self, reason: str) -> None:
        self.gaps.add(reason)
        self._alike = False

    def _column(self, name: Field, parent: Field, rows: list[int], values: Any, depth: int) -> None:
        self._budget -= 1
        if self._budget < 0 or (name not in self._fields and len(self._fields) >= MAX_FIELDS):
            return self._gap(f"Only the first {MAX_FIELDS} fields of the samples were measured.")
        self._fields.add(name)
        if (stack := stack_of(values)) is not None:
            return self._record_stack(name, parent, rows, stack)
        if (depth or type(values[0]) is not list) and (found := ragged_rows(values)):
            return self._record_rows(name, parent, rows, *found)
        groups = _by_form(rows, values, depth == 0)
        self._alike &= len(groups) == 1
        inner: dict[Any, tuple[list[int], Any]] = {}
        for form, (group_rows, group) in groups.items():
            self._signature.append((name, form))
            self._record(name, parent, form, group_rows, group)
            if form.is_container and form.flaw != Flaw.TOO_DEEP:
                gathers = depth > 0 and form.type == "list" and all(map(is_object_list, group))
                self._alike &= not gathers  # values that are left out may still fail to collate
                if form.family == "sequence" and form.shape[0] > MAX_POSITIONS and not gathers:
                    self._gap(f"Only the first {MAX_POSITIONS} items of a list were measured.")
                for key, (key_rows, column) in items_by_key(form, group_rows, group, gathers).items():
                    known = inner.get(key)
                    inner[key] = ([*known[0], *key_rows], [*known[1], *column]) if known else (key_rows, column)
        for key, (key_rows, column) in inner.items():
            self._alike &= len(key_rows) == len(rows)
            self._descend(join(name, key), name, key_rows, column, depth + 1)

    def _descend(self, name: Field, parent: Field, rows: list[int], values: Any, depth: int) -> None:
        try:
            if depth == 3:  # few samples go deeper, so the others do not pay for this
                rows, values = self._without_too_deep(name, parent, rows, values, MAX_DEPTH - depth)
            if rows:
                self._column(name, parent, rows, values, depth)
        except Exception as error:  # a lazy container or an exotic tensor; collating will show whether it matters
            self._gap(f"In some batches, {words.named(name)} could not be measured ({type(error).__name__}).")

    def _without_too_deep(
        self, name: Field, parent: Field, rows: list[int], values: Any, levels: int
    ) -> tuple[list[int], list[Any]]:
        kept = []
        for row, value in zip(rows, values, strict=True):
            if _too_deep(value, levels, {}):
                self._record(name, parent, form_of(value)._replace(flaw=Flaw.TOO_DEEP), [row], [value])
                self._alike = False
            else:
                kept.append((row, value))
        return [row for row, _ in kept], [value for _, value in kept]

    def _record(self, name: Field, parent: Field, form: Form, rows: list[int], values: Any) -> None:
        if (builder := self._pending.get((name, form))) is None:
            builder = self._pending[name, form] = BlockBuilder(name, parent, form, self._plan.for_leaf(name, form))
        builder.add(rows, values)

    def _record_stack(self, name: Field, parent: Field, rows: list[int], stack: Stack) -> None:
        self._signature.append((name, stack.form))
        self._record(name, parent, stack.form, rows, stack.numbers)

    def _record_rows(self, name: Field, parent: Field, rows: list[int], first: Form, arrays: list[np.ndarray]) -> None:
        is_even = len({*map(len, arrays)}) == 1
        self._signature.append((name, first))
        self._alike &= is_even
        if is_even and len(rows) > 1 and first.family == "sequence":  # every measure is quick on a stack
            return self._record(name, parent, first, rows, arrays)
        kind = name, first.type, first.dtype
        by_length = self._by_length.setdefault(kind, {})
        for row, numbers in zip(rows, arrays, strict=True):
            if (measures := by_length.get(length := min(len(numbers), LONG))) is None:
                form = first._replace(shape=numbers.shape)
                measures = tuple(each for each in self._plan.for_leaf(name, form) if may_apply(each, name, form))
                by_length[length] = measures
            if (builder := self._ragged.get((kind, measures))) is None:
                form = first._replace(shape=numbers.shape)
                builder = self._ragged[kind, measures] = RaggedBuilder(name, parent, form, measures)
            builder.add_row(row, numbers)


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


def _too_deep(value: Any, levels: int, cleared: dict[int, Any]) -> bool:
    form = form_of(value)
    if not form.is_container or id(value) in cleared:
        return False
    if levels == 0 or any(_too_deep(inner, levels - 1, cleared) for _, inner in items_of(value, form)):
        return True
    cleared[id(value)] = value
    return False
