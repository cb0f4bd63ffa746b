"""Takes out of a report's text whatever could identify a sample, so that the report can be shared.

An error can quote anything, also a name that the scan never saw. So nothing is searched for and removed. Instead a word
stays only if it is known to be harmless: it is in the `vocabulary`, or names a part of the user's code or a field.
"""

import ast
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from nbhelpers.checks.pipeline.audit.measure import step_names
from nbhelpers.measure.statistics import RANGE
from nbhelpers.model import words
from nbhelpers.model.file_names import Content, content_of
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Field
from nbhelpers.model.summary import Summary
from nbhelpers.report.results import Results
from nbhelpers.report.vocabulary import vocabulary
from nbhelpers.scan.table import Scan

HIDDEN = "<hidden>"
NOTICE = "Samples are named by index alone; identifiers=True (--identifiers) puts their paths and IDs back."
HIDDEN_CODE = "# This code names samples. identifiers=True shows it."
ROWS_READ = 2000
MAX_RARE_FIELDS = 5
"""More rare keys than this are data, as in a dict that is keyed by patient."""
MIN_ID_DIGITS, MAX_DIGITS = 4, 6
_ORIGINS = ("origin", "matches", "copy of", "file", "decoded")

_QUOTED = r"""(?<!\w)[bfru]{0,2}(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")(?!\w)"""
_COUNT = r"(?<![\w.])\d{1,3}(?:,\d{3})+(?![\w/\\-]|\.\w)"
_TERM = r"""[^\s'"(),;\[\]{}=<>]+(?:'\w+)*"""
_TOKEN = re.compile(f"(?P<quoted>{_QUOTED})|(?P<count>{_COUNT})|{_TERM}")
_NUMBER = re.compile(r"[-+±~#]?(\d+)(\.\d+)?(e[-+]?\d+)?[%°x]?")
_WITH_DIGITS = re.compile(
    r"(?i)(torch\.|np\.|numpy\.)?(u?int|b?float|complex)\d+|[xyz][012]|\d-?d|utf-8|\d+(x\d+)+|\d+-bit"
)
_ID_NAME = r"(?:patient|subject|participant|person|case|study|accession|mrn|pid|dob|birth\w*|u?id|\w+_id|\w+_number)s?"
_ID_FIELD = re.compile(rf"(?i)(?<![a-z]){_ID_NAME}(?![a-z])|(?-i:[a-z]I[Dd])$")
_AFTER_ID_NAME = re.compile(rf"(?i)(?<!\w){_ID_NAME}['\"]?(?:\s*(?:[:=#]|no\.?|number))?\s*$")
_SENTENCE_START = re.compile(r"(?:^|[.:?!\]\n] *|\s\s)$")
_DTYPES = ("Long", "Int", "Short", "Byte", "Char", "Float", "Double", "Half", "Bool")


