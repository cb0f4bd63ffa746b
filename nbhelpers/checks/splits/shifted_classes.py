"""The splits number their classes differently, as two `ImageFolder`s do when one lacks a folder."""

from collections.abc import Iterator
from pathlib import PurePath

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels import targets
from nbhelpers.checks.splits.fields import other_split, shared_fields
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field
from nbhelpers.model.roles import Role

LOOKED_AT = 512
"""About this many samples are looked up in each split, and at least two of each class."""
MAX_LEVELS = 3
"""Folders above a file that may be named for its class."""

Numbering = dict[str, int]


def find(evidence: Evidence) -> Iterator[Finding]:
    other, compared = other_split(evidence), False
    for field, theirs in shared_fields(evidence, other):
        if not (_is_numbered(evidence, field) and _is_numbered(other, theirs)):
            continue
        ours, usual = _numberings(evidence, field), _numberings(other, theirs)
        for source in (source for source in ours if ours[source].keys() & usual.get(source, {}).keys()):
            compared = True
            if moved := [name for name, number in ours[source].items() if usual[source].get(name, number) != number]:
                yield _finding(field, moved, ours[source], usual[source])
            break
    evidence.require(compared, "No folder or text field gives the names of the classes in both splits.")


def _is_numbered(evidence: Evidence, field: Field) -> bool:
    return evidence.roles[field].is_sample_class and evidence.scan.columns[field].commonest().family != "text"


def _numberings(evidence: Evidence, field: Field) -> dict[int | Field, Numbering]:
    """For each level of folders and each text field whose names go one to one with the classes."""
    scan = evidence.scan
    classes, codes = targets.classes_of(scan, field)
    order = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
    groups = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
    each = max(2, LOOKED_AT // len(groups))
    rows = [row for group in groups for row in group[np.linspace(0, len(group) - 1, min(each, len(group)), dtype=int)]]
    names: dict[int | Field, list[str]] = {
        name: [scan.columns[name].text_at(row) for row in rows]
        for name, role in evidence.roles.items()
        if role.role is Role.CLASS and scan.columns[name].commonest().family == "text"
    }
    if rows and evidence.origin(int(rows[0])).files:
        paths = [PurePath(next(iter(evidence.origin(int(row)).files), "")).parts[:-1] for row in rows]
        for level in range(1, min(MAX_LEVELS, *map(len, paths)) + 1):
            names[level] = [parts[-level] for parts in paths]
    pairs = {source: set(zip(held, codes[rows].tolist(), strict=True)) for source, held in names.items()}
    return {
        source: {name: classes[code] for name, code in sorted(held)}
        for source, held in pairs.items()
        if len(held) == len(set(names[source])) == len(classes)
    }


def _finding(field: Field, moved: list[str], ours: Numbering, usual: Numbering) -> Finding:
    name = moved[0]
    message = f"In {words.named(field)}, class {name!r} is {ours[name]} here and {usual[name]} in the other split."
    if len(moved) > 1:
        message += f" In all, {len(moved):,} classes have another number."
    for lacking, split in (usual.keys() - ours.keys(), "This"), (ours.keys() - usual.keys(), "The other"):
        message += f" {split} split has no sample of {words.keys(sorted(lacking))}." * bool(lacking)
    return Finding(
        "drift",
        "warning",
        f"{message} A right answer of the model is scored as wrong.",
        "Number the classes of both splits from one list. ImageFolder numbers the folders that it finds, so give it "
        "target_transform=lambda number: train.class_to_idx[val.classes[number]], with the names of your two datasets.",
        field=field,
        headline="the splits number their classes differently",
    )


CHECK = Check(
    "shifted_classes",
    "classes that have other numbers than in the other split",
    Stage.DRIFT,
    find,
    kinds=("drift",),
    measures=targets.MEASURES,
    explains={"unseen_classes": lambda own, later: own if own.field == later.field else None},
)
