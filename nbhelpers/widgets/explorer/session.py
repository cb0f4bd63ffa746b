"""Keeps the page in step with the results and the cursor, and answers clicks."""

import threading
from collections.abc import Callable
from dataclasses import replace

from nbhelpers.model import words
from nbhelpers.model.highlights import ShowDraws
from nbhelpers.plots.cards import still_html
from nbhelpers.plots.histograms import Histogram, histograms_of, varying
from nbhelpers.report.batches import BatchStatus
from nbhelpers.report.html import framed, report_html
from nbhelpers.report.results import Results
from nbhelpers.report.text import report_text
from nbhelpers.scan.scanner import Scanner
from nbhelpers.widgets.explorer.cursor import Cursor
from nbhelpers.widgets.explorer.gallery import Gallery
from nbhelpers.widgets.explorer.idle import IdleTimer
from nbhelpers.widgets.explorer.listing import Listing
from nbhelpers.widgets.explorer.moves import MOVES, Move, NoSuchPlace, moved
from nbhelpers.widgets.explorer.page import Page, root_html
from nbhelpers.widgets.explorer.panels import controls, header, profile, remedies
from nbhelpers.widgets.explorer.panels.outcome import outcome_html
from nbhelpers.widgets.explorer.panels.shapes import shapes_html
from nbhelpers.widgets.explorer.panels.table import table_html
from nbhelpers.widgets.explorer.repairs import Repairs
from nbhelpers.widgets.explorer.sample_pane import SamplePane
from nbhelpers.widgets.explorer.transforms import Transforms
from nbhelpers.widgets.static_copy import StaticCopy


