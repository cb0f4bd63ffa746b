"""Which patient each sample belongs to: from a field such as `patient_id`, a DICOM series, or the file's path."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.splits.fields import shared_fields
from nbhelpers.checks.splits.matching import Keyed, exact, input_files, of_texts
from nbhelpers.checks.subjects import subjects
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model import words
from nbhelpers.model.records import Field

_FIELD = re.compile(
    r"(?i)(^|[/_ ])(pid|mrn|(patient|subject|participant|case)([_ ]?(id|uid|name|no|number|code))?"
    r"|(study|series|scan|volume|slide)[_ ]?(instance)?[_ ]?u?id)$"
)
_IN_PATH = re.compile(r"(?i)(?<![a-z])(patient|subject|participant|case|pat|sub|scan|volume|vol)[-_ ]?\d+")
_PLACEHOLDER = re.compile(r"(?i)|-1|nan|none|n/?a|unknown|anon\w*|\W+")
_NUMBER = re.compile(r"\d+$")


class Identifiers(NamedTuple):
    ours: Keyed
    theirs: Keyed
    source: str
    """Completes "both have the same ..."."""
    field: Field = None
    counted_per_split: bool = False
    """Whether both splits number them from the start, so that equal ones may be different patients."""


def identifiers_in(evidence: Evidence, other: Evidence) -> Iterator[Identifiers]:
    for field, theirs in shared_fields(evidence, other):
        if _FIELD.search(field or "") and not evidence.roles[field].is_target:
            texts = _texts(evidence, field), _texts(other, theirs)
            values = {*texts[0].values(), *texts[1].values()}
            # "subject" and "case" also name topics and categories.
            is_id = re.search("(?i)id$|patient", field or "") or any(map(_NUMBER.search, values))
            if is_id and len(values) > 1:
                per_split = all(_count_from_the_start(set(each.values())) for each in texts)
                yield Identifiers(of_texts(texts[0]), of_texts(texts[1]), words.named(field), field, per_split)
    for subject in subjects():
        for name, own in subject.sources(evidence).items():
            both = own, subject.sources(other)[name]
            ours, others = (exact(np.fromiter(each, np.intp), np.fromiter(each.values(), np.uint64)) for each in both)
            if len({*both[0].values(), *both[1].values()}) > 1:
                yield Identifiers(ours, others, name)
    prefixes = _prefixes(evidence), _prefixes(other)
    for level in range(3):  # the outermost that tells samples apart
        texts = tuple({row: found[level] for row, found in each.items() if level < len(found)} for each in prefixes)  # type: ignore[assignment]
        if len({*texts[0].values(), *texts[1].values()}) > 2:
            yield Identifiers(of_texts(texts[0]), of_texts(texts[1]), "patient or scan in their files' paths")
            break


def _texts(evidence: Evidence, field: Field) -> dict[int, str]:
    column, fine = evidence.scan.columns[field], evidence.scan.fine
    texts = {row: column.text_at(row) for row in np.flatnonzero(fine).tolist()} if column.texts is not None else {}
    if (ranges := column.results(RANGE)) is not None:
        rows = np.flatnonzero(fine & (ranges["low"] == ranges["high"]))
        texts |= {row: f"{value:.0f}" for row, value in zip(rows.tolist(), ranges["low"][rows].tolist(), strict=True)}
    placeholders = set(filter(_PLACEHOLDER.fullmatch, set(texts.values())))
    return {row: text for row, text in texts.items() if text not in placeholders}


def _count_from_the_start(texts: set[str]) -> bool:
    numbers = {int(found[0]) if (found := _NUMBER.search(text)) else -1 for text in texts}
    return min(numbers, default=-1) in (0, 1) and max(numbers) - min(numbers) + 1 == len(texts)


def _prefixes(evidence: Evidence) -> dict[int, list[str]]:
    """Each path up to every "patient07" in it. With its folder, train/case_1 is not val/case_1."""
    table, (rows, numbers) = evidence.scan.files, input_files(evidence)
    if not any(_IN_PATH.search(str(table.name(number))) for number in numbers[:: max(len(rows) // 20, 1)].tolist()):
        return {}
    order = np.argsort(numbers)  # the names are unpacked block by block
    paths = {
        row: str(table.name(number)) for row, number in zip(rows[order].tolist(), numbers[order].tolist(), strict=True)
    }
    return {row: [path[: found.end()] for found in _IN_PATH.finditer(path)] for row, path in sorted(paths.items())}
