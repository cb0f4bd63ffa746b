"""Finds out whether a sample is made from other samples that are drawn at random, as for MixUp, a mosaic or a triplet.

A skipped sample is then still read, as the partner of others.
"""

import itertools
import numbers
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from types import FrameType
from typing import Any

import numpy as np
import torch

from nbhelpers.model.records import Origin
from nbhelpers.process.faults import is_users_code
from nbhelpers.scan.fetch import Fetcher
from nbhelpers.scan.files.own import own_files
from nbhelpers.scan.reader import Key, Reader, WorkerContext
from nbhelpers.scan.reading import Reading
from nbhelpers.scan.table import Scan

SAMPLES, MIN_READS, MAX_READS, SECONDS = 4, 8, 1000, 1.0
MAX_FILES = 20_000


def draws_partners(scan: Scan, origin: Callable[[int], Origin], fetcher: Fetcher) -> bool:
    """The scan's record of files shows it, unless partners are rare or in memory. So a few samples are read often."""
    if not scan.randomness.is_random or scan.setup.stream or not scan.fine.any():
        return False
    rows, entries = own_files(scan).flat()
    identities = scan.files.entries["identity"][entries]
    is_first = np.diff(rows, prepend=-1) != 0
    is_further = identities != identities[is_first][np.cumsum(is_first) - 1]
    if np.isin(identities[is_further], identities[is_first]).any():
        return True
    if not scan.finished:
        return False
    paths = frozenset(os.path.abspath(scan.files.name(each).path) for each in entries[is_first][:MAX_FILES].tolist())
    fine = np.flatnonzero(scan.fine)
    tried = fine[np.unique(np.linspace(len(fine) // 3, len(fine) - 1, SAMPLES).astype(int))].tolist()
    indices = [{key for _, key in origin(row).hops if type(key) is int} for row in tried]
    job = Reading(replace(WorkerContext.of(scan.plan), seed=1), FindPartners(indices, paths), [scan.keys(tried)])
    return any(found is True for found in fetcher.run_harmlessly(job))


@dataclass(frozen=True)
class FindPartners:
    """A function for a `Reading`: whether reads of one sample open other samples' files, or load other indices.

    Its hooks are never removed, so it has to run in a process of its own.
    """

    indices: list[set[int]]
    """For each key, its index in each dataset that it passes through."""
    paths: frozenset[str]
    """The first file of each sample."""

    def __call__(self, reader: Reader, keys: list[Key]) -> bool:
        opened: set[str] = set()
        passed: dict[Any, set[int]] = defaultdict(set)
        is_dataset_code = cache(lambda code: is_users_code(code.co_filename))

        def note_file(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "open" and isinstance(arguments[0], str | os.PathLike):
                opened.add(os.path.abspath(arguments[0]))

        def note_call(frame: FrameType, _event: str, _argument: Any) -> None:
            if is_dataset_code(code := frame.f_code) or _is_method_of_dataset(frame):
                for name in code.co_varnames[: code.co_argcount]:
                    if (number := _whole(frame.f_locals.get(name))) is not None:
                        passed[code, name].add(number)

        seen: dict[tuple[int, Any], set[frozenset[Any]]] = defaultdict(set)
        takes_index: set[Any] | None = None
        deadline = time.monotonic() + SECONDS
        sys.addaudithook(note_file)
        for count, place in enumerate(itertools.cycle(range(len(keys)))):
            if count >= MAX_READS or (count >= MIN_READS and time.monotonic() > deadline):
                break
            opened.clear()
            passed.clear()
            sys.settrace(note_call)
            reader.read(keys[place])
            sys.settrace(None)
            # A parameter that gets the sample's own index in every read belongs to a function that loads a sample.
            own = {parameter for parameter, values in passed.items() if values & self.indices[place]}
            takes_index = own if takes_index is None else takes_index & own
            for parameter in takes_index:
                seen[place, parameter].add(frozenset(passed[parameter]))
            if files := opened & self.paths:  # none once a cache has the sample
                seen[place, None].add(frozenset(files))
        return any(len(kinds) > 1 for (_, source), kinds in seen.items() if source in {None, *(takes_index or ())})


def _is_method_of_dataset(frame: FrameType) -> bool:
    """Also of an installed library's dataset."""
    code = frame.f_code
    if code.co_argcount < 2 or code.co_varnames[0] != "self":
        return False
    return issubclass(type(frame.f_locals.get("self")), torch.utils.data.Dataset)


def _whole(value: Any) -> int | None:
    is_scalar = type(value) is torch.Tensor and value.numel() == 1 and value.dtype == torch.int64
    return int(value) if is_scalar or issubclass(type(value), numbers.Integral) else None
