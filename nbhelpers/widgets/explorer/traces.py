"""A sample and a typical one after each transform, with the step at which they diverge."""

from nbhelpers.checks.steps import Trace, trace_of
from nbhelpers.loaders.adapters import torch_loader
from nbhelpers.report.html import text
from nbhelpers.scan.pipeline import steps_in
from nbhelpers.widgets.explorer.cursor import Cursor
from nbhelpers.widgets.explorer.panel import button, heading, shortened


def known_trace(cursor: Cursor) -> Trace | None:
    """The scan traces the first culprits, so a report from a file has these too."""
    confirmation, row = cursor.results.scan.confirmation, cursor.row
    if row is None or row == confirmation.typical or confirmation.typical is None:
        return None
    selected, typical = confirmation.steps.get(row), confirmation.steps.get(confirmation.typical)
    findings = cursor.results.findings_on(row)
    return (
        trace_of(selected, typical, cursor.field, findings[0].kind if findings else "")
        if selected and typical
        else None
    )


def can_trace(cursor: Cursor) -> bool:
    scan, source, row = cursor.results.scan, cursor.results.source, cursor.row
    if source is None or row is None or scan.setup.stream or not scan.finished or not scan.fine.any():
        return False
    crashes_or_hangs = row in scan.faults and scan.faults[row].kind != "raise"
    return not crashes_or_hangs and bool(
        steps_in(torch_loader(source.loader).dataset, scan.plan.keys.to_read([row])[0])
    )


def offer_html() -> str:
    return button("Show it after each transform", "trace", 0, "nbx-chip")


def trace_html(cursor: Cursor, trace: Trace) -> str:
    assert cursor.row is not None
    lines = [f"<tr><th></th><th>after</th><th>{text(cursor.results.name(cursor.row))}</th><th>a typical one</th></tr>"]
    for number, row in enumerate(trace.rows):
        classes, mark = ("nbx-diverging nbx-error", "▶") if number == trace.parts_at else ("", "")
        cells = "".join(f"<td>{shortened(cell, 70)}</td>" for cell in row)
        lines.append(f'<tr class="{classes}"><td>{mark} {number}</td>{cells}</tr>')
    return f'{heading("Transforms", text(trace.conclusion))}<table class="nbx-trace">{"".join(lines)}</table>'
