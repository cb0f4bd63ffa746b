"""A few masks hold a value that is not one of the dataset's classes."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.labels.strays import IGNORE_LABELS, Strays, are_rare, strays_among
from nbhelpers.checks.labels.targets import MEASURES, held_values, in_same_field, listed, require_fields
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import MarkValues
from nbhelpers.model.roles import Role

MAX_MARKED = 32


def find(evidence: Evidence) -> Iterator[Finding]:
    for field, role in require_fields(evidence, Role.MASK):
        rows, values = held_values(evidence.scan, field)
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


CHECK = Check(
    "stray_mask_values",
    "a stray value in a mask",
    Stage.LABELS,
    find,
    measures=MEASURES,
    explains={"off_scale": in_same_field},
)
