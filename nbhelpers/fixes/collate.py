"""A collate function that takes a rule for each field."""

import difflib
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from nbhelpers.fixes.code import call
from nbhelpers.fixes.convert import NUMBER, Unfit
from nbhelpers.fixes.fields import check_depth, contents, is_sequence, join, like, parts, within
from nbhelpers.fixes.rules import Drop, Keep, Rule, Stack, is_text, odd_one
from nbhelpers.model import words

_STACK = Stack()


class Collate:
    """A `collate_fn` that converts and stacks every field, except where `rules` says otherwise.

    Args:
        rules: A rule for each field that needs one. A field is named by its keys, as in "target/boxes" or "0", and
            None is the whole sample. `Stack`, `Pad` and `Crop` on a container apply to everything in it.
        default: The rule for all other fields.

    The batch has the structure of a sample. A list of numbers becomes one row of a tensor, whereas a tuple is
    collated item by item unless it has a rule. The samples are never altered.

    >>> from nbhelpers.fixes import Pad
    >>> Collate({"tokens": Pad(mask=True)})([{"tokens": [7, 8]}, {"tokens": [9]}])["tokens"].tolist()
    [[7, 8], [9, 0]]
    """

    def __init__(self, rules: Mapping[Any, Rule] | None = None, *, default: Rule = _STACK) -> None:
        if not isinstance(rules, Mapping | None):
            raise TypeError(f"rules must be a dict such as {{'tokens': Pad()}}. For all fields, say default={rules!r}.")
        self.rules = {None if field is None else str(field): rule for field, rule in (rules or {}).items()}
        self.default = default
        for rule in (*self.rules.values(), default):
            if not isinstance(rule, Rule):
                raise TypeError(f"{rule!r} is not a rule. Use Stack(), Pad(), Crop(size), Keep() or Drop().")
        for field, rule in self.rules.items():
            if isinstance(rule, Keep | Drop) and (inner := self._rules_below(field)):
                raise ValueError(f"The rule for {inner[0]!r} cannot apply, because {words.named(field)} has {rule!r}.")

    def __call__(self, samples: Iterable[Any]) -> Any:
        if isinstance(samples, Mapping) or not isinstance(samples, Iterable):
            raise TypeError(f"Collate needs a list of samples, not a {type(samples).__name__}. Set a batch_size.")
        samples = list(samples)
        if not samples:
            raise ValueError("Collate was given a batch with no samples in it. Check the batch sampler.")
        return _in_place(self._collate(samples, None, self.default, 0))

    def __repr__(self) -> str:
        return call(self, *([repr(self.rules)] if self.rules else []), default=self.default)

    def _rules_below(self, field: str | None) -> list[str]:
        return [name for name in self.rules if name is not None and name != field and within(name, field)]

    def _collate(self, values: list[Any], field: str | None, inherited: Rule, depth: int) -> dict[str, Any]:
        check_depth(depth)
        rule = self.rules.get(field, inherited)
        below = self._rules_below(field)
        if not below and self._is_leaf(values, field, rule):
            return _apply(rule, values, field)
        children = [parts(value) for value in values]
        if all(child is None for child in children):
            raise ValueError(f"There is a rule for {below[0]!r}, but no such field: {contents({}, field)}.")
        if odd := odd_one([_structure(value) for value in values]):
            if isinstance(rule, Keep | Drop) and not below:
                return _apply(rule, values, field)
            raise _structure_error(values, field, *odd)
        return {"values": self._collate_children(values[0], [child or {} for child in children], field, rule, depth)}

    def _is_leaf(self, values: list[Any], field: str | None, rule: Rule) -> bool:
        named = field in self.rules
        if named and isinstance(rule, Keep | Drop):
            return True
        sequences = [value for value in values if is_sequence(value)]
        if any(parts(value) is not None for value in values if not is_sequence(value)):
            return False
        if not sequences:
            return True
        if named and field is not None:
            return all(_holds_only(value, (*NUMBER, np.ndarray, torch.Tensor)) or is_text(value) for value in sequences)
        # A tuple of one length is a record such as (x, y), which a loop unpacks. Anything else is a row of values.
        is_record = all(isinstance(value, tuple) for value in values) and len(set(map(len, values))) == 1
        if is_record and not named:
            return False
        return all(_holds_only(value, NUMBER) or (field is not None and is_text(value)) for value in sequences)

    def _collate_children(
        self, template: Any, children: list[dict[Any, Any]], field: str | None, inherited: Rule, depth: int
    ) -> Any:
        keys = dict.fromkeys(key for child in children for key in child)
        is_mapping = isinstance(template, Mapping)
        keys.update(dict.fromkeys(self._absent_keys(keys, field, is_mapping)))
        batch: dict[Any, Any] = {}
        for key in keys:
            name = join(field, key)
            if not isinstance(self.rules.get(name, inherited), Keep | Drop):
                _require_key(children, key, name)
            result = self._collate([child.get(key) for child in children], name, inherited, depth + 1)
            if is_mapping:
                batch.update(_as_siblings(result, key, keys, field))
            elif result or not is_sequence(template):
                batch[key] = _in_place(result)
        # torch turns plain tuples into lists too, and loops that assign to batch[0] rely on it.
        return list(batch.values()) if is_sequence(template) else like(template, batch)

    def _absent_keys(self, keys: dict[Any, None], field: str | None, is_mapping: bool) -> list[str]:
        """The optional keys that no sample of this batch has. Any other rule without a field is a mistake."""
        names = [join(field, key) for key in keys]
        absent = []
        for name in self._rules_below(field):
            if any(within(name, present) for present in names):
                continue
            key = name if field is None else name[len(field) + 1 :]
            if not (is_mapping and isinstance(self.rules[name], Keep | Drop) and "/" not in key):
                raise ValueError(f"There is a rule for {name!r}, but no such field: {contents(keys, field)}.")
            unruled = [str(other) for other in keys if join(field, other) not in self.rules]
            if close := difflib.get_close_matches(key, unruled, 1, 0.8):
                warnings.warn(f"No sample in the batch has {name!r}. Did you mean {close[0]!r}?", stacklevel=2)
            absent.append(key)
        return absent


