"""A few masks hold a value that is not one of the dataset's classes."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.strays import IGNORE_LABELS, MAX_SHARE, Strays, are_rare, strays_among
from nbhelpers.checks.labels.targets import held_values, label_check, listed, require_fields
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import MarkValues
from nbhelpers.model.records import Field
from nbhelpers.model.roles import Role

MAX_MARKED = 32
MIN_SAMPLES = 8
MIN_UNKNOWN = 3
"""Values in one mask that the others lack. Fewer may be rare classes."""


def find(evidence: Evidence) -> Iterator[Finding]:
    for field, role in require_fields(evidence, Role.MASK):
        rows, values = held_values(evidence.scan, field)
        if role.is_target and (renumbered := _renumbered(rows, values)):
            yield _other_numbering(evidence, field, rows, values, *renumbered)
            continue
        for odd, classes, sure in odd_values(rows, values):
            held, sure = np.isin(values, odd), sure and role.is_target
            blamed = np.unique(rows[held])
            remedy = (
                "Correct the mask, or map the value to its class. A loss that takes class numbers will raise on it."
                if sure
                else "If it is a rare class, or a value that your loss ignores, all is well. If not, correct the mask."
            )
            yield evidence.blame(
                "labels",
                "warning" if sure else "note",
                blamed,
                f"has a {'stray' if sure else 'rare'} mask value" + words.in_field(field),
                f"At {evidence.index(blamed[0])}, {words.named(field)} holds "
                f"{listed(values[held & (rows == blamed[0])])}. The other masks hold {listed(classes)}.",
                f"{remedy} Or {words.skip(blamed)}.",
                field=field,
                repair=actions.Skip(),
                highlight=MarkValues(tuple(odd[:MAX_MARKED].tolist())),
            )


def _renumbered(rows: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """A few masks with several values that no other holds, and the classes of the others.

    All those classes must be common. Where higher values are ever rarer, as instance ids are, new ones are normal.
    """
    total, kept = len(np.unique(rows)), ~np.isin(values, IGNORE_LABELS)
    rows, values, few = rows[kept], values[kept], max(1, MAX_SHARE * total)
    distinct, counts = np.unique(values, return_counts=True)
    is_rare = np.isin(values, distinct[counts <= few])
    odd, unknown = np.unique(rows[is_rare], return_counts=True)
    if total < MIN_SAMPLES or not 0 < len(odd) <= few or unknown.min() < MIN_UNKNOWN - 1:
        return None
    classes, held = np.unique(values[~np.isin(rows, odd)], return_counts=True)
    if len(classes) < 2 or held.min() < max(3, 0.15 * total):
        return None
    for own in (values[rows == row] for row in odd):
        new = own[~np.isin(own, classes)]
        # A mask with more vertebrae or more instances than the others simply holds the next numbers.
        continues = new.min() > classes[-1] and new.max() == classes[-1] + len(new)
        replaces = not np.isin(own, classes[1:]).any()
        if continues or (len(new) < MIN_UNKNOWN and not replaces):
            return None
    return odd, classes


def _other_numbering(
    evidence: Evidence, field: Field, rows: np.ndarray, values: np.ndarray, odd: np.ndarray, classes: np.ndarray
) -> Finding:
    unknown = np.setdiff1d(values[np.isin(rows, odd)], [*classes, *IGNORE_LABELS])
    return evidence.blame(
        "labels",
        "warning",
        odd,
        "has a mask in another numbering" + words.in_field(field),
        f"At {evidence.index(odd[0])}, {words.named(field)} holds {listed(values[rows == odd[0]])}. The other masks "
        f"hold only {listed(classes)}.",
        f"Map its values to the classes, as was done for the other masks. Or {words.skip(odd)}.",
        field=field,
        repair=actions.Skip(),
        highlight=MarkValues(tuple(unknown[:MAX_MARKED].tolist())),
    )


def odd_values(rows: np.ndarray, values: np.ndarray) -> Iterator[Strays]:
    distinct, counts = np.unique(values, return_counts=True)
    total = len(np.unique(rows))
    rare = np.array([are_rare(count, total) for count in counts], bool)
    with_rare = len(np.unique(rows[np.isin(values, distinct[rare])]))
    if distinct[~rare].tolist() == [0, 255] and are_rare(with_rare, total):  # 255 is the class, and no ignore label
        yield Strays(distinct[rare], distinct[~rare], True)
        return
    strays = strays_among(distinct, counts, total)
    usual = ~np.isin(distinct, strays.values if strays else ())
    if strays:
        yield strays._replace(classes=distinct[usual])
    # A value that is commonly ignored, in a dataset that hardly ever uses it.
    unused = rare & usual & ((distinct < 0) | (np.isin(distinct, IGNORE_LABELS) & ~np.isin(distinct - 1, distinct)))
    if unused.any() and distinct[usual & ~unused].max(initial=0) < 128:
        yield Strays(distinct[unused], distinct[usual & ~unused], False)


CHECK = label_check(
    "stray_mask_values", "a stray value in a mask, or a mask in another numbering", find, explains=["off_scale"]
)
