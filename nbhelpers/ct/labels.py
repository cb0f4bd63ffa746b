"""Give each scan its label, from a sheet or a mapping."""

import math
import os
import re
import unicodedata
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from nbhelpers.ct.scan_names import ScanNames
from nbhelpers.ct.sheets import Sheet, read_sheet
from nbhelpers.ct.stored import listed

_LABEL_HEADINGS = ("label", "labels", "class", "target", "diagnosis")
_NAME_WORDS = "[up]?id|mrn|patient|subject|case|scan|study|series|accession|name|file|path|folder|image|img|volume|ct"
_NAME_HEADING = re.compile(rf"(?<![a-z])({_NAME_WORDS})+(?![a-z])|(?-i:[a-z]ID)$", re.IGNORECASE)
_ROW_NUMBER_HEADING = re.compile(r"#|n[or°º]?\.?|s/n|s\.? ?no\.?|row( ?(number|no\.?))?|index|idx|unnamed: \d+")
# Spreadsheets write a failed formula as #REF!, #NAME?, #N/A or Err:502, and translate these, as in #BEZUG! and #NV.
_MISSING = re.compile(r"|n/?a|n\.a\.|<na>|nan|null|\\n|\?|#.+[!?]|#n/?[avdb]|#getting_data|#{3,}|err:\d+", re.I)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,3})?", re.IGNORECASE)
# A leading zero, too many digits for an int64, or an E with no sign, as in 2E1.
_CODE = re.compile(r"0\d.*|\d{19,}|\d+e\d+", re.IGNORECASE)


class Labels(NamedTuple):
    by_index: dict[int, Any]
    unused: list[str]
    """The names that mean no scan."""
    gaps: dict[int, str]
    """For each scan whose row has no label, a sentence on what stands there."""


def match_labels(source: Any, scans: ScanNames, name_column: str | None, label_column: str | None) -> Labels:
    if isinstance(source, str | os.PathLike):
        return _from_sheet(Path(source).expanduser(), scans, name_column, label_column)
    if not hasattr(source, "items") or hasattr(source, "columns"):
        kind = type(source).__name__
        raise TypeError(f"labels must be a CSV or .xlsx file, or a mapping from name to label, not {kind}.")
    by_index, unused = scans.assign(source.items(), "labels")
    # pandas reads a blank cell as NaN.
    blank = [index for index, label in by_index.items() if isinstance(label, float) and math.isnan(label)]
    return Labels(by_index, unused, {index: f"The labels give it {by_index.pop(index)}." for index in blank})


def _from_sheet(path: Path, scans: ScanNames, name_column: str | None, label_column: str | None) -> Labels:
    known = {heading.strip().casefold() for heading in (*_LABEL_HEADINGS, name_column, label_column) if heading}
    # The heading `image` is also the name of every `patient/image.nii.gz`.
    sheet = read_sheet(path, lambda cell: bool(scans.resolve(cell)) and not _NAME_HEADING.fullmatch(cell), known)
    if sheet is None:
        raise ValueError(
            f"{path} needs a column of scan names and one of labels, and no row has both. "
            f"The scans are called {listed(scans.names)}."
        )
    source, (names_at, labels_at) = sheet.source, _columns(sheet, scans, name_column, label_column)
    names, texts = sheet.column(names_at), sheet.column(labels_at)
    join = scans.join(list(filter(None, names.values())), source)
    lines = [line for line, name in names.items() if scans.resolve(name) in join.places]
    for line in lines:
        if len(sheet.rows[line]) > len(sheet.headings) > 0 and source == str(path):
            raise ValueError(f"{path}, line {line} has more cells than headings. Quote text that has the delimiter.")
        if "\n" in texts[line]:
            raise ValueError(f"{source}, line {line}: the label runs over several lines. Look for a stray quote.")
    filled = {line: text for line, text in texts.items() if not _MISSING.fullmatch(text)}
    if not (values := _typed(source, {line: filled[line] for line in lines if line in filled})):
        raise ValueError(f"{source} has no labels: {sheet.describe(labels_at)} is blank or an error for every scan.")
    by_index = scans.values(join, ((names[line], value) for line, value in values.items()), source)
    gaps = {scans.resolve(names[line]): f"{source}, line {line} has {texts[line]!r} for it." for line in lines}
    unused = [names[line] for line in filled if names[line] and scans.resolve(names[line]) not in join.places]
    return Labels(by_index, unused, {index: gaps[name] for index, name in join.scans.items() if index not in by_index})


