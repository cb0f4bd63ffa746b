"""What a notebook shows in the explorer's place when it is opened without its kernel."""

from nbhelpers.plots.cards import still_html
from nbhelpers.report.html import framed, report_html
from nbhelpers.report.results import Results
from nbhelpers.report.text import report_text


def saved_bundle(results: Results | None, scanning: bool, sample: str) -> dict[str, str]:
    """The report, with the HTML of the `sample` on show below its verdict."""
    if results is None:
        plain = "The scan has no result yet. If no explorer appears, run this cell again."
        plain = plain if scanning else "The scan could not be done."
        return {"text/html": framed(f"<p>{plain}</p>"), "text/plain": plain}
    return {"text/html": report_html(results.summary, still_html(sample)), "text/plain": report_text(results.summary)}
