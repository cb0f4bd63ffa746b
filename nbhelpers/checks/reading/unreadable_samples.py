"""Reading a sample raises, kills the process or never returns."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.collation.padding import PAD_BEFORE_CROP
from nbhelpers.checks.evidence import Evidence
from nbhelpers.checks.reading.leaked_files import out_of_files
from nbhelpers.checks.reading.missing_indices import USE_ILOC, given_lists, is_missing_label, past_the_end
from nbhelpers.ct.volume import VolumeError
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding, Kind, Severity
from nbhelpers.model.records import Fault
from nbhelpers.scan.needs import Suspicion

_KINDS: dict[str, Kind] = {"raise": "load", "crash": "crash", "hang": "hang"}
# The errors of torchvision, MONAI, albumentations and TorchIO for a crop that does not fit.
_CROP_TOO_LARGE = re.compile(
    r"(?i)\b(crop|roi|patch) [^/]*(larger|bigger|exceed|greater)|smaller than [^/]*\b(crop|roi|patch)\b"
)
_SIZE_ZERO = re.compile(r"[(\[ ]0[,)\]]")
# Those of Python, numpy and torch when a crop's corner is drawn from an empty range.
_EMPTY_RANGE = re.compile(r"empty range|low >= high|high <= 0|expects 'from' to be less than 'to'")
_CORNER = re.compile(r"rand\w*\(.*\w\s*[\])]?\s*-\s*\w|integers\(.*-")
# Those of torch and numpy when a grey or RGBA image meets three means.
_OTHER_CHANNELS = re.compile(
    r"shape \[1, \d+, \d+\] doesn't match the broadcast shape \[3,|tensor a \([124]\) must match .* b \(3\)"
    r"|broadcast together with shapes \(\d+,\d+(,[24])?\) \((1,1,)?3,?\)"
)
_ONE_MODE = "Open every image in one mode, as with .convert('RGB')"
OTHER_ERRORS_SHOWN = 4
MAX_PARTNERS = 200
# What differs between two samples with one cause: quoted keys, paths, file names and numbers.
_PARTICULARS = re.compile(r"""'[^']*'|"[^"]*"|[/\\\d]|\w\.\w""")


def rereads(evidence: Evidence) -> Iterator[Suspicion]:
    for kind in _KINDS:
        if rows := [row for row, fault in evidence.scan.faults.items() if fault.kind == kind]:
            yield Suspicion((kind, None, None), np.array(rows), lambda reading: reading is None)


def find(evidence: Evidence) -> Iterator[Finding]:
    scan = evidence.scan
    if given_lists(evidence):
        return
    explained = {*past_the_end(evidence).tolist(), *out_of_files(evidence)}
    causes: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for row, fault in sorted(scan.faults.items()):
        if row not in explained:
            causes[fault.kind, fault.type, fault.where if fault.kind == "raise" else ""].append(row)
    for (kind, _, _), listed in causes.items():
        rows, fault = np.array(listed), scan.faults[listed[0]]
        severity: Severity = "warning" if fault.ends_epoch_quietly else "error"
        confirmed = scan.confirmed((kind, None, None), rows)
        if not scan.fine.any() and len(rows) > max(evidence.read / 2, 1):
            yield _every_sample(evidence, fault, severity, len(rows))
            continue
        by_chance = np.setdiff1d(rows, confirmed)
        if bad_files := _partner_files(evidence, by_chance):
            own = [row for row in confirmed.tolist() if evidence.culprit_origin(row).path in bad_files]
            yield _bad_partners(evidence, bad_files, np.union1d(by_chance, own).astype(np.intp), severity)
            confirmed = np.setdiff1d(confirmed, own)
        elif len(by_chance):
            what = f"reading a sample {_predicate(fault)}"
            yield evidence.by_chance(_KINDS[kind], severity, by_chance, what, details=fault.details)
        if len(confirmed):
            yield _culprits(evidence, confirmed, severity)


def _partner_files(evidence: Evidence, rows: np.ndarray) -> list[str]:
    """The files at fault in reads that failed by chance. None if storage fails at random, which spares no file."""
    scan = evidence.scan
    if not len(rows) or scan.faults[int(rows[0])].kind != "raise" or evidence.files.usual_count < 2:
        return []
    files = [evidence.culprit_origin(row).path for row in rows[:MAX_PARTNERS].tolist()]
    bad = [file for file in dict.fromkeys(files) if file and not evidence.files.was_read_well(file)]
    return bad if sum(file in bad for file in files) > len(files) / 2 else []


def _bad_partners(evidence: Evidence, files: list[str], rows: np.ndarray, severity: Severity) -> Finding:
    fault, listed = evidence.scan.faults[int(rows[0])], words.listed(files, 3)
    return Finding(
        "load",
        severity,
        f"In {words.out_of(len(rows), evidence.read, 'read')}, the dataset fails on {listed}. It draws a second "
        "file at random, as for mixup, a mosaic or a triplet, so any sample can fail and none is to blame.",
        f"Replace {words.these(files, 'file')}, or take {words.them(files)} out of the list that the dataset draws "
        "from. Skipping samples cannot help.",
        headline=f"{words.and_more(files[0], len(files))}, drawn at random, {_predicate(fault)}",
        details=fault.details,
    )


