"""Reading a sample changes the stored data, so each epoch sees something else."""

from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import words
from nbhelpers.model.findings import Finding


def find(evidence: Evidence) -> Iterator[Finding]:
    effects, setup, plan = evidence.scan.side_effects, evidence.setup, evidence.plan
    if not effects.changes_data:
        return
    field = next(iter(effects.drifting), None)
    if effects.second_read:
        effect = f"The second read of a sample, as in the second epoch, fails: {effects.second_read}"
    else:
        effect = f"{words.named(field)} is different on every read, and drifts further with each epoch"
    # Workers change their own copy, which ends with the epoch.
    hidden = setup.num_workers > 0 and not setup.persistent and len(plan.epoch_draws) <= len(plan.keys)
    yield Finding(
        "aliasing",
        "note" if hidden else "error" if effects.second_read else "warning",
        f"__getitem__ changes the data that the dataset stores. {words.sentence(effect)}"
        + (" The workers hide this, since they get a fresh copy in each epoch." if hidden else ""),
        "Copy the stored sample before changing it, and avoid in-place operations such as -=, .sub_() and .pop(). "
        "Then build the dataset again, as earlier reads may have changed it.",
        field=field,
        headline="reading a sample changes the stored data",
        code="import copy\ntrial = copy.deepcopy(loader.dataset)  # a copy, since reading does the damage\n"
        "print(trial[0])  # compare with a second trial[0]",
    )


CHECK = Check(
    "mutating_read",
    "reads that change the stored data",
    Stage.REPEATS,
    find,
    kinds=("aliasing",),
    finds_errors=True,
    only_for="indexed datasets",
)
