"""Skip samples that turn out to be bad while training runs."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from torch.utils.data import Dataset, IterableDataset

from nbhelpers.fixes.arguments import check_dataset
from nbhelpers.fixes.code import call
from nbhelpers.fixes.record import SkipLog
from nbhelpers.fixes.streams import read_on
from nbhelpers.loaders.keys import plain

_MOST_SAMPLED = 100
_MIN_FAILURES = 8
_STREAM_PATIENCE = 1000
_BAD = object()


class SkipBad(Dataset):
    """A dataset or stream that skips samples that raise, are None, or that `is_bad` rejects.

    Batches stay full. In a stream the next sample moves up. Otherwise a good sample of the same batch is read a
    second time, which keeps buckets, splits and ranks apart. If the batch has none, the stand-in is a recent good
    sample or, failing that, any in the dataset. A crash or a hang cannot be caught here; use `without` for those.

    Args:
        dataset: A dataset or an IterableDataset.
        is_bad: Given a sample, returns True to skip it.
        errors: The exceptions that mean a bad sample. Others are raised as usual.
        limit: Raise once more than this share of the samples is found to be bad, as that points to one shared cause.
        log: A file to which the record is appended as lines of JSON. By default it is temporary.
    """

    def __new__(cls, dataset: Any = None, *args: Any, **options: Any) -> "SkipBad":
        return object.__new__(_SkipBadStream if isinstance(dataset, IterableDataset) else cls)

    def __init__(
        self,
        dataset: Any,
        is_bad: Callable[[Any], Any] | None = None,
        *,
        errors: type[Exception] | tuple[type[Exception], ...] = Exception,
        limit: float = 0.9,
        log: str | os.PathLike[str] | None = None,
    ) -> None:
        check_dataset(dataset)
        if is_bad is not None and not callable(is_bad):
            raise TypeError("is_bad must be a function of a sample. For known indices, use without(loader, indices).")
        if not 0 < limit < 1:
            raise ValueError(f"limit must be a share between 0 and 1, such as 0.9, not {limit!r}.")
        self.dataset, self.is_bad, self.errors, self.limit = dataset, is_bad, errors, limit
        self.log = None if log is None else os.fspath(log)
        self._record = SkipLog(log)
        self._recent: deque[Any] = deque(maxlen=_MOST_SAMPLED)
        self._reads = self._failures = 0
        self._last_reason = ""

    @property
    def skipped(self) -> dict[Any, str]:
        """The reason for each index skipped so far, in this process or in its workers."""
        return self._record.read()

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: Any) -> Any:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[Any]) -> list[Any]:
        samples = [self._read(index) for index in indices]
        good = [index for index, sample in zip(indices, samples, strict=True) if sample is not _BAD]
        self._recent.extend(good)
        self._reads += len(samples)
        self._failures += len(samples) - len(good)
        if self._failures >= min(_MIN_FAILURES, self._reads) and self._failures > self.limit * self._reads:
            self._give_up_if_most_are_bad()
        turns = itertools.count()
        return [self._replacement(good, next(turns)) if sample is _BAD else sample for sample in samples]

    def __repr__(self) -> str:
        return call(self, "dataset", is_bad=self.is_bad, errors=self.errors, limit=self.limit, log=self.log)

    def _read(self, index: Any, *, record: bool = True) -> Any:
        try:
            sample = self.dataset[index]
        except self.errors as error:
            if isinstance(error, IndexError) and isinstance(key := plain(index), int) and key >= len(self):
                raise  # the end of the dataset, which a `for` loop over it waits for
            reason: str | None = _describe(error)
        else:
            reason = self._reason_to_skip(sample)
        if reason is None:
            return sample
        self._last_reason = f"index {plain(index)!r} {reason}"
        if record:
            self._record.add(index, reason)
        return _BAD

    def _reason_to_skip(self, sample: Any) -> str | None:
        if sample is None:
            return "is None"
        return "was rejected by is_bad" if self.is_bad is not None and self.is_bad(sample) else None

    def _replacement(self, good: list[Any], turn: int) -> Any:
        """Read again, not reused, so that random transforms differ and no two rows share memory."""
        turn %= max(len(good), 1)
        for index in itertools.chain(good[turn:], good[:turn], reversed(self._recent), self._sampled_keys()):
            if (sample := self._read(index, record=False)) is not _BAD:
                return sample
        raise self._give_up("no good sample could be found")

    def _give_up_if_most_are_bad(self) -> None:
        """A run of bad samples may be one bad folder, so look at the whole dataset before giving up."""
        spread = list(self._sampled_keys())
        needed, good = (1 - self.limit) * len(spread) - 1e-9, 0
        for index in spread:
            good += self._read(index, record=False) is not _BAD
            if good >= needed:
                self._reads, self._failures = len(spread), 0
                return
        raise self._give_up(f"{len(spread) - good} of {len(spread)} samples from all over the dataset are bad")

    def _sampled_keys(self) -> Iterator[Any]:
        keys = list(self.dataset) if isinstance(self.dataset, Mapping) else range(len(self))
        for place in np.random.default_rng(0).choice(len(keys), min(len(keys), _MOST_SAMPLED), replace=False):
            yield keys[place]

    def _give_up(self, evidence: str) -> RuntimeError:
        return RuntimeError(
            f"SkipBad gave up: {evidence}. For example, {self._last_reason}. "
            "So many faults usually share one cause, such as a wrong path. nbh.diagnose(dataset) can find it."
        )


class _SkipBadStream(SkipBad, IterableDataset):
    __getitem__ = __getitems__ = None  # type: ignore[assignment]

    def __len__(self) -> int:
        raise TypeError("A stream that skips samples has no length until it has been read.")

    def __iter__(self) -> Iterator[Any]:
        reads = failures = 0
        for key, sample, error in read_on(self.dataset):
            if error is not None and not isinstance(error, self.errors):
                raise error
            reads += 1
            if (reason := self._reason_to_skip(sample) if error is None else _describe(error)) is None:
                yield sample
                continue
            failures += 1
            self._last_reason = f"position {key} {reason}"
            self._record.add(key, reason)
            if reads >= _STREAM_PATIENCE and failures > self.limit * reads:
                break
        if failures > self.limit * reads:
            raise self._give_up(f"{failures} of the stream's first {reads} samples are bad")


def _describe(error: BaseException) -> str:
    return f"raised {type(error).__name__}: {error}"
