"""The findings with their remedies, and a repair's before and after."""

from nbhelpers.api.repair import NoFix, Repair
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.report.html import DETAIL_TAGS, MARKS, text
from nbhelpers.report.results import Results
from nbhelpers.widgets.explorer.cursor import Cursor
from nbhelpers.widgets.explorer.header import strip_html, verdict_html
from nbhelpers.widgets.explorer.outcome import batch_html
from nbhelpers.widgets.explorer.panel import button, heading, quiet, shortened
from nbhelpers.widgets.explorer.shapes import index_chip
from nbhelpers.widgets.explorer.table import origin_text

MOST_FINDINGS = 50
MOST_CHIPS = 12
MOST_OPEN = 3
ALL = -1
"""In place of a finding's number: every error and warning."""


def findings_html(results: Results, scanning: bool) -> str:
    can_repair = results.source is not None and not scanning
    findings = results.findings
    cards = [_card(results, number, finding, can_repair) for number, finding in enumerate(findings[:MOST_FINDINGS])]
    if len(findings) > MOST_FINDINGS:
        cards.append(quiet(f"{len(findings) - MOST_FINDINGS} more are in report.findings."))
    several = can_repair and sum(bool(finding.repair) and finding.severity != "note" for finding in findings) > 1
    offer = button("Repair all", "fix", ALL, "nbx-primary") if several else ""
    title = heading(words.count(len(findings), "finding") + " so far" * scanning, offer) if findings else ""
    return title + "".join(cards)


def coverage_html(results: Results, scanning: bool) -> str:
    return "" if scanning else quiet(" ".join(results.summary.coverage))


def _card(results: Results, number: int, finding: Finding, can_repair: bool) -> str:
    rows = [("cause", text(finding.message))]
    shown_elsewhere = {"indices", "transforms"}
    if culprits := results.plan.keys.rows(finding.indices[:MOST_CHIPS]).tolist():
        if not any(origin_text(results, row) or results.origin(row).names for row in culprits):
            shown_elsewhere.add("origin")  # it would only repeat the index
        chips = [index_chip(results, row) for row in culprits]
        more = len(finding.indices) - MOST_CHIPS
        chips += [f"<span>and {more:,} more</span>"] * (more > 0)
        rows.append(("index", f'<div class="nbx-chips">{"".join(chips)}</div>'))
    rows += [(label, _detail(label, value)) for label, value in finding.details if label not in shown_elsewhere]
    rows.append(("remedy", text(finding.remedy)))
    if finding.has_own_code:
        rows.append(
            ("code", f'<div class="nbx-code"><pre>{text(finding.code)}</pre><button data-copy>Copy</button></div>')
        )
    if can_repair and finding.repair:
        rows.append(("", button("Repair, and show before and after", "fix", number, "nbx-primary")))
    is_open = " open" * (number < MOST_OPEN)
    label = f'<span class="nbx-mark">{MARKS[finding.severity]} {text(finding.severity)}, {text(finding.kind)}</span>'
    return (
        f'<details class="nbx-finding nbx-{text(finding.severity)}" data-key="{number}"{is_open}>'
        f"<summary>{label} <strong>{text(finding.headline)}</strong></summary>{_rows(rows)}</details>"
    )


def _detail(label: str, value: str) -> str:
    return f"<code>{shortened(value, 400)}</code>" if label in DETAIL_TAGS else text(value)


def _rows(rows: list[tuple[str, str]]) -> str:
    return f"<dl>{''.join(f'<dt>{text(label)}</dt><dd>{markup}</dd>' for label, markup in rows)}</dl>"


def repairing_html() -> str:
    return '<div class="nbx-working"><progress></progress><span>Repairing, then reading the new loader…</span></div>'


def refusal_html(refusal: NoFix) -> str:
    return f'{heading("Not repaired")}<p class="nbx-fault nbx-warning">{text(refusal)}</p>'


def repair_html(before: Results, repair: Repair, number: int) -> str:
    batch = Cursor.opening(before).batch or 0
    sides = "".join(
        f'<div class="nbx-{title.lower()}">{heading(title)}{verdict_html(results, False)}'
        f"{strip_html(results, clickable=False)}"
        f"{batch_html(results, min(batch, results.batch_count - 1)) if results.batch_count else ''}</div>"
        for title, results in (("Before", before), ("After", repair.after))
    )
    rows = [row for change, cost in repair.changes for row in (("changed", text(change)), ("cost", text(cost)))]
    call = f"loader = explorer.fix({'' if number == ALL else f'explorer.report.findings[{number}]'})"
    advice = f"Your loader is unchanged. Paste the code above, or name the explorer and run <code>{call}</code>."
    return f'<div class="nbx-sides">{sides}</div>{_rows([*rows, ("use it", advice)])}'
