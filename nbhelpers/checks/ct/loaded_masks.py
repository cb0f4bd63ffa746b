"""A mask has another size than its scan, a stray value or nothing at all when it is loaded. A crop hides that."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.ct.loaded import AS_LOADED, LoadedMask, LoadedScan, masks_of, scans_of
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels import targets
from nbhelpers.checks.labels.stray_mask_values import odd_values
from nbhelpers.checks.labels.strays import are_rare
from nbhelpers.model import actions, words
from nbhelpers.model.findings import SEVERITIES, Finding
from nbhelpers.model.highlights import MarkValues
from nbhelpers.model.records import Field

_AS_SERVED = ("stray_mask_values", "masks_of_255", "empty_masks", "mask_sizes")


def find(evidence: Evidence) -> Iterator[Finding]:
    masks, field = masks_of(evidence), targets.first_mask(evidence)
    evidence.require(masks and field is not None, "No mask was seen as it was loaded.")
    yield from _sizes(evidence, field, masks)
    if counted := {row: mask for row, mask in masks.items() if mask.values}:
        yield from _values(evidence, field, counted)


def _sizes(evidence: Evidence, field: Field, masks: dict[int, LoadedMask]) -> Iterator[Finding]:
    """Where most masks have a size of their own, the code is written for that."""
    pairs = {row: (scan, masks[row]) for row, scan in scans_of(evidence).items() if row in masks}
    odd = [row for row, (scan, mask) in pairs.items() if sorted(scan.shape) != sorted(mask.shape)]
    for sure in (True, False) if len(odd) < len(pairs) / 2 else ():
        if rows := [row for row in odd if _covers_another_region(*pairs[row]) == sure]:
            scan, mask = pairs[rows[0]]
            yield evidence.blame(
                "labels",
                "warning" if sure else "note",
                rows,
                "has a mask of another size than its scan as loaded",
                f"At {evidence.index(rows[0])}, the scan is {scan.shape} and the mask {mask.shape} before the "
                "transforms. Most masks have their scan's size. A crop cuts both at the same indices, which then lie "
                "at different places in the body.",
                "Export the mask again on its scan's grid. If your code resamples it to the scan first, all is well. "
                f"Or {words.skip(rows)}.",
                field=field,
                repair=actions.Skip(),
            )


def _covers_another_region(scan: LoadedScan, mask: LoadedMask) -> bool:
    """A mask that only has larger or smaller voxels fits once both are resized."""
    if scan.affine and mask.affine:
        steps = [np.linalg.norm(np.array(each.affine)[:, :3], axis=0) for each in (scan, mask)]
        apart = np.abs(np.sort(steps[0] * scan.shape) - np.sort(steps[1] * mask.shape)).max()
        return bool(np.allclose(np.sort(steps[0]), np.sort(steps[1]), rtol=0.001) or apart > np.max(steps))
    return len(scan.shape) == len(mask.shape) and np.count_nonzero(np.subtract(scan.shape, mask.shape)) == 1


def _values(evidence: Evidence, field: Field, masks: dict[int, LoadedMask]) -> Iterator[Finding]:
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
    """Keep the more severe of the two findings. If they are equally severe, keep the one that names more samples."""
    if not later.indices or not own.covers(later):
        return None
    gravity = SEVERITIES.index(own.severity) - SEVERITIES.index(later.severity)
    return later if later.indices == own.indices and gravity >= 0 else own if gravity <= 0 else None


CHECK = Check(
    "loaded_masks",
    "stray values, empty masks and wrong sizes before the transforms",
    Stage.LABELS,
    find,
    kinds=("labels",),
    measures=[AS_LOADED],
    explains=dict.fromkeys(_AS_SERVED, _also_as_served),
)
