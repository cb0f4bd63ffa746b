"""The ranks get different numbers of batches. Those with more wait for ever for the others' gradients."""

from collections.abc import Iterator

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.ranks.run import rank_check, run_of
from nbhelpers.model import words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    shares = run_of(evidence).in_order
    if shares[0].is_dispatched:
        return
    evidence.require(all(share.counts for share in shares), "Some rank's epoch was not read to its end.")
    for epoch, counts in enumerate(zip(*(share.counts for share in shares), strict=False)):
        if len(set(counts)) == 1:
            continue
        by_count: dict[int, list[int]] = {}
        for rank, count in enumerate(counts):
            by_count.setdefault(count, []).append(rank)
        listed = [
            f"{count:,} on rank{'s' * (len(ranks) > 1)} {words.listed(ranks, 128)}" for count, ranks in by_count.items()
        ]
        when, least = f"epoch {epoch} (counted from 0)" if epoch else "the first epoch", min(counts)
        yield Finding(
            "ranks",
            "error",
            f"In {when}, the ranks get different numbers of batches: {'; '.join(listed)}. Each step waits for every "
            f"rank's gradients, so training hangs once rank {counts.index(least)} has run out.",
            "Give every rank the same number of batches: share out samples and not whole files, or end each epoch "
            f"after a fixed number of steps, such as {least:,}. For an evaluation that talks to other ranks only "
            "after its loop, uneven shares are fine.",
            headline=f"the ranks get {least:,} to {max(counts):,} batches, so {when} will hang",
        )
        return


CHECK = rank_check("uneven_ranks", "ranks with different numbers of batches", find, finds_errors=True)
