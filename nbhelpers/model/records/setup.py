"""The settings of a loader."""

from dataclasses import dataclass
from typing import NamedTuple


class Terms(NamedTuple):
    """The words that differ between streams and indexed datasets."""

    kind: str
    ordered_by: str
    unit: str
    """What one row of the scan is. A stream that the loader does not batch serves batches of its own."""


@dataclass(frozen=True)
class Setup:
    """How the loader is configured."""

    dataset: str
    length: int | None
    stream: bool
    batched: bool
    batch_size: int | None
    drop_last: bool
    collate: str | None
    """The name of the user's own collate function; None for torch's."""
    sampler: str
    torch_makes_batches: bool
    """Whether torch cuts the sampler's indices into batches, and no batch sampler of the user's composes them."""
    num_workers: int
    persistent: bool
    start_method: str
    in_order: bool
    prefetched: int
    """How many batches the sampler runs ahead of the loop."""
    last_step: str = ""
    """The code that gets each collated batch before the loop does, such as a subclass's `__iter__`."""
    reads_ahead: int = 0
    """By how many batches a wrapper is ahead of the loop, which therefore fails so much sooner."""
    ranks: int = 1
    """Among how many ranks the sampler or the stream says that it shares the data out."""

    @property
    def terms(self) -> Terms:
        if self.stream:
            return Terms("streams", "stream", "sample" if self.batched else "batch")
        return Terms("indexed datasets", "sampler", "sample")


class RankShare(NamedTuple):
    """One rank's batches, in a scan of a distributed run."""

    batches: tuple[int, ...]
    """For each, its number in the scan, or -1 if that does not hold it."""
    status: tuple[int, ...] = ()
    """For each, its `BatchStatus` in the rank's own scan, where it had one."""
