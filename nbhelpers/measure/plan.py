"""What a sweep measures: fixed before it begins, from the chosen checks and the roles that the pilot has found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nbhelpers.measure.base import BatchMeasure, Measure, Measures, Observer
from nbhelpers.measure.statistics import LEVEL, RANGE
from nbhelpers.model.records import Field, Form
from nbhelpers.model.roles import Role


def outline(form: Form) -> tuple[Any, ...]:
    """All of a form but its sizes. A value with another outline than the pilot's does not fit the plan."""
    return form.family, form.dtype, len(form.shape)


@dataclass(frozen=True)
class MeasurePlan:
    measures: Measures = ()
    roles: Mapping[tuple[Field, tuple[Any, ...]], Role] = field(default_factory=dict)
    """By field and outline. Any other value is measured in full."""
    hashes_files: bool = True
    """If not, only files of equal size are hashed, after the sweep."""

    def for_leaf(self, name: Field, form: Form) -> list[Measure]:
        """`RANGE` comes first."""
        role = self.roles.get((name, outline(form)))
        chosen = [each for each in self.measures if isinstance(each, Measure) and (role is None or role in each.roles)]
        return list({measure.name: measure for measure in (RANGE, LEVEL, *chosen)}.values())

    @property
    def observers(self) -> list[Observer[Any]]:
        return [each for each in self.measures if isinstance(each, Observer)]

    @property
    def of_batches(self) -> list[BatchMeasure[Any]]:
        return [each for each in self.measures if isinstance(each, BatchMeasure)]


IN_FULL = MeasurePlan()
