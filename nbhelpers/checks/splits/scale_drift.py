"""The splits were scaled or normalised differently, so the model meets values that it has never trained on."""

from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.splits.fields import other_split, shared_fields
from nbhelpers.checks.splits.matching import inputs_of
from nbhelpers.checks.tables.columns import continues_in_time, table_of
from nbhelpers.checks.values.intensities import MEASURES, Intensities, channel_moments, intensities_of
from nbhelpers.measure.tables import COLUMNS
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field
from nbhelpers.model.roles import SIGNALS, Role
from nbhelpers.model.tables import Table

OTHER_SCALE = 3
FAR = 8
"""Times the other split's largest value, from which on a single sample is blamed."""
CLIPPED = 0.5
"""The share of samples that reach one and the same end, where the values were clipped or come from 8 bits."""
MIN_SAMPLES = 8
_REMEDY = "Give both splits the same scaling, window and normalisation, with the numbers of the training split."


def find(evidence: Evidence) -> Iterator[Finding]:
    other = other_split(evidence)
    inputs, compared = inputs_of(other), False
    for field, theirs in shared_fields(evidence, other):
        role, form = other.roles[theirs].role, other.scan.columns[theirs].commonest()
        if not (role in SIGNALS or (theirs in inputs and role is Role.UNKNOWN and "float" in form.dtype)):
            continue
        ours, usual = intensities_of(evidence.scan, field), intensities_of(other.scan, theirs)
        if ours is None or usual is None or (not form.shape and min(len(ours.rows), len(usual.rows)) < 30):
            continue
        compared = True
        if _differ(ours, usual) and not _is_trend(table_of(evidence, field), table_of(other, theirs)):
            own, others = (words.span(each.low.min(), each.high.max()) for each in (ours, usual))
            message = f"{words.named(field)} holds {own} here, and {others} in the other split"
            if any(np.ptp(_ends(each)) < (each.high.max() - each.low.min()) / 2 for each in (ours, usual)):
                own, others = (words.span(*_ends(each)) for each in (ours, usual))
                message += f". A typical sample holds {own} here, and {others} there"
            headline = f"{words.named(field)} is on another scale than in the other split"
            yield Finding("drift", "warning", words.sentence(message), _REMEDY, field=field, headline=headline)
        elif role in SIGNALS:
            yield from _far_samples(evidence, field, ours, usual)
            yield from _swapped_channels(evidence, field, other, theirs)
    evidence.require(compared, "The splits share no field of images, sounds or measurements.")


def _is_trend(ours: Table | None, theirs: Table | None) -> bool:
    return bool(ours and theirs and ours.width == theirs.width and continues_in_time(ours, theirs).mean() >= 0.5)


def _ends(values: Intensities) -> tuple[float, float]:
    """The range of most samples. That of single numbers is their spread over the dataset."""
    share = 0.05 if (values.low == values.high).all() else 0.5 if len(values.rows) < MIN_SAMPLES else 0.25
    return float(np.quantile(values.low, share)), float(np.quantile(values.high, 1 - share))


def _differ(ours: Intensities, usual: Intensities) -> bool:
    """Augmentation moves each sample a little, and a crop narrows its range. Neither does any of this."""
    sides = ours, usual
    ends = np.array([_ends(each) for each in sides])
    spans = ends[:, 1] - ends[:, 0]
    if not spans.all():
        return False
    means, stds = np.array([each.pooled() for each in sides]).T  # NaN in a report of format 1
    narrow, wide = sides[spans.argmin()], sides[spans.argmax()]
    widest = np.quantile(narrow.high, 0.98) - np.quantile(narrow.low, 0.02)
    rescaled = spans.max() >= OTHER_SCALE * widest and not stds.max() < OTHER_SCALE * stds.min()
    rescaled &= np.quantile(wide.high - wide.low, 0.1) > widest or (wide.low == wide.high).all()
    lows_apart = any(
        np.quantile(a.low, 0.1) - np.quantile(b.low, 0.9) > 0.2 * spans.min() for a, b in (sides, sides[::-1])
    )
    shifted = lows_apart and not abs(means[0] - means[1]) < 0.8 * stds.max()
    centred = any(a.low.min() >= 0 and np.mean(b.low < -0.2 * (b.high - b.low)) > 0.75 for a, b in (sides, sides[::-1]))
    limits = [_limits(each) for each in sides]
    clipped = (
        limits[0] is not None and limits[1] is not None and np.abs(limits[0] - limits[1]).max() > 0.1 * spans.max()
    )
    return bool(rescaled or shifted or centred or clipped)


def _limits(values: Intensities) -> np.ndarray | None:
    """The ends at which most samples stop."""
    ends = values.low.min(), values.high.max()
    reached = min(np.mean(values.low == ends[0]), np.mean(values.high == ends[1]))
    return np.array(ends) if reached >= CLIPPED and len(values.rows) >= 3 else None


def _far_samples(evidence: Evidence, field: Field, ours: Intensities, usual: Intensities) -> Iterator[Finding]:
    spans, known = ours.high - ours.low, usual.high - usual.low
    odd = spans > FAR * known.max()
    if evidence.roles[field].role is not Role.AUDIO and known.min() > known.max() / FAR:
        odd |= (spans > 0) & (spans < known.min() / FAR**2) & (ours.high > 0) & (ours.low >= 0)
    if odd.any() and len(usual.rows) >= MIN_SAMPLES:
        rows, first = ours.rows[odd], int(odd.argmax())
        own, others = words.span(ours.low[first], ours.high[first]), words.span(usual.low.min(), usual.high.max())
        yield evidence.blame(
            "drift",
            "warning",
            rows,
            "is on another scale than the other split" + words.in_field(field),
            f"At {evidence.index(rows[0])}, {words.named(field)} holds {own}. The other split holds {others}.",
            f"Check the export and the scaling of {words.these(rows)}. Or {words.skip(rows, named_before=True)}.",
            field=field,
            repair=actions.Skip(),
        )


def _swapped_channels(evidence: Evidence, field: Field, other: Evidence, theirs: Field) -> Iterator[Finding]:
    """Photos of one kind are on the whole redder or bluer. With the opposite tint in each split, one is BGR."""
    tints = []
    for moments in channel_moments(evidence.scan, field), channel_moments(other.scan, theirs):
        if moments is None or moments[0].shape[1] != 3 or len(moments[0]) < 2 * MIN_SAMPLES:
            return
        tint = moments[0][:, 0] - moments[0][:, 2]
        if abs(tint.mean()) <= max(5 * tint.std() / np.sqrt(len(tint)), 0.15 * moments[1].mean()):
            return
        tints.append(tint.mean())
    if -2 < tints[0] / tints[1] < -0.5:
        yield Finding(
            "drift",
            "warning",
            f"In {words.named(field)}, the first channel is brighter than the third in one split, and as much darker "
            "in the other.",
            "OpenCV reads BGR, and PIL reads RGB. Read both splits in one way, or use cv2.cvtColor.",
            field=field,
            headline="red and blue seem swapped between the splits",
        )


CHECK = Check(
    "scale_drift",
    "another scale or normalisation than in the other split",
    Stage.DRIFT,
    find,
    kinds=("drift",),
    measures=[*MEASURES, COLUMNS],
)
