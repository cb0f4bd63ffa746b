"""Several ranks read the same samples, so more GPUs bring less new data than they should."""

from collections.abc import Iterator

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.ranks.run import Run, rank_check, run_of
from nbhelpers.model.findings import Finding
from nbhelpers.scan.shares import hold_the_same_data

MIN_SHARE = 0.05
"""Of a stream's samples. Fewer may be copies in the data."""
NEARLY_ALL = 0.9
_SHARE_OUT = (
    "Pass sampler=DistributedSampler(dataset), and call its set_epoch in each epoch. If Lightning or accelerate does "
    "that for you, return the loader that Fabric's setup_dataloaders or accelerator.prepare makes."
)
_SPLIT_STREAM = (
    "In __iter__, take this rank's share first, as in shards[rank::world_size], and then the worker's. Hugging Face's "
    "split_dataset_by_node and webdataset's split_by_node do that."
)
_SAME_SEED = "Shuffle and split with the same seed on every rank, and only then take the rank's share."


def find(evidence: Evidence) -> Iterator[Finding]:
    run = run_of(evidence)
    first, overlap = run.in_order[0], run.overlap
    if first.is_dispatched:
        return
    evidence.require(overlap, "The ranks' samples could not be compared.")
    assert overlap
    remedy, may_be_endless = (_SPLIT_STREAM, first.plan.cut) if first.setup.stream else (_SHARE_OUT, False)
    # A sampler with replacement, or an endless stream, may well meet a sample on two ranks.
    by_chance = first.repeats_on_purpose or not overlap.varied or may_be_endless
    is_everything = overlap.varied and overlap.between >= NEARLY_ALL * overlap.draws * (1 - 1 / run.size)
    if overlap.in_step >= NEARLY_ALL or (is_everything and not first.repeats_on_purpose):
        yield Finding(
            "ranks",
            "warning",
            f"All {run.size} ranks read the same samples{', in the same order' * (overlap.in_step >= NEARLY_ALL)}. An "
            f"epoch holds each of them {run.size} times, and takes as long as on one GPU.",
            "Give the sampler another seed on each rank." if first.repeats_on_purpose else remedy,
            headline="every rank reads the same samples",
        )
    elif not by_chance and not is_padding(run):
        unread = (first.setup.length or 0) - overlap.distinct if run.same_indices else 0
        yield Finding(
            "ranks",
            "warning",
            f"{overlap.between:,} of the ranks' {overlap.draws:,} samples are read by another rank too"
            f"{f', and {unread:,} by none' * (unread > 0)}. That happens when each rank shuffles or splits the data in "
            "its own way before it takes its share.",
            _SAME_SEED,
            headline="the ranks' shares overlap",
        )


def is_padding(run: Run) -> bool:
    """Whether so few samples repeat that they only fill the last batches up."""
    first, overlap = run.in_order[0], run.overlap
    assert overlap
    if not hold_the_same_data(run.in_order):
        return overlap.between <= max(MIN_SHARE * overlap.draws, run.padding * (first.setup.ranks > 1))
    covers_all = not run.same_indices or overlap.distinct >= (first.setup.length or 0)
    few = run.padding if first.draws_each_once else max(run.padding, 2 * MIN_SHARE * overlap.draws)
    is_one_split = run.same_indices or first.setup.ranks == 1
    return not overlap.between or (overlap.between < few and is_one_split and (covers_all or not first.draws_each_once))


CHECK = rank_check("overlapping_ranks", "ranks that read the same samples", find)
