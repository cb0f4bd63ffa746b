"""The samples of a batch or a listing, from the scan's measurements alone."""

from dataclasses import replace

import numpy as np

from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field, Form, State
from nbhelpers.plots.markup import field_name, quiet, shortened
from nbhelpers.plots.measurements import Measurement
from nbhelpers.plots.values import exact
from nbhelpers.report.html import MARKS, text, tone_of
from nbhelpers.report.results import Results
from nbhelpers.scan.columns import ABSENT
from nbhelpers.widgets.explorer.cursor import PAGE_ROWS, Cursor
from nbhelpers.widgets.explorer.panels.markup import button

MOST_COLUMNS = 4
MOST_LINKS = 6
_OF_TYPES = ("dtype", "type", "expectation")


def table_html(cursor: Cursor) -> str:
    results, rows = cursor.results, cursor.rows
    if not len(rows):
        return quiet("This batch is empty.") if cursor.batch is not None and not cursor.listing else ""
    page = cursor.page(PAGE_ROWS)
    shown = rows[page].tolist()
    origins = [origin_text(results, row) for row in shown]
    fields = _columns(cursor, shown[0], any(origins))
    head = f"<th>{'batch' if cursor.listing else 'pos'}</th><th>index</th>" + "<th>origin</th>" * any(origins)
    head += "".join(f"<th{_importance(cursor, field)}>{field_name(field)}</th>" for field in fields)
    head += f"<th>{shortened(order.title, 32)}</th>" if (order := _sorted_by(cursor, fields)) else ""
    failure = None if cursor.batch is None or cursor.listing else results.batches.failure_of(cursor.batch)
    failing_position = failure.position if failure else None
    body = "".join(
        _row(cursor, row, place, origin if any(origins) else None, fields, place == failing_position)
        for place, (row, origin) in enumerate(zip(shown, origins, strict=True), page.start)
    )
    table = f'<table class="nbx-samples"><thead><tr>{head}<td></td></tr></thead><tbody>{body}</tbody></table>'
    return table + _pager(cursor, page)


def _sorted_by(cursor: Cursor, fields: list[Field]) -> Measurement | None:
    """The listing's order, unless a field's column shows its value already."""
    order = cursor.listing.order if cursor.listing else None
    return order if order and (order.name or order.field not in fields) else None


def origin_text(results: Results, row: int) -> str:
    """The innermost dataset's index and the file. Empty where that would only repeat the index."""
    origin, setup = results.samples.origin(row), results.scan.setup
    hops = origin.hops[-1:] if len(origin.hops) > 1 or (setup.stream and setup.num_workers > 1) else ()
    return str(replace(origin, hops=hops)).removeprefix(", ") if hops or origin.path else ""


def _columns(cursor: Cursor, row: int, beside_origin: bool) -> list[Field]:
    results, most = cursor.results, MOST_COLUMNS - beside_origin
    in_origin = {name for name, _ in results.samples.origin(row).names if beside_origin}
    wanted = [cursor.field, *map(results.fields.at_fault, results.findings), results.fields.largest]
    ranked = [*wanted, *(name for name in results.fields.names if name not in in_origin)]
    chosen = [name for name in dict.fromkeys(ranked) if name in results.fields.names][:most]
    return [name for name in results.fields.names if name in chosen]


def _row(cursor: Cursor, row: int, position: int, origin: str | None, fields: list[Field], fails_here: bool) -> str:
    results, findings = cursor.results, cursor.results.samples.findings_on(row)
    classes = [f"nbh-culprit nbx-{findings[0].severity}"] if findings else ["nbx-error"] * fails_here
    classes += ["nbx-selected"] * (row == cursor.row)
    index = button(
        shortened(words.key(results.scan.index(row)), 24), "row", row, "nbx-plain", current=row == cursor.row
    )
    place: object = None if cursor.batch is None else position
    if cursor.listing:
        batch = results.batches.of_row(row)
        place = None if batch is None else results.scan.batch_name(batch).removeprefix("batch ")
    cells = [f"<td>{'' if place is None else place}</td><td>{index}</td>"]
    order = _sorted_by(cursor, fields)
    cells += [] if origin is None else [f'<td class="nbx-origin">{shortened(origin, 120)}</td>']
    if results.scan.state[row] == State.FINE:
        cells += [
            f"<td{_importance(cursor, field)}>{_value(cursor, field, row, findings, fails_here)}</td>"
            for field in fields
        ]
        cells += [f"<td>{shortened(order.text_at(row), 32)}</td>"] if order else []
        cells.append(f'<td class="nbx-remark">{_remark(results, row, fields, fails_here)}</td>')
    else:
        fault = results.scan.faults.get(row)
        remark = f"{MARKS['error']} {shortened(fault, 240)}" if fault else "not read"
        tone, span = "nbx-remark nbx-error" if fault else "nbx-quiet", len(fields) + bool(order) + 1
        cells.append(f'<td class="{tone}" colspan="{span}">{remark}</td>')
    return f'<tr class="{" ".join(classes)}" data-act="row" data-arg="{row}">{"".join(cells)}</tr>'


