"""Find the table of labels in a CSV or Excel file. Every cell stays text."""

import csv
import io
import unicodedata
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import NamedTuple

Rows = dict[int, list[str]]
"""The cells, by their line in the file."""


class Sheet(NamedTuple):
    source: str
    """The file and its worksheet, for messages."""
    headings: list[str]
    rows: Rows

    def column(self, number: int) -> dict[int, str]:
        return {line: cells[number] if number < len(cells) else "" for line, cells in self.rows.items()}

    def heading(self, number: int) -> str:
        return self.headings[number] if number < len(self.headings) else ""

    def describe(self, number: int) -> str:
        return f"column {self.heading(number) or number + 1!r}"


def read_sheet(path: Path, names_scan: Callable[[str], bool], known_headings: Collection[str]) -> Sheet | None:
    """The table in which the most rows name a scan, or None if no row does. `known_headings` are in lower case."""

    def data_lines(rows: Rows) -> list[int]:
        return [line for line, cells in rows.items() if len(cells) > 1 and any(map(names_scan, cells))]

    def has_heading(cells: list[str]) -> bool:
        return any(cell.casefold() in known_headings for cell in cells)

    is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    tables = _worksheets(path) if is_workbook else {str(path): _csv(path, lambda rows: len(data_lines(rows)))}
    found = {}
    for source, rows in tables.items():
        if lines := data_lines(rows):
            # A title may stand above the headings. They are the row with a known heading, or else the widest.
            above = [k for k in rows if k <= lines[0] and len(rows[k]) > 1 and (k < lines[0] or has_heading(rows[k]))]
            top = max(above, key=lambda k: (has_heading(rows[k]), len(rows[k])), default=lines[0] - 1)
            headings = rows[top] if above else []
            below = {line: cells for line, cells in rows.items() if line > top and cells != headings}
            found[source] = has_heading(headings), len(lines), Sheet(source, headings, below)
    if not found:
        return None
    (is_headed, count, sheet), *others = sorted(found.values(), key=lambda each: each[:2], reverse=True)
    if others and others[0][0] == is_headed and others[0][1] > count / 2:
        raise ValueError(f"Both {sheet.source} and {others[0][2].source} could hold the labels. Keep only one of them.")
    return sheet


def _worksheets(path: Path) -> dict[str, Rows]:
    import openpyxl

    with path.open("rb") as file:
        try:
            book = openpyxl.load_workbook(file, data_only=True)
        except Exception as error:
            raise ValueError(f"{path} is damaged, has a password or is no workbook. Save it again as .xlsx.") from error
    return {f"{path} (worksheet {each.title!r})": _tidy(enumerate(each.values, 1)) for each in book.worksheets}


def _csv(path: Path, score: Callable[[Rows], int]) -> Rows:
    """Split at the delimiter that scores best."""
    import chardet

    content = path.read_bytes()
    try:
        text = content.decode(chardet.detect(content, max_bytes=len(content) + 1)["encoding"] or "")
    except (LookupError, UnicodeError) as error:
        raise ValueError(f'{path} is not a CSV file. Save it as .xlsx or as "CSV UTF-8".') from error
    lines = io.StringIO(text, newline=None).readlines()
    rows, unclosed = max((_split(lines, delimiter) for delimiter in ",;\t|"), key=lambda each: score(each[0]))
    if unclosed:
        raise ValueError(f'{path}, line {unclosed} opens a quote (") and does not close it. Close it or remove it.')
    return rows


def _split(lines: list[str], delimiter: str) -> tuple[Rows, int | None]:
    """The rows, up to the first line whose unclosed quote would swallow the following ones, and that line."""
    reader, rows, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [], 0
    try:
        for cells in reader:
            rows.append((start + 1, cells))
            if reader.line_num > start + 1:  # only here: elsewhere a space after a closing quote does no harm
                list(csv.reader(lines[start : reader.line_num], reader.dialect, strict=True))
            start = reader.line_num
    except csv.Error:
        return _tidy(rows), start + 1
    return _tidy(rows), None


def _tidy(rows: Iterable[tuple[int, Iterable[object]]]) -> Rows:
    """As text, without blank rows and without the blank cells at the end of a row."""
    tidy = {}
    for line, values in rows:
        cells = ["" if value is None else unicodedata.normalize("NFC", str(value)).strip() for value in values]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            tidy[line] = cells
    return tidy
