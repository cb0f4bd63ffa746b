"""A mask holds a stray value or nothing at all when it is loaded. A random crop shows that only now and then."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.ct.loaded import AS_LOADED, masks_of
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels import targets
from nbhelpers.checks.labels.stray_mask_values import odd_values
from nbhelpers.checks.labels.strays import are_rare
from nbhelpers.model import actions, words
from nbhelpers.model.findings import SEVERITIES, Finding
from nbhelpers.model.highlights import MarkValues

_AS_SERVED = ("stray_mask_values", "masks_of_255", "empty_masks")


def find(evidence: Evidence) -> Iterator[Finding]:
    masks, field = {row: mask for row, mask in masks_of(evidence).items() if mask.values}, targets.first_mask(evidence)
    evidence.require(masks and field is not None, "No mask was seen as it was loaded.")
    rows, values = np.array([(row, value) for row, mask in masks.items() for value in mask.values]).T
    usual, count = Counter(mask.values for mask in masks.values()).most_common(1)[0]
    is_uniform = count >= 0.8 * len(masks)  # as where every scan shows every organ
    served = set(targets.held_values(evidence.scan, field)[1].tolist())
    # If the usual values are served as they are, no transform maps them to others.
    unmapped = served >= set(usual) and (len(usual) > 2 or not served <= set(usual))
    for odd, classes, sure in odd_values(rows, values):
        blamed = np.unique(rows[np.isin(values, odd)])
        first = masks[int(blamed[0])].values
        sure = unmapped and (sure or (is_uniform and not set(usual) <= set(first)))
        yield evidence.blame(
            "labels",
            "warning" if sure else "note",
            blamed,
            f"has a {'stray' if sure else 'rare'} mask value as loaded",
            f"At {evidence.index(blamed[0])}, the mask holds {targets.listed(first)} before the transforms. The other "
            f"masks hold {targets.listed(usual if is_uniform else classes)}.",
            "Correct the mask, or map the value to its class."
            + " If it is a rare class, or your code maps or ignores it, all is well." * (not sure)
            + f" Or {words.skip(blamed)}.",
            field=field,
            repair=actions.Skip(),
            highlight=MarkValues(tuple(odd.tolist())),
        )
    empty = [row for row, mask in masks.items() if mask.values == (0,)]
    if are_rare(len(empty), len(masks)) and targets.is_random(evidence):
        sure = is_uniform and len(usual) > 2 and len(masks[empty[0]].shape) == 3
        yield evidence.blame(
            "labels",
            "warning" if sure else "note",
            empty,
            "has an empty mask as loaded",
            f"At {evidence.index(empty[0])}, the mask holds only 0 before the transforms. Most hold "
            f"{targets.listed(usual)}.",
            f"Look at the image. If it does show something, its mask was never drawn. Or {words.skip(empty)}.",
            field=field,
            repair=actions.Skip(),
        )


def _also_as_served(own: Finding, later: Finding) -> Finding | None:
    """The graver of the two, and else the one that names more samples."""
    if not later.indices or not set(later.indices) <= set(own.indices):
        return None
    gravity = SEVERITIES.index(own.severity) - SEVERITIES.index(later.severity)
    return later if later.indices == own.indices and gravity >= 0 else own if gravity <= 0 else None


CHECK = Check(
    "loaded_masks",
    "stray values and empty masks before the transforms",
    Stage.LABELS,
    find,
    measures=[AS_LOADED],
    explains=dict.fromkeys(_AS_SERVED, _also_as_served),
)
