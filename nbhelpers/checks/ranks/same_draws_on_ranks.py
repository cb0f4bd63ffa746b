"""Every rank starts from the same random state, so all apply the same augmentation in each step."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.ranks.run import run_of
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    first, second, *_ = run_of(evidence).in_order
    evidence.require(not first.is_dispatched, "It is only for datasets that each rank indexes.")
    if first.draws and first.draws == second.draws:
        where = "The workers of ranks 0 and 1" if first.setup.num_workers else "Ranks 0 and 1"
        yield Finding(
            "ranks",
            "warning",
            f"{where} draw the same random numbers, so in each step they apply the same crops, flips and noise to "
            "their samples. That makes the augmentation less varied than it is on one GPU.",
            "Add the rank to the seeds once the data is split and the model is built, as in torch.manual_seed(seed + "
            "rank), and likewise for numpy, random and the loader's generator=. "
            "Keep the sampler's seed the same on all ranks.",
            headline="every rank applies the same random augmentation",
        )


CHECK = Check(
    "same_draws_on_ranks",
    "the same augmentation on every rank",
    Stage.REPEATS,
    find,
    kinds=("ranks",),
    only_for="indexed datasets",
    needs_samples=False,
)
