"""An unshuffled loader repeats a few samples to give the ranks equal shares, which bends a validation score."""

from collections.abc import Iterator

from nbhelpers.checks.base import Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.ranks.overlapping_ranks import is_padding
from nbhelpers.checks.ranks.run import rank_check, run_of
from nbhelpers.model import words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    run = run_of(evidence)
    first, overlap = run.in_order[0], run.overlap
    evidence.require(overlap and run.same_indices, "The ranks do not share one dataset by index.")
    assert overlap
    repeats = overlap.draws - overlap.distinct
    if repeats and is_padding(run) and not first.shuffles and not first.repeats_on_purpose and not first.is_dispatched:
        yield Finding(
            "ranks",
            "note",
            f"To give {run.size} ranks equal shares of {words.count(overlap.distinct, 'sample')}, the sampler repeats "
            f"{repeats:,}. In validation they count twice, so the score changes with the number of ranks.",
            "Drop the repeats when you gather the results, as accelerate's gather_for_metrics does, or run the final "
            "evaluation on one rank.",
            headline=f"the epoch is padded with {words.count(repeats, 'repeated sample')}",
        )


CHECK = rank_check("padded_ranks", "validation that is padded with repeats", find, stage=Stage.SURPRISES)