class Redactor:
    """Call it on a text. Whatever could identify a sample becomes `HIDDEN`, and a key becomes its number, as in #5."""

    def __init__(self, results: Results) -> None:
        scan, summary = results.scan, results.summary
        self._summary, self._vocabulary = summary, vocabulary()
        self.fields = _structural_fields(scan)
        self._keys = {key for field in self.fields if field for key in (field, *field.split("/"))} | _batch_keys(scan)
        self._rows = _identifying_keys(scan)
        details = [(label, text) for finding in summary.findings for label, text in finding.details]
        lines = [text for label, text in details if label == "in"]
        names = [*_names_of_code(scan), *(outcome.check for outcome in summary.outcomes)]
        self._code = {term for line in (*lines, *names) for term in _terms_of_code(line)}
        errors = [*_errors(scan), *(text for label, text in details if label in ("error", "it says")), *lines]
        self._in_errors = _words_in([*errors, summary.failure.error if summary.failure else ""])
        self._of_samples, self._of_few = _words_of_samples(results)
        sizes = {size for column in scan.columns.values() for form in column.forms for size in form.shape}
        named = {index for finding in summary.findings for index in finding.indices if type(index) is int}
        self._numbers = {str(number) for number in (*sizes, *named, scan.setup.length)}

    def __call__(self, text: str) -> str:
        return re.sub(f"{HIDDEN}(?: ?{HIDDEN})+", HIDDEN, _TOKEN.sub(self._replaced, text))

    def summary(self) -> Summary:
        old = self._summary
        failure = old.failure and replace(
            old.failure,
            field=self._field(old.failure.field),
            error=self(old.failure.error),
            meaning=self(old.failure.meaning),
            origin="",
            cause=self(old.failure.cause),
        )
        keys_are_known = all(not part.depth or self._is_key(part.key) for part in old.anatomy)
        return Summary(
            self(old.verdict),
            failure,
            [*map(self._finding, old.findings)],
            tuple(part if self._is_key(part.key) else part._replace(key=HIDDEN) for part in old.anatomy),
            old.loop if keys_are_known else old.loop.partition("  #")[0],
            tuple(map(self, old.coverage)),
            old.partial,
            tuple(replace(outcome, reason=self(outcome.reason)) for outcome in old.outcomes),
        )

    def _finding(self, finding: Finding) -> Finding:
        return replace(
            finding,
            message=self(finding.message),
            remedy=self(finding.remedy),
            field=self._field(finding.field),
            also=(),
            headline=self(finding.headline),
            predicate=self(finding.predicate),
            code=finding.code if self._is_harmless_code(finding.code) else HIDDEN_CODE,
            details=tuple((label, self(text)) for label, text in finding.details if label not in _ORIGINS),
        )

    def _field(self, field: Field) -> Field:
        return field if field in self.fields else None

    def _is_key(self, key: str) -> bool:
        return key in self._keys or self(key) == key

    def _is_harmless_code(self, code: str) -> bool:
        """Code is shown whole or not at all, since with a key taken out it would silently repair nothing."""
        try:
            constants = [node.value for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Constant)]
        except SyntaxError:
            return False
        kinds = (str, bytes, int) if self._rows else (str, bytes)
        return all(self(repr(each)) == repr(each) for each in constants if isinstance(each, kinds))

    def _replaced(self, match: re.Match[str]) -> str:
        token, before = match[0], match.string[max(match.start() - 40, 0) : match.start()]
        if match["quoted"]:
            if token in self._rows and not before.endswith("field "):
                return f"#{self._rows[token]}"
            if before.endswith("<class "):
                return token
            return token if self._may_quote(token.lstrip("bfru")[1:-1], token) else HIDDEN
        if match["count"]:
            return token
        term = token.rstrip(".:?!")
        if term in self._rows:
            return f"#{self._rows[term]}{token[len(term) :]}"
        return token if self._may_show(term, before) else HIDDEN + token[len(term) :]

    def _may_quote(self, text: str, quoted: str) -> bool:
        if text in self._keys or any(quoted == repr(key) for key in self._keys):
            return True
        if re.fullmatch(r"[A-Z]?[a-z]+( [a-z]+){2,}|[\[(][-\d, ]+[)\]]", text):  # a sentence, or a shape
            return self(text) == text and not self._of_few.issuperset(text.split())
        if not re.fullmatch(r"[A-Za-z_][\w.]*", text) or text in self._of_samples:
            return False
        return text in _DTYPES or self._may_show(text, "within ")

    def _may_show(self, term: str, before: str) -> bool:
        if number := _NUMBER.fullmatch(term):
            return self._may_show_number(number[1], bool(number[2]), before)
        if term in self._keys or term in self._vocabulary.with_slash or _WITH_DIGITS.fullmatch(term):
            return True
        if term in self._code:
            return not re.search(rf"\d{{{MIN_ID_DIGITS}}}", term)
        is_path = len(term) > 1 and re.search(r"[/\\@]", term)
        if is_path or content_of(term) != Content.UNKNOWN or ("." in term and term in self._of_samples):
            return False
        starts = bool(_SENTENCE_START.search(before))
        return all(self._may_show_word(word, starts) for word in re.findall(r"\w+", term))

    def _may_show_number(self, digits: str, has_fraction: bool, before: str) -> bool:
        if _AFTER_ID_NAME.search(before) or (digits.startswith("0") and len(digits) > 1):
            return False
        if len(digits) < MIN_ID_DIGITS or digits in self._numbers or before.endswith("index "):
            return True
        is_id = digits in self._of_samples or digits in self._in_errors or len(digits) > MAX_DIGITS
        return not is_id or (has_fraction and digits not in self._of_samples)

    def _may_show_word(self, word: str, starts_sentence: bool) -> bool:
        known = self._vocabulary
        if word in self._of_few and word in self._in_errors and len(word) > 2:  # a patient may be called "long"
            return False
        if word in self._code or word in self._keys or re.fullmatch(r"([A-Z][A-Za-z]+)?(Error|Exception)", word):
            return True
        if re.fullmatch("[A-Z][a-z]+", word):
            if starts_sentence:
                return word in known.words or (word.lower() in known.words and word not in self._of_samples)
            return (word in known.names or word in _DTYPES) and word not in self._of_few
        parts = word.strip("_").split("_")
        return word in known.words or (word.islower() and len(parts) > 1 and all(part in known.words for part in parts))


def identifies(scan: Scan, field: Field) -> bool:
    """Whether the field's values may not be shown: any text, and numbers that are named like an ID or as long."""
    column = scan.columns[field]
    if any(form.family in ("text", "path") or form.dtype == "str" for form in column.forms):
        return True
    form, ranges = column.commonest(), column.results(RANGE)
    if ranges is None or math.prod(form.shape) > 1:
        return False
    values = ranges["high"][np.isfinite(ranges["high"])]
    are_long = bool((values == np.floor(values)).all() and values.max(initial=0) >= 10 ** (MIN_ID_DIGITS - 1))
    return bool(_ID_FIELD.search(field or "")) or are_long


