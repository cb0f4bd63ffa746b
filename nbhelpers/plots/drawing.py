"""The figure of several draws of one sample, and of one draw after each step."""

import math
from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nbhelpers.ct.windows import WindowLike
from nbhelpers.model.records import Field
from nbhelpers.plots.canvas import InlineFigure, wrapped
from nbhelpers.plots.fetching import example_of, steps_of
from nbhelpers.plots.fields import layout_of
from nbhelpers.plots.previews import Preview, Range, preview_of, windowed_slice
from nbhelpers.plots.rendering import picture_of
from nbhelpers.plots.values import leaves_of
from nbhelpers.report.results import ReportLike, Results

COLUMNS, MOST_DRAWS, MOST_STEPS = 6, 48, 24
SIDE = 320


def draws(
    report: ReportLike, index: Any, field: Field = None, *, count: int = COLUMNS, window: WindowLike | None = None
) -> Figure:
    """Draw a sample `count` times with its mask, boxes or keypoints laid over it, and once after each transform.

    A sample that is not random is drawn once. `field` is by default the one at fault, or else the largest.
    """
    results = Results.of(report)
    if not isinstance(count, int) or not 1 <= count <= MOST_DRAWS:
        raise ValueError(f"count must be a whole number from 1 to {MOST_DRAWS}, not {count!r}.")
    row = results.samples.row_of(index)
    example = example_of(results, row)
    at_fault = [finding.field for finding in results.findings if example and finding.highlight == example]
    field = next(iter(at_fault), results.fields.default(row)) if field is None else results.fields.checked(field)
    return figure_of_draws(results, row, field, example.draw if example else 0, count, window)


def figure_of_draws(
    results: Results,
    row: int,
    field: Field,
    followed: int,
    count: int = COLUMNS,
    window: WindowLike | None = None,
    redact: Callable[[str], str] = str,
) -> Figure:
    """`followed` is the draw to show after each step."""
    layout, scan = layout_of(results, field), results.scan
    can_repeat = results.source is not None and not scan.setup.stream and row not in scan.faults
    drawn: list[tuple[str, Preview, Range | None]] = []
    for draw in range(count if can_repeat and scan.randomness.is_random else 1):
        preview = preview_of(results.fetch([row], leaves_of, draw)[row], layout)
        drawn.append(
            (f"draw {draw}", *(windowed_slice(preview, window, None) if preview.kind == "volume" else (preview, None)))
        )
    # A step with no picture may hold a path, which a shared page must not show.
    traced = steps_of(results, row, layout, SIDE, followed)[:MOST_STEPS] if can_repeat else []
    steps: list[tuple[str, Preview, Range | None]] = [
        (f"{number} {redact(name)}", preview, None)
        for number, (name, preview) in enumerate(traced)
        if preview.data is not None
    ]
    name = results.samples.name(row)
    title = f"{len(drawn)} draws of {name}" if len(drawn) > 1 else f"{name[:1].upper()}{name[1:]}, as served"
    notes = [note for note in drawn[0][1].notes if not note.startswith(("axial", "values"))]
    parts = [(": ".join(filter(None, [title, "; ".join(notes)])), drawn)]
    parts += [(f"Draw {followed} after each step" if len(drawn) > 1 else "After each step", steps)] * bool(steps)
    columns = max(min(max(len(drawn), len(steps)), COLUMNS), 3)
    lines = [math.ceil(len(shown) / columns) for _, shown in parts]
    figure = InlineFigure(figsize=(1.75 * columns, 2.3 * sum(lines) + 0.3 * len(parts)), layout="constrained")
    panels = figure.subfigures(len(parts), height_ratios=lines, squeeze=False)[:, 0]
    for panel, own, (heading, shown) in zip(panels, lines, parts, strict=True):
        panel.suptitle(wrapped(heading, 20 * columns, 2), fontsize=10, parse_math=False)
        for place, each in enumerate(shown):
            _draw(panel.add_subplot(own, columns, place + 1), *each)
    return figure


def _draw(ax: Axes, title: str, preview: Preview, values: Range | None) -> None:
    """Each picture on its own scale, since a transform may change that."""
    ax.set_title(wrapped(title, 22, 2), fontsize=8, parse_math=False)
    ax.set(xticks=[], yticks=[])
    if preview.data is None:
        ax.text(0.5, 0.5, wrapped(preview.text, 22, 8), ha="center", va="center", fontsize=7, parse_math=False)
        return
    ax.imshow(picture_of(preview, SIDE, values))
    caption = [preview.text, *(note for note in preview.notes if note.startswith("axial"))]
    ax.set_xlabel(wrapped("\n".join(caption), 26, 3), fontsize=7, parse_math=False)