def _apply(rule: Rule, values: list[Any], field: str | None) -> dict[str, Any]:
    try:
        return rule._apply(values)
    except Unfit as error:
        raise ValueError(f"At position {error.position} of the batch, {words.named(field)} {error.problem}") from None
    except ValueError as error:
        raise ValueError(f"{rule!r} cannot collate {words.named(field)}: {error}") from None


def _in_place(result: dict[str, Any]) -> Any:
    return tuple(result.values()) if len(result) > 1 else result.get("values")


def _as_siblings(result: dict[str, Any], key: Any, keys: dict[Any, None], field: str | None) -> dict[Any, Any]:
    siblings = {key if part == "values" else f"{key}_{part}": value for part, value in result.items()}
    for name in siblings:
        if name != key and name in keys:
            raise ValueError(f"Pad would overwrite field {join(field, name)!r}. Rename it, or do not ask Pad for it.")
    return siblings


def _require_key(children: list[dict[Any, Any]], key: Any, name: str) -> None:
    has = [key in child for child in children]
    if not all(has):
        raise ValueError(
            f"At position {has.index(False)} of the batch, field {name!r} is missing, but position {has.index(True)} "
            "has it. If it is optional, give it the rule Keep() or Drop()."
        )


def _holds_only(sequence: Sequence[Any], kinds: tuple[type, ...], depth: int = 0) -> bool:
    check_depth(depth)
    return all(
        isinstance(item, kinds) or (is_sequence(item) and _holds_only(item, kinds, depth + 1)) for item in sequence
    )


def _structure(value: Any) -> str:
    if isinstance(value, Mapping):
        return "a dict"
    if is_sequence(value):
        return f"a list or tuple of {len(value)}"
    return "None" if value is None else f"of type {type(value).__name__}"


def _structure_error(values: list[Any], field: str | None, position: int, usual: int) -> ValueError:
    if values[usual] is None:
        position, usual = usual, position
    return ValueError(
        f"At position {position} of the batch, {words.named(field)} is {_structure(values[position])}, but at position "
        f"{usual} it is {_structure(values[usual])}. Repair or skip the odd sample, or use Keep() if both are right."
    )
