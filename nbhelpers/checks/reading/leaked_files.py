"""Reading leaves files open, until the process may open no more."""

import errno
import math
import os
from collections.abc import Iterator

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import words
from nbhelpers.model.findings import Finding, Severity

MOST_EPOCHS = 1000
"""A leak that takes longer to reach the limit is only a note."""
_REMEDY = (
    "Close each file once it is read, with `with open(path) as file:`, or keep only a few open, with "
    "functools.lru_cache. Skipping samples cannot help, and `ulimit -n` only puts the error off."
)


def out_of_files(evidence: Evidence) -> list[int]:
    """The rows that failed only because earlier ones had left too many files open."""
    scan = evidence.scan
    rows = [row for row, fault in scan.faults.items() if os.strerror(errno.EMFILE) in fault.message]
    return rows if scan.fine.any() else []


def find(evidence: Evidence) -> Iterator[Finding]:
    effects, setup = evidence.scan.side_effects, evidence.setup
    if rows := out_of_files(evidence):
        message = (
            f"Reading leaves files open. After about {words.count(evidence.read - len(rows), 'sample')} the system "
            "lets no more be opened, and every later read fails. No sample is to blame."
        )
        yield _finding("error", message, evidence.scan.faults[rows[0]].details)
    elif effects.leaked_files and effects.file_limit:
        each_epoch = len(evidence.plan.epoch_draws) if not evidence.plan.cut else setup.length or 0
        reads = effects.file_limit // len(effects.leaked_files) * max(setup.num_workers, 1)
        epoch = math.ceil(reads / max(each_epoch, 1))
        if epoch == 1 or setup.persistent or not setup.num_workers:  # other workers end with each epoch
            message = (
                f"Every read leaves a file open, such as {effects.leaked_files[0]}, and a process may hold only "
                f'{effects.file_limit:,}. The loop will stop with "Too many open files" in about epoch {epoch:,}.'
            )
            yield _finding("warning" if epoch <= MOST_EPOCHS else "note", message, ())


def _finding(severity: Severity, message: str, details: tuple[tuple[str, str], ...]) -> Finding:
    code = "import resource\nprint(resource.getrlimit(resource.RLIMIT_NOFILE)[0], 'files may be open at once')"
    headline = "the dataset leaves files open"
    return Finding("load", severity, message, _REMEDY, headline=headline, details=details, code=code)


CHECK = Check("leaked_files", "files that are left open", Stage.READING, find, kinds=("load",), finds_errors=True)
