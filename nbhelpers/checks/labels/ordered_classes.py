"""The classes are served one after another. It is only a note, since a validation loader is often like this."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.targets import classes_of, repeated, require_sample_classes
from nbhelpers.model import words
from nbhelpers.model.findings import Finding

TIMES_FEWER = 6
"""How much less often the class changes than it would in a random order."""
_SHUFFLE = "from nbhelpers import fixes\nloader = fixes.rebuild(loader, shuffle=True)"


def find(evidence: Evidence) -> Iterator[Finding]:
    fields = require_sample_classes(evidence)
    setup = evidence.setup
    evidence.require(setup.stream or setup.torch_makes_batches, "The loader's own batch sampler composes the batches.")
    for field in fields:
        classes, codes = classes_of(evidence.scan, field)
        served = codes[evidence.plan.epoch_draws]
        counts = np.bincount(served := served[served >= 0])
        changes = np.flatnonzero(served[1:] != served[:-1])
        if not 0 < len(changes) < 2 * len(classes):
            continue
        if len(served) - (counts**2).sum() / len(served) < TIMES_FEWER * len(changes):
            continue
        how = "Pass shuffle=True" if setup.sampler == "SequentialSampler" else ""
        yield Finding(
            "labels",
            "note",
            f"The epoch starts with {words.count(int(changes[0]) + 1, 'sample')} of class {classes[served[0]]!r}, and "
            f"{words.named(field)} changes only {words.count(len(changes), 'time')} in {len(served):,} samples. "
            "A model that trains on this learns to predict whichever class it saw last.",
            f"For validation, all is well. For training, shuffle the samples. {how or 'Mix them at the source'}.",
            field=field,
            headline="the classes are served one after another",
            code=_SHUFFLE if how else "",
        )


CHECK = Check(
    "ordered_classes",
    "classes served in order",
    Stage.SURPRISES,
    find,
    kinds=("labels",),
    explains={"ordered_classes": repeated},
)
