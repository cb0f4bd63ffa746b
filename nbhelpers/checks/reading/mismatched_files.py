"""Images and their masks or label files are listed in different orders, as two calls of os.listdir give them."""

import re
from collections.abc import Iterator
from pathlib import PurePath

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.file_at_fault import is_annotation
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.roles import Role

MIN_SAMPLES, MAX_SAMPLES = 4, 50_000
SAME_NAMES = 0.8
_PART = re.compile(r"\d+|[^\W\d_]+")


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require(evidence.scan.files and evidence.files.usual_count == 2, "The samples do not read two files each.")
    rows = np.flatnonzero(evidence.scan.fine)[:MAX_SAMPLES].tolist()
    pairs = {row: names for row in rows if len(names := evidence.files.of(row)) == 2}
    evidence.require(len(pairs) >= MIN_SAMPLES, f"It needs {MIN_SAMPLES} samples.")
    first, second = (_names([str(names[side]) for names in pairs.values()]) for side in (0, 1))
    shared = len(set(first) & set(second)) >= SAME_NAMES * max(len(set(first)), len(set(second)), MIN_SAMPLES)
    evidence.require(shared, "The two files of a sample are not named alike, so their names show nothing.")
    odd = [row for row, one, other in zip(pairs, first, second, strict=True) if one != other]
    has_labels = any(role.is_target and role.role in (Role.MASK, Role.BOXES) for role in evidence.roles.values())
    are_labels = len({is_annotation(name) for name in next(iter(pairs.values()))}) == 2
    are_most = len(odd) > len(pairs) / 2
    # Two frames of a video, or a picture and a partner drawn at random, are meant to differ.
    if not odd or (are_most and not (has_labels or are_labels)) or _count_from_other_numbers(first, second):
        return
    message = (
        f"In {words.out_of(len(odd), len(pairs))}, the two files have different names, although nearly "
        f"every file has a namesake. At {evidence.index(odd[0])}, {pairs[odd[0]][0]} goes with {pairs[odd[0]][1]}."
    )
    remedy = "Make each label's path from its image's name. Two lists match only if both are sorted and complete."
    if are_most:
        yield Finding("labels", "warning", message, remedy, headline="the images are paired with other images' labels")
    else:
        predicate, remedy = "is paired with another sample's file", f"{remedy} Or {words.skip(odd)}."
        yield evidence.blame("labels", "warning", odd, predicate, message, remedy, repair=actions.Skip())


def _names(paths: list[str]) -> list[tuple[int | str, ...]]:
    """What tells each path from the others: its words and numbers, without those that all paths have in that place."""
    parts = [
        [int(part) if part.isdecimal() else part for part in _PART.findall("/".join(PurePath(path.lower()).parts[-3:]))]
        for path in paths
    ]
    start = next((n for n, column in enumerate(zip(*parts, strict=False)) if len(set(column)) > 1), 0)
    end = next((n for n, column in enumerate(zip(*map(reversed, parts), strict=False)) if len(set(column)) > 1), 0)
    common = set.intersection(*({part for part in each if isinstance(part, str)} for each in parts))
    return [
        tuple(dict.fromkeys(part for part in each[start : len(each) - end] if part not in common)) for each in parts
    ]


def _count_from_other_numbers(first: list[tuple[int | str, ...]], second: list[tuple[int | str, ...]]) -> bool:
    """As where images count from 0 and masks from 1."""
    ends = [(one[-1], other[-1]) for one, other in zip(first, second, strict=True) if one and other]
    return len({a - b if isinstance(a, int) and isinstance(b, int) else (a, b) for a, b in ends}) == 1 and all(
        a != b for a, b in ends
    )


CHECK = Check(
    "mismatched_files",
    "images and label files that are listed in different orders",
    Stage.VALUES,
    find,
    kinds=("labels",),
)
