"""A report as HTML with no script. Everything that came from the user is escaped here."""

import base64
from collections.abc import Iterable
from html import escape
from importlib.resources import files

from nbhelpers.model.findings import Finding
from nbhelpers.model.summary import Summary
from nbhelpers.report.text import (
    LONG_CODE_LINES,
    MAX_FINDINGS,
    VERBATIM,
    failure_rows,
    finding_rows,
    printable,
    shown_code,
    tree_lines,
)

STYLE = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
MARKS = {"error": "✖", "warning": "▲", "note": "●", "partial": "◐", "ok": "✔"}
DETAIL_TAGS = dict.fromkeys(("error", *VERBATIM), "code") | {"transforms": "pre"}
"""The details of a finding that are shown in a fixed-width font, by label."""


def text(value: object) -> str:
    """Escape a value. Each $ gets an element of its own, or Jupyter would typeset what lies between two as maths."""
    escaped = escape(printable(str(value)))
    return escaped.replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def attribute(value: str) -> str:
    return escape(printable(value))


def data_url(picture: bytes, encoding: str = "png") -> str:
    return f"data:image/{encoding};base64,{base64.b64encode(picture).decode()}"


def report_html(summary: Summary, picture: str = "") -> str:
    """`picture` is HTML, and goes below the worst finding."""
    hidden = len(summary.findings) - MAX_FINDINGS
    parts = [
        verdict_html(summary),
        rows_html(failure_rows(summary.failure)),
        *map(finding_html, summary.findings[:1]),
        picture,
        *map(finding_html, summary.findings[1:MAX_FINDINGS]),
        f"<p>{hidden} more are in <code>report.findings</code>.</p>" if hidden > 0 else "",
        anatomy_html(summary),
        coverage_html(summary),
    ]
    return framed("".join(parts))


def framed(body: str) -> str:
    return f'<style>{STYLE}</style><div class="nbh-report tex2jax_ignore mathjax_ignore">{body}</div>'


def verdict_html(summary: Summary) -> str:
    mark = f'<span class="nbh-mark" aria-hidden="true">{MARKS[summary.tone]}</span>'
    return f'<p class="nbh-verdict nbh-{summary.tone}">{mark} <strong>{text(summary.verdict)}</strong></p>'


def finding_html(finding: Finding) -> str:
    lines = text(shown_code(finding.code, LONG_CODE_LINES))
    code = f"<details><summary>Code to paste</summary><pre>{lines}</pre></details>" if lines else ""
    rows = rows_html(finding_rows(finding))
    return f'<div class="nbh-finding nbh-{text(tone_of(finding))}"><p>{title_html(finding)}</p>{rows}{code}</div>'


def tone_of(finding: Finding) -> str:
    return "note" if finding.known else finding.severity


def title_html(finding: Finding, prefix: str = "nbh") -> str:
    """`prefix` is that of the style sheet's classes."""
    return (
        f'<span class="{prefix}-mark">{MARKS[tone_of(finding)]} {text(finding.label)}, {text(finding.kind)}</span> '
        f'<strong>{text(finding.headline)}</strong> <small class="{prefix}-quiet">[{text(finding.check)}]</small>'
    )


def rows_html(rows: Iterable[tuple[str, str]]) -> str:
    items = []
    for label, value in rows:
        tag = DETAIL_TAGS.get(label, "span")
        items.append(f"<dt>{text(label)}</dt><dd><{tag}>{text(value)}</{tag}></dd>")
    return f"<dl>{''.join(items)}</dl>" if items else ""


def anatomy_html(summary: Summary) -> str:
    if not summary.anatomy:
        return ""
    lines = "\n".join([*tree_lines(summary.anatomy), "", summary.loop])
    return f'<p class="nbh-heading">One batch</p><pre>{text(lines)}</pre>'


def coverage_html(summary: Summary) -> str:
    return f'<p class="nbh-coverage">{text(" ".join(summary.coverage))}</p>'
