"""A mask is not the size of its image."""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels import targets
from nbhelpers.checks.labels.targets import Suspects, label_check
from nbhelpers.measure.axes import MAX_CHANNELS, Shape
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field, Value
from nbhelpers.model.roles import Role


class Alignment(NamedTuple):
    """Which axes of a mask and of its image are spatial: the last `axes`, or those before a last axis of channels."""

    mask: Field
    image: Field
    axes: int
    after_mask: int
    after_image: int

    def sizes(self, mask: Shape, image: Shape) -> tuple[Shape, Shape]:
        return mask[: len(mask) - self.after_mask][-self.axes :], image[: len(image) - self.after_image][-self.axes :]

    def differs_in(self, reading: Mapping[Field, Value]) -> bool:
        if self.image not in reading:
            return False
        mask, image = self.sizes(reading[self.mask].form.shape, reading[self.image].form.shape)
        return mask != image


class Comparison(NamedTuple):
    alignment: Alignment
    rows: np.ndarray
    same: np.ndarray
    swapped: np.ndarray


def _compare(evidence: Evidence, alignment: Alignment) -> Comparison:
    mask, image = (evidence.scan.columns[field] for field in alignment[:2])
    filled = [column.where(lambda form: len(form.shape) >= 2 and 0 not in form.shape) for column in (mask, image)]
    rows = np.flatnonzero(evidence.scan.fine & filled[0] & filled[1])
    pairs, places = np.unique(mask.ids[rows].astype(np.int64) * len(image.forms) + image.ids[rows], return_inverse=True)
    forms = zip(*np.divmod(pairs, len(image.forms)), strict=True)
    sizes = [alignment.sizes(mask.forms[own].shape, image.forms[other].shape) for own, other in forms]
    same = np.array([own == other for own, other in sizes], bool)
    swapped = np.array([sorted(own) == sorted(other) for own, other in sizes], bool)
    return Comparison(alignment, rows, same[places], swapped[places])


def comparisons_in(evidence: Evidence) -> Iterator[Comparison]:
    """For each mask, the image and the alignment that fit the most samples."""
    for field, role in targets.fields_with(evidence, Role.MASK):
        found = []
        for image in role.belongs_to[:4] if role.is_target else ():
            axes = (3, 2) if evidence.roles[image].role is Role.VOLUME else (2,)
            after_image = (0, 1) if evidence.scan.columns[image].commonest().shape[-1:] <= (MAX_CHANNELS,) else (0,)
            alignments = (Alignment(field, image, *each) for each in itertools.product(axes, (0, 1), after_image))
            found += [each for each in (_compare(evidence, each) for each in alignments) if len(each.rows)]
        if found:
            yield max(found, key=_fit)


def _fit(comparison: Comparison) -> tuple[float, ...]:
    """Prefer an alignment of three axes that fits most samples to one of two axes that fits all."""
    same, swapped = comparison.same.mean(), comparison.swapped.mean()
    return (swapped > 0.5) * comparison.alignment.axes, swapped, same


def _suspects(evidence: Evidence, comparison: Comparison) -> Suspects:
    """Samples that cannot be collated have a finding already."""
    odd = ~comparison.same & ~evidence.uncollated[comparison.rows]
    for difference in () if evidence.setup.collate else evidence.differing("size", "ndim"):
        if difference.clear and difference.field in comparison.alignment[:2]:
            odd &= ~np.isin(comparison.rows, difference.rows)
    alignment = comparison.alignment
    return Suspects("mask size", alignment.mask, comparison.rows[odd], len(comparison.rows), alignment.differs_in)


def suspects_in(evidence: Evidence) -> Iterator[Suspects]:
    found = (_suspects(evidence, comparison) for comparison in comparisons_in(evidence))
    return (suspects for suspects in found if len(suspects.rows))


def find(evidence: Evidence) -> Iterator[Finding]:
    targets.require_fields(evidence, Role.MASK)
    evidence.require(comparisons := list(comparisons_in(evidence)), "No mask has an image beside it.")
    for comparison in comparisons:
        if not len((suspects := _suspects(evidence, comparison)).rows):
            continue
        row, (mask, image, *_) = suspects.rows[0], comparison.alignment
        swapped = comparison.swapped[~comparison.same].all()
        if swapped:
            remedy = "The axes are swapped. PIL and OpenCV take (width, height), and torch takes (height, width); a "
            remedy += "photo may also have been turned by its EXIF tag."
        else:
            remedy = "Resize and crop the mask with its image, and check that the two files belong together."
        # Some models predict at a lower resolution, and some are scored against masks of the original size.
        by_design = comparison.same.mean() < 0.5 and not swapped
        if by_design and not suspects.are_most:
            continue
        yield suspects.finding(
            evidence,
            "note" if by_design else "warning",
            "has a mask of another size than its image",
            f"In {suspects.share} the sizes differ. At {evidence.index(row)}, {words.named(mask)} is "
            f"{evidence.form(mask, row).shape} and {words.named(image)} is {evidence.form(image, row).shape}.",
            remedy + " If your model's output has the size of the mask, all is well." * bool(by_design),
        )


CHECK = label_check("mask_sizes", "a mask of another size than its image", find, measures=(), suspects=suspects_in)
