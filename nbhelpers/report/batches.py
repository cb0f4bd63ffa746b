"""Looks up a batch of the epoch: its status, where it fails, and the samples in it."""

import numbers
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from nbhelpers.checks.failure import Locator
from nbhelpers.model import words
from nbhelpers.model.findings import Failure
from nbhelpers.model.records import State
from nbhelpers.report.samples import Samples


class BatchStatus(IntEnum):
    """In order of how much attention a batch needs."""

    FINE = 0
    UNREAD = 1
    SUSPECT = 2
    FAILS = 3


class Batches:
    def __init__(self, samples: Samples, first_failure: Failure | None) -> None:
        self._scan, self._samples, self._first_failure = samples.scan, samples, first_failure

    @property
    def count(self) -> int:
        return self._scan.plan.epoch_batches

    def checked(self, number: Any) -> int:
        """Validate a batch number from the user. A negative one counts from the end."""
        count = self.count
        if not isinstance(number, numbers.Integral) or not -count <= int(number) < count:
            known = f"Choose a whole number from 0 to {count - 1:,}." if count else "There are none."
            raise IndexError(f"There is no batch {words.key(number)}. {known}")
        return int(number) % count

    @cached_property
    def status(self) -> np.ndarray:
        state = self._scan.batches.state[: self.count]
        status = np.where(state == State.UNREAD, BatchStatus.UNREAD, BatchStatus.FINE).astype(np.uint8)
        places = np.flatnonzero(self._samples.blamed[self._scan.plan.epoch_draws])
        status[np.searchsorted(self._scan.plan.starts, places, side="right") - 1] = BatchStatus.SUSPECT
        status[state == State.FAILED] = BatchStatus.FAILS
        if (failure := self._first_failure) and failure.batch < self.count:
            status[failure.batch] = BatchStatus.FAILS
        return status

    def status_on(self, rank: int) -> np.ndarray:
        """Of that rank's batches. One whose samples were all read for a lower rank counts as not read."""
        share = self._scan.ranks[rank]
        numbers = np.array(share.batches, int)
        if share.status:
            return np.array(share.status, np.uint8)
        return np.where(numbers < 0, BatchStatus.UNREAD, self.status[numbers]).astype(np.uint8)

    @cached_property
    def bad(self) -> np.ndarray:
        """The batches that fail or hold a culprit."""
        return np.flatnonzero(self.status >= BatchStatus.SUSPECT)

    @cached_property
    def locator(self) -> Locator:
        return Locator(self._samples.evidence, self._samples.findings)

    def failure_of(self, batch: int) -> Failure | None:
        first, fault = self._first_failure, self._scan.batches.faults.get(batch)
        if first and first.batch == batch:
            return first
        return self.locator.locate(batch, fault) if fault else None

    def of_row(self, row: int) -> int | None:
        """None for a sample that this epoch leaves out."""
        places = np.flatnonzero(self._scan.plan.epoch_draws == row)
        return int(np.searchsorted(self._scan.plan.starts, places[0], side="right")) - 1 if len(places) else None

    def default_row(self, batch: int) -> int | None:
        """The row to show first: the one that the batch fails on, or else a culprit, or else its first."""
        rows, failure = self._scan.plan.rows_of(batch), self.failure_of(batch)
        if failure and failure.position is not None and failure.position < len(rows):
            return int(rows[failure.position])
        return int(rows[self._samples.blamed[rows].argmax()]) if len(rows) else None
