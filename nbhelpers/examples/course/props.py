"""Two aids that let a lesson run from top to bottom, and print the same on any machine."""

import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from nbhelpers.examples.scan_files import write_scans

_CHECKOUT_DATA = Path(__file__).parents[3] / "data"


@dataclass
class Caught:
    error: Exception | None = None


@contextmanager
def show_error() -> Iterator[Caught]:
    """Print the error that the block raises, without its traceback, and keep it as `.error`."""
    caught = Caught()
    try:
        yield caught
    except Exception as error:
        caught.error = error
        heading, relayed, worker_traceback = str(error).partition("\nOriginal Traceback")
        print(f"{type(error).__name__}: {heading}")
        if relayed:
            print("   ...", worker_traceback.strip().splitlines()[-1], sep="\n")
            # The frames keep the failed epoch's workers alive, and workers forked later would complain about them.
            traceback.clear_frames(error.__traceback__)
        for note in getattr(error, "__notes__", ()):
            print(note)
    else:
        print("No error.")


def data_folder() -> Path:
    """The repository's `data` folder or, where the package is installed without it, a temporary copy."""
    return _CHECKOUT_DATA if (_CHECKOUT_DATA / "scans" / "with_scout").is_dir() else Path(_temporary_data().name)


@cache
def _temporary_data() -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory(prefix="nbhelpers-", ignore_cleanup_errors=True)
    write_scans(folder.name)
    return folder
