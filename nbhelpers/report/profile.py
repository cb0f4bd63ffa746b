"""What each field holds in the whole dataset: its role, shapes, range, mean, deviation and classes."""

from typing import TYPE_CHECKING, Any

import numpy as np

from nbhelpers.checks.labels.targets import held_classes, results_of
from nbhelpers.checks.subjects import subjects
from nbhelpers.checks.values.intensities import channel_moments, intensities_of, pooled
from nbhelpers.measure.label_counts import LABEL_COUNTS, listed_values
from nbhelpers.model.records import Field
from nbhelpers.model.roles import Role
from nbhelpers.report.results import Results

if TYPE_CHECKING:
    import pandas as pd

MOST_SHAPES = 8
_COLUMNS = ("role", "dtype", "shapes", "min", "max", "mean", "std", "channel_mean", "channel_std", "counts", "shares")


def fields_table(results: Results) -> "pd.DataFrame":
    import pandas as pd  # slow to import, and a headless diagnosis may never need it

    names = pd.Index(["sample" if field is None else field for field in results.roles], name="field")
    return pd.DataFrame([profile_of(results, field) for field in results.roles], names, list(_COLUMNS))


def profile_of(results: Results, field: Field) -> dict[str, Any]:
    scan, role = results.scan, results.roles[field].role
    column, shapes = scan.columns[field], dict[tuple[int, ...], int]()
    for form, count in zip(column.forms[1:], np.bincount(column.ids, minlength=len(column.forms))[1:], strict=True):
        shapes[form.shape] = shapes.get(form.shape, 0) + int(count)
    usual = column.commonest()
    profile: dict[str, Any] = dict.fromkeys(_COLUMNS) | dict.fromkeys(("min", "max", "mean", "std"), np.nan)
    profile |= {"role": str(role), "dtype": usual.dtype or usual.type}
    profile["shapes"] = dict(sorted(shapes.items(), key=lambda item: -item[1])[:MOST_SHAPES])
    if values := intensities_of(scan, field):
        mean, std = values.pooled()
        profile |= {"min": values.low.min(), "max": values.high.max(), "mean": mean, "std": std}
        by_channel = pooled(*moments) if (moments := channel_moments(scan, field)) else ([mean], [std])
        if role in (Role.IMAGE, Role.VOLUME) and not np.isnan(mean):
            profile["channel_mean"], profile["channel_std"] = ([float(f"{n:.4g}") for n in each] for each in by_channel)
    if role in (Role.CLASS, Role.MASK):
        profile["counts"] = class_counts(results, field)
    if role is Role.MASK:
        profile["shares"] = label_shares(results, field)
    for subject in subjects():
        profile["shares"] = dict(subject.shares(results.evidence, field)) or profile["shares"]
    return profile


def class_counts(results: Results, field: Field, among: np.ndarray | None = None) -> dict[Any, int]:
    """For each class, the number of samples that hold it. `among` says for each row whether it counts."""
    rows, values = held_classes(results.scan, field)
    values = values if values.dtype.kind == "U" else values.astype(np.int64)
    classes, counts = np.unique(values if among is None else values[among[rows]], return_counts=True)
    return dict(zip(classes.tolist(), counts.tolist(), strict=True))


def label_shares(results: Results, field: Field, among: np.ndarray | None = None) -> dict[int, float]:
    """For each value of a mask, the share of a mask that it fills, on average."""
    rows, counts = results_of(results.scan, field, LABEL_COUNTS)
    counts = counts if among is None else counts[among[rows]]
    _, values, shares = listed_values(counts)
    labels, places = np.unique(values, return_inverse=True)
    totals = np.bincount(places, shares, len(labels))
    return {label: float(f"{total / len(counts):.3g}") for label, total in zip(labels.tolist(), totals, strict=True)}
