"""The samples of a page as decoded text, which takes the place of their pictures."""

from nbhelpers.export.anonymous import AnonymousResults
from nbhelpers.export.figures import interleaved
from nbhelpers.plots.fields import layout_of
from nbhelpers.report.html import text
from nbhelpers.report.passages import as_html, is_text, passages_of, without_identifiers
from nbhelpers.report.results import Results

MOST_TEXTS = 6
NOTICE = "These texts are the samples themselves, and may name people. pictures=False (--no-pictures) leaves them out."


def is_only_text(results: Results) -> bool:
    """A caption's picture is still drawn."""
    return is_text(results) and layout_of(results, results.fields.largest).kind == "text"


def texts_html(results: Results) -> str:
    """Some culprits of each finding, then a typical sample."""
    blamed = [results.plan.keys.rows(finding.indices[:MOST_TEXTS]).tolist() for finding in results.findings]
    captions = {row: results.samples.caption(row) for row in interleaved(blamed)[:MOST_TEXTS]}
    for row in results.samples.typical[:1]:
        captions.setdefault(row, f"A typical one: {results.samples.name(row)}")
    parts = []
    for row, caption in captions.items():
        if passages := passages_of(results, row):
            passages = without_identifiers(passages) if isinstance(results, AnonymousResults) else passages
            parts.append(f'<p class="nbh-heading">{text(caption)}</p>{as_html(passages)}')
    return f'{"".join(parts)}<p class="nbh-coverage">{NOTICE}</p>' if parts else ""
