"""The selected sample after each transform, beside a typical one in a table, and in further random draws."""

from collections.abc import Hashable, Sequence
from functools import partial

from nbhelpers.checks.steps import Trace, trace_of
from nbhelpers.loaders.adapters import torch_loader
from nbhelpers.plots.cards import picture_html
from nbhelpers.plots.fetching import example_of, steps_of, thumbnails_of
from nbhelpers.plots.fields import usual_range
from nbhelpers.plots.markup import quiet, shortened
from nbhelpers.plots.previews import Preview, Range
from nbhelpers.report.html import text
from nbhelpers.report.tracing import trace_row
from nbhelpers.scan.fetch import Cancelled
from nbhelpers.scan.steps import steps_at
from nbhelpers.widgets.explorer.background import Job
from nbhelpers.widgets.explorer.cursor import Cursor
from nbhelpers.widgets.explorer.pane import Pane
from nbhelpers.widgets.explorer.panels.markup import button, heading

DRAWS = 6
SIDE = 256


class Transforms(Pane[str]):
    """Each job gives its part of the HTML. A culprit is traced unasked; any other sample once `shows_steps` is set."""

    shows_steps = shows_draws = False
    _round = 0
    """How often "Draw again" was pressed."""
    _has_opened = False
    _known = ""
    _can_trace = _is_random = False
    _keys: Sequence[tuple[str, int | None, str | None, int]] = ()

    def draw_again(self) -> None:
        self._round += self.shows_draws or self.shows_steps
        self.shows_draws |= not self.shows_steps

    def jobs_for(self, cursor: Cursor) -> dict[Hashable, Job[str]]:
        results, row = cursor.results, cursor.row
        trace = _known_trace(cursor)
        self._known = _trace_html(cursor, trace) if trace else ""
        readable = _can_read(cursor)
        self._can_trace = readable and _has_steps(cursor, lone_too=cursor.layout.kind != "text")
        self._is_random = readable and results.scan.randomness.is_random
        example = example_of(results, row)
        if example and readable and not self._has_opened:  # a finding points here
            self.shows_steps = self.shows_draws = self._has_opened = True
        first = self._round * DRAWS % 2**15
        jobs: dict[str, Job[str]] = {}
        if self._can_trace and (self.shows_steps or results.samples.blamed[row]):
            if cursor.layout.kind != "text":
                jobs["steps"] = partial(_steps_html, cursor, first + 1 if first else example.draw if example else 0)
            if not trace and (results.samples.blamed[row] or not jobs) and _has_steps(cursor, lone_too=False):
                jobs["trace"] = partial(_traced_html, cursor)
        if self._is_random and self.shows_draws:
            width, level = self.page.viewer.window
            window = (level - width / 2, level + width / 2)
            values = window if cursor.layout.kind == "volume" else usual_range(results, cursor.layout.field)
            jobs |= {
                f"draw {draw}": partial(_draw_html, cursor, values, draw)
                for draw in range(first + 1, first + DRAWS + 1)
            }
        self._keys = [(name, row, cursor.field, first) for name in jobs]
        return dict(zip(self._keys, jobs.values(), strict=True))

    def draw(self, cursor: Cursor) -> None:
        parts = {key[0]: self.jobs.results.get(key) for key in self._keys}
        offers = [button("After each transform", "steps", 0, "nbx-chip", pressed=self.shows_steps)] * (
            self._can_trace and not cursor.results.samples.blamed[cursor.row]
        )
        offers += [button(f"{DRAWS} random draws", "draws", 0, "nbx-chip", pressed=self.shows_draws)] * self._is_random
        offers += [button("Draw again", "again", 0, "nbx-chip")] * self._is_random
        steps = [
            part or quiet("Running the transforms one by one…")
            for job, part in parts.items()
            if job in ("steps", "trace")
        ]
        draws = "".join(part or "<figure></figure>" for job, part in parts.items() if job not in ("steps", "trace"))
        name = "" if cursor.row is None else text(cursor.results.samples.name(cursor.row))
        title = heading(f"Transforms of {name}", f'<span class="nbx-chips">{"".join(offers)}</span>')
        self.page.show(
            steps=title + "".join(steps) + self._known if offers or steps or self._known else "",
            draws=f'<div class="nbx-sequence">{draws}</div>' if draws else "",
        )


def _known_trace(cursor: Cursor) -> Trace | None:
    """The scan traces the first culprits, so a report from a file has these too."""
    confirmation, row = cursor.results.scan.confirmation, cursor.row
    if row is None or row == confirmation.typical or confirmation.typical is None:
        return None
    selected, typical = confirmation.steps.get(row), confirmation.steps.get(confirmation.typical)
    findings = cursor.results.samples.findings_on(row)
    return (
        trace_of(selected, typical, cursor.field, findings[0].kind if findings else "")
        if selected and typical
        else None
    )


def _can_read(cursor: Cursor) -> bool:
    scan, row = cursor.results.scan, cursor.row
    if cursor.results.source is None or row is None or scan.setup.stream or not (scan.finished and scan.fine.any()):
        return False
    return row not in scan.faults or scan.faults[row].kind == "raise"


def _has_steps(cursor: Cursor, lone_too: bool) -> bool:
    assert cursor.results.source and cursor.row is not None
    [key] = cursor.results.scan.keys([cursor.row])
    return bool(steps_at(torch_loader(cursor.results.source.loader).dataset, key, lone_too=lone_too))


def _steps_html(cursor: Cursor, draw: int, cancelled: Cancelled) -> str:
    """Each step on its own scale, since a transform may change that."""
    assert cursor.row is not None
    steps = steps_of(cursor.results, cursor.row, cursor.layout, SIDE, draw, cancelled)
    figures = "".join(_figure(f"{number} {name}", preview) for number, (name, preview) in enumerate(steps))
    return f'<div class="nbx-sequence">{figures}</div>' if steps else quiet("No transform ran on this sample.")


def _draw_html(cursor: Cursor, values: Range | None, draw: int, cancelled: Cancelled) -> str:
    assert cursor.row is not None
    [preview] = thumbnails_of(cursor.results, [cursor.row], cursor.layout, SIDE, draw, cancelled).values()
    return _figure(f"draw {draw}", preview, values)


def _figure(name: str, preview: Preview, values: Range | None = None) -> str:
    about = "" if preview.data is None else f"<span>{text(preview.text)}</span>"
    caption = f"<figcaption><strong>{shortened(name, 32)}</strong>{about}</figcaption>"
    return f"<figure>{picture_html(preview, name, SIDE, values)}{caption}</figure>"


def _traced_html(cursor: Cursor, cancelled: Cancelled) -> str:
    assert cursor.row is not None
    try:
        return _trace_html(cursor, trace_row(cursor.results, cursor.row, cursor.field, cancelled))
    except ValueError as reason:
        return quiet(str(reason))


def _trace_html(cursor: Cursor, trace: Trace) -> str:
    assert cursor.row is not None
    name = text(cursor.results.samples.name(cursor.row))
    lines = [f"<tr><td></td><th>after</th><th>{name}</th><th>a typical one</th></tr>"]
    for number, row in enumerate(trace.rows):
        classes, mark = ("nbx-diverging nbx-error", "▶") if number == trace.parts_at else ("", "")
        cells = "".join(f"<td>{shortened(cell, 70)}</td>" for cell in row)
        lines.append(f'<tr class="{classes}"><td>{mark} {number}</td>{cells}</tr>')
    return f'<table class="nbx-trace">{"".join(lines)}</table>{quiet(trace.conclusion)}'
