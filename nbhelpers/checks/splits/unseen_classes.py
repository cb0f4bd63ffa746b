"""This split holds a class that the other one, which the model trains on, never shows."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels import targets
from nbhelpers.checks.labels.strays import IGNORE_LABELS
from nbhelpers.checks.splits.fields import other_split, shared_fields
from nbhelpers.measure.label_counts import LABEL_COUNTS, MOST_VALUES
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field
from nbhelpers.model.roles import Role


def find(evidence: Evidence) -> Iterator[Finding]:
    other = other_split(evidence)
    evidence.require(targets.read_whole(other), "Only a part of the other split was read.")
    fields = [
        (field, theirs)
        for field, theirs in shared_fields(evidence, other)
        if other.roles[theirs].is_target and other.roles[theirs].role in (Role.CLASS, Role.MASK)
    ]
    evidence.require(fields, "The splits share no field of classes or masks.")
    fields = [(field, theirs) for field, theirs in fields if _lists_every_value(other, theirs)]
    evidence.require(fields, f"Some masks of the other split hold over {MOST_VALUES} values, which are not all kept.")
    for field, theirs in fields:
        (rows, values), (_, seen) = targets.held_classes(evidence.scan, field), targets.held_classes(other.scan, theirs)
        known, counts = np.unique(seen, return_counts=True)
        if values.dtype.kind != known.dtype.kind or not (new := ~np.isin(values, known)).any():
            continue
        unseen, is_text = np.unique(values[new]), values.dtype.kind == "U"
        if len(np.unique(values)) == 1 and (is_text or values[0] <= 0):  # the dummy label of a test set
            continue
        own, others = (words.quoted(each.tolist()) if is_text else targets.listed(each) for each in (unseen, known))
        # Good-Turing estimate: new classes turn up about as often as those that were seen only once.
        expected = np.count_nonzero(counts == 1) / len(seen) * len(values)
        is_training = evidence.plan.order != "fixed" and other.plan.order == "fixed"
        by_design = new.all() or is_training or np.isin(unseen, IGNORE_LABELS if not is_text else ()).all()
        # One epoch's random crops can miss a small organ.
        maybe_missed = other.roles[theirs].role is Role.MASK and other.scan.randomness.is_random
        sure = not by_design and not maybe_missed and new.sum() > 3 * expected
        yield evidence.blame(
            "drift",
            "warning" if sure else "note",
            np.unique(rows[new]),
            "has a class that the other split lacks" + words.in_field(field),
            f"Here, {words.named(field)} also holds {own}. The other split holds only {others}, and a model cannot "
            "predict a class that it has never seen.",
            "Check that both splits number their classes from one list. Split by class, as with stratify= in sklearn."
            + " If the class is rare, ignored or meant to be new, all is well." * (not sure)
            + " The other split's random crops may also just have missed it." * maybe_missed,
            field=field,
        )


def _lists_every_value(evidence: Evidence, field: Field) -> bool:
    _, counts = targets.results_of(evidence.scan, field, LABEL_COUNTS)
    return bool((counts["distinct"] <= MOST_VALUES).all())


CHECK = Check(
    "unseen_classes",
    "classes that the other split lacks",
    Stage.DRIFT,
    find,
    kinds=("drift",),
    measures=targets.MEASURES,
)
