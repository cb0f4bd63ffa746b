"""A box has no area. torchvision then raises "All bounding boxes should have positive height and width"."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.box_table import BoxTable
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.box_faults import box_suspects, box_tables, require_format
from nbhelpers.checks.labels.targets import Suspects, in_same_field, repeated, rereading, results_of
from nbhelpers.checks.roles import lengths_of
from nbhelpers.measure.box_extents import BOX_EXTENTS
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import MarkBoxes
from nbhelpers.model.records import Field
from nbhelpers.model.roles import BoxFormat


def _are_flat(table: BoxTable, format: BoxFormat) -> np.ndarray:
    return table.thinnest(format) <= 0


def _are_fractions(table: BoxTable, format: BoxFormat) -> np.ndarray:
    """Among boxes in pixels, these lie within the first pixel."""
    return (table.highest <= 1) & (table.highest % 1 > 0) & (not format.fractions) & ~_are_flat(table, format)


def _placeholders(evidence: Evidence, field: Field) -> Suspects:
    """Rows of zeros are padding where all lists have one length. Where lengths vary, they are boxes."""
    rows, extents = results_of(evidence.scan, field, BOX_EXTENTS)
    odd = (extents["padding"] > 0) & (len(np.unique(lengths_of(evidence.scan.columns[field])[rows])) > 1)
    if np.mean((extents["padding"] > 0) & (extents["boxes"] > 0)) > 0.2:  # each list is padded, to a few lengths
        odd[:] = False
    return Suspects(
        "placeholder",
        field,
        rows[odd],
        len(rows),
        lambda read: BOX_EXTENTS.name in read[field].results and read[field].results[BOX_EXTENTS.name]["padding"] > 0,
        (BOX_EXTENTS,),
    )


def suspects_in(evidence: Evidence) -> Iterator[Suspects]:
    for field, table, _ in box_tables(evidence):
        found = [
            box_suspects(evidence, field, table, "flat", _are_flat),
            box_suspects(evidence, field, table, "fractions", _are_fractions),
            _placeholders(evidence, field),
        ]
        yield from (suspects for suspects in found if len(suspects.rows))


_WORDING = {
    "flat": (
        "has a box with no area",
        "holds a box whose width or height is 0 or less",
        "Drop such boxes with their labels, after every crop and resize. If a box ends before it starts, sort its "
        "corners.",
    ),
    "fractions": (
        "has boxes in fractions among boxes in pixels",
        "holds only numbers up to 1, so its boxes are smaller than a pixel",
        "Multiply those boxes by the width and height of their image.",
    ),
    "placeholder": (
        "has a placeholder box",
        "holds a box such as (0, 0, 0, 0), which has no area",
        "For an image with no object, give torch.zeros(0, 4) and no labels.",
    ),
}


def find(evidence: Evidence) -> Iterator[Finding]:
    require_format(evidence)
    for suspects in suspects_in(evidence):
        predicate, what, remedy = _WORDING[suspects.aspect]
        message = (
            f"In {suspects.share}, {words.named(suspects.field)} {what}. Detectors raise on it, or their loss becomes "
            f"NaN. Judging by all samples, the format is {evidence.roles[suspects.field].box_format}."
        )
        highlight = None if suspects.aspect == "fractions" else MarkBoxes("no_area")
        yield suspects.finding(evidence, "warning", predicate, message, remedy, highlight=highlight)


CHECK = Check(
    "flat_boxes",
    "boxes with no area",
    Stage.LABELS,
    find,
    measures=[BOX_EXTENTS],
    rereads=rereading(suspects_in),
    explains={"flat_boxes": repeated, "boxes_outside": in_same_field},
)
