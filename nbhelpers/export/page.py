"""Lays out the page. It has no scripts or external files, and its content security policy forbids both."""

import math
from collections.abc import Iterable, Sequence
from importlib.resources import files

from nbhelpers.export.anonymous import AnonymousResults
from nbhelpers.export.figures import draw_figures, epoch_figure, picture_figures, profile_figure, shape_figures
from nbhelpers.export.texts import is_only_text, texts_html
from nbhelpers.model import words
from nbhelpers.model.summary import duration
from nbhelpers.report import html
from nbhelpers.report.columns import HEADS, worst_columns
from nbhelpers.report.html import text
from nbhelpers.report.markdown import loader_line, versions_line
from nbhelpers.report.passages import is_text
from nbhelpers.report.profile import profile_of
from nbhelpers.report.redaction import NOTICE
from nbhelpers.report.results import Results
from nbhelpers.report.text import failure_rows
from nbhelpers.report.verdict import timing_of

STYLE = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
MOST_CULPRITS, MOST_FIELDS, MOST_COLUMNS = 100, 40, 40


def page_html(results: Results, pictures: bool, identifiers: bool) -> str:
    try:
        return _page(results if identifiers else AnonymousResults.made_from(results), pictures, identifiers)
    finally:
        results.close_readers()


def _page(results: Results, pictures: bool, identifiers: bool) -> str:
    summary = results.summary
    about = [("loader", loader_line(results.scan.setup)), ("versions", versions_line(results.versions))]
    parts = [
        "<h1>DataLoader diagnosis</h1>",
        html.verdict_html(summary),
        html.rows_html(failure_rows(summary.failure)),
        "" if identifiers else f'<p class="nbh-coverage">{text(NOTICE)}</p>',
        _section("Findings", *map(html.finding_html, summary.findings)),
        _section("Culprits", _culprits(results), _pictures(results, pictures)),
        _section("Draws", draw_figures(results) if pictures else ""),
        _section("Texts", texts_html(results) if pictures and is_text(results) else ""),
        _section("The next epoch", epoch_figure(results), html.anatomy_html(summary)),
        _section("Shapes and values", shape_figures(results)),
        _section("Profile", _fields(results), _columns(results), profile_figure(results)),
        _section("Timing", _timing(results)),
        _section(
            "What was covered", f"<p>{text(' '.join(summary.coverage))}</p>", html.rows_html(about), _checks(results)
        ),
    ]
    body = "\n".join(filter(None, parts))
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{html.attribute(summary.verdict)}</title>\n<style>{html.STYLE}{STYLE}</style>\n</head>\n"
        f'<body>\n<main class="nbh-report tex2jax_ignore mathjax_ignore">\n{body}\n</main>\n</body>\n</html>\n'
    )


def _section(title: str, *parts: str) -> str:
    return f"<section><h2>{title}</h2>{''.join(parts)}</section>" if any(parts) else ""


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A last column that is empty throughout is left out."""
    rows = [[*map(str, row)] for row in rows]
    if not any(row[-1] for row in rows):
        heads, rows = heads[:-1], [row[:-1] for row in rows]
    body = "".join(f"<tr>{''.join(f'<td>{text(cell)}</td>' for cell in row)}</tr>" for row in rows)
    head = "".join(f"<th>{name}</th>" for name in heads)
    return f'<div class="nbh-table"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>' * bool(
        body
    )


def _key(results: Results, row: int) -> str:
    key = words.key(results.scan.index(row))
    return results.redact(f"index {key}").removeprefix("index ") if isinstance(results, AnonymousResults) else key


def _culprits(results: Results) -> str:
    [rows] = results.samples.blamed.nonzero()
    lines = [
        (
            _key(results, row),
            "none" if (batch := results.batches.of_row(row)) is None else batch,
            "; ".join(finding.predicate for finding in results.samples.findings_on(row)),
            results.samples.origin(row),
        )
        for row in rows[:MOST_CULPRITS].tolist()
    ]
    hidden = len(rows) - len(lines)
    more = f"<p>{hidden:,} more are in <code>report.culprits</code>.</p>" if hidden else ""
    return _table(("index", "batch", "fault", "origin"), lines) + more


def _pictures(results: Results, wanted: bool) -> str:
    if not results.samples.blamed.any() or (wanted and results.source and is_only_text(results)):
        return ""
    if wanted and results.source is not None:
        return picture_figures(results)
    reason = (
        "The report was loaded without its dataset, so it has no pictures." if wanted else "Pictures were left out."
    )
    return f'<p class="nbh-coverage">{reason}</p>'


def _fields(results: Results) -> str:
    lines = []
    for field in list(results.roles)[:MOST_FIELDS]:
        held = profile_of(results, field)
        values = "" if math.isnan(held["min"]) else words.span(held["min"], held["max"])
        counts = words.listed([f"{name}: {count:,}" for name, count in (held["counts"] or {}).items()])
        moments = f"mean={held['channel_mean']}, std={held['channel_std']}" if held["channel_mean"] else ""
        shares = ", ".join(f"{name}: {share:.0%}" for name, share in (held["shares"] or {}).items())
        shapes = words.listed(list(held["shapes"]), 2)
        name = "sample" if field is None else field
        lines.append((name, held["role"], held["dtype"], shapes, values, counts or moments or shares))
    return _table(("field", "role", "dtype", "shapes", "range", "samples in each class, or normalisation"), lines)


def _columns(results: Results) -> str:
    shown, total = worst_columns(results, MOST_COLUMNS)
    rest = f'<p class="nbh-coverage">These are {len(shown)} of {total:,} columns.</p>' * (total > len(shown))
    return _table(HEADS, [each.cells() for each in shown]) + rest if shown else ""


def _checks(results: Results) -> str:
    lines = [(each.looks_for, each.result, each.reason) for each in results.summary.outcomes]
    return f"<details><summary>Each check</summary>{_table(('looks for', 'result', 'why'), lines)}</details>"


def _timing(results: Results) -> str:
    timing = timing_of(results.scan)
    rows = [(results.samples.row_of(index), seconds) for index, seconds in timing.slowest]
    slowest = [(_key(results, row), duration(seconds), results.samples.origin(row)) for row, seconds in rows]
    table = _table(("slowest index", "time to load", "origin"), slowest)
    steps = _table(("step", "time in an epoch"), [(name, duration(seconds)) for name, seconds in timing.steps])
    return f"<p>{text(timing.headline)}</p>{steps}{table}" if slowest else ""
