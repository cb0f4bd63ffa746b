"""A sample has fewer labels than boxes, or more."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.targets import Suspects, fields_with, require_fields, rereading
from nbhelpers.checks.roles import lengths_of
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field, Value
from nbhelpers.model.roles import Role


def _differ(labels: Field, boxes: Field, reading: Mapping[Field, Value]) -> bool:
    return boxes in reading and reading[labels].form.shape[:1] != reading[boxes].form.shape[:1]


def _labelled(evidence: Evidence) -> list[tuple[Field, Field]]:
    boxes = dict(fields_with(evidence, Role.BOXES))
    return [(field, of) for field, role in fields_with(evidence, Role.CLASS) for of in role.belongs_to if of in boxes]


def suspects_in(evidence: Evidence) -> Iterator[Suspects]:
    scan = evidence.scan
    for labels, boxes in _labelled(evidence):
        own, theirs = lengths_of(scan.columns[labels]), lengths_of(scan.columns[boxes])
        listed = scan.columns[boxes].where(lambda form: len(form.shape) == 2 or 0 in form.shape)
        both = scan.fine & listed & (own >= 0)
        # One background label for an image with no box is harmless.
        if len(rows := np.flatnonzero(both & (own != theirs) & ((own != 1) | (theirs != 0)))):
            yield Suspects("label count", labels, rows, int(both.sum()), partial(_differ, labels, boxes))


def find(evidence: Evidence) -> Iterator[Finding]:
    require_fields(evidence, Role.BOXES)
    evidence.require(boxes_of := dict(_labelled(evidence)), "The boxes have no list of classes beside them.")
    for suspects in suspects_in(evidence):
        labels, boxes, row = suspects.field, boxes_of[suspects.field], suspects.rows[0]
        own, theirs = (evidence.form(field, row).shape[0] for field in (labels, boxes))
        yield suspects.finding(
            evidence,
            "warning",
            "does not have one label for each box",
            f"In {suspects.share} the numbers differ. At {evidence.index(row)}, {words.named(boxes)} holds {theirs:,} "
            f"and {words.named(labels)} holds {own:,}. A detector raises on it, or learns the wrong classes.",
            "Give each box a label, and drop a label wherever its box is dropped.",
        )


CHECK = Check(
    "box_label_counts",
    "fewer or more labels than boxes",
    Stage.LABELS,
    find,
    kinds=("labels",),
    rereads=rereading(suspects_in),
)