def _predicate(fault: Fault) -> str:
    return {"raise": f"raises {fault.type}", "crash": "kills the process", "hang": "never returns"}[fault.kind]


def _remedy(fault: Fault, rows: np.ndarray) -> str:
    these, they, they_are = words.these(rows), *(("it", "it is") if len(rows) == 1 else ("they", "they are"))
    if fault.kind == "crash":
        return f"Replace the file or skip {these}. try/except cannot catch a crash, so {they} must not be read."
    if fault.kind == "hang":
        return f"Put a bound on the loop or the wait, or skip {these}. If {they_are} just slow, raise timeout=."
    if _OTHER_CHANNELS.search(fault.message):
        return f"{_ONE_MODE}, which keeps {these}. Or {words.skip(rows, True)}."
    first = (
        "Do what the error says" if fault.type == VolumeError.__name__ else "Repair this data or the line that raises"
    )
    return f"{first}, or {words.skip(rows)}."


def _stream_remedy(fault: Fault) -> tuple[str, actions.Skip | None]:
    first = f"{_ONE_MODE}. Or handle" if _OTHER_CHANNELS.search(fault.message) else "Handle"
    remedy = f"{first} this sample inside __iter__. A generator ends when it fails, so nothing outside can skip it."
    return remedy, actions.Skip() if fault.kind == "raise" else None


def _reading_fails(evidence: Evidence, row: int) -> str:
    return f"Reading {evidence.index(row)} fails: {evidence.scan.faults[row]}"


def _culprits(evidence: Evidence, rows: np.ndarray, severity: Severity) -> Finding:
    fault = evidence.scan.faults[int(rows[0])]
    message = words.sentence(_reading_fails(evidence, int(rows[0])))
    predicate = {
        "raise": f"cannot be read ({fault.type})",
        "crash": "kills the process",
        "hang": "never finishes loading",
    }
    if fault.ends_epoch_quietly:
        predicate["raise"] = "ends the epoch early"
        message = (
            f"Reading {evidence.index(rows[0])} raises StopIteration, often from next() on something empty. "
            "The loop takes that for the end of the epoch, and silently leaves out every later batch."
        )
    remedy, repair = _stream_remedy(fault) if evidence.setup.stream else (_remedy(fault, rows), actions.Skip())
    # Skipping is for bad data. In these two cases the code is at fault.
    if is_missing_label(evidence, int(rows[0])):
        remedy, repair = USE_ILOC, None
    elif _is_smaller_than_a_crop(fault):
        remedy, repair = PAD_BEFORE_CROP, None
    details = (*fault.line, *_other_errors(evidence, rows))
    return evidence.blame(
        _KINDS[fault.kind], severity, rows, predicate[fault.kind], message, remedy, details=details, repair=repair
    )


def _is_smaller_than_a_crop(fault: Fault) -> bool:
    """An empty range alone may also come from an empty list, so the line has to subtract a size."""
    is_corner = _EMPTY_RANGE.search(fault.message) and (_CORNER.search(fault.where) or re.search(r"-\d", fault.message))
    return bool(is_corner or (_CROP_TOO_LARGE.search(fault.message) and not _SIZE_ZERO.search(fault.message)))


def _other_errors(evidence: Evidence, rows: np.ndarray) -> list[tuple[str, str]]:
    """One line of code can fail for several reasons, and the message quotes only the first."""
    examples: dict[tuple[str, ...], int] = {}
    for row in rows.tolist():
        wording = tuple(word for word in evidence.scan.faults[row].message.split() if not _PARTICULARS.search(word))
        examples.setdefault(wording, row)
        if len(examples) > OTHER_ERRORS_SHOWN:
            break
    others = list(examples.values())[1:]
    return [("also", _reading_fails(evidence, row)) for row in others]


def _every_sample(evidence: Evidence, fault: Fault, severity: Severity, count: int) -> Finding:
    remedy = "The fault is in the dataset's code or its settings, such as a path, and not in one sample."
    if evidence.setup.stream:  # an iterator may stay dead after one bad sample
        remedy = "Look at the first error. It may come from the stream's code, or from one file that it read first."
    if evidence.plan.keys.kind == "tensor":
        remedy += " The sampler yields tensors, which dicts and pandas do not take: call .tolist() on its indices."
    return Finding(
        _KINDS[fault.kind],
        severity,
        words.sentence(f"None of the {words.count(count, 'sample')} tried can be read: {fault}"),
        remedy,
        headline=f"reading any sample {_predicate(fault)}",
        details=(*fault.line, *([("file", fault.file)] if fault.file else [])),
    )


def _also_in_the_workers(own: Finding, later: Finding) -> Finding | None:
    """The real workers draw other random numbers, so they may meet a random fault in another batch."""
    line = dict(own.details).get("in")
    return own if line and line == dict(later.details).get("in") else None


CHECK = Check(
    "unreadable_samples",
    "samples that raise, crash or hang when read",
    Stage.READING,
    find,
    kinds=("load", "crash", "hang"),
    finds_errors=True,
    rereads=rereads,
    explains={"failing_workers": _also_in_the_workers},
)
