"""What the checks of box coordinates share: one test, applied to the scan and to a sample that is read again."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from nbhelpers.checks.box_table import BoxTable
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.targets import Suspects, fields_with, require_fields
from nbhelpers.measure.box_extents import extents_for
from nbhelpers.model.records import Field, Value
from nbhelpers.model.roles import BoxFormat, Role

Test = Callable[[BoxTable, BoxFormat], np.ndarray]


def box_tables(evidence: Evidence) -> Iterator[tuple[Field, BoxTable, BoxFormat]]:
    for field, role in fields_with(evidence, Role.BOXES):
        if role.box_format and (table := BoxTable.of(evidence.scan, field, role.belongs_to, role.box_format)):
            yield field, table, role.box_format


def require_format(evidence: Evidence) -> None:
    formats = [role.box_format for _, role in require_fields(evidence, Role.BOXES)]
    evidence.require(any(formats), "The boxes are in no known format. They may be rotated, or have a depth.")


def box_suspects(evidence: Evidence, field: Field, table: BoxTable, aspect: str, test: Test) -> Suspects:
    role = evidence.roles[field]
    assert role.box_format
    shows_in = partial(_shows, field, role.belongs_to, role.box_format, test)
    rows = table.rows[test(table, role.box_format)]
    return Suspects(aspect, field, rows, len(table.rows), shows_in, (extents_for(role.box_format),))


def _shows(field: Field, images: tuple[Field, ...], format: BoxFormat, test: Test, read: Mapping[Field, Value]) -> bool:
    table = BoxTable.of_one(read[field], read.get(images[0]) if images else None, format)
    return table is not None and bool(test(table, format)[0])
