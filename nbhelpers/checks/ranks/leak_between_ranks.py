"""Each rank draws its own split, so one rank validates on samples that another trains on."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.ranks.run import rank_check, run_of
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.unique import unique
from nbhelpers.scan.shares import hold_the_same_data


def find(evidence: Evidence) -> Iterator[Finding]:
    run = run_of(evidence)
    others = [share for _, share in sorted(run.other_shares.items()) if share]
    evidence.require(others, "It needs a function as against=.")
    evidence.require(hold_the_same_data([*run.in_order, *others]), "The two splits are not parts of one dataset.")
    if run.same_indices and len({share.routes for share in others}) == 1:  # one split, which the check leaks has seen
        return
    ours, theirs = (unique(np.concatenate([share.items["index"] for share in each])) for each in (run.in_order, others))
    if leaked := len(np.intersect1d(ours, theirs, assume_unique=True)):
        yield Finding(
            "leak",
            "warning",
            f"{leaked:,} of the {words.count(len(ours), 'sample')} that the ranks read here are in the other split on "
            "some rank. The ranks share one model, so it is scored on data that it has trained on.",
            "Split with the same seed on every rank, as in random_split(data, sizes, "
            "generator=torch.Generator().manual_seed(0)).",
            headline="each rank draws its own split, so the splits leak",
        )


CHECK = rank_check("leak_between_ranks", "ranks that each draw their own split", find, "leak")
