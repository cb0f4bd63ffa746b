"""The targets fit their pictures only when they are mirrored or transposed: always, or in some draws."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.pipeline.audit.measure import records_by_target
from nbhelpers.checks.pipeline.audit.registration import Symmetry
from nbhelpers.checks.pipeline.audit.subject import Target
from nbhelpers.checks.pipeline.audit.targets import TargetRecord
from nbhelpers.checks.pipeline.shared import example, in_same_field, named, pipeline_check
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import ShowDraws

MIN_MASKS, MIN_OTHERS = 3, 12
MASK_FITS, CLEARLY = 4.0, 6.0
"""z-scores: of most masks, and of a single draw."""
POOLED, MIN_OTHER_FIT = 4.0, 1.0
"""For boxes and keypoints: the t-statistic of the gain over all samples, and the mean z-score."""


def find(evidence: Evidence) -> Iterator[Finding]:
    for target, records in records_by_target(evidence):
        records = {row: record for row, record in records.items() if record.fits}
        if target.kind == "mask":
            loaded = {
                row: record._replace(fits=(record.at_loading[0],), mirrored=(record.at_loading[1],))
                for row, record in records.items()
                if record.at_loading
            }
            found = list(_of_masks(evidence, target, records, "as served"))
            yield from found or _of_masks(
                evidence, target, loaded if len(loaded) >= 0.6 * len(records) else {}, "as loaded"
            )
        else:
            yield from _of_coordinates(evidence, target, records)


def _of_masks(evidence: Evidence, target: Target, records: dict[int, TargetRecord], when: str) -> Iterator[Finding]:
    better: list[tuple[int, Symmetry, float]] = []
    for row, record in records.items():
        for own, mirrored in zip(record.fits, record.mirrored, strict=True):
            symmetry, fit = max(mirrored, key=lambda pair: pair[1], default=(None, 0.0))
            if symmetry and fit >= MASK_FITS and fit > 2 * own + 1:
                better.append((row, symmetry, fit))
    draws = sum(len(record.fits) for record in records.values())
    symmetries = [symmetry for _, symmetry, _ in better]
    commonest = max(symmetries, key=symmetries.count, default=None)
    clear = [row for row, _, fit in better if fit >= CLEARLY]
    if commonest is None or len({row for row, _, _ in better}) < MIN_MASKS:
        return
    row = max(better, key=lambda each: (each[1] == commonest, each[2]))[0]
    if symmetries.count(commonest) >= 0.7 * draws and (clear or len(records) >= 2 * MIN_MASKS):
        yield _always(evidence, target, commonest, row, symmetries.count(commonest), draws, when)
    elif len(set(clear)) >= MIN_MASKS and len(clear) >= 0.15 * draws and draws > len(records):
        is_always = len(better) >= 0.85 * draws  # random turns come after the fault
        yield Finding(
            "labels",
            "warning",
            f"In {len(better)} of {draws} draws, {named(target)} lie on the edges of their picture only once they "
            f"are mirrored or turned, as at {evidence.index(row)}. The model learns from masks that are in the "
            "wrong place.",
            "Load the mask and the picture with their axes in one order and direction."
            if is_always
            else "Give every flip and turn both the picture and the mask, in one call, so that they share its random "
            "numbers. Check too that both are loaded with their axes in one order and direction.",
            field=target.field,
            headline=f"{named(target)} are often mirrored or turned against their picture",
            details=(example(evidence, ShowDraws(row)),),
            highlight=ShowDraws(row),
        )


def _of_coordinates(evidence: Evidence, target: Target, records: dict[int, TargetRecord]) -> Iterator[Finding]:
    centres = [record.framings[0].centre for record in records.values() if record.framings[0].centre]
    # Samples that are all alike, as the frames of a fixed camera are, would repeat one accident.
    if len(centres) < MIN_OTHERS or np.std(centres, axis=0).max() < 0.08:
        return
    fits: dict[Symmetry, list[tuple[int, float, float]]] = defaultdict(list)
    for row, record in records.items():
        for symmetry, fit in record.mirrored[0]:
            fits[symmetry].append((row, record.fits[0], fit))
    for symmetry, found in sorted(fits.items(), key=lambda item: -sum(fit for _, _, fit in item[1]))[:1]:
        rows, own, mirrored = np.array(found).T
        gain = (mirrored - own).clip(-4, 4)
        is_sure = len(found) >= max(MIN_OTHERS, 0.8 * len(records)) and gain.mean() > POOLED * gain.std() / np.sqrt(
            len(gain)
        )
        if is_sure and np.median(mirrored) >= max(MIN_OTHER_FIT, 1.7 * np.median(own)):
            yield _always(evidence, target, symmetry, int(rows[gain.argmax()]), int((gain > 0).sum()), len(gain))


def _always(
    evidence: Evidence, target: Target, symmetry: Symmetry, row: int, better: int, among: int, when: str = ""
) -> Finding:
    order, flipped = symmetry
    dims, is_transposed = len(order), order != tuple(sorted(order))
    axes = words.listed([axis - dims for axis in flipped])
    if is_transposed:
        how = "turned" if flipped else "transposed"
    elif dims == 2:
        how = "turned by 180 degrees" if flipped[1:] else ("flipped upside down", "mirrored left to right")[flipped[0]]
    else:
        how = f"flipped along {'axes' if flipped[1:] else 'axis'} {axes}"
    if target.kind == "mask":
        line = "mask"
        if is_transposed:
            changed = [axis - dims for place, axis in enumerate(order) if place != axis]
            sources, places = tuple(axis - dims for axis in order), tuple(range(-dims, 0))
            line = (
                f"np.swapaxes(mask, {min(changed)}, {max(changed)})"
                if len(changed) == 2
                else f"np.moveaxis(mask, {sources}, {places})"
            )
        line = f"np.flip({line}, {tuple(axis - dims for axis in flipped)})" if flipped else line
        readers = ": nibabel gives (x, y, z), and SimpleITK and DICOM give (z, y, x)" * (dims == 3)
        remedy = (
            f"Load both with their axes in one order and direction{readers}. For the mask {when}, with any channels "
            f"first, this lines them up: mask = {line}.copy()."
        )
    elif how == "transposed":
        remedy = (
            "Swap x and y, unless your model wants (row, column). x counts columns from the left, and y "
            "rows from the top."
        )
    else:
        remedy = (
            "Check from which corner the annotations count, and whether the pictures have an EXIF "
            "orientation. x counts from the left, and y from the top."
        )
    # Plain keypoints are often given as (row, column) on purpose.
    may_be_rows_first = target.kind == "keypoints" or (target.kind == "boxes" and dims == 3)
    is_convention = how == "transposed" and may_be_rows_first and not target.is_declared
    return Finding(
        "labels",
        "note" if is_convention else "warning",
        f"In {better} of {among} draws, {named(target)} fit their picture clearly better once they are {how}, as "
        f"at {evidence.index(row)}. As they are, they seem to be in the wrong place in every sample.",
        remedy,
        field=target.field,
        headline=f"{named(target)} seem {how} against their picture",
        details=(example(evidence, ShowDraws(row)),),
        highlight=ShowDraws(row),
    )


CHECK = pipeline_check(
    "mirrored_targets",
    "targets that are mirrored or transposed against their picture",
    "labels",
    Stage.LABELS,
    find,
    {"misplaced_masks": in_same_field},
)
