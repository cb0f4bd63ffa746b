"""Read the scans' labels from a mapping, or from a CSV file as a spreadsheet saves it."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from nbhelpers.ct.names import Key, aliases, key_of
from nbhelpers.ct.stored import listed

_LABEL_HEADINGS = ("label", "labels", "class", "target", "diagnosis")
_NO_LABEL = {"", "na", "n/a", "#n/a", "nan", "null"}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class ScanNames:
    """The scans that a name can mean. A patient's folder means every scan in it."""

    def __init__(self, names: list[str], root: Path) -> None:
        self.names = names
        self.keys = [key_of(name) for name in names]
        self.known = {alias for key in self.keys for alias in aliases(key)}
        self.root = key_of(root.name)

    def resolve(self, name: object) -> Key | None:
        key = key_of(name)
        if key in self.known:
            return key
        # A path may start above the folder of scans.
        tails = (key[k + 1 :] for k in range(len(key)) if key[k : k + 1] == self.root)
        return next((tail for tail in tails if tail in self.known), None)

    def assign(self, pairs: Iterable[tuple[Any, Any]], source: object) -> tuple[dict[int, Any], list[str]]:
        """Each scan's value by its index, and the names that mean no scan."""
        values: dict[Key, Any] = {}
        unused = []
        for name, value in pairs:
            key = self.resolve(name)
            if key is None:
                unused.append(str(name))
            elif key in values and repr(values[key]) != repr(value):
                raise ValueError(f"{source} gives {name!r} both {values[key]!r} and {value!r}. Keep one of them.")
            else:
                values[key] = value
        if not values:
            raise ValueError(f"No name in {source} matches a scan. The scans are called {listed(self.names)}.")
        best = (next((alias for alias in aliases(key) if alias in values), None) for key in self.keys)
        return {index: values[alias] for index, alias in enumerate(best) if alias is not None}, unused


def read_labels(path: Path, scans: ScanNames, column: str | None) -> list[tuple[str, Any]]:
    """The (name, label) rows of a CSV file. Labels are numbers if all of them are, and text otherwise."""
    try:
        text = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
        tables = {delimiter: _rows(text, delimiter) for delimiter in ",;\t|"}
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(f'{path} is not a CSV file in UTF-8. Save it as "CSV UTF-8" from the spreadsheet.') from error
    # The right delimiter and column are the ones that yield the most scans' names.
    matches = {delimiter: _matches(rows, scans) for delimiter, rows in tables.items()}
    delimiter = max(matches, key=lambda each: max(matches[each].values(), default=0))
    if not matches[delimiter]:
        raise ValueError(
            f"{path} needs a column of scan names and one of labels, and no row has both. "
            f"The scans are called {listed(scans.names)}."
        )
    headings, rows = _split_heading(tables[delimiter], scans)
    names, labels = _columns(path, headings, rows, matches[delimiter], column)
    rows = [row for row in rows if row.cell(names) and row.cells != headings]
    for row in rows:
        if headings and len(row.cells) > len(headings) and scans.resolve(row.cell(names)):
            raise ValueError(
                f"{path}, line {row.line} has more cells than headings. Quote text that has {delimiter!r}."
            )
    rows = [row for row in rows if row.cell(labels).casefold() not in _NO_LABEL]
    used = [row for row in rows if scans.resolve(row.cell(names))]
    if not used:
        raise ValueError(f"{path} has no labels: the column is blank for every scan.")
    typed = dict(zip((row.line for row in used), _typed(path, used, labels), strict=True))
    return [(row.cell(names), typed.get(row.line)) for row in rows]


