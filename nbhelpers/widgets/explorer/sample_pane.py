"""Fetches the selected sample and a typical one, and shows them when they arrive."""

import threading
from functools import partial

from nbhelpers.model.records import Fault
from nbhelpers.scan.fetch import Sample
from nbhelpers.widgets.explorer import pictures, traces
from nbhelpers.widgets.explorer.background import BackgroundJobs
from nbhelpers.widgets.explorer.cursor import Cursor
from nbhelpers.widgets.explorer.page import Page, show
from nbhelpers.widgets.explorer.panel import button, field_name, heading, quiet
from nbhelpers.widgets.explorer.pictures import ShownSample

MOST_TABS = 40
IDLE_SECONDS = 120
"""The child process that fetches samples ends after this long unused. The next fetch starts another."""


class SamplePane:
    def __init__(self, page: Page, jobs: BackgroundJobs) -> None:
        self._page, self.jobs = page, jobs
        self._lock = threading.Lock()
        self._idle: threading.Timer | None = None
        self._wanted: Cursor | None = None
        self._fetched: dict[int, Sample | Fault | None] = {}
        """The two samples on show. Choosing another field must not read them again, since reads may be random."""

    def show(self, cursor: Cursor) -> None:
        page, before = self._page, self._wanted
        with self._lock:
            self._wanted = cursor
            show(page.sample, cursor.row is not None)
            page.title.html = _title(cursor)
            trace = traces.known_trace(cursor)
            page.steps.html = traces.trace_html(cursor, trace) if trace else ""
            if before is None or before.row != cursor.row:
                page.sample.add_class("nbx-stale")
        if cursor.row is not None:
            self.jobs.submit(partial(self._fill, cursor))

    def trace(self) -> None:
        if cursor := self._wanted:
            self._page.steps.html = quiet("Running the transforms one by one…")
            self.jobs.submit(partial(self._trace, cursor))

    def close(self) -> None:
        with self._lock:
            cursor, self._wanted, self._fetched = self._wanted, None, {}
        if cursor:
            self.jobs.submit(partial(self._end_child, cursor, 0))
        self.jobs.close()

    def _end_child(self, cursor: Cursor, after: float) -> None:
        if self._idle:
            self._idle.cancel()
        if source := cursor.results.source:
            self._idle = threading.Timer(after, source.fetcher.close)
            self._idle.daemon = True
            self._idle.start()

    def _fill(self, cursor: Cursor) -> None:
        results, row = cursor.results, cursor.row
        assert row is not None
        rows = dict(filter(None, [(row, ""), results.reference_for(row, cursor.batch)]))
        self._fetched = fetched = {each: self._fetched[each] for each in rows if each in self._fetched}
        fetched |= {each: results.fetch(each) for each in rows if each not in fetched}
        self._end_child(cursor, IDLE_SECONDS)
        samples = [ShownSample.of(results, each, fetched[each], cursor.field, label) for each, label in rows.items()]
        with self._lock:
            if cursor is self._wanted:
                self._draw(cursor, samples)
        if not self._page.steps.html and traces.can_trace(cursor) and cursor is self._wanted:
            if results.blamed[row]:
                self._trace(cursor)
            else:
                self._page.steps.html = traces.offer_html()

    def _draw(self, cursor: Cursor, samples: list[ShownSample]) -> None:
        page = self._page
        volumes = [shown for shown in samples if shown.preview.kind == "volume"]
        if volumes:
            pictures.show_volumes(page.viewer, cursor.results, volumes)
        else:
            page.viewer.clear()
        show(page.viewer_box, bool(volumes))
        # The selected sample goes first, even where only the other one is a volume.
        page.viewer_box.layout.order = "1" if samples[0] in volumes else "3"
        if cursor.results.source is None:
            page.cards.html = pictures.cards_html(samples[:1]) or quiet(samples[0].preview.text)
        else:
            page.cards.html = pictures.cards_html([shown for shown in samples if shown not in volumes])
            page.fields.html = pictures.fields_html(samples, cursor.field)
        pictured = any(shown.preview.kind not in ("text", "problem") for shown in samples)
        (page.columns.remove_class if pictured else page.columns.add_class)("nbx-text-only")
        page.sample.remove_class("nbx-stale")

    def _trace(self, cursor: Cursor) -> None:
        assert cursor.row is not None
        try:
            trace = cursor.results.trace(cursor.row, cursor.field)
            html = traces.trace_html(cursor, trace)
        except ValueError as reason:
            html = quiet(str(reason))
        with self._lock:
            if cursor is self._wanted:
                self._page.steps.html = html


def _title(cursor: Cursor) -> str:
    fields = cursor.results.fields
    numbers = [number for number, name in enumerate(fields) if number < MOST_TABS or name == cursor.field]
    tabs = [
        button(
            field_name(fields[number]),
            "field",
            number,
            "nbx-chip nbx-chosen" if fields[number] == cursor.field else "nbx-chip",
        )
        for number in numbers
    ]
    return heading("Sample", f'<span class="nbx-chips">{"".join(tabs)}</span>' if len(tabs) > 1 else "")
