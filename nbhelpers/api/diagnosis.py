"""`diagnose`: from a loader to a report."""

import numbers
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from nbhelpers.api.report import Report, Source, judge
from nbhelpers.checks.values import unmet_expectation
from nbhelpers.loaders.spec import spec_of
from nbhelpers.loaders.target import as_loader
from nbhelpers.model.records import Field
from nbhelpers.scan.origin import Origins
from nbhelpers.scan.scanner import Options, Scanner
from nbhelpers.scan.table import Scan


def diagnose(
    loader: DataLoader | Dataset | str | os.PathLike | Any,
    *,
    batch_size: int | None = None,
    collate_fn: Callable[[Any], Any] | None = None,
    timeout: float = Options.timeout,
    workers: int | None = None,
    limit: int | None = None,
    progress: bool = True,
    expect: Any = None,
    client: Any = None,
) -> Report:
    """Read every sample that training will meet, and report what is wrong. An interrupt gives a partial report.

    Args:
        loader: A DataLoader, a dataset, or the path of a folder of scans. It is left as it was.
        batch_size, collate_fn: For a dataset or a folder, as in DataLoader.
        timeout: Seconds for one sample, after which it counts as hanging.
        workers: How many processes read. 0 reads in this one, which a crash then takes down.
        limit: The most samples to read. By default all, or 20,000 of a stream or sampler with no length.
        progress: Whether to show a progress bar.
        expect: What the model wants of a batch, by field: `{"image": ((None, 1, 64, 64), torch.float32)}`.
        client: A `dask.distributed.Client`, to read on its cluster.

    >>> import torch
    >>> diagnose([torch.ones(3), torch.ones(3), torch.ones(2), torch.ones(3)], batch_size=2, progress=False).verdict
    'Batch 1 will fail at position 0: index 2 has shape (2,).'
    """
    options = checked(Options(timeout, workers, limit, client))
    diagnosis = Diagnosis(as_loader(loader, batch_size, collate_fn), options, unmet_expectation.parse(expect))
    return diagnosis.run(progress)


def checked(options: Options) -> Options:
    if not isinstance(options.timeout, numbers.Real) or not options.timeout > 0:
        raise ValueError(f"timeout must be a positive number of seconds, not {options.timeout!r}.")
    for name, least in (("workers", 0), ("limit", 1)):
        value = getattr(options, name)
        if value is not None and (not isinstance(value, numbers.Integral) or int(value) < least):
            raise ValueError(f"{name} must be a whole number from {least} up, or None, not {value!r}.")
    if options.client is not None and not hasattr(options.client, "submit"):
        raise TypeError(f"client must be a dask.distributed.Client, not {options.client!r}.")
    return options


class Diagnosis:
    """One scan of a loader, with the means to judge it while it runs and when it is done."""

    def __init__(self, loader: Any, options: Options, expect: Mapping[Field, Any]) -> None:
        self.scanner = Scanner(spec_of(loader), options)
        self.source = Source(loader, options, expect, self.scanner.fetcher)

    def run(self, progress: bool, **known: Any) -> Report:
        if not progress:
            return self.report_on(self.scanner.run(**known))
        with _Bar(self.scanner) as bar:
            self.scanner.on_progress = bar.follow
            scan = self.scanner.run(**known)
            bar.follow(self.scanner)
        self.scanner.on_progress = None
        return self.report_on(scan)

    def report_on(self, scan: Scan) -> Report:
        return judge(scan, Origins(scan, self.scanner.spec.dataset), self.source)


class _Bar(tqdm):
    """Text, not a widget: it works everywhere, and leaves no widget state in a saved notebook."""

    monitor_interval = 0  # no thread

    def __init__(self, scanner: Scanner) -> None:
        super().__init__(desc=scanner.stage, unit=" samples", leave=False)
        self._drawn = 0.0

    def follow(self, scanner: Scanner) -> None:
        if time.monotonic() - self._drawn > 0.2:
            self.n, self.total = scanner.progress
            self._drawn = time.monotonic()
            self.set_description_str(scanner.stage)
