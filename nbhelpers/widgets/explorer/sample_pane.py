"""Reads the selected sample and the one that it is compared with, and shows them when they arrive."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from nbhelpers.ct.planes import PLANES, open_stack
from nbhelpers.plots.cards import Card, cards_html, fields_html
from nbhelpers.plots.fetching import sample_of, thumbnails_of
from nbhelpers.plots.markup import field_name, quiet
from nbhelpers.plots.previews import IGNORED, fullest_slice
from nbhelpers.report.html import text
from nbhelpers.report.results import Doubted, Reference
from nbhelpers.widgets.explorer.background import Job
from nbhelpers.widgets.explorer.cursor import Cursor
from nbhelpers.widgets.explorer.pane import Pane, read_key
from nbhelpers.widgets.explorer.panels import neighbours
from nbhelpers.widgets.explorer.panels.markup import button, heading, slot
from nbhelpers.widgets.viewer import VolumeViewer

MOST_TABS = 40


class SamplePane(Pane[Any]):
    """A job gives a sample, or why there is none, or the thumbnails of a doubted sample's neighbours."""

    _doubt: Doubted | None = None
    _neighbours_key: Hashable = None
    _wanted: dict[Hashable, Reference]
    _drawn: object = None
    _shown: Sequence[Card] = ()

    def jobs_for(self, cursor: Cursor) -> dict[Hashable, Job[Any]]:
        results, row, self._wanted = cursor.results, cursor.row, {}
        if row is not None:
            alone = [Reference(results, row, results.samples.caption(row))]
            shown = results.side_by_side(row, cursor.batch) if results.source else alone
            self._wanted = {read_key(each.results, each.row): each for each in shown}
        jobs: dict[Hashable, Job[Any]] = {
            key: partial(sample_of, each.results, each.row) for key, each in self._wanted.items()
        }
        self._doubt = None if row is None else results.doubt_of(row)
        if self._doubt and results.source:
            self._neighbours_key = cursor.layout, read_key(results, row)
            rows = self._doubt.neighbours
            jobs[self._neighbours_key] = partial(thumbnails_of, results, rows, cursor.layout, neighbours.SIDE, 0)
        return jobs

    def draw(self, cursor: Cursor) -> None:
        arrived = {key: each for key, each in self._wanted.items() if key in self.jobs.results}
        waiting = next(iter(self._wanted), None) not in arrived
        drawn = [*arrived, *(each.caption for each in arrived.values())], cursor.field, cursor.layout
        panels = {}
        if not waiting and drawn != self._drawn:  # later results of a scan must not reset the viewer
            self._drawn = drawn
            self._shown = cards = [Card.of(each, self.jobs.results[key], cursor.field) for key, each in arrived.items()]
            if volumes := [card for card in cards if card.preview.kind == "volume"]:
                _show_volumes(self.page.viewer, volumes)
            else:
                self.page.viewer.clear()
            panels = {"pictures": cards_html(cards, slot("viewer")), "values": fields_html(cards, cursor.field)}
        previews, doubt = self.jobs.results.get(self._neighbours_key, {}), self._doubt
        panels["neighbours"] = (
            neighbours.neighbours_html(cursor.results, doubt, cursor.layout, previews) if doubt else ""
        )
        title = "" if cursor.row is None else _title(cursor, waiting)
        if not waiting and all(isinstance(card.sample, str) for card in self._shown):
            title, panels["pictures"] = quiet(str(self._shown[0].sample)), ""
        self.page.show(title=title, **panels)

    def still(self) -> str:
        """What is on show, for a notebook that is read without its kernel."""
        viewer, pictures = self.page.viewer, self.page.html("pictures")
        if volumes := [card for card in self._shown if card.preview.kind == "volume"]:
            pictures = cards_html([_as_in(viewer, volumes, card) for card in self._shown])
        return pictures + self.page.html("neighbours") + self.page.html("values")

    def close(self) -> None:
        super().close()
        self._shown = ()


def _show_volumes(viewer: VolumeViewer, cards: Sequence[Card]) -> None:
    first, *others = cards
    options: dict[str, Any] = {"caption": _viewer_caption(first)}
    for card in others:
        options |= {"compare": card.preview.volume, "compare_mask": _mask(card)}
        options |= {"compare_caption": _viewer_caption(card)}
    volume, marked = first.preview.volume, first.preview.marked
    with viewer.hold_sync():
        viewer.show(volume, None, _mask(first), **options)
        if viewer.compare_window and first.has_wrong_values:
            viewer.window, viewer.compare_window = viewer.compare_window, None
        if marked is not None and marked.any() and not (marks := open_stack(volume, marked)).problem:
            viewer.plane = "axial"
            viewer.slice = fullest_slice(marks)


def _viewer_caption(card: Card) -> str:
    marked = card.preview.marked
    return f"{card.caption} ({card.preview.notes[-1]})" if marked is not None and marked.any() else card.caption


def _mask(card: Card) -> np.ndarray | None:
    """The viewer draws label 1 in red, so that is given to the voxels at fault, and 2 to the rest of the mask."""
    mask, marked = card.preview.mask, card.preview.marked
    if mask is None or marked is None:
        return mask
    return np.select([marked, mask > 0, mask < 0], [*np.array([1, 2, IGNORED], np.int8)], np.int8(0))


def _as_in(viewer: VolumeViewer, volumes: list[Card], card: Card) -> Card:
    """A volume's card, with the slice and the window that the viewer shows."""
    if card not in volumes or open_stack(card.preview.volume).problem:
        return card.sliced(None)
    place = volumes.index(card)
    window = (viewer.compare_window if place else None) or viewer.window
    return card.sliced(window, viewer.plane, viewer.voxel_in(place)[PLANES[viewer.plane].through])


def _title(cursor: Cursor, waiting: bool) -> str:
    assert cursor.row is not None
    tabs = [
        button(field_name(name), "field", number, "nbx-chip", pressed=name == cursor.field)
        for number, name in enumerate(cursor.results.fields.names)
        if number < MOST_TABS or name == cursor.field
    ]
    reading = f' <span class="nbx-reading">reading {text(cursor.results.samples.name(cursor.row))}…</span>' * waiting
    return heading(f"Sample{reading}", f'<span class="nbx-chips">{"".join(tabs)}</span>' if len(tabs) > 1 else "")
