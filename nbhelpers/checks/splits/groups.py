"""Which group each sample belongs to: from `group=`, a field such as `patient_id`, a DICOM series, or its path."""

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
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Fault, Field
from nbhelpers.model.roles import Role
from nbhelpers.model.rules import Rule

_PERSON = re.compile(
    r"(?i)(?:^|[/_ ])(pid|mrn|patient|subject|participant|case)(?:[_ ]?(?:id|uid|name|no|number|code))?$"
)
_SCAN = re.compile(r"(?i)(?:^|[/_ ])(study|series|scan|volume|slide)[_ ]?(?:instance)?[_ ]?u?id$")
"""Counts only beside pictures, since a time series may rightly continue in the other split."""
_OTHER_GROUP = re.compile(r"(?i)(^|[/_ ])(speaker|customer|user|author|video|session|recording|group)$|[a-z_ ]id$")
_NOUNS = {"pid": "person", "mrn": "patient", "pat": "patient", "sub": "subject", "vol": "volume"}
_IN_PATH = re.compile(r"(?i)(?<![a-z])(patient|subject|participant|case|pat|sub|scan|volume|vol)[-_ ]?\d+")
_PLACEHOLDER = re.compile(r"(?i)|-1|nan|none|n/?a|unknown|anon\w*|\W+")
_NUMBER = re.compile(r"\d+$")


class Identifiers(NamedTuple):
    ours: Keyed
    theirs: Keyed
    source: str
    """Completes "both have the same ..."."""
    noun: str
    """What a group is, such as "patient"."""
    field: Field = None
    counted_per_split: bool = False
    """Whether both splits number them from the start, so that equal ones may be different groups."""
    is_guess: bool = False
    """Whether the splits may be meant to share them."""


def identifiers_in(evidence: Evidence, other: Evidence) -> Iterator[Identifiers]:
    group = evidence.given.group
    if isinstance(group, Rule):
        ours, others = (of_texts(_groups_by_rule(each, group)) for each in (evidence, other))
        yield Identifiers(ours, others, "group", "group")
    for field, theirs in shared_fields(evidence, other):
        if field == group is not None:
            ours, others = of_texts(_texts(evidence, field)), of_texts(_texts(other, theirs))
            yield Identifiers(ours, others, words.named(field), "group", field)
        elif not evidence.roles[field].is_target:
            yield from _in_field(evidence, field, other, theirs)
    for subject in subjects():
        for name, own in subject.sources(evidence).items():
            both = own, subject.sources(other)[name]
            ours, others = (exact(np.fromiter(each, np.intp), np.fromiter(each.values(), np.uint64)) for each in both)
            if len({*both[0].values(), *both[1].values()}) > 1:
                yield Identifiers(ours, others, name, "scan")
    prefixes = _prefixes(evidence), _prefixes(other)
    for level in range(3):  # the outermost that tells samples apart
        texts = [{row: found[level] for row, found in each.items() if level < len(found)} for each in prefixes]
        if len(names := {*texts[0].values(), *texts[1].values()}) > 2:
            noun = _noun(_IN_PATH.findall(min(names))[-1])
            yield Identifiers(of_texts(texts[0]), of_texts(texts[1]), f"{noun} in its path", noun)
            break


def _in_field(evidence: Evidence, field: Field, other: Evidence, theirs: Field) -> Iterator[Identifiers]:
    name = field or ""
    has_pictures = any(role.role in (Role.IMAGE, Role.VOLUME) for role in evidence.roles.values())
    named = _PERSON.search(name) or (_SCAN.search(name) if has_pictures else None)
    if not named and (evidence.given.group is not None or not _OTHER_GROUP.search(name)):
        return
    texts = _texts(evidence, field), _texts(other, theirs)
    values = {*texts[0].values(), *texts[1].values()}
    # "subject" and "case" also name topics and categories.
    is_id = re.search("(?i)id$|patient", name) or any(map(_NUMBER.search, values))
    repeats = len(set(texts[1].values())) < len(texts[1])
    if len(values) > 1 and (is_id if named else repeats and evidence.roles[field].role is not Role.TOKENS):
        per_split = all(_count_from_the_start(set(each.values())) for each in texts)
        noun = _noun(named[1]) if named else "group"
        yield Identifiers(of_texts(texts[0]), of_texts(texts[1]), words.named(field), noun, field, per_split, not named)


def _noun(word: str) -> str:
    return _NOUNS.get(word.lower(), word.lower())


def _groups_by_rule(evidence: Evidence, rule: Rule) -> dict[int, str]:
    said = sorted(evidence.scan.observed.get(rule.name, {}).items())
    return {row: name for row, (name,) in said if isinstance(name, str)}


def unusable_group(evidence: Evidence, other: Evidence) -> Iterator[Finding]:
    """Without this, a mistyped `group=` would pass as no leak."""
    group, problem = evidence.given.group, ""
    if isinstance(group, Rule):
        said = [each for side in (evidence, other) for (each,) in side.scan.observed.get(group.name, {}).values()]
        fault = next((each for each in said if isinstance(each, Fault)), None)
        problem = (
            f"The function in group= raised {fault}" if fault else "The function in group= gave only None" * (not said)
        )
    elif group is not None:
        usable = [str(field) for field, _ in shared_fields(evidence, other) if _texts(evidence, field)]
        problem = (
            f"No field {group!r} holds one number or text in both splits. These do: {words.listed(usable) or 'none'}"
        )
        problem *= group not in usable
    if problem:
        remedy = "Name a field, or pass a function that takes one sample as the dataset gives it and returns its group."
        yield Finding("leak", "warning", words.sentence(problem), remedy, headline="the groups could not be compared")


def _texts(evidence: Evidence, field: Field) -> dict[int, str]:
    column, fine = evidence.scan.columns[field], evidence.scan.fine
    texts = {row: column.text_at(row) for row in np.flatnonzero(fine).tolist()} if column.texts is not None else {}
    if (ranges := column.results(RANGE)) is not None:
        rows = np.flatnonzero(fine & (ranges["low"] == ranges["high"]))
        texts |= {row: f"{value:.17g}" for row, value in zip(rows.tolist(), ranges["low"][rows].tolist(), strict=True)}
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
