"""A mask does not lie on its organ, as when it is flipped, shifted or another patient's.

An organ has about the same Hounsfield units in everybody, so the values under a label are alike from scan to scan.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.ct.loaded import AS_LOADED, masks_of, require_ct
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.targets import first_mask
from nbhelpers.ct.hu import Verdict
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding

MIN_SCANS = 6
TIMES_WIDER, MIN_WIDER = 2.5, 100
MIN_SHIFT = 250
"""In HU. Contrast agent changes an organ's values by less."""
MAX_SHARE = 0.2
MANY_LABELS = 4


def find(evidence: Evidence) -> Iterator[Finding]:
    scans, by_label = require_ct(evidence), defaultdict(list)
    for row, mask in masks_of(evidence).items():
        if row in scans and Verdict(scans[row].hu).is_hu and not scans[row].band:
            for label, middle, spread in mask.spreads:
                by_label[label].append((row, middle, spread))
    labels = {label: np.array(found).T for label, found in by_label.items() if len(found) >= MIN_SCANS}
    evidence.require(labels, f"It needs {MIN_SCANS} CT scans that were loaded with masks of the same label.")
    odd: dict[int, list[str]] = defaultdict(list)
    judged: Counter[int] = Counter()
    for label, (rows, middles, spreads) in labels.items():
        middle, spread = np.median(middles), np.median(spreads)
        shifts, most = np.abs(middles - middle), 1 - MAX_SHARE
        wider = spreads > max(TIMES_WIDER * np.quantile(spreads, most, method="lower"), spread + MIN_WIDER)
        shifted = shifts > max(4 * np.quantile(shifts, most, method="lower"), MIN_SHIFT)
        rest = ~(wider | shifted)
        # A stomach or a bowel holds any amount of gas, so the other scans are not alike either.
        if spreads[rest].max() > max(TIMES_WIDER * spread, spread + MIN_WIDER):
            continue
        judged.update(rows.astype(int).tolist())
        has_gap = (spreads > 1.5 * spreads[rest].max()) | (shifts > 2 * shifts[rest].max()) & shifted
        for place in np.flatnonzero(~rest & has_gap):
            odd[int(rows[place])].append(
                f"the scan under label {label} is about {middles[place]:.0f} HU and varies by {spreads[place]:.0f}. "
                f"In most scans it is about {middle:.0f} HU and varies by {spread:.0f}"
            )
    # A misplaced mask moves all its labels. One odd organ among many is anatomy or disease.
    if blamed := sorted(row for row, found in odd.items() if len(found) >= min(judged[row] / 2, MANY_LABELS)):
        yield evidence.blame(
            "labels",
            "warning",
            blamed,
            "has a mask that does not lie on its anatomy",
            f"At {evidence.index(blamed[0])}, {odd[blamed[0]][0]}.",
            "Look at the two in nbh.view_volume(scan, mask=mask). The mask may be flipped, shifted or another "
            f"patient's. Or {words.skip(blamed)}.",
            field=first_mask(evidence),
            repair=actions.Skip(),
        )


CHECK = Check(
    "misplaced_masks",
    "a mask that does not lie on its anatomy",
    Stage.GEOMETRY,
    find,
    kinds=("labels",),
    measures=[AS_LOADED],
)
