"""The data is shared out twice, so most of it is read by no rank."""

from collections.abc import Iterator

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.ranks.run import rank_check, run_of
from nbhelpers.model import words
from nbhelpers.model.findings import Finding

SLACK = 1.2


def find(evidence: Evidence) -> Iterator[Finding]:
    run = run_of(evidence)
    shares, overlap = run.in_order, run.overlap
    if shares[0].is_dispatched:
        if overlap and overlap.varied and not overlap.between and not any(share.plan.cut for share in shares):
            yield _finding(
                "Only rank 0 reads, as accelerate dispatches its batches, but its stream holds just its own share."
            )
        return
    evidence.require(
        overlap and not any(share.plan.cut for share in shares), "Some rank's epoch was not read to its end."
    )
    assert overlap
    lengths = [share.setup.length or 0 for share in shares]
    if shares[0].repeats_on_purpose or overlap.between >= run.padding:  # overlapping_ranks reports the second
        return
    # A stream's length may be that of its share or of the whole, so take the smaller meaning.
    hold_other_data = not (run.same_indices or shares[0].setup.stream)
    held = sum(lengths) if hold_other_data else max(lengths)
    is_one_share = shares[0].setup.ranks > 1 and overlap.draws <= SLACK * held / run.size + run.size
    if (shares[0].draws_each_once and held - overlap.draws >= run.padding) or (
        is_one_share and held > overlap.draws + run.size
    ):
        if hold_other_data:
            cause = "Each rank holds other data, and its sampler takes only one rank's share of that."
        else:
            cause = "The data seems to be shared out twice, or among more ranks than there are."
        yield _finding(f"The ranks together read {words.out_of(overlap.draws, held)}. {cause}")


def _finding(message: str) -> Finding:
    return Finding(
        "ranks",
        "warning",
        message,
        "Share the data out in one place: in the dataset, in a DistributedSampler, or by accelerate or Lightning, "
        "which do it themselves. With a DistributedSampler, every rank has to hold the same samples in the same order.",
        headline="some samples are read by no rank",
    )


CHECK = rank_check("unread_by_ranks", "samples that no rank reads", find)
