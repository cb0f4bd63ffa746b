"""The samples that a person should look at, as a table: copies, leaks, doubtful labels and outliers."""

import csv
import io
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from nbhelpers.model.findings import Finding
from nbhelpers.model.highlights import Counterparts, Doubts
from nbhelpers.report.redaction import HIDDEN, identifies
from nbhelpers.report.results import Results

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = (
    "check", "index", "origin", "score", "label", "likelier_label", "neighbours", "match_split", "match_index",
    "match_origin",
)  # fmt: skip
_STARTS_OF_FORMULAS = ("=", "+", "-", "@")


def review_table(results: Results) -> "pd.DataFrame":
    import pandas as pd

    # As objects, since one missing value would turn a column of indices into floats.
    return pd.DataFrame([*_lines(results, True)], columns=list(COLUMNS), dtype=object).astype({"score": float})


def review_csv(results: Results, identifiers: bool) -> str:
    file = io.StringIO()
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows([COLUMNS, *([*map(_cell, line)] for line in _lines(results, identifiers))])
    return file.getvalue()


def _cell(value: Any) -> Any:
    """A spreadsheet would run a text that starts as a formula does, unless an apostrophe comes first."""
    if value is None or isinstance(value, int | float):
        return value
    text = str(value).encode(errors="backslashreplace").decode()
    return "'" + text if text.lstrip().startswith(_STARTS_OF_FORMULAS) or text.startswith(("\t", "\r")) else text


def _lines(results: Results, identifiers: bool) -> Iterator[tuple[Any, ...]]:
    for finding in results.findings:
        for line in _lines_of(results, finding):
            line["origin"] = str(results.samples.origin(results.samples.row_of(line["index"])))
            shown = line if identifiers else _anonymous(results, finding, line)
            yield finding.check, *map(shown.get, COLUMNS[1:])


def _lines_of(results: Results, finding: Finding) -> Iterator[dict[str, Any]]:
    if isinstance(highlight := finding.highlight, Doubts):
        for each in highlight.samples:
            labels = {"label": each.label, "likelier_label": each.likelier}
            yield {"index": each.index, "score": each.score, "neighbours": list(each.neighbours), **labels}
    elif isinstance(highlight, Counterparts):
        for pair in highlight.pairs:
            row = None if highlight.other_split else results.samples.row_of(pair.other_index)
            yield {
                "index": pair.index,
                "score": pair.score,
                "match_split": "other" if highlight.other_split else "same",
                "match_index": pair.other_index,
                "match_origin": pair.other_origin if row is None else str(results.samples.origin(row)),
            }
        paired = {pair.index for pair in highlight.pairs}
        paired |= set() if highlight.other_split else {pair.other_index for pair in highlight.pairs}
        yield from ({"index": index} for index in finding.indices if index not in paired)


def _anonymous(results: Results, finding: Finding, line: dict[str, Any]) -> dict[str, Any]:
    """A key of the sampler that is no position in the dataset may be a name or an ID. It becomes its number."""
    scan = results.scan

    def numbered(index: Any) -> Any:
        is_position = type(index) is int and index < max(2 * (scan.setup.length or len(scan.state)), 1000)
        return index if is_position else f"#{results.samples.row_of(index)}"

    shown = line | {"index": numbered(line["index"]), "origin": None, "match_origin": None}
    if "neighbours" in line:
        shown["neighbours"] = [*map(numbered, line["neighbours"])]
    if line.get("match_split") == "same":
        shown["match_index"] = numbered(line["match_index"])
    elif "match_index" in line and (type(line["match_index"]) is not int or shown["index"] != line["index"]):
        shown["match_index"] = HIDDEN
    if line.get("label") is not None and identifies(scan, finding.field):
        shown |= {"label": HIDDEN, "likelier_label": HIDDEN}
    return shown
