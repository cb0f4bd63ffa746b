"""The profile of a dataset: sizes, spacings, intensities and classes, by group."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from nbhelpers.checks.labels.targets import classes_of
from nbhelpers.checks.splits.fields import fields_by_name
from nbhelpers.checks.values.intensities import intensities_of
from nbhelpers.model import words
from nbhelpers.model.records import Field
from nbhelpers.model.roles import Role
from nbhelpers.plots.canvas import InlineFigure, canvas, explain, wrapped
from nbhelpers.plots.groups import MOST_GROUPS, groups_by, groups_of
from nbhelpers.plots.measurements import FOLDER, folders_of, of_subjects, sizes_on
from nbhelpers.plots.overview import RED
from nbhelpers.report.columns import ColumnProfile, worst_columns
from nbhelpers.report.profile import class_counts, label_shares
from nbhelpers.report.results import ReportLike, Results

MOST_PANELS, MOST_CLASSES, MOST_COLUMNS, MOST_DOTS = 12, 12, 12, 300
COLUMNS = 3
FAR_SPANS = 10
"""How many times the range of the other samples a culprit may lie from them, and still be drawn."""
COLOURS = colormaps["tab20"]([*range(0, MOST_GROUPS, 2), *range(1, MOST_GROUPS, 2)])  # the strong ones first

Groups = dict[str, np.ndarray]
"""By each group's name, whether each row is in it."""
Panel = tuple[str, Callable[[Axes, Groups], None]]
"""Its title, and the function that draws it."""


def profile(report: ReportLike, by: Field | int = None) -> Figure:
    """Draw the sizes, spacings, intensities, classes, mask labels and table columns of a dataset.

    `by` is a field such as "site", or "folder" for the folder that holds each sample's file.
    """
    results = Results.of(report)
    if not results.scan.fine.any():
        return explain(*canvas(None, (6, 1.2)), "No sample could be read, so there is no profile.")
    fields = fields_by_name(results.evidence)
    grouping, groups = (None, {"all": results.scan.fine}) if by is None else _groups(results, fields, by)
    columns, total = worst_columns(results, MOST_COLUMNS) if by is None else ([], 0)
    panels = [*_of_columns(columns, total)]
    panels += [
        each
        for name, field in fields.items()
        if grouping is None or field != grouping
        for each in _of_field(results, name, field)
    ]
    panels += [
        (each.title, partial(_draw_values, results.samples.blamed, each.values))
        for each in of_subjects(results)
        if _varies(each.values)
    ]
    if not (panels := panels[:MOST_PANELS]):
        return explain(*canvas(None, (6, 1.2)), "The samples hold no numbers or classes that differ.")
    across = min(len(panels), COLUMNS)
    rows = math.ceil(len(panels) / across)
    lines = max(len(groups), len(columns))
    figure = InlineFigure(figsize=(max(3 * across, 5), 0.7 + rows * (1.5 + 0.12 * lines)), layout="constrained")
    title = f"Profile of {words.count(int(results.scan.fine.sum()), 'sample')}" + f", by {by}" * (by is not None)
    figure.suptitle(wrapped(title, 70, 1), fontsize=11, parse_math=False)
    for place, (name, draw) in enumerate(panels):
        ax = figure.add_subplot(rows, across, place + 1)
        ax.set_title(wrapped(name, 36, 2), fontsize=9, parse_math=False)
        ax.tick_params(labelsize=8)
        ax.spines[["top", "right"]].set_visible(False)
        draw(ax, groups)
    if by is not None:
        labels = [f"{wrapped(name, 20, 1)} ({inside.sum():,})" for name, inside in groups.items()]
        keys = [Patch(color=colour) for colour in COLOURS[: len(groups)]]
        legend = figure.legend(keys, labels, loc="outside lower center", ncols=5, frameon=False, fontsize=8)
        for label in legend.get_texts():
            label.set_parse_math(False)
    return figure


def _groups(results: Results, fields: dict[Field, Field], by: Field | int) -> tuple[Field, Groups]:
    """The field that `by` names, if it names one, and its groups."""
    if by == FOLDER and by not in fields:
        if not (folders := next(folders_of(results), None)):
            raise ValueError("by='folder' needs samples that read their files from a few folders, and these do not.")
        field, groups = None, groups_by(results, folders)
    else:
        field = fields.get(str(by)) or results.fields.checked(by)
        if math.prod(results.scan.columns[field].commonest().shape) != 1:
            raise ValueError(f"by= needs a field with one name or number in each sample, and {field!r} has several.")
        names, codes = classes_of(results.scan, field)
        groups = groups_of(results, str(by), [*map(str, names)], codes)
    return field, {name: groups.bars == place for place, name in enumerate(groups.labels)} or {"all": results.scan.fine}


def _varies(values: np.ndarray) -> bool:
    return len(np.unique(values[np.isfinite(values)])) > 1


