"""What `Report.fix` may do about a finding. `fixes/apply.py` turns each action into code, and so into a loader."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from nbhelpers.model.records import Field

RuleName = Literal["Stack", "Pad", "Keep"]


@dataclass(frozen=True)
class Skip:
    """Leave out the samples that the finding blames."""

    keep_batches: bool = False
    """Whether the other samples have to stay in their batches."""


@dataclass(frozen=True)
class FieldRule:
    """How one field is collated: `name` is a class in `nbhelpers.fixes`, and the rest are its arguments."""

    field: Field
    name: RuleName
    dtype: str | None = None
    axes: tuple[int, ...] | None = None
    value: int | Literal["air"] | None = None
    mask: bool = False
    lengths: bool = False
    empty: bool = False

    @property
    def arguments(self) -> dict[str, Any]:
        """Those that are set."""
        given = {name: value for name, value in vars(self).items() if value is not None and value is not False}
        return {name: value for name, value in given.items() if name not in ("field", "name")}

    def __or__(self, other: "FieldRule") -> "FieldRule":
        """One rule that serves both purposes. `Pad` also stacks, and `Keep` accepts anything."""
        name = max(self.name, other.name, key=("Stack", "Pad", "Keep").index)
        if name == "Keep":
            return FieldRule(self.field, name)
        axes = tuple(sorted({*(self.axes or ()), *(other.axes or ())})) or None
        return replace(replace(self, **other.arguments), name=name, axes=axes)


@dataclass(frozen=True)
class Collate:
    """Collate with `fixes.Collate`, which converts and stacks every field that has no rule."""

    rules: tuple[FieldRule, ...] = ()

    @classmethod
    def field(cls, field: Field, name: RuleName, **arguments: Any) -> "Collate":
        """With a rule for one field."""
        return cls((FieldRule(field, name, **arguments),))

    def __or__(self, other: "Collate") -> "Collate":
        by_field: dict[Field, FieldRule] = {}
        for rule in (*self.rules, *other.rules):
            by_field[rule.field] = by_field.get(rule.field, rule) | rule
        kept = tuple(f"{rule.field}/" for rule in by_field.values() if rule.name == "Keep")
        return Collate(tuple(rule for rule in by_field.values() if not (rule.field or "").startswith(kept)))


@dataclass(frozen=True)
class SetWorkers:
    count: int


@dataclass(frozen=True)
class SetDropLast:
    drop: bool


@dataclass(frozen=True)
class UseAsBatchSampler:
    """Pass the loader's `sampler` as its `batch_sampler`."""


@dataclass(frozen=True)
class PassBatchThrough:
    """Hand on what `__getitems__` returns, since it is already a batch."""


@dataclass(frozen=True)
class CopySamples:
    """Copy each sample as it is read."""


@dataclass(frozen=True)
class RestoreHU:
    """Apply `fixes.ToHU` to the finding's field: in the samples that it blames, or in all if it blames none."""

    add: int = 0
    signed_bits: int | None = None


@dataclass(frozen=True)
class CallMethod:
    """Replace the finding's field, in every sample, by what this method of a tensor or an array returns."""

    name: Literal["clip", "reshape", "permute", "transpose", "unsqueeze"]
    arguments: tuple[int, ...]


@dataclass(frozen=True)
class SeedTransforms:
    """Seed the libraries' own random generators in each worker."""


@dataclass(frozen=True)
class WrapCollate:
    """Correct each batch of tokens: `name` is a class in `nbhelpers.fixes` that wraps the collate function."""

    name: Literal["LearnEnds", "IgnorePadding", "MaskPadding"]
    arguments: tuple[tuple[str, Any], ...]

    @classmethod
    def of(cls, name: Literal["LearnEnds", "IgnorePadding", "MaskPadding"], **arguments: Any) -> "WrapCollate":
        return cls(name, tuple(arguments.items()))


Action = (
    Skip
    | Collate
    | SetWorkers
    | SetDropLast
    | UseAsBatchSampler
    | PassBatchThrough
    | CopySamples
    | RestoreHU
    | CallMethod
    | SeedTransforms
    | WrapCollate
)
