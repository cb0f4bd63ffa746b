"""Every sample of the batch or the listing as a small picture, all on one scale."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import MappingProxyType

from nbhelpers.model import words
from nbhelpers.model.records import State
from nbhelpers.plots.cards import picture_html
from nbhelpers.plots.fetching import excerpts_of, thumbnails_of
from nbhelpers.plots.fields import aspect_of, label_of, usual_range
from nbhelpers.plots.markup import shortened
from nbhelpers.plots.previews import Preview, Range
from nbhelpers.report.html import MARKS, text
from nbhelpers.report.passages import is_text
from nbhelpers.widgets.explorer.background import Job
from nbhelpers.widgets.explorer.cursor import PAGE_ROWS, Cursor
from nbhelpers.widgets.explorer.pane import Pane, read_key
from nbhelpers.widgets.explorer.panels.markup import button, slot
from nbhelpers.widgets.explorer.panels.neighbours import has_tiles
from nbhelpers.widgets.explorer.panels.table import page_buttons

OF_A_BATCH, OF_A_LISTING = 64, 24
"""Pictures on a page. Texts share the table's pages."""
SIDE = 192


class Gallery(Pane[dict[int, Preview]]):
    """Each picture is a panel of its own, so it is sent once, as soon as it is read."""

    threads = 3
    _rows: Sequence[int] = ()
    _usual: Range | None = None
    _tiles: Mapping[tuple[Preview, Range | None], str] = MappingProxyType({})

    def jobs_for(self, cursor: Cursor) -> dict[Hashable, Job[dict[int, Preview]]]:
        results, layout = cursor.results, cursor.layout
        has_tokens = layout.kind == "text" and is_text(results)
        has_pictures = results.source and has_tiles(results, layout) and (cursor.listing or len(cursor.rows) > 1)
        self._rows = cursor.rows[cursor.page(_page_size(cursor))].tolist() if has_pictures else []
        has_scale = layout.kind in ("image", "signal") and not layout.own_scales
        self._usual = usual_range(results, layout.field) if self._rows and has_scale else None
        # Rows that the scan has not reached come last, since they may hang. A stream is read in one pass.
        rows = sorted(self._rows, key=lambda row: results.scan.state[row] == State.UNREAD)
        groups = [rows] if results.scan.setup.stream and rows else [[row] for row in rows]
        return {
            (replace(layout, labels=()), *(read_key(results, row) for row in group)): (
                partial(excerpts_of, results, group)
                if has_tokens
                else partial(thumbnails_of, results, group, layout, SIDE, 0)
            )
            for group in groups
        }

    def draw(self, cursor: Cursor) -> None:
        previews = {row: preview for group in self.jobs.results.values() for row, preview in group.items()}
        values, tiles, panels = self.values(cursor), {}, {}
        for place, row in enumerate(self._rows):
            if preview := previews.get(row):
                key = preview, values
                tiles[key] = self._tiles.get(key) or picture_html(
                    _brief(preview), cursor.results.samples.name(row), SIDE, values
                )
            panels[f"tile-{place}"] = tiles[key] if preview else ""
        self._tiles = tiles
        self.page.show(gallery=self._frame(cursor, values) if self._rows else "", **panels)

    def values(self, cursor: Cursor) -> Range | None:
        """Volumes follow the viewer's window."""
        width, level = self.page.viewer.window
        return (level - width / 2, level + width / 2) if cursor.layout.kind == "volume" else self._usual

    def _frame(self, cursor: Cursor, values: Range | None) -> str:
        size = _page_size(cursor)
        page = cursor.page(size)
        tiles = "".join(_tile(cursor, row, place) for place, row in enumerate(self._rows))
        about = {
            "volume": "One slice of each, in the viewer's window",
            "signal": "Each line on its own scale" if cursor.layout.own_scales else "All on one scale",
            "image": "One scale for all",
        }.get(cursor.layout.kind)
        parts = [f"<span>{about}{f': {words.span(*values)}' if values else ''}.</span>"] * bool(about)
        if about and len(cursor.rows) > size:
            parts += [
                f"<span>Pictures {page.start + 1:,} to {page.stop:,} of {len(cursor.rows):,}</span>",
                *page_buttons(cursor, page, size),
            ]
        classes = "nbx-tiles" + " nbx-many" * (len(self._rows) > OF_A_LISTING) + " nbx-texts" * (not about)
        style = f"--nbx-aspect:{aspect_of(cursor.results, cursor.layout):.2f}"
        return f'<div class="{classes}" style="{style}">{tiles}</div><div class="nbx-chips">{"".join(parts)}</div>'


def _brief(preview: Preview) -> Preview:
    """A tile has room for a problem's first sentence. The sample's pane shows all of it."""
    first, stop, _ = preview.text.partition(". ")
    return replace(preview, text=first + stop.strip()) if preview.kind == "problem" else preview


def _page_size(cursor: Cursor) -> int:
    return PAGE_ROWS if cursor.layout.kind == "text" else OF_A_LISTING if cursor.listing else OF_A_BATCH


def _tile(cursor: Cursor, row: int, place: int) -> str:
    results, findings = cursor.results, cursor.results.samples.findings_on(row)
    mark = f'<span class="nbx-mark">{MARKS[findings[0].severity]}</span> ' if findings else ""
    labels = [label_of(results, field, row) for field in cursor.layout.labels]
    if cursor.listing and cursor.listing.order and cursor.listing.order.name:
        labels.append(cursor.listing.order.text_at(row))
    index = f"<small>{mark}{shortened(words.key(results.scan.index(row)), 16)}</small>"
    caption = f"<span>{index}<b>{text(' · '.join(filter(None, labels)))}</b></span>"
    classes = f"nbx-tile nbx-blamed nbx-{findings[0].severity}" if findings else "nbx-tile"
    hint = ", ".join(
        [" ".join([results.samples.name(row), *(finding.predicate for finding in findings[:1])]), *filter(None, labels)]
    )
    return button(slot(f"tile-{place}") + caption, "row", row, classes, hint, current=row == cursor.row)
