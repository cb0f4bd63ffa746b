"""Figures of samples, which are fetched when they are drawn: one beside a typical one, or a whole batch."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from nbhelpers.ct.planes import open_stack
from nbhelpers.ct.windows import WindowLike
from nbhelpers.model import words
from nbhelpers.model.records import Field
from nbhelpers.plots.canvas import InlineFigure
from nbhelpers.plots.overview import RED, wrapped
from nbhelpers.plots.previews import MOST_TRACES, Preview, envelope_of, pixels_of, preview_of, text_of
from nbhelpers.plots.volumes import window_text
from nbhelpers.report.results import ReportLike, Results

MOST_SAMPLES = 16


def sample(report: ReportLike, index: Any, field: Field = None, *, window: WindowLike | None = None) -> Figure:
    """Draw a sample beside a typical one. `field` is by default the one at fault, or else the largest."""
    results = Results.of(report)
    row = results.row_of(index)
    field = results.default_field(row) if field is None else results.check_field(field)
    rows = {row: ""}
    if reference := results.reference_for(row, results.batch_of(row)):
        rows[reference[0]] = f"{reference[1]}: "
    figure = InlineFigure(figsize=(3.6 * len(rows), 4.2), layout="constrained")
    for place, (each, prefix) in enumerate(rows.items()):
        ax = figure.add_subplot(1, len(rows), place + 1)
        _draw(ax, results, each, field, window, prefix, 42)
    return figure


def batch(report: ReportLike, number: int, field: Field = None, *, window: WindowLike | None = None) -> Figure:
    """Draw the samples of a batch with its culprits marked. Of a large batch, the culprits and the first others."""
    results = Results.of(report)
    number = results.check_batch(number)
    rows, failure = results.plan.rows_of(number), results.failure_of(number)
    field = results.default_field(results.default_row(number)) if field is None else results.check_field(field)
    fails_here = np.arange(len(rows)) == (failure.position if failure else -1)
    positions = np.sort(np.argsort(~(results.blamed[rows] | fails_here), kind="stable")[:MOST_SAMPLES]).tolist()
    columns = min(max(len(positions), 1), 4)
    lines = max(math.ceil(len(positions) / columns), 1)
    figure = InlineFigure(figsize=(max(2.2 * columns, 5), 0.6 + 2.6 * lines), layout="constrained")
    shown = f" ({len(positions)} of {len(rows):,} samples)" if len(positions) < len(rows) else ""
    outcome = f" fails: {failure.cause or failure.error}" if failure else ""
    figure.suptitle(wrapped(f"Batch {number}{shown}{outcome}", max(24 * columns, 55), 2), fontsize=11, parse_math=False)
    for place, position in enumerate(positions):
        ax = figure.add_subplot(lines, columns, place + 1)
        _draw(ax, results, int(rows[position]), field, window, f"position {position}: ", 28)
    return figure


def _draw(
    ax: Axes, results: Results, row: int, field: Field, window: WindowLike | None, prefix: str, width: int
) -> None:
    fetched, findings = results.fetch(row), results.findings_on(row)
    preview = preview_of(results, fetched, field)
    title = f"✖ {prefix}{results.name(row)} {findings[0].predicate}" if findings else prefix + results.name(row)
    ax.set_title(wrapped(title, width), fontsize=9, parse_math=False)
    ax.set(xticks=[], yticks=[])
    if findings:
        ax.title.set_color(RED)
        ax.spines[:].set(color=RED, linewidth=2)
    if preview.kind == "volume":
        caption = [preview.text, _draw_volume(ax, preview, window, width)]
    elif preview.kind in ("image", "signal"):
        (_draw_image if preview.kind == "image" else _draw_signal)(ax, preview)
        caption = [preview.text, preview.note]
    else:
        _write(ax, preview.text, width)
        column = results.scan.columns.get(preview.field)
        caption = [str(column.form(row))] if column and results.scan.fine[row] else []
    if isinstance(fetched, dict) and preview.field != field and preview.boxes is None:
        caption.append(f"{words.named(field)}: {text_of(fetched[field]) if field in fetched else 'missing'}")
    ax.set_xlabel(wrapped("\n".join(filter(None, caption)), width + 6, 4), fontsize=8, parse_math=False)


def _write(ax: Axes, text: str, width: int) -> None:
    ax.set(box_aspect=1, facecolor="#f4f5f6")
    place: dict[str, Any] = {"ha": "center", "va": "center", "transform": ax.transAxes}
    ax.text(0.5, 0.5, wrapped(text, width - 3, width // 3), fontsize=8, color="#222", parse_math=False, **place)


def _draw_volume(ax: Axes, preview: Preview, window: WindowLike | None, width: int) -> str:
    stack = open_stack(preview.data, preview.mask)
    if stack.problem:
        _write(ax, stack.problem, width)
        return ""
    middle, shown = len(stack.voxels) // 2, stack.scale.window_for(window)
    ax.imshow(stack.picture("axial", middle, shown))
    return f"slice {middle}, {window_text(stack, shown)}"


def _draw_image(ax: Axes, preview: Preview) -> None:
    assert preview.data is not None
    height, width, _ = preview.data.shape
    ax.imshow(
        pixels_of(preview), extent=(0, width, height, 0), aspect="equal" if 1 / 4 < width / height < 4 else "auto"
    )
    style: dict[str, Any] = {"fill": False, "edgecolor": "#ffd740", "linewidth": 1.5}
    style["path_effects"] = [withStroke(linewidth=3, foreground="k")]
    for left, top, right, bottom in [] if preview.boxes is None else preview.boxes:
        ax.add_patch(Rectangle((left, top), right - left, bottom - top, **style))


def _draw_signal(ax: Axes, preview: Preview) -> None:
    assert preview.data is not None
    for signal in preview.data[:MOST_TRACES]:
        ax.plot(*envelope_of(signal), linewidth=0.8, alpha=0.8)
    ax.set_box_aspect(0.7)
