"""The nearest neighbours of a sample whose label is in doubt, each with its own label."""

from collections.abc import Mapping

from nbhelpers.model import words
from nbhelpers.plots.cards import picture_html
from nbhelpers.plots.fields import Layout, aspect_of, label_of, usual_range
from nbhelpers.plots.markup import shortened
from nbhelpers.plots.previews import Preview
from nbhelpers.report.html import text
from nbhelpers.report.passages import is_text
from nbhelpers.report.results import Doubted, Results
from nbhelpers.widgets.explorer.panels.markup import button, heading

SIDE = 192


def has_tiles(results: Results, layout: Layout) -> bool:
    """A label or a short row of numbers says nothing as a small picture."""
    return layout.kind != "text" or is_text(results) or results.fields.is_prose(layout.field)


def neighbours_html(results: Results, doubt: Doubted, layout: Layout, previews: Mapping[int, Preview]) -> str:
    """A click on one goes to it. Those without a preview are still being read."""
    values = None if layout.kind in ("volume", "text") else usual_range(results, layout.field)
    tiles = []
    for row in doubt.neighbours:
        fields = layout.labels if doubt.field is None else [doubt.field]
        name, labels = results.samples.name(row), " · ".join(label_of(results, field, row) for field in fields)
        picture = picture_html(previews[row], name, SIDE, values) if row in previews else ""
        caption = (
            f"<span><small>{shortened(words.key(results.scan.index(row)), 16)}</small><b>{text(labels)}</b></span>"
        )
        panel = f'<div class="nbx-panel">{picture}</div>' if has_tiles(results, layout) else ""
        tiles.append(button(panel + caption, "row", row, "nbx-tile", name))
    aspect = 1 if layout.kind == "text" else aspect_of(results, layout)
    style = f"--nbx-aspect:{aspect:.2f};grid-template-columns:repeat({len(tiles)},minmax(0,1fr))"
    title = heading("Nearest neighbours", text(doubt.verdict))
    return f'{title}<div class="nbx-tiles nbx-neighbours" style="{style}">{"".join(tiles)}</div>'
