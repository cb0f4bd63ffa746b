"""`tune`: measures worker settings, and returns the fastest loader that serves the same data."""

import numbers
from typing import Any

from nbhelpers.api.tuning.result import Tuning
from nbhelpers.api.tuning.search import Search
from nbhelpers.loaders.adapters import torch_loader


def tune(loader: Any, *, seconds: float = 20, progress: bool = True) -> Tuning:
    """Try numbers of workers, prefetching and persistent workers, and return the fastest as `.loader`.

    It stops trying after about `seconds`. A setting that would change the data is never tried. `loader` is left as it
    was. Raises `ValueError` if its batches cannot be made.
    """
    if not isinstance(seconds, numbers.Real) or not seconds > 0:
        raise ValueError(f"seconds must be a positive number, not {seconds!r}.")
    torch_loader(loader)  # refuses what is no loader
    search = Search(loader, float(seconds))
    return Tuning(loader, search.run(progress), search.current, search.notes)
