"""The sampler reaches only a small part of the dataset."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import words
from nbhelpers.model.findings import Finding

SMALL_SHARE = 0.1
REPEATS = 4
"""A validation split is also a small part, but it does not draw each sample this often."""


def find(evidence: Evidence) -> Iterator[Finding]:
    plan, setup = evidence.plan, evidence.setup
    evidence.require(plan.keys.kind != "other", "The samples are not drawn by number.")
    evidence.require(not plan.fault, "The sampler fails.")
    if not setup.length or not plan.epoch_batches:
        return
    reach, draws, span = len(plan.keys), len(plan.epoch_draws), plan.sampler_span
    built_on_less = span is not None and span < setup.length
    if not built_on_less and not (reach <= SMALL_SHARE * setup.length and draws >= REPEATS * reach):
        return
    if built_on_less and setup.sampler == "WeightedRandomSampler":
        cause = f"It was given {words.count(span or 0, 'weight')}, and it needs one for each sample, not each class."
        remedy = "Give it each sample's weight, such as class_weights[labels]."
    elif built_on_less:
        cause = f"It was built on something of length {span:,}, such as a split of this dataset."
        remedy = "Build the sampler on the loader's own dataset, or give the loader that split."
    else:
        cause = f"It draws each of them about {draws // reach:,} times an epoch."
        remedy = "Make the sampler yield indices of samples, and not labels or class numbers."
    reach = span if built_on_less and span else reach
    yield Finding(
        "length",
        "warning",
        f"The {setup.sampler} reaches only {reach:,} of the {words.count(setup.length, 'sample')}. {cause}",
        f"{remedy} The code below shuffles the whole dataset instead, without any weighting.",
        headline=f"the sampler reaches only {words.out_of(reach, setup.length)}",
        code="from nbhelpers import fixes\n"
        f"loader = fixes.rebuild(loader, batch_size={int(plan.sizes.max()) if setup.batched else None}, shuffle=True)",
    )


CHECK = Check(
    "narrow_sampler",
    "a sampler that reaches little of the dataset",
    Stage.REPEATS,
    find,
    kinds=("length",),
    needs_samples=False,
    only_for="indexed datasets",
)
