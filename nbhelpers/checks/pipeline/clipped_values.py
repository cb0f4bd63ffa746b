"""A step that expects values from 0 to 1 comes after normalising, and clips or wraps the negative ones."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.pipeline.audit.measure import audit_of
from nbhelpers.checks.pipeline.shared import example, in_same_field, most, normalises, pipeline_check, runs_by_step
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import ShowDraws

MIN_NEGATIVE = 0.15
_HEADLINE = "the pictures{} are clipped or wrapped after normalising"


def find(evidence: Evidence) -> Iterator[Finding]:
    subject, records = audit_of(evidence)
    headline, normaliser = _HEADLINE.format(words.in_field(subject.picture)), ""
    for runs in runs_by_step(records):
        tried = [run for run in runs if run.effect.changes and run.effect.negative > MIN_NEGATIVE]
        lost = [run for run in tried if run.effect.loses_negatives and run.effect.before.low < -0.4]
        if normaliser and len(lost) >= min(len(runs), 2) and most(lost, len(tried), 0.6):
            run, share = lost[0], np.mean([each.effect.negative for each in lost])
            name, before, after = run.effect[:3]
            yield Finding(
                "values",
                "warning",
                f"{normaliser} makes {share:.0%} of the values negative. {name} comes later and cannot hold those, so "
                f"it clips them or wraps them round: {evidence.index(run.shown.row)} holds "
                f"{words.span(before.low, before.high)} before it, and {words.span(after.low, after.high)} after. "
                "The darker part of each picture is lost.",
                f"Move {name} before {normaliser}. Normalising comes after every step that changes "
                "colours or the dtype.",
                field=subject.picture,
                headline=headline,
                details=(run.table, example(evidence, run.shown)),
                highlight=run.shown,
            )
            return
        if normalises(runs):
            normaliser = runs[0].effect.name
    recipes = {row: record.reads[0].recipe for row, record in records.items()}
    clipped = {row: recipe for row, recipe in recipes.items() if recipe and recipe.slip == "clipped"}
    if most(clipped.values(), len(records), 0.4):
        row, recipe = next(iter(clipped.items()))
        yield Finding(
            "values",
            "warning",
            f"The values are those of 8-bit pixels that were normalised with the statistics of {recipe.statistics}, "
            f"but every negative one is 0, as at {evidence.index(row)}. The darker part of each picture is lost.",
            "Clip, and change colours, before normalising.",
            field=subject.picture,
            headline=headline,
            details=(example(evidence, ShowDraws(row)),),
            highlight=ShowDraws(row),
        )


CHECK = pipeline_check(
    "clipped_values",
    "a step that clips or wraps after normalising",
    "values",
    Stage.VALUES,
    find,
    dict.fromkeys(("wrong_scaling", "blank_inputs", "off_scale", "scale_drift", "preprocessing_drift"), in_same_field),
)
