"""The validation split is augmented at random, so its score changes from run to run and is not that of the data."""

from collections.abc import Iterator

from nbhelpers.checks.base import Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.pipeline.shared import example, pipeline_check, runs_by_step
from nbhelpers.checks.pipeline.splits import AuditedSplit, both_splits
from nbhelpers.checks.splits.fields import views_of
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import ShowDraws


def find(evidence: Evidence) -> Iterator[Finding]:
    ours, theirs = splits = both_splits(evidence)
    in_order = [split for split in splits if split.evidence.plan.order == "fixed"]
    validation = in_order[0] if len(in_order) == 1 else ours
    evidence.require(not validation.evidence.setup.stream, "A sample of a stream cannot be drawn twice.")
    # With nothing else to tell them apart, the only split that is augmented is the one for training.
    is_known = len(in_order) == 1 or _varying(theirs)
    # Contrastive learning needs random views to validate on, too.
    if not is_known or len(rows := _varying(validation)) < 2 or len(views_of(validation.evidence)) > 1:
        return
    steps = [
        runs[0].effect.name for runs in runs_by_step(validation.records) if any(run.effect.is_random for run in runs)
    ]
    at = f", at {words.listed(list(dict.fromkeys(steps)))}" if steps else ""
    why = (
        "which is not shuffled and so seems to be for validation"
        if len(in_order) == 1
        else "which is taken for validation"
    )
    shown = ShowDraws(rows[0]) if validation is ours else None
    yield Finding(
        "drift",
        "warning",
        f"In {validation.name}, {why}, two draws of one sample give different pictures{at}. Its score then "
        "changes from run to run, and is not the score on the real data.",
        "Give validation a pipeline of its own with no random step. Subsets from random_split share one dataset and "
        "its transform, so build the dataset twice, and split both by the same indices.",
        field=ours.subject.picture,
        headline="the validation split is augmented at random",
        details=(example(evidence, shown),) if shown else (),
        highlight=shown,
    )


def _varying(split: AuditedSplit) -> list[int]:
    return [row for row, record in split.records.items() if record.varies]


CHECK = pipeline_check(
    "augmented_validation", "random augmentation of the validation split", "drift", Stage.DRIFT, find
)