def _rows(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    for row in rows:
        while row.cells and not row.cells[-1]:
            row.cells.pop()
    return [row for row in rows if row.cells]


def _matches(rows: list[Row], scans: ScanNames) -> Counter[int]:
    """How many different scans each column names."""
    named = {(k, scans.resolve(cell)) for row in rows if len(row.cells) > 1 for k, cell in enumerate(row.cells)}
    return Counter(sorted(k for k, key in named if key))


def _split_heading(rows: list[Row], scans: ScanNames) -> tuple[list[str], list[Row]]:
    """The headings, if there are any, and the rows under them. A title above them is passed over."""
    first = next(k for k, row in enumerate(rows) if len(row.cells) > 1 and any(map(scans.resolve, row.cells)))
    above = [k for k in range(first) if len(rows[k].cells) > 1]
    if not above:
        return [], rows[first:]
    heading = max(
        above, key=lambda k: (any(c.casefold() in _LABEL_HEADINGS for c in rows[k].cells), len(rows[k].cells))
    )
    return rows[heading].cells, rows[heading + 1 :]


def _columns(
    path: Path, headings: list[str], rows: list[Row], matches: Counter[int], column: str | None
) -> tuple[int, int]:
    """Which columns hold the names and the labels."""
    wanted = [column.strip().casefold()] if column else _LABEL_HEADINGS
    folded = [heading.casefold() for heading in headings]
    labels = next(([k for k, each in enumerate(folded) if each == word] for word in wanted if word in folded), [])
    # pandas writes its row numbers under a blank heading, and they can pass for scans called 0, 1, 2...
    numbering = {0} if len(folded) > 2 and not folded[0] else set()
    ranked = [k for k, _ in matches.most_common() if k not in labels]
    names = next((k for k in ranked if k not in numbering), ranked[0] if ranked else 0)
    for rival in (k for k in ranked if k != names and k not in numbering and matches[k] == matches[names]):
        # Row numbers beside numbered scans: the wrong choice would shuffle the labels.
        if any(_differ_as_numbers(row.cell(names), row.cell(rival)) for row in rows):
            raise ValueError(f"{path}: columns {names + 1} and {rival + 1} could both number the scans. Remove one.")
    if not labels and not column:
        labels = sorted({k for row in rows for k, cell in enumerate(row.cells) if cell} - {names} - numbering)
    if len(labels) != 1:
        problem = f"has no single column {column!r}" if column else "has several columns that could be the label"
        choices = listed([repr(heading) for heading in headings], 12) or "missing"
        raise ValueError(f"{path} {problem}. Its headings are {choices}. Choose one with label_column=...")
    return names, labels[0]


def _differ_as_numbers(one: str, other: str) -> bool:
    return one.isdecimal() and other.isdecimal() and int(one) != int(other)


def _typed(path: Path, rows: list[Row], column: int) -> list[Any]:
    texts = [row.cell(column) for row in rows]
    words = [row for row in rows if not _NUMBER.fullmatch(row.cell(column))]
    if not words:
        return _numbers(path, rows, column)
    if {text.casefold() for text in texts} <= {"true", "false"}:
        return [text.casefold() == "true" for text in texts]
    if len(words) < len(rows) / 2:
        raise ValueError(
            f"{path}, line {words[0].line}: {words[0].cell(column)!r} is not a number, and most labels are. "
            "Correct it, or pass the labels as a dict."
        )
    spellings: dict[str, str] = {}
    for row, text in zip(rows, texts, strict=True):
        if (usual := spellings.setdefault(_gist(text), text)) != text:
            raise ValueError(f"{path}, line {row.line}: {text!r} and {usual!r} would be two classes. Use one spelling.")
    return texts


def _gist(text: str) -> str:
    return "".join(filter(str.isprintable, unicodedata.normalize("NFKC", text))).casefold().rstrip(".")


def _numbers(path: Path, rows: list[Row], column: int) -> list[Any]:
    for row in rows:
        if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", row.cell(column)):
            raise ValueError(
                f"{path}, line {row.line}: the comma in {row.cell(column)!r} could mark decimals or thousands. "
                "Write numbers with a decimal point and no thousands mark."
            )
    numbers = [float(row.cell(column).replace(",", ".")) for row in rows]
    return [int(number) for number in numbers] if all(number.is_integer() for number in numbers) else numbers
