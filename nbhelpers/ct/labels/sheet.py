"""Read a CSV file as a spreadsheet saves it: find its delimiter and its headings. Every cell stays text."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

LABEL_HEADINGS = ("label", "labels", "class", "target", "diagnosis")
_NAME_WORDS = {
    "id", "uid", "pid", "mrn", "patient", "subject", "case", "scan", "study", "series", "accession",
    "name", "file", "path", "folder", "image", "img", "volume", "ct",
}  # fmt: skip
_ROW_NUMBER_HEADING = re.compile(r"#|n[or°º]?\.?|s/n|s\.? ?no\.?|row( ?(number|no\.?))?|index|idx|unnamed: \d+")


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class Sheet:
    path: Path
    delimiter: str
    headings: list[str]
    """Empty if the file has none."""
    rows: list[Row]

    @property
    def filled_columns(self) -> list[int]:
        return sorted({column for row in self.rows for column, cell in enumerate(row.cells) if cell})

    def heading(self, column: int) -> str:
        return self.headings[column] if column < len(self.headings) else ""

    def describe(self, column: int) -> str:
        return f"column {self.heading(column)!r}" if self.heading(column) else f"column {column + 1}"

    def headed(self, heading: str) -> list[int]:
        return [column for column, each in enumerate(self.headings) if each.casefold() == heading.strip().casefold()]

    def is_headed_as_names(self, column: int) -> bool:
        """Whether the heading is like `patient_id`, `PatientID` or `filename`."""
        return any(word in _NAME_WORDS for word in _words(self.heading(column)))

    def counts_rows(self, column: int) -> bool:
        """Whether the column runs 0, 1, 2 or 1, 2, 3 down the sheet."""
        cells = [row.cell(column) for row in self.rows if row.cell(column)]
        return any(cells == [str(first + k) for k in range(len(cells))] for first in (0, 1))

    def is_headed_as_row_number(self, column: int) -> bool:
        return bool(self.heading(column) and _ROW_NUMBER_HEADING.fullmatch(self.heading(column).casefold()))

    def is_row_number(self, column: int) -> bool:
        """A sheet that was sorted or filtered keeps its row numbers' heading, though they no longer count up."""
        if self.is_headed_as_row_number(column):
            return all(row.cell(column).isdecimal() for row in self.rows if row.cell(column))
        return bool(self.headings) and self.counts_rows(column) and not self.is_headed_as_names(column)


def read_sheet(path: Path, names_scan: Callable[[str], bool], known_headings: list[str]) -> Sheet | None:
    """The table in which the most cells name a scan, or None if no cell does. A title above it is passed over."""
    try:
        text = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
        tables = {delimiter: _rows(text, delimiter) for delimiter in ",;\t|"}
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(f'{path} is not a CSV file in UTF-8. Save it as "CSV UTF-8" from the spreadsheet.') from error

    def is_data(row: Row) -> bool:
        # The heading `image` is also the name of every `patient/image.nii.gz`.
        return len(row.cells) > 1 and any(names_scan(cell) and not _is_heading(cell) for cell in row.cells)

    delimiter = max(tables, key=lambda each: sum(map(is_data, tables[each])))
    rows = tables[delimiter]
    first = next((k for k, row in enumerate(rows) if is_data(row)), None)
    if first is None:
        return None
    known = {heading.strip().casefold() for heading in (*LABEL_HEADINGS, *known_headings)}

    def likeness_to_headings(k: int) -> tuple[bool, int]:
        return any(cell.casefold() in known for cell in rows[k].cells), len(rows[k].cells)

    above = [k for k in range(first + 1) if len(rows[k].cells) > 1 and (k < first or likeness_to_headings(k)[0])]
    if not above:
        return Sheet(path, delimiter, [], rows[first:])
    top = max(above, key=likeness_to_headings)
    return Sheet(path, delimiter, rows[top].cells, [row for row in rows[top + 1 :] if row.cells != rows[top].cells])


def _rows(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    for row in rows:
        while row.cells and not row.cells[-1]:
            row.cells.pop()
    return [row for row in rows if row.cells]


def _words(heading: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[a-z]{4})(?=(id|uid|name|path)$)", " ", heading)
    return re.findall(r"[^\W_]+", spaced.casefold())


def _is_heading(cell: str) -> bool:
    return cell.casefold() in _NAME_WORDS
