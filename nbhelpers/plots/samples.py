"""Figures of samples, which are fetched when they are drawn: one beside a typical one, or a whole batch."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nbhelpers.ct.windows import WindowLike
from nbhelpers.model import words
from nbhelpers.model.records import Field
from nbhelpers.plots.canvas import InlineFigure, wrapped
from nbhelpers.plots.fetching import TextSample, sample_of
from nbhelpers.plots.fields import MOST_TRACES, layout_of, usual_range
from nbhelpers.plots.overview import RED
from nbhelpers.plots.previews import Preview, Range, envelope_of, preview_of, windowed_slice
from nbhelpers.plots.rendering import picture_of
from nbhelpers.plots.values import text_of
from nbhelpers.report.passages import as_text
from nbhelpers.report.results import Reference, ReportLike, Results

MOST_SAMPLES = 16
SIDE = 512


def sample(report: ReportLike, index: Any, field: Field = None, *, window: WindowLike | None = None) -> Figure:
    """Draw a sample beside a typical one, or its match. `field` is by default the one at fault, or else the largest."""
    results = Results.of(report)
    row = results.samples.row_of(index)
    field = results.fields.chosen(field, row)
    shown = results.side_by_side(row, results.batches.of_row(row))
    figure = InlineFigure(figsize=(3.6 * len(shown), 4.2), layout="constrained")
    for place, each in enumerate(shown):
        ax = figure.add_subplot(1, len(shown), place + 1)
        _draw(ax, each, field, window, 42)
    return figure


def neighbours(report: ReportLike, index: Any, field: Field = None, *, window: WindowLike | None = None) -> Figure:
    """Draw a sample with a doubtful label, or an outlier, beside those whose vectors of `embed=` are nearest."""
    results = Results.of(report)
    row = results.samples.row_of(index)
    if not (doubt := results.doubt_of(row)):
        raise ValueError(
            f"Index {words.key(index)} is no outlier and has no doubtful label. report.review lists those."
        )
    field = results.fields.chosen(field, row)
    rows = [row, *doubt.neighbours]
    figure = InlineFigure(figsize=(2 * len(rows), 3), layout="constrained")
    figure.suptitle(wrapped(f"{doubt.verdict}, and its nearest neighbours", 100, 2), fontsize=11, parse_math=False)
    for place, each in enumerate(rows):
        shown = Reference(results, each, results.samples.name(each))
        _draw(figure.add_subplot(1, len(rows), place + 1), shown, field, window, 26)
    return figure


def batch(report: ReportLike, number: int, field: Field = None, *, window: WindowLike | None = None) -> Figure:
    """Draw a batch on one scale, with its culprits marked. Of a large batch, the culprits and the first others."""
    results = Results.of(report)
    number = results.batches.checked(number)
    rows, failure = results.plan.rows_of(number), results.batches.failure_of(number)
    field = results.fields.chosen(field, results.batches.default_row(number))
    fails_here = np.arange(len(rows)) == (failure.position if failure else -1)
    positions = np.sort(np.argsort(~(results.samples.blamed[rows] | fails_here), kind="stable")[:MOST_SAMPLES]).tolist()
    columns = min(max(len(positions), 1), 4)
    lines = max(math.ceil(len(positions) / columns), 1)
    figure = InlineFigure(figsize=(max(2.2 * columns, 5), 0.6 + 3 * lines), layout="constrained")
    shown = f" ({len(positions)} of {len(rows):,} samples)" if len(positions) < len(rows) else ""
    outcome = f" fails: {failure.cause or failure.error}" if failure else ""
    figure.suptitle(wrapped(f"Batch {number}{shown}{outcome}", max(24 * columns, 55), 4), fontsize=11, parse_math=False)
    values = usual_range(results, layout_of(results, field).field)
    for place, position in enumerate(positions):
        row = int(rows[position])
        each = Reference(results, row, f"position {position}: {results.samples.caption(row)}")
        _draw(figure.add_subplot(lines, columns, place + 1), each, field, window, 28, values)
    return figure


def _draw(
    ax: Axes, shown: Reference, field: Field, window: WindowLike | None, width: int, values: Range | None = None
) -> None:
    results, row, title = shown
    fetched, layout = sample_of(results, row), layout_of(results, field)
    preview = preview_of(fetched, layout)
    ax.set_title(wrapped(title, width, 6), fontsize=9, parse_math=False)
    ax.set(xticks=[], yticks=[])
    if row is not None and results.samples.blamed[row]:
        ax.title.set_color(RED)
        ax.spines[:].set(color=RED, linewidth=2)
    if preview.kind == "volume":
        preview, values = windowed_slice(preview, window, values)
    caption = [preview.text, "; ".join(preview.notes)]
    if preview.kind == "image":
        ax.imshow(picture_of(preview, SIDE, values))
    elif preview.kind == "signal":
        _draw_signal(ax, preview, values)
    elif isinstance(fetched, TextSample):
        _write(ax, as_text(fetched.passages, 3 * width, 10), width)
        caption = []
    else:
        _write(ax, preview.text, width)
        caption = [str(fetched[layout.field].form)] if isinstance(fetched, dict) and layout.field in fetched else []
    if isinstance(fetched, dict):
        written = [
            name
            for name in dict.fromkeys([field, *layout.labels])
            if name not in (layout.field, layout.mask, layout.boxes, layout.keypoints)
        ]
        caption += [
            f"{words.named(name)}: {text_of(fetched[name])[:200] if name in fetched else 'missing'}" for name in written
        ]
    ax.set_xlabel(wrapped("\n".join(filter(None, caption)), width + 6, 10), fontsize=8, parse_math=False)


def _write(ax: Axes, text: str, width: int) -> None:
    ax.set(box_aspect=1, facecolor="#f4f5f6")
    place: dict[str, Any] = {"ha": "center", "va": "center", "transform": ax.transAxes}
    ax.text(0.5, 0.5, wrapped(text, width - 3, width // 3), fontsize=8, color="#222", parse_math=False, **place)


def _draw_signal(ax: Axes, preview: Preview, values: Range | None) -> None:
    assert preview.data is not None
    for number, signal in enumerate(preview.data[:MOST_TRACES]):
        places, heights = envelope_of(signal)
        if preview.own_scales and (finite := heights[np.isfinite(heights)]).size:
            heights = 0.8 * (heights - finite.min()) / (np.ptp(finite) or 1) - number
        ax.plot(places, heights, linewidth=0.8, alpha=0.8)
    ax.set_box_aspect(0.7)
    if values and values[0] < values[1] and not preview.own_scales:
        ax.set_ylim(values)
