"""What happens while a scan runs: the progress bar, and the file to resume from."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tqdm import tqdm

from nbhelpers.model import words
from nbhelpers.report.results import Results
from nbhelpers.report.storage import saved
from nbhelpers.scan.scanner import Scanner

DRAW_SECONDS, JUDGE_SECONDS, SAVE_SECONDS = 0.2, 2.0, 20.0
SHARE_FOR_JUDGING = 0.03
"""Of the scan's time, at most. Judging a million samples takes a while."""
_WITH_TOTAL = "{desc}: {n:,} of {total:,} samples |{bar}| {remaining} left{postfix}"
_WITHOUT_TOTAL = "{desc}: {n:,} samples read in {elapsed}{postfix}"


class _NotebookLine:
    """A file for tqdm that is one output of the cell. What goes to stderr is red, and leaves an empty red line."""

    encoding = "utf-8"

    def __init__(self) -> None:
        from IPython.display import display

        self._output = display({}, raw=True, display_id=True)

    def write(self, text: str) -> None:
        if text:
            line = text.strip()
            self._output.update({"text/plain": line} if line else {}, raw=True)


def _in_notebook() -> bool:
    """Spyder's console has a kernel too, but cannot update an output."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") and "spyder_kernels" not in sys.modules


class Bar(tqdm):
    """Text that leaves nothing behind. Unlike a widget, it works everywhere and adds no state to a saved notebook."""

    monitor_interval = 0  # no thread

    def __init__(self, *arguments: Any, disable: bool = False, **options: Any) -> None:
        if _in_notebook() and not disable:
            options |= {"file": _NotebookLine(), "position": 0, "ncols": 90}
        super().__init__(*arguments, leave=False, disable=disable, **options)


class ProgressBar(Bar):
    def __init__(self, scanner: Scanner, so_far: Callable[[], Results]) -> None:
        super().__init__(desc=scanner.stage, bar_format=_WITHOUT_TOTAL, smoothing=0)
        self._scanner, self._so_far = scanner, so_far
        self._draw_at, self._judge_at, self._stage = 0.0, time.monotonic() + JUDGE_SECONDS, scanner.stage

    def follow(self) -> None:
        now, scanner = time.monotonic(), self._scanner
        if now < self._draw_at:
            return
        read, planned = scanner.progress
        if scanner.stage != self._stage:  # the time left comes from this stage's rate, and not from resumed samples
            self._stage, self.initial = scanner.stage, read
            self.start_t = self.last_print_t = time.time()  # tqdm does not clear a bar whose last print came before
        if read and now >= self._judge_at:
            found = sum(finding.fails for finding in self._so_far().findings)
            self.set_postfix_str(f"{words.count(found, 'finding')} so far", refresh=False)
            self._judge_at = time.monotonic() + max(JUDGE_SECONDS, (time.monotonic() - now) / SHARE_FOR_JUDGING)
        self.n, self.total, self._draw_at = read, planned, time.monotonic() + DRAW_SECONDS
        self.bar_format = _WITH_TOTAL if planned and read <= planned and scanner.stage == "reading" else _WITHOUT_TOTAL
        self.set_description_str(f"waiting for {awaited}" if (awaited := scanner.awaited) else scanner.stage)


class Checkpoint:
    """Writes the report so far, often enough that a killed job loses under a minute."""

    def __init__(self, path: Path, scanner: Scanner, so_far: Callable[[], Results], samples: int) -> None:
        self._path, self._scanner, self._so_far = path, scanner, so_far
        self._samples = samples
        """In the file. A scan that has had to start again must not replace it by less."""
        self._save_at = time.monotonic() + SAVE_SECONDS

    def follow(self) -> None:
        if time.monotonic() >= self._save_at and self._scanner.progress[0] > self._samples:
            self.save(self._so_far())
            self._save_at = time.monotonic() + SAVE_SECONDS

    def save(self, results: Results) -> str:
        """Return why it was not written, if that failed. A full disk must not cost the scan."""
        read = self._scanner.progress[0]
        if read > self._samples or results.scan.finished:
            try:
                saved.save(self._path, saved.Saved(results.scan, results.origins, results.summary, results.versions))
            except OSError as error:
                return f"The file to resume from, {self._path}, could not be written ({error})."
            self._samples = read
        return ""
