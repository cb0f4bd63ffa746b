"""A dataset without some of its samples, and torch's two plain samplers over it.

Lightning and accelerate replace a RandomSampler or a SequentialSampler by one of their own, which draws from
`range(len(dataset))`. So the dataset itself has to be without the bad samples, and not only the sampler.
"""

from collections.abc import Iterator
from typing import Any

from torch.utils.data import RandomSampler, SequentialSampler, Subset

from nbhelpers.fixes.proxy import Proxy


class Remaining(Proxy, Subset):
    """`dataset` with only the indices in `kept`, each of which still gives the same sample.

    The kept samples past the new length also take the places of those that were left out. So `range(len(self))` gives
    every kept sample once, too.
    """

    _wrapped = "dataset"

    def __init__(self, dataset: Any, kept: list[int]) -> None:
        indices, is_kept = list(range(len(dataset))), set(kept)
        gaps = [index for index in range(len(kept)) if index not in is_kept]
        for gap, index in zip(gaps, reversed(kept), strict=False):
            indices[gap] = index
        vars(self).update(dataset=dataset, indices=indices, kept=kept)

    def __len__(self) -> int:
        return len(self.kept)


class RemainingSequentialSampler(SequentialSampler):
    """Yields the indices that the samples had before."""

    data_source: Remaining

    def __iter__(self) -> Iterator[int]:
        return iter(self.data_source.kept)


class RemainingRandomSampler(RandomSampler):
    """Yields the indices that the samples had before."""

    data_source: Remaining

    def __iter__(self) -> Iterator[int]:
        kept = self.data_source.kept
        return (kept[place] for place in super().__iter__())
