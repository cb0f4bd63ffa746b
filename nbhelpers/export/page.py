"""Lays out the page. It has no script and refers to no other file, and its policy allows neither."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from nbhelpers.api.report import Report
from nbhelpers.export.figures import epoch_figure, picture_figures, shape_figures
from nbhelpers.model import words
from nbhelpers.model.summary import duration
from nbhelpers.plots.atlas import Atlas
from nbhelpers.report import html
from nbhelpers.report.html import text
from nbhelpers.report.markdown import loader_line, versions_line
from nbhelpers.report.text import failure_rows, printable

STYLE = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
MOST_CULPRITS = 100


def page_html(report: Report, pictures: bool) -> str:
    summary, atlas = report._summary, Atlas(report)
    about = [("loader", loader_line(atlas.scan.setup)), ("versions", versions_line(report._versions))]
    parts = [
        "<h1>DataLoader diagnosis</h1>",
        html.verdict_html(summary),
        html.rows_html(failure_rows(summary.failure)),
        _section("Findings", *map(html.finding_html, summary.findings)),
        _section("Culprits", _culprits(atlas), _pictures(atlas, pictures)),
        _section("The next epoch", epoch_figure(atlas), html.anatomy_html(summary)),
        _section("Shapes and values", shape_figures(atlas)),
        _section("Timing", _timing(report)),
        _section("What was covered", f"<p>{text(' '.join(summary.coverage))}</p>", html.rows_html(about)),
    ]
    body = "\n".join(filter(None, parts))
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(printable(summary.verdict))}</title>\n<style>{html.STYLE}{STYLE}</style>\n</head>\n"
        f'<body>\n<main class="nbh-report tex2jax_ignore mathjax_ignore">\n{body}\n</main>\n</body>\n</html>\n'
    )


def _section(title: str, *parts: str) -> str:
    return f"<section><h2>{title}</h2>{''.join(parts)}</section>" if any(parts) else ""


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    body = "".join(f"<tr>{''.join(f'<td>{text(cell)}</td>' for cell in row)}</tr>" for row in rows)
    head = "".join(f"<th>{name}</th>" for name in heads)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>" if body else ""


def _culprits(atlas: Atlas) -> str:
    [rows] = atlas.blamed.nonzero()
    lines = [
        (
            words.key(atlas.scan.index(row)),
            "none" if (batch := atlas.batch_of(row)) is None else batch,
            "; ".join(finding.predicate for finding in atlas.findings_on(row)),
            atlas.report._origin(row),
        )
        for row in rows[:MOST_CULPRITS].tolist()
    ]
    hidden = len(rows) - len(lines)
    more = f"<p>{hidden:,} more are in <code>report.culprits</code>.</p>" if hidden else ""
    return _table(("index", "batch", "fault", "origin"), lines) + more


def _pictures(atlas: Atlas, wanted: bool) -> str:
    if not atlas.blamed.any():
        return ""
    if wanted and atlas.report._source is not None:
        return picture_figures(atlas)
    reason = (
        "The report was loaded without its dataset, so it has no pictures." if wanted else "Pictures were left out."
    )
    return f'<p class="nbh-coverage">{reason}</p>'


def _timing(report: Report) -> str:
    timing = report.timing
    slowest = [(words.key(index), duration(seconds), report.origin(index)) for index, seconds in timing.slowest]
    table = _table(("slowest index", "time to load", "origin"), slowest)
    return f"<p>{text(repr(timing).splitlines()[0])}</p>{table}" if slowest else ""
