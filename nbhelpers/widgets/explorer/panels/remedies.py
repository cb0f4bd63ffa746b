"""The findings with their remedies, and a repair's before and after."""

from nbhelpers.api.repair import NoFix, Repair
from nbhelpers.model import words
from nbhelpers.model.findings import Finding
from nbhelpers.plots.markup import quiet, shortened
from nbhelpers.report.html import DETAIL_TAGS, text, title_html, tone_of
from nbhelpers.report.passages import DECODED
from nbhelpers.report.results import Results
from nbhelpers.report.text import LONG_CODE_LINES, finding_rows, shown_code
from nbhelpers.widgets.explorer.cursor import Cursor
from nbhelpers.widgets.explorer.listing import Listing
from nbhelpers.widgets.explorer.panels.header import strip_html, verdict_html
from nbhelpers.widgets.explorer.panels.markup import button, heading
from nbhelpers.widgets.explorer.panels.outcome import batch_html

MOST_FINDINGS = 50
MOST_CHIPS = 8
MOST_LISTED = 4
"""Further findings are folded into one line."""
ALL = -1
"""In place of a finding's number: every error and warning."""
_CLOSE = button("Close", "stop_repair", 0, "nbx-chip")


def findings_html(results: Results, scanning: bool) -> str:
    can_repair = results.source is not None and not scanning
    findings = results.findings
    cards = [_card(results, number, finding, can_repair) for number, finding in enumerate(findings[:MOST_FINDINGS])]
    if len(findings) > MOST_FINDINGS:
        cards.append(quiet(f"{len(findings) - MOST_FINDINGS} more are in report.findings."))
    if len(findings) > MOST_LISTED + 1:
        more = words.count(len(findings) - MOST_LISTED, "more finding")
        rest = "".join(cards[MOST_LISTED:])
        cards[MOST_LISTED:] = [
            f'<details class="nbx-finding" data-key="more"><summary>{more}</summary>{rest}</details>'
        ]
    several = can_repair and sum(bool(finding.repair) and finding.fails for finding in findings) > 1
    return "".join(cards) + button("Repair all", "fix", ALL, "nbx-primary") * several


def coverage_html(results: Results, scanning: bool) -> str:
    return "" if scanning else quiet(" ".join(results.summary.coverage))


def _card(results: Results, number: int, finding: Finding, can_repair: bool) -> str:
    """Only the worst finding is open. The views below show its sample, with the origin, the transforms and the text."""
    shown_below = (
        ("indices", "origin", "transforms", "to see it", DECODED) if results.source else ("indices", "transforms")
    )
    rows = [(label, _detail(label, value)) for label, value in finding_rows(finding) if label not in shown_below]
    if finding.has_own_code:
        rows.append(("code", _code(finding.code)))
    culprits = Listing.of_finding(results, finding).rows[:MOST_CHIPS].tolist()
    offers = [
        button("Repair a copy", "fix", number, "nbx-primary", "Shows before and after. Your loader stays as it is.")
    ]
    offers *= can_repair and bool(finding.repair)
    offers += ["<span>Show index</span>", *(_index_chip(results, row) for row in culprits)] * bool(culprits)
    offers += [button(f"See all {len(finding.indices):,}", "finding", number, "nbx-chip")] * (len(culprits) > 1)
    rows += [("", f'<div class="nbx-chips">{"".join(offers)}</div>')] * bool(offers)
    is_open = " open" * (number == 0 and finding.fails)
    return (
        f'<details class="nbx-finding nbx-{text(tone_of(finding))}" data-key="{number}{is_open}"{is_open}>'
        f"<summary>{title_html(finding, 'nbx')}</summary>{_rows(rows)}</details>"
    )


def _index_chip(results: Results, row: int) -> str:
    classes = "nbx-chip nbx-error" if results.samples.blamed[row] else "nbx-chip"
    return button(
        shortened(words.key(results.scan.index(row)), 24), "row", row, classes, f"Go to {results.samples.name(row)}"
    )


def _detail(label: str, value: str) -> str:
    return f"<code>{shortened(value, 400)}</code>" if label in DETAIL_TAGS else text(value)


def _code(code: str) -> str:
    lines = text(shown_code(code, LONG_CODE_LINES))
    return f'<div class="nbx-code"><pre>{lines}</pre><button data-copy>Copy</button></div>'


def _rows(rows: list[tuple[str, str]]) -> str:
    return f"<dl>{''.join(f'<dt>{text(label)}</dt><dd>{markup}</dd>' for label, markup in rows)}</dl>"


def repair_html(repair: Repair | NoFix, number: int) -> str:
    if isinstance(repair, NoFix):
        return f'{heading("Not repaired")}<p class="nbx-fault nbx-warning">{text(repair)}</p>{_CLOSE}'
    before = repair.before
    batch = Cursor.opening(before).batch or 0
    sides = "".join(
        f'<div class="nbx-{title.lower()}">{heading(title)}{verdict_html(results, False)}'
        f"{strip_html(results, clickable=False)}"
        f"{batch_html(results, min(batch, results.batches.count - 1)) if results.batches.count else ''}</div>"
        for title, results in (("Before", before), ("After", repair.after))
    )
    rows = [row for change, cost in repair.changes for row in (("changed", text(change)), ("cost", text(cost)))]
    name = text(before.summary.loader_name)
    call = f"{name} = explorer.fix({'' if number == ALL else f'explorer.report.findings[{number}]'})"
    advice = f"Your loader is unchanged. Paste this code, or name the explorer and run <code>{call}</code>."
    rows += [("use it", advice), ("code", _code(repair.code))] if repair.code else []
    return f'<div class="nbx-sides">{sides}</div>{_rows(rows)}{_CLOSE}'