class Session:
    """Clicks, the scan, the reads and the user's cells run on different threads, so every change takes the lock."""

    cursor: Cursor | None = None
    _last_still = ""
    _profile: profile.Profile

    def __init__(self, scanner: Scanner | None) -> None:
        self._scanner, self.scanning = scanner, scanner is not None
        self._lock = threading.RLock()
        self._idle = IdleTimer(lambda: any(pane.jobs.running for pane in self._panes))
        self.page, self.copy = Page(self), StaticCopy(self._saved_bundle)
        self.page.viewer.on_pause(self._on_viewer_pause)
        self.sample = SamplePane(self.page, self._lock, self._on_drawn, self.show_error)
        self._gallery = Gallery(self.page, self._lock, self._idle.restart, self.show_error)
        self._transforms = Transforms(self.page, self._lock, self._idle.restart, self.show_error)
        self._panes = self.sample, self._gallery, self._transforms
        self.repairs = Repairs(self.page, self._lock, self.show_error)
        self.closed = self._moved = self._playing = self._copy_is_stale = False
        self._histograms: list[Histogram] = []
        self._grouping, self._cards = "", profile.CARDS
        self.page.show(headline=header.verdict_html(None, True))
        self.show_progress()

    # Drawing

    def show_progress(self) -> None:
        self.page.show(progress=header.progress_html(self._scanner) if self._scanner and self.scanning else "")

    def show_results(self, results: Results | None, final: bool) -> None:
        with self._lock:
            self.scanning, before = not final, self.cursor
            if results:
                self.cursor = before.carried_to(results) if before and self._moved else Cursor.opening(results)
                self._profile, self._idle.results = profile.Profile(results), results
            try:
                if not self.closed:
                    self._draw_results(results, before)
            except Exception as error:  # a drawing error must not cost the scan's results
                self.show_error(error)
            if final:
                self.copy.refresh()

    def _draw_results(self, results: Results | None, before: Cursor | None) -> None:
        self.show_progress()
        self.page.show(headline=header.verdict_html(results, self.scanning))
        if results:
            self._draw_cursor(before)
            worst = next(iter(results.findings), None)
            self.page.show(
                root=root_html(bool(worst and worst.fails and isinstance(worst.highlight, ShowDraws))),
                findings=remedies.findings_html(results, self.scanning),
                coverage=remedies.coverage_html(results, self.scanning),
            )

    def show_error(self, error: BaseException) -> None:
        """Jupyter shows nothing on the page when a callback or a thread raises."""
        self._alert(f"{type(error).__name__}: {error}")

    def _alert(self, message: str) -> None:
        self.page.show(alert=header.alert_html(message))

    def move(self, move: Move) -> None:
        with self._lock:
            if (before := self.cursor) and not self.closed:
                self.cursor, self._moved = move(before), True
                self._draw_cursor(before, alert="")

    def _draw_cursor(self, before: Cursor | None, **others: str) -> None:
        assert self.cursor
        cursor, results, listing = self.cursor, self.cursor.results, self.cursor.listing
        if before is None or before.field != cursor.field or before.results is not results:
            self._histograms = varying(histograms_of(results, cursor.field))
        self._playing &= not listing
        in_dataset = listing and listing.tab == "dataset"
        self.page.show(
            tabs=controls.tabs_html(cursor),
            strip="" if listing else header.strip_html(results, cursor.batch),
            controls="" if listing else controls.controls_html(cursor, self._playing),
            profile=self._profile.html(listing, self._grouping, self._cards) if listing and in_dataset else "",
            listing=self._profile.listing_html(listing) if listing else "",
            table=table_html(cursor),
            outcome="" if in_dataset else outcome_html(cursor),
            shapes="" if in_dataset else shapes_html(cursor, self._histograms),
            **others,
        )
        if cursor != before:
            for pane in self._panes:
                pane.show(cursor)

    # The copy that is saved with the notebook

    def display(self) -> None:
        with self._lock:
            self.page.send_all()
            self.copy.display(self.page)

    def _saved_bundle(self) -> dict[str, str]:
        """The report, with the sample on show below its verdict."""
        with self._lock:
            self._copy_is_stale = False
            if self.cursor is None:
                plain = "The scan has no result yet. If no explorer appears, run this cell again."
                plain = plain if self.scanning else "The scan could not be done."
                return {"text/html": framed(f"<p>{plain}</p>"), "text/plain": plain}
            summary, sample = self.cursor.results.summary, self._last_still if self.closed else self.sample.still()
            return {"text/html": report_html(summary, still_html(sample)), "text/plain": report_text(summary)}

    def _on_drawn(self) -> None:
        """The copy waits for the page's next pause. Without a page, as under nbconvert, there will be none."""
        self._copy_is_stale = True
        self._idle.restart()
        if not self.page.has_asked and not self.scanning:
            self.copy.refresh()

    def _on_viewer_pause(self) -> None:
        """The viewer holds its own lock here, so this must not wait for ours."""
        self._copy_is_stale = True
        self.page.prompt()

    def on_pause(self) -> None:
        with self._lock:
            self._gallery.redraw()  # the viewer's window may have changed
            if self._copy_is_stale:
                self.copy.refresh()

    # Actions

    def act(self, name: str, argument: str) -> None:
        try:
            with self._lock:
                if name in MOVES:
                    self.move(lambda cursor: moved(cursor, name, argument))
                else:
                    getattr(self, f"_on_{name}")(argument)
        except NoSuchPlace as error:
            self._alert(str(error))
        except Exception as error:
            self.show_error(error)

    def _relist(self, change: Callable[[Listing], Listing]) -> None:
        self.move(lambda cursor: cursor.listed(cursor.listing and change(cursor.listing)))

    def _on_shape_bar(self, bar: str) -> None:
        number, place = map(int, bar.split())
        histogram = self._histograms[number]
        where, rows = f"where {histogram.title} is {histogram.labels[place]}", histogram.rows(place)
        self.move(lambda cursor: cursor.listed(Listing("dataset", rows, where + words.in_field(cursor.field))))

    def _on_bar(self, bar: str) -> None:
        self._relist(lambda listing: self._profile.chosen(listing, self._grouping, bar))

    def _on_sort(self, number: str) -> None:
        order = None if int(number) == profile.NONE else self._profile.measurements[int(number)]
        self._relist(lambda listing: replace(listing, order=order))

    def _on_group(self, number: str) -> None:
        self._grouping = "" if int(number) == profile.NONE else self._profile.measurements[int(number)].title
        self.move(lambda cursor: replace(cursor, listing=cursor.listing and replace(cursor.listing, bar="")))

    def _on_more(self, _: str) -> None:
        self._cards += profile.CARDS
        self._draw_cursor(self.cursor)

    def _on_play(self, _: str) -> None:
        self._playing = not self._playing
        self._draw_cursor(self.cursor)

    def _on_tick(self, batch: str) -> None:
        """Play stops at the first batch that fails, as the training loop would."""
        if self._playing and self.cursor and int(batch) == (self.cursor.batch or 0):
            ahead, status = self.cursor.stepped(1), self.cursor.results.batches.status
            if ahead.batch is None or ahead.batch == len(status) - 1 or status[ahead.batch] == BatchStatus.FAILS:
                self._playing = False
            self.move(lambda _: ahead)

    def _on_stop(self, _: str) -> None:
        if self._scanner:
            self._scanner.stop()

    def _on_stop_repair(self, _: str) -> None:
        self.repairs.stop()

    def _on_dismiss(self, _: str) -> None:
        self.page.show(alert="")

    def _on_steps(self, _: str) -> None:
        assert self.cursor
        self._transforms.shows_steps ^= True
        self._transforms.show(self.cursor)

    def _on_draws(self, _: str) -> None:
        assert self.cursor
        self._transforms.shows_draws ^= True
        self._transforms.show(self.cursor)

    def _on_again(self, _: str) -> None:
        assert self.cursor
        self._transforms.draw_again()
        self._transforms.show(self.cursor)

    def _on_fix(self, number: str) -> None:
        assert self.cursor
        self.repairs.start(self.cursor.results, int(number))

    # Ending

    def is_busy(self) -> bool:
        with self._lock:  # `show_results` ends the scan first, and only then starts the reads that follow it
            return self.scanning or any(part.jobs.busy for part in (*self._panes, self.repairs))

    def close(self) -> None:
        with self._lock:
            if self.closed:
                return
            self.closed, self._last_still = True, self.sample.still()
            self.copy.refresh()
            for part in (*self._panes, self.repairs, self.page):
                part.close()
            self._idle.restart(0)
