"""Reads the selected sample and the one that it is compared with, and shows them when they arrive."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

from nbhelpers.plots.fetching import sample_of, thumbnails_of
from nbhelpers.plots.fields import layout_of
from nbhelpers.plots.previews import preview_of
from nbhelpers.report.doubts import Doubted, doubt_of
from nbhelpers.report.html import text
from nbhelpers.report.results import Reference
from nbhelpers.widgets.explorer.background import Job
from nbhelpers.widgets.explorer.cursor import Cursor
from nbhelpers.widgets.explorer.pane import Pane, read_key
from nbhelpers.widgets.explorer.panels import neighbours, pictures
from nbhelpers.widgets.explorer.panels.markup import button, field_name, heading
from nbhelpers.widgets.explorer.panels.pictures import ShownSample

MOST_TABS = 40


class SamplePane(Pane[Any]):
    """A job gives a sample, or why there is none, or the thumbnails of a doubted sample's neighbours."""

    _doubt: Doubted | None = None
    _neighbours_key: Hashable = None
    _wanted: dict[Hashable, Reference]
    _drawn: object = None
    _shown: Sequence[ShownSample] = ()

    def jobs_for(self, cursor: Cursor) -> dict[Hashable, Job[Any]]:
        results, row, self._wanted = cursor.results, cursor.row, {}
        if row is not None:
            other = results.reference_for(row, cursor.batch) if results.source else None
            both = [Reference(results, row, results.samples.caption(row)), other]
            self._wanted = {read_key(each.results, each.row): each for each in both if each}
        jobs: dict[Hashable, Job[Any]] = {
            key: partial(sample_of, each.results, each.row) for key, each in self._wanted.items()
        }
        self._doubt = None if row is None else doubt_of(results, row)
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
            samples = [(each, self.jobs.results[key]) for key, each in arrived.items()]
            self._shown = shown = [
                ShownSample(*each, sample, preview_of(sample, layout_of(each.results, cursor.field)))
                for each, sample in samples
            ]
            if volumes := [each for each in shown if each.preview.kind == "volume"]:
                pictures.show_volumes(self.page.viewer, volumes)
            else:
                self.page.viewer.clear()
            panels = {
                "pictures": pictures.cards_html(shown),
                "values": pictures.fields_html(shown, cursor.field, cursor.layout),
            }
        previews, doubt = self.jobs.results.get(self._neighbours_key, {}), self._doubt
        panels["neighbours"] = (
            neighbours.neighbours_html(cursor.results, doubt, cursor.layout, previews) if doubt else ""
        )
        self.page.show(title="" if cursor.row is None else _title(cursor, waiting), **panels)

    def still(self) -> str:
        """What is on show, for a notebook that is read without its kernel."""
        has_volume = any(shown.preview.kind == "volume" for shown in self._shown)
        cards = (
            pictures.cards_html(self._shown, self.page.viewer.still()["text/html"])
            if has_volume
            else self.page.html("pictures")
        )
        return cards + self.page.html("neighbours") + self.page.html("values")

    def close(self) -> None:
        super().close()
        self._shown = ()


def _title(cursor: Cursor, waiting: bool) -> str:
    assert cursor.row is not None
    tabs = [
        button(field_name(name), "field", number, "nbx-chip", pressed=name == cursor.field)
        for number, name in enumerate(cursor.results.fields.names)
        if number < MOST_TABS or name == cursor.field
    ]
    reading = f' <span class="nbx-reading">reading {text(cursor.results.samples.name(cursor.row))}…</span>' * waiting
    return heading(f"Sample{reading}", f'<span class="nbx-chips">{"".join(tabs)}</span>' if len(tabs) > 1 else "")