def _identifying_keys(scan: Scan) -> dict[str, int]:
    """The row of each key of the sampler that is no position in the dataset, by the key as it is quoted."""
    keys = scan.plan.keys
    if keys.kind == "other":
        return {repr(_as_text(index)): row for row, index in enumerate(keys.indices)}
    # A repaired dataset is shorter than its highest index, but never by half.
    rows = np.flatnonzero(keys.indices >= max(2 * (scan.setup.length or math.inf), 10 ** (MIN_ID_DIGITS - 1)))
    return {str(keys.index(row)): row for row in rows.tolist()} if scan.fine[rows].any() else {}


def _structural_fields(scan: Scan) -> set[Field]:
    """The fields whose names were chosen in the user's code."""
    least = max(np.count_nonzero(scan.fine) / 4, 2)
    keys = {field: (field or "0").rpartition("/")[2] for field in scan.columns}
    counts = Counter[str]()
    for field, column in scan.columns.items():
        counts[keys[field]] = max(counts[keys[field]], int(np.count_nonzero(column.ids)))
    rare = {key for key, count in counts.items() if count < least and not re.fullmatch(r"\d{1,3}", key)}
    if len(rare) <= MAX_RARE_FIELDS:
        rare = {key for key in rare if not re.fullmatch("[a-z_]+", key)}
    found: set[Field] = set()
    for field in scan.fields():
        if field is None or (scan.columns[field].parent in found and keys[field] not in rare):
            found.add(field)
    return found


def _batch_keys(scan: Scan) -> set[str]:
    """Those that a collate function gives every batch."""
    keys = [{part.key for part in anatomy} for anatomy in scan.batches.anatomies if anatomy]
    return set.intersection(*keys) if keys and np.count_nonzero(scan.batches.made) > 1 else set()


def _names_of_code(scan: Scan) -> Iterator[str]:
    setup, confirmation = scan.setup, scan.confirmation
    yield from (setup.dataset, setup.sampler, setup.collate or "", setup.last_step, *confirmation.shares)
    yield from {step.name for steps in confirmation.steps.values() for step in steps}
    yield from step_names(scan)
    yield from {form.type for column in scan.columns.values() for form in column.forms}
    yield from {fault.type for fault in scan.faults.values()}


def _terms_of_code(line: str) -> list[str]:
    """Without its strings and its comment. A line may have been cut inside a string."""
    line = re.split("[#'\"]", re.sub(_QUOTED, " ", line))[0]
    terms = [term.rstrip(".:?!") for term in re.findall(_TERM, line)]
    return [*terms, *re.findall(r"\b[A-Za-z_]\w*", line)]


def _errors(scan: Scan) -> set[str]:
    faults = [*scan.faults.values(), *(each.fault for each in scan.caught.values())]
    faults += [each.fault for each in (*scan.batches.faults.values(), *scan.rejected.values())]
    return {fault.message for fault in faults}


def _words_of_samples(results: Results) -> tuple[set[str], set[str]]:
    """The words in the paths and identifying fields of some samples, and those of them that only a few have.

    They only catch the names that happen to be in the vocabulary too, so not every sample has to be looked at.
    """
    scan = results.scan
    read = np.flatnonzero(scan.state)
    named = [scan.plan.keys.rows(finding.indices[: words.LISTED]) for finding in results.findings]
    rows = np.unique(np.concatenate([read[:: len(read) // ROWS_READ + 1], *named])).tolist()
    columns = [scan.columns[field] for field in scan.leaves() if identifies(scan, field)]
    counts = Counter[str]()
    for row in rows:
        texts = [str(scan.index(row))] * (scan.plan.keys.kind == "other")
        texts += [str(entry.name) for entry in scan.files.of(row)[:2]] + [column.text_at(row) for column in columns]
        texts += [f"{value:.0f}" for column in columns if math.isfinite(value := column.value(row).high)]
        if any(row in each for each in named):
            origin = results.samples.origin(row)
            texts += [origin.path, *origin.files[:4], *(value for _, value in origin.names)]
        # A caption is no name, and its words are everyone's.
        counts.update(_words_in(text for text in texts if len(text.split()) <= 4) | {*map(os.path.basename, texts)})
    return set(counts), {word for word, count in counts.items() if count <= max(len(rows) / 2, 1)}


def _words_in(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in (*re.findall(r"\w+", text), *re.findall(r"[^\W\d_]+|\d+", text))}


def _as_text(index: object) -> object:
    return str(index) if isinstance(index, os.PathLike) else index
