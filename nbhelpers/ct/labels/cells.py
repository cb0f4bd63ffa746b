"""Turn a column's text into labels: numbers if all of them are, and text otherwise."""

import re
import unicodedata
from decimal import Decimal
from pathlib import Path
from typing import Any

_BLANKS = {"", "na", "n/a", "n.a.", "<na>", "nan", "null", "\\n", "?"}
# Spreadsheets write a failed formula as #REF!, #NAME?, #N/A or Err:502, and translate these, as in #BEZUG! and #NV.
_SPREADSHEET_ERROR = re.compile(r"#.+[!?]|#n/?[avdb]|#getting_data|#{3,}|err:\d+", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,3})?", re.IGNORECASE)
# A leading zero, too many digits for an int64, or an E with no sign, as in 2E1.
_CODE = re.compile(r"0\d.*|\d{19,}|\d+e\d+", re.IGNORECASE)


def is_missing(text: str) -> bool:
    return text.casefold() in _BLANKS or bool(_SPREADSHEET_ERROR.fullmatch(text))


def typed(path: Path, cells: dict[int, str]) -> list[Any]:
    """The labels in these cells, which are given by their line in the file."""
    texts = list(cells.values())
    if {text.casefold() for text in texts} <= {"true", "false"}:
        return [text.casefold() == "true" for text in texts]
    plain = {line: unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-") for line, text in cells.items()}
    words = [line for line, text in plain.items() if not _NUMBER.fullmatch(text)]
    if not any(map(_CODE.fullmatch, texts)):
        if not words:
            return _numbers(path, plain)
        if len(words) < len(cells) / 2:
            raise ValueError(
                f"{path}, line {words[0]}: {cells[words[0]]!r} is not a number, and most labels are. "
                "Correct it, or pass the labels as a dict."
            )
    spellings: dict[str, str] = {}
    for line, text in cells.items():
        if (usual := spellings.setdefault(_normalised(text), text)) != text:
            raise ValueError(f"{path}, line {line}: {text!r} and {usual!r} would be two classes. Use one spelling.")
    return texts


def _normalised(text: str) -> str:
    printable = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", text)))
    return " ".join(printable.casefold().rstrip(".").split())


def _numbers(path: Path, cells: dict[int, str]) -> list[Any]:
    for line, text in cells.items():
        if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
            raise ValueError(
                f"{path}, line {line}: the comma in {text!r} could mark decimals or thousands. "
                "Write numbers with a decimal point and no thousands mark."
            )
    texts = [text.replace(",", ".") for text in cells.values()]
    numbers = list(map(Decimal, texts))
    if all(number == number.to_integral_value() for number in numbers):
        return list(map(int, numbers))
    fractions = {text for text, number in zip(texts, numbers, strict=True) if number != number.to_integral_value()}
    if len(set(map(Decimal, fractions))) < len(fractions):  # 1.1 beside 1.10: these are codes
        return list(cells.values())
    return list(map(float, numbers))
