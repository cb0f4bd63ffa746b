"""A box has no area. torchvision then raises "All bounding boxes should have positive height and width"."""

from collections.abc import Iterator, Mapping

import numpy as np

from nbhelpers.checks.box_table import BoxTable
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.box_faults import box_suspects, box_tables, require_format
from nbhelpers.checks.labels.targets import Suspects, label_check, results_of
from nbhelpers.checks.roles import lengths_of
from nbhelpers.measure.box_extents import BOX_MEASURES, extents_for
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import MarkBoxes
from nbhelpers.model.records import Field, Value
from nbhelpers.model.roles import BoxFormat


def _are_flat(table: BoxTable, format: BoxFormat) -> np.ndarray:
    return table.thinnest(format) <= 0


def _are_fractions(table: BoxTable, format: BoxFormat) -> np.ndarray:
    """Among boxes in pixels, these lie within the first pixel."""
    return (table.highest <= 1) & (table.highest % 1 > 0) & (not format.fractions) & ~_are_flat(table, format)


def _placeholders(evidence: Evidence, field: Field, format: BoxFormat) -> Suspects:
    """Rows of zeros are padding where all lists have one length. Where lengths vary, they are boxes."""
    measure = extents_for(format)
    rows, extents = results_of(evidence.scan, field, measure)
    odd = (extents["padding"] > 0) & (len(np.unique(lengths_of(evidence.scan.columns[field])[rows])) > 1)
    if np.mean((extents["padding"] > 0) & (extents["boxes"] > 0)) > 0.2:  # each list is padded, to a few lengths
        odd[:] = False

    def shows_in(read: Mapping[Field, Value]) -> bool:
        return measure.name in read[field].results and read[field].results[measure.name]["padding"] > 0

    return Suspects("placeholder", field, rows[odd], len(rows), shows_in, (measure,))


def suspects_in(evidence: Evidence) -> Iterator[Suspects]:
    for field, table, format in box_tables(evidence):
        found = [
            box_suspects(evidence, field, table, "flat", _are_flat),
            box_suspects(evidence, field, table, "fractions", _are_fractions),
            _placeholders(evidence, field, format),
        ]
        yield from (suspects for suspects in found if len(suspects.rows))


_WORDING = {
    "flat": (
        "has a box with no area",
        "holds a box whose width or height is 0 or less",
        "Drop such boxes with their labels, after every crop and resize. If a box ends before it starts, as after "
        "a flip, sort its corners.",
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
        format = evidence.roles[suspects.field].box_format
        assert format
        message = (
            f"In {suspects.share}, {words.named(suspects.field)} {what}. Detectors raise on it, or their loss becomes "
            f"NaN. {format.stated}"
        )
        if suspects.aspect == "flat" and format.declared and format.layout == "xyxy" and suspects.are_most:
            remedy = f'If the last two numbers are a width and a height, declare format="XYWH". If not: {remedy}'
        highlight = None if suspects.aspect == "fractions" else MarkBoxes("no_area")
        yield suspects.finding(evidence, "warning", predicate, message, remedy, highlight=highlight)


CHECK = label_check("flat_boxes", "boxes with no area", find, BOX_MEASURES, suspects_in, explains=["boxes_outside"])
