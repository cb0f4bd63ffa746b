"""A report as plain text. It holds no addresses or timings, so that a notebook test can compare it."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from nbhelpers.model.findings import Failure, Finding
from nbhelpers.model.records import Anatomy
from nbhelpers.model.summary import Summary

WIDTH = 100
MAX_FINDINGS = 12
MAX_PARTS = 24
CODE_LINES, LONG_CODE_LINES = 16, 400
"""The most that are shown as text, and on a page."""
VERBATIM = ("origin", "matches", "copy of", "in", "transforms")
"""The labels of details that are paths, lines of code or tables. They are not wrapped."""
_INDENT = 13
_WRAPPER = textwrap.TextWrapper(WIDTH - _INDENT, break_long_words=False, break_on_hyphens=False)


def printable(text: str) -> str:
    """Escape control characters, so that users' text cannot move the cursor or recolour a terminal."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def report_text(summary: Summary) -> str:
    blocks = [[summary.verdict, *labelled(failure_rows(summary.failure))]]
    blocks += [finding_lines(finding, failure_rows(summary.failure)) for finding in summary.findings[:MAX_FINDINGS]]
    if len(summary.findings) > MAX_FINDINGS:
        blocks.append([f"{len(summary.findings) - MAX_FINDINGS} more are in report.findings."])
    if summary.anatomy:
        blocks.append(["One batch:", *(f"  {line}".rstrip() for line in [*tree_lines(summary.anatomy), summary.loop])])
    blocks.append(textwrap.wrap(" ".join(summary.coverage), WIDTH))
    return printable("\n\n".join("\n".join(block) for block in blocks))


def failure_rows(failure: Failure | None) -> list[tuple[str, str]]:
    rows = [("error", failure.error), ("meaning", failure.meaning)] if failure else []
    return [(label, text) for label, text in rows if text]


def finding_rows(finding: Finding) -> list[tuple[str, str]]:
    return [("cause", finding.message), *finding.details, ("remedy", finding.remedy)]


def finding_lines(finding: Finding, already_shown: Sequence[tuple[str, str]] = ()) -> list[str]:
    rows = [row for row in finding_rows(finding) if row not in already_shown]
    if finding.has_own_code:
        rows.append(("code", shown_code(finding.code, CODE_LINES)))
    return [f"{finding.label.capitalize()} ({finding.kind}): {finding.headline}  [{finding.check}]", *labelled(rows)]


def shown_code(code: str, most: int) -> str:
    """All of it or none, since a part would be a wrong repair."""
    lines = code.count("\n") + 1
    return code if lines <= most else f"# {lines:,} lines, too many to show. Print this finding's .code, or call fix()."


def tree_lines(anatomy: Anatomy) -> list[str]:
    """A long list shows its first items only."""
    names = ["  " * part.depth + (part.key if part.depth else "batch") for part in anatomy[:MAX_PARTS]]
    width = max(map(len, names), default=0)
    lines = []
    for name, part in zip(names, anatomy, strict=False):
        lines.append(f"{name:{width}}  {f'{part.form.type} ' if part.form.is_array else ''}{part.form}")
    return lines + ([f"  and {len(anatomy) - MAX_PARTS} more"] if len(anatomy) > MAX_PARTS else [])


def labelled(rows: Iterable[tuple[str, str]]) -> Iterator[str]:
    for label, text in rows:
        lines = text.splitlines() if label in (*VERBATIM, "code") else _WRAPPER.wrap(text)
        for number, line in enumerate(lines):
            yield f"  {'' if number else label:{_INDENT - 2}}{line}".rstrip()