def _columns(sheet: Sheet, scans: ScanNames, names: str | None, labels: str | None) -> tuple[int, int]:
    """The columns of names and of labels. `names` and `labels` are the headings that the caller asked for, if any."""

    def headed(heading: str) -> list[int]:
        return [k for k, each in enumerate(sheet.headings) if each.casefold() == heading.strip().casefold()]

    def only(columns: list[int], problem: str, option: str) -> int:
        if len(columns) != 1:
            headings = listed([repr(heading) for heading in sheet.headings], 12) or "missing"
            raise ValueError(f"{sheet.source} {problem}. Its headings are {headings}. Choose one with {option}=...")
        return columns[0]

    if labels:
        label_columns = [only(headed(labels), f"has no single column {labels!r}", "label_column")]
    else:
        label_columns = next(filter(None, map(headed, _LABEL_HEADINGS)), [])
    rest = sorted({k for cells in sheet.rows.values() for k, cell in enumerate(cells) if cell} - set(label_columns))
    if names:
        names_at = only(headed(names), f"has no single column {names!r}", "name_column")
    else:
        names_at = _name_column(sheet, scans, rest)
    rest = [k for k in rest if k != names_at and not _ROW_NUMBER_HEADING.fullmatch(sheet.heading(k).casefold())]
    if not (label_columns := label_columns or [k for k in rest if not _numbers_rows(sheet, k)] or rest):
        raise ValueError(f"{sheet.source} has no labels: no column beside {sheet.describe(names_at)} could hold them.")
    return names_at, only(label_columns, "has several columns that could be the label", "label_column")


def _name_column(sheet: Sheet, scans: ScanNames, columns: list[int]) -> int:
    cells = {k: list(sheet.column(k).values()) for k in columns}
    joins = {k: found[0] for k in columns if (found := scans.joins(cells[k]))}
    if not joins:
        raise ValueError(f"No name in {sheet.source} matches a scan. The scans are called {listed(scans.names)}.")
    most = max(len(join.places) for join in joins.values())
    fitting = [k for k, join in joins.items() if len(join.places) >= most / 2]
    headed = [k for k in columns if _NAME_HEADING.search(sheet.heading(k))]
    # Row numbers, ages and grades fit numbered scans too, so they give way to text or to a heading like `patient`.
    likely = [k for k in fitting if k in headed or not joins[k].by_number] or fitting
    best = max(likely, key=lambda k: joins[k].strength)
    counts_rows = joins[best].by_number and _numbers_rows(sheet, best)
    for other in (k for k in columns if k != best):
        if other in joins:
            pairs = set(zip(map(scans.resolve, cells[best]), map(scans.resolve, cells[other]), strict=True))
            ours, theirs = joins[best].scans, joins[other].scans
            if all((ours[index], theirs[index]) in pairs for index in ours.keys() & theirs.keys()):
                continue
        holds_ids = other in headed and len(set(cells[other])) > len(sheet.rows) / 2
        if other in likely and (counts_rows or joins[other].strength == joins[best].strength):
            doubt = f"and {sheet.describe(other)} could both number the scans, and they disagree"
        elif holds_ids and joins[best].by_number and (counts_rows + (other in joins) > (best in headed)):
            doubt = f"may only number the rows, while {sheet.describe(other)} holds the real names"
        else:
            continue
        raise ValueError(
            f"{sheet.source}: {sheet.describe(best)} {doubt}. The scans are called {listed(scans.names)}. "
            "Choose the column that names them with name_column=..., or remove the other."
        )
    return best


def _numbers_rows(sheet: Sheet, column: int) -> bool:
    """Whether it runs 0, 1, 2 or 1, 2, 3. After sorting or filtering, only its heading shows that it once did."""
    cells = list(filter(None, sheet.column(column).values()))
    counts = any(cells == [str(first + k) for k in range(len(cells))] for first in (0, 1))
    return counts or bool(_ROW_NUMBER_HEADING.fullmatch(sheet.heading(column).casefold()))


def _typed(source: str, cells: dict[int, str]) -> dict[int, Any]:
    """The labels by their line: numbers or truth values if all of them are, and text otherwise."""
    if {text.casefold() for text in cells.values()} <= {"true", "false"}:
        return {line: text.casefold() == "true" for line, text in cells.items()}
    plain = {line: unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-") for line, text in cells.items()}
    words = [line for line, text in plain.items() if not _NUMBER.fullmatch(text)]
    if len(words) >= len(cells) / 2 or any(map(_CODE.fullmatch, cells.values())):
        spellings: dict[str, str] = {}
        for line, text in cells.items():
            letters = "".join(filter(str.isprintable, plain[line])).casefold().rstrip(".")
            if (usual := spellings.setdefault(" ".join(letters.split()), text)) != text:
                raise ValueError(f"{source}, line {line}: {text!r} and {usual!r} would be two classes. Choose one.")
        return cells
    for line, text in plain.items():
        if line in words:
            raise ValueError(f"{source}, line {line}: {text!r} is not a number, and most labels are. Correct it.")
        if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
            raise ValueError(
                f"{source}, line {line}: the comma in {text!r} could mark decimals or thousands. "
                "Write numbers with a decimal point and no thousands mark."
            )
    numbers = {line: Decimal(text.replace(",", ".")) for line, text in plain.items()}
    fractions = [number for number in numbers.values() if number != number.to_integral_value()]
    if len(set(fractions)) < len(set(map(str, fractions))):  # 1.1 beside 1.10: these are codes
        return cells
    return {line: float(number) if fractions else int(number) for line, number in numbers.items()}
