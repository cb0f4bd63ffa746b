"""Finds the DICOM files that the lessons read."""

import tempfile
from functools import cache
from pathlib import Path

from nbhelpers.examples.scan_files import write_scans

_CHECKOUT_DATA = Path(__file__).parents[3] / "data"


def data_folder() -> Path:
    """The repository's `data` folder or, where the package is installed without it, a temporary copy."""
    return _CHECKOUT_DATA if (_CHECKOUT_DATA / "scans" / "with_scout").is_dir() else Path(_temporary_data().name)


@cache
def _temporary_data() -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory(prefix="nbhelpers-", ignore_cleanup_errors=True)
    write_scans(folder.name)
    return folder
