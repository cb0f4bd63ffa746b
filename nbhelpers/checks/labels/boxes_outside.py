"""Boxes lie outside their image. Some datasets box hidden parts too, so crossing the edge may be meant."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.box_table import FAR, RARE, BoxTable
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.box_faults import box_suspects, box_tables, require_format
from nbhelpers.checks.labels.targets import Suspects, label_check
from nbhelpers.measure.box_extents import BOX_MEASURES
from nbhelpers.model import words
from nbhelpers.model.findings import Finding, Severity
from nbhelpers.model.highlights import MarkBoxes
from nbhelpers.model.roles import BoxFormat

COMMON = 0.2


def _are_wholly_outside(table: BoxTable, format: BoxFormat) -> np.ndarray:
    starts, ends = table.corners(format, "most")[:, :2], table.corners(format, "least")[:, 2:]
    return ((starts >= 1) | (ends <= 0)).any(axis=1) & table.outside(format)


def _are_far(table: BoxTable, format: BoxFormat) -> np.ndarray:
    return _are_wholly_outside(table, format) | (table.overshoot(format) > FAR).any(axis=0)


def suspects_in(evidence: Evidence) -> Iterator[Suspects]:
    """Only the worst that a field has: boxes that are far or wholly outside, or else those that cross the edge."""
    for field, table, format in box_tables(evidence):
        rarely_cross = table.outside(format).sum() <= max(1, RARE * len(table.rows)) and len(table.rows) >= 10
        aspect, test = ("far outside", _are_far) if rarely_cross else ("wholly outside", _are_wholly_outside)
        if len((suspects := box_suspects(evidence, field, table, aspect, test)).rows):
            is_common = len(suspects.rows) > COMMON * suspects.total
            yield box_suspects(evidence, field, table, aspect, BoxTable.outside) if is_common else suspects
        elif table.outside(format).any():
            yield box_suspects(evidence, field, table, "partly outside", BoxTable.outside)


def find(evidence: Evidence) -> Iterator[Finding]:
    require_format(evidence)
    tables = {field: (table, format) for field, table, format in box_tables(evidence)}
    sized = [format.fractions or not np.isnan(table.sizes).all() for table, format in tables.values()]
    evidence.require(any(sized), "The boxes have no image beside them.")
    for suspects in suspects_in(evidence):
        (table, format), row = tables[suspects.field], suspects.rows[0]
        place = int(np.searchsorted(table.rows, row))
        scale = (1, 1) if format.fractions else table.sizes[place]
        low, high = table.corners(format, "least")[place, :2] * scale, table.corners(format, "most")[place, 2:] * scale
        xs, ys = map(words.span, low, high)
        message = (
            f"In {suspects.share}, a box of {words.named(suspects.field)} reaches past the edge. At "
            f"{evidence.index(row)}, the boxes span x {xs} and y {ys}, and the image ends at x {scale[0]:g} and "
            f"y {scale[1]:g}. {format.stated}"
        )
        partly = suspects.aspect == "partly outside"
        remedy = (
            "If boxes are meant to cover hidden parts, all is well. If not, clip them to the image."
            if partly
            else "Resize, crop and pad the boxes with their image, and drop those that fall outside it."
        )
        predicate = f"has a box {'partly ' * partly}outside its image"
        severity: Severity = "note" if partly else "warning"
        yield suspects.finding(evidence, severity, predicate, message, remedy, highlight=MarkBoxes("outside"))


def _to_reread(evidence: Evidence) -> Iterator[Suspects]:
    return (each for each in suspects_in(evidence) if each.aspect != "partly outside")


CHECK = label_check("boxes_outside", "boxes outside their image", find, BOX_MEASURES, _to_reread, ["off_scale"])