def _of_field(results: Results, name: Field, field: Field) -> Iterator[Panel]:
    scan, role = results.scan, results.roles[field].role
    label = "sample" if name is None else f"field {name}" if name.isdigit() else name
    if role is Role.CLASS:
        if len(class_counts(results, field)) > 1:
            yield f"{label}: share of samples", partial(_draw_shares, partial(_class_shares, results, field))
    elif role is Role.MASK:
        yield f"{label}: share of each label", partial(_draw_shares, lambda inside: _foreground(results, field, inside))
    elif role is not Role.IDENTIFIER:
        shape = scan.columns[field].commonest().shape
        for axis in range(len(shape)):
            if _varies(sizes := sizes_on(scan.columns[field], axis)):
                yield f"{label}: size of axis {axis}", partial(_draw_values, results.samples.blamed, sizes)
        if role in (Role.TOKENS, Role.BOXES) or not (values := intensities_of(scan, field)):
            return
        ends = {"mean": values.mean, "lowest": values.low, "highest": values.high}
        for title, measured in (ends if shape else {"mean": values.mean}).items():
            by_row = np.full(len(scan.state), np.nan)
            by_row[values.rows] = measured
            if _varies(by_row):
                yield (
                    f"{label}: {title} value" if shape else label,
                    partial(_draw_values, results.samples.blamed, by_row),
                )


def _of_columns(columns: list[ColumnProfile], total: int) -> Iterator[Panel]:
    if not columns:
        return
    which = "each column" if total == len(columns) else f"{len(columns)} of {total:,} columns"
    has_several = len({each.field for each in columns}) > 1
    names = [wrapped(f"{each.field}, " * has_several + f"column {each.column}", 24, 1) for each in columns]
    yield f"range and median of {which}", partial(_draw_ranges, names, columns)
    shares = {
        "missing values, %": [100 * each.missing for each in columns],
        "drift from the other split, 0 to 1": [each.drift for each in columns],
    }
    for (title, values), most in zip(shares.items(), (None, 1), strict=True):
        if np.nansum(values):
            yield title, partial(_draw_bars, names, values, most)


def _draw_ranges(names: list[str], columns: list[ColumnProfile], ax: Axes, _: Groups) -> None:
    """On a logarithmic axis where the columns are in very different units."""
    lows, highs, medians = np.array([(each.min, each.max, each.median) for each in columns], float).T
    ax.hlines(range(len(names)), lows, highs, COLOURS[0], linewidth=3, alpha=0.6)
    ax.scatter(medians, range(len(names)), 12, "black", zorder=3)
    if len(spans := (highs - lows)[highs > lows]) and spans.max() > 100 * spans.min():
        ax.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(spans.min())))
        ax.locator_params("x", numticks=5)
        ax.set_xlabel("log scale", fontsize=8)
    _name_lines(ax, names)


def _draw_bars(names: list[str], values: list[float], most: float | None, ax: Axes, _: Groups) -> None:
    ax.barh(range(len(names)), np.nan_to_num(values), color=COLOURS[0])
    ax.set_xlim(0, most)
    _name_lines(ax, names)


def _name_lines(ax: Axes, names: list[str]) -> None:
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)


def _class_shares(results: Results, field: Field, inside: np.ndarray) -> dict[Any, float]:
    return {name: count / inside.sum() for name, count in class_counts(results, field, inside).items()}


def _foreground(results: Results, field: Field, inside: np.ndarray) -> dict[Any, float]:
    return {label: share for label, share in label_shares(results, field, inside).items() if label}


def _draw_values(blamed: np.ndarray, values: np.ndarray, ax: Axes, groups: Groups) -> None:
    """A row of dots for each group, with a mark at its median. Of many, the extremes are among those drawn."""
    if len(usual := values[~blamed & np.isfinite(values)]) and (span := np.ptp(usual)):
        far = np.isfinite(values) & (np.abs(values - usual.mean()) > FAR_SPANS * span)
        if far.any():  # they would squeeze all others into a line
            beyond = words.span(values[far].min(), values[far].max())
            ax.set_xlabel(f"not drawn: {words.count(int(far.sum()), 'culprit')} at {beyond}", fontsize=8, color=RED)
            values = np.where(far, np.nan, values)
    for place, inside in enumerate(groups.values()):
        if len(own := np.sort(values[inside & np.isfinite(values)])):
            dots = own[np.linspace(0, len(own) - 1, min(len(own), MOST_DOTS)).astype(int)]
            heights = place + 0.6 * (np.arange(len(dots)) * 0.618 % 1 - 0.5)
            ax.scatter(dots, heights, 9, [COLOURS[place]], alpha=0.6, linewidths=0)
            ax.vlines(np.median(own), place - 0.4, place + 0.4, "black", linewidth=1)
    ax.set_ylim(len(groups) - 0.5, -0.5)
    names = [wrapped(name, 16, 1) for name in groups] if len(groups) > 1 else []
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.locator_params("x", nbins=5)


def _draw_shares(shares_in: Callable[[np.ndarray], dict[Any, float]], ax: Axes, groups: Groups) -> None:
    shares = [shares_in(inside) for inside in groups.values()]
    totals = {name: sum(each.get(name, 0) for each in shares) for group in shares for name in group}
    names, width = sorted(sorted(totals, key=lambda name: -totals[name])[:MOST_CLASSES]), 0.8 / len(groups)
    for place, own in enumerate(shares):
        starts = np.arange(len(names)) - 0.4 + place * width
        ax.bar(starts, [100 * own.get(name, 0) for name in names], width, align="edge", color=COLOURS[place])
    labels = [wrapped(str(name), 12, 1) for name in names]
    ax.set_xticks(range(len(names)), labels, parse_math=False, rotation=45 * (sum(map(len, labels)) > 28))
    ax.set_ylabel("%", fontsize=8)
    if len(totals) > len(names):
        ax.set_xlabel(f"the {len(names)} commonest of {len(totals):,}", fontsize=8)
