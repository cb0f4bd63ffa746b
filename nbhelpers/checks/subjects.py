"""All that a subject, such as CT or text, can add. The general code reaches a subject only through this module.

A package of checks is a subject if it exports a `SUBJECT`. Each default below does nothing.
"""

import importlib
import os
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import numpy as np

from nbhelpers.checks.base import Check
from nbhelpers.checks.evidence import Evidence, Given
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.model.passages import Passage
from nbhelpers.model.records import Field
from nbhelpers.scan.reader import Key, Reader
from nbhelpers.scan.table import Scan

ReadAgain = Callable[[Callable[[Reader, Key], Any]], Any]
"""Runs a function on one row in a reading process. Gives its result, or else a fault or a sentence."""


@dataclass(frozen=True)
class Subject:
    checks: Sequence[Check]
    """Each names the measures that it needs."""

    # Before the scan.

    dataset_at: Callable[[str | os.PathLike], Any] = lambda _path: None
    """The dataset for a path that the user passed in place of a loader."""
    completed: Callable[[Given, LoaderSpec], Given] = lambda given, _spec: given
    """Adds what the user left out and the loader holds, such as a tokenizer."""

    # For the general checks.

    background: Callable[[Scan, Field], Literal["air"] | None] = lambda _scan, _field: None
    """What to pad a field with, where 0 would be a real value."""
    scans: Callable[[Evidence], Mapping[int, bool]] = lambda _evidence: {}
    """The rows that were loaded from a scan, and for each whether that is a whole volume, whose parts are related."""
    sources: Callable[[Evidence], Mapping[str, Mapping[int, int]]] = lambda _evidence: {}
    """By a name such as "DICOM series", a hash for each row. Rows that share one belong in the same split."""

    # For the views.

    measurements: Callable[[Evidence], Iterable[tuple[str, np.ndarray]]] = lambda _evidence: ()
    """Further columns of the profile: a title, and for each row a number or NaN."""
    shares: Callable[[Evidence, Field], Mapping[str, float]] = lambda _evidence, _field: {}
    """What a field consists of, for `Report.fields`."""
    coded_measures: Sequence[str] = ()
    """The measures whose numbers are codes, and so no columns of the profile."""
    needs_viewer: Callable[[Scan, Field], bool] = lambda _scan, _field: False
    """Whether to draw a field as a volume, whatever its shape."""
    with_geometry: Callable[[Scan, int, np.ndarray, Any], Any] = lambda _scan, _row, _voxels, _dataset: None
    """A row's voxels with what its file says of their spacing, for the viewer."""
    is_text: Callable[[Evidence], bool] = lambda _evidence: False
    """Whether `passages` applies to these samples."""
    passages: Callable[[Evidence, int, ReadAgain], Sequence[Passage]] = lambda *_arguments: ()
    """Reads a row again, and gives it as text."""


def checks_in(package: str) -> tuple[Check, ...]:
    """The `CHECK` of each module in the package that has one."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    modules = (importlib.import_module(f"{package}.{each.name}") for each in found)
    return tuple(module.CHECK for module in modules if hasattr(module, "CHECK"))


@cache
def packages() -> tuple[ModuleType, ...]:
    """The packages of checks. They import this module, so they are imported on the first call."""
    found = pkgutil.iter_modules([str(Path(__file__).parent)])
    return tuple(importlib.import_module(f"{__package__}.{each.name}") for each in found if each.ispkg)


@cache
def subjects() -> tuple[Subject, ...]:
    return tuple(package.SUBJECT for package in packages() if hasattr(package, "SUBJECT"))
