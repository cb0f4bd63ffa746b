"""Class numbers were divided by 255, as `ToTensor` does to every 8-bit image."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels import targets
from nbhelpers.checks.labels.targets import label_check
from nbhelpers.measure.label_counts import LABEL_COUNTS
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.roles import Role

MAX_LOWEST_CLASS = 40


def find(evidence: Evidence) -> Iterator[Finding]:
    for field, role in targets.require_fields(evidence, Role.MASK):
        counts = targets.results_of(evidence.scan, field, LABEL_COUNTS)[1]
        counts = counts[counts["foreground"] > 0]
        lowest = counts["least_fraction"] * 255
        divided = (np.abs(lowest - lowest.round()) < 1e-3) & (lowest > 0.5) & (lowest < MAX_LOWEST_CLASS)
        # A blurred mask of 0 and 255 gives such fractions too, but only along its edges.
        divided &= (counts["ramps"] <= 0.1 * counts["edges"]) & (counts["fractions"] > counts["foreground"] / 2)
        if role.is_target and divided.sum() > len(counts) / 2:
            example = round(float(lowest[divided][0]))
            yield Finding(
                "labels",
                "warning",
                f"The masks in {words.named(field)} hold values such as {example / 255:.4f}, which is {example} / 255. "
                "A cast to integers turns every class into 0.",
                "Do not pass masks through ToTensor. Use torch.as_tensor(np.array(mask), dtype=torch.int64).",
                field=field,
                headline="the classes of the masks were divided by 255",
            )


CHECK = label_check("divided_masks", "masks that were divided by 255", find, explains=("blurred_masks", "off_scale"))
