"""Sorts a finding's samples into kinds, so that it can describe more than its first sample."""

from collections.abc import Callable, Hashable

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import words
from nbhelpers.model.records import Field, Form

KINDS_SHOWN, FORMS_SHOWN = 6, 3


def kinds_of(evidence: Evidence, field: Field, rows: np.ndarray, key: Callable[[Form], Hashable]) -> list[np.ndarray]:
    """The rows, grouped by the key of their form, in the order of each group's first row."""
    column = evidence.scan.columns[field]
    numbers: dict[Hashable, int] = {}
    kinds = np.array([numbers.setdefault(key(form), len(numbers)) for form in column.forms])[column.ids[rows]]
    return sorted((rows[kinds == kind] for kind in np.unique(kinds)), key=lambda group: group[0])


def other_kinds(
    evidence: Evidence, field: Field, kinds: list[np.ndarray], describe: Callable[[Form], str]
) -> tuple[tuple[str, str], ...]:
    """For `Finding.details`: a line for each kind. Empty if the message's example stands for all the rows."""
    column, lines = evidence.scan.columns[field], []
    for rows in kinds[:KINDS_SHOWN]:
        firsts = np.sort(np.unique(column.ids[rows], return_index=True)[1])
        forms = list(dict.fromkeys(describe(column.form(row)) for row in rows[firsts]))
        lines.append((forms, f"{words.listed(forms, FORMS_SHOWN)} at {words.indices(evidence.scan.indices(rows))}"))
    if len(kinds) == 1 and len(lines[0][0]) == 1:
        return ()
    more = [f"and {words.count(len(kinds) - KINDS_SHOWN, 'more kind')}"] * (len(kinds) > KINDS_SHOWN)
    return tuple(("found", line) for line in [*(line for _, line in lines), *more])