def _importance(cursor: Cursor, field: Field) -> str:
    """A narrow pane has room only for the chosen field."""
    return ' class="nbx-minor"' * (field != cursor.field)


def _remark(results: Results, row: int, fields: list[Field], fails_here: bool) -> str:
    """A note, or what the baseline knows, is mentioned where nothing worse holds."""
    index = results.scan.index(row)
    milder = (each for each in results.findings if not each.fails and each.predicate and index in each.indices)
    if finding := next(iter(results.samples.findings_on(row)), None) or (not fails_here and next(milder, None)):
        # The field's column has the mark, so the remark need not name it.
        predicate = finding.predicate.removesuffix(words.in_field(finding.field) * (finding.field in fields))
        return f"{MARKS[tone_of(finding)]} <span>{'known: ' * finding.known}{shortened(predicate, 120)}</span>"
    return "◂ <span>the loop stops here</span>" * fails_here


def _value(cursor: Cursor, field: Field, row: int, findings: list[Finding], fails_here: bool) -> str:
    results, column = cursor.results, cursor.results.scan.columns[field]
    form, low, high, *_ = column.value(row)
    on_row = [finding for finding in findings if results.fields.at_fault(finding, row) == field]
    on_field = [finding for finding in results.findings if results.fields.at_fault(finding) == field]
    faults = on_row or [
        finding for finding in on_field if fails_here and not finding.indices and finding.kind == "shape"
    ]
    kinds = {"values" if finding.kind == "step" and not finding.field else finding.kind for finding in faults}
    if form == ABSENT:
        return _marked("missing", True) if faults else '<span class="nbx-quiet">absent</span>'
    if form.family in ("text", "path"):
        return _marked(text(column.text_at(row)), bool(faults))
    if not form.shape and not low > high:
        dtype = f" {_marked(text(form.dtype), 'dtype' in kinds)}" * any(each.kind in _OF_TYPES for each in on_field)
        return _marked(exact(low, form.dtype), bool(kinds - {"dtype"})) + dtype
    span = words.span(low, high) if any(finding.kind in ("values", "step") for finding in on_field) else ""
    # Where sizes are ragged, collating compares each sample with the batch's first.
    usual = column.form(cursor.rows[0]) if faults and not on_row else results.fields.usual_forms[field]
    return _form(form, usual, faults) + (f", {_marked(span, 'values' in kinds)}" if span else "")


def _form(form: Form, usual: Form, faults: list[Finding]) -> str:
    kinds = {finding.kind for finding in faults}
    if not form.is_array or "type" in kinds:
        return _marked(shortened(form, 40), bool(kinds - {"values"}))
    axes = {axis for finding in faults for axis in finding.axes}
    if len(form.shape) == len(usual.shape) and (axes or kinds & {"shape", "collate"}):
        # A finding has the axes of all of its samples.
        differing = {axis for axis, size in enumerate(form.shape) if size != usual.shape[axis]}
        axes = (axes & differing or axes) if axes else differing
    elif "expectation" not in kinds:
        axes = {axis for axis in axes if axis < len(form.shape) and not form.shape[axis]}
    sizes = [_marked(str(size), axis in axes) for axis, size in enumerate(form.shape)]
    shape = f"({', '.join(sizes)}{',' * (len(sizes) == 1)})"
    flaw = f", {_marked(text(form.flaw), True)}" if form.flaw else ""
    other_rank = bool(faults) and not axes and len(form.shape) != len(usual.shape)
    dtype = _marked(text(form.dtype), "dtype" in kinds)
    return f'<span class="nbx-form">{_marked(shape, other_rank)} {dtype}</span>{flaw}'


def _marked(markup: str, at_fault: bool) -> str:
    return f"<mark>{markup}</mark>" if at_fault else markup


def _pager(cursor: Cursor, page: slice) -> str:
    rows, start, end = cursor.rows, page.start, page.stop
    if len(rows) <= PAGE_ROWS:
        return ""
    span = f"Samples {start + 1:,} to {end:,}" if cursor.listing else f"Positions {start:,} to {end - 1:,}"
    parts = [f"<span>{span} of {len(rows):,}</span>", *page_buttons(cursor, page, PAGE_ROWS)]
    blamed = [] if cursor.listing else np.flatnonzero(cursor.results.samples.blamed[rows]).tolist()
    if places := [place for place in blamed if not start <= place < end]:
        parts.append("<span>Culprits at position</span>")
        parts += [button(str(place), "row", int(rows[place]), "nbx-chip nbx-error") for place in places[:MOST_LINKS]]
        parts += [f"<span>and {len(places) - MOST_LINKS:,} more</span>"] * (len(places) > MOST_LINKS)
    return f'<div class="nbx-chips">{"".join(parts)}</div>'


def page_buttons(cursor: Cursor, page: slice, size: int) -> list[str]:
    return [
        button("earlier", "page", -size, "nbx-chip", disabled=not page.start),
        button("later", "page", size, "nbx-chip", disabled=page.stop == len(cursor.rows)),
    ]
