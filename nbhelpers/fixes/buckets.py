"""Put samples of similar size in the same batch, so that little padding is needed."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import Sampler

from nbhelpers.fixes.arguments import whole
from nbhelpers.fixes.code import call


class BucketSampler(Sampler[list[int]]):
    """A `batch_sampler` that serves every sample once an epoch, in batches of similar length or shape.

    Args:
        lengths_or_shapes: A number or a shape for each sample, as `measure_lengths` gives.
        batch_size: The most samples in a batch.
        shuffle: Vary the batches and their order from epoch to epoch. No global random generator is used.
        seed: Fixes every epoch's batches. It must be the same on all ranks.
        drop_last: Leave out short batches, and those that the ranks cannot share equally.
        exact: Batch only equal shapes together, so that no padding is needed. Each shape may end in a short batch.
        jitter: Sizes within this fraction of each other may swap places. More gives more varied batches, and
            more padding.
        num_replicas, rank: Taken from torch.distributed if it is running. All ranks get the same number of batches.
            A few batches are halved to achieve that, so that no sample has to be repeated.

    Each pass moves on to the next epoch. Call `set_epoch` to resume, and to keep ranks in step if one of them
    makes an extra pass.
    """

    def __init__(
        self,
        lengths_or_shapes: Any,
        batch_size: int,
        *,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        exact: bool = False,
        jitter: float = 0.03,
        num_replicas: int | None = None,
        rank: int | None = None,
    ) -> None:
        self._shapes = as_shapes(lengths_or_shapes)
        self._indices = np.arange(len(self._shapes))
        self._epoch = [0]  # in a list, so that the copies that `without` makes follow set_epoch
        self.batch_size, self.seed = whole("batch_size", batch_size), whole("seed", seed, 0)
        self.shuffle, self.drop_last, self.exact, self.jitter = shuffle, drop_last, exact, jitter
        self.num_replicas, self.rank = _placement(num_replicas, rank)
        if not 0 <= jitter < np.inf:
            raise ValueError(f"jitter must be a fraction of 0 or more, such as 0.1, not {jitter!r}.")
        self._length = len(self._plan(0))

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch that the next pass serves."""
        self._epoch[0] = whole("epoch", epoch, 0)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[list[int]]:
        # As a generator this counts only passes that start: a loader with workers calls iter() twice.
        self._epoch[0] += 1
        for batch in self._plan(self._epoch[0] - 1 if self.shuffle else 0):
            yield batch.tolist()

    def __repr__(self) -> str:
        names = ["batch_size", "shuffle", "seed", "drop_last", "exact", "jitter"]
        names += ["num_replicas", "rank"] if self.num_replicas > 1 else []
        return call(self, "lengths", **{name: getattr(self, name) for name in names})

    def _only(self, indices: list[int]) -> "BucketSampler":
        sampler = copy.copy(self)
        sampler._indices = np.array(indices)
        sampler._length = len(sampler._plan(0))
        return sampler

    def _plan(self, epoch: int) -> list[np.ndarray]:
        rng = np.random.default_rng([self.seed, epoch])
        indices = rng.permutation(self._indices) if self.shuffle else self._indices
        batches = self._equal_batches(indices) if self.exact else self._similar_batches(indices, rng)
        if self.drop_last:
            batches = [batch for batch in batches if len(batch) == self.batch_size]
        else:
            _halve_largest(batches, -len(batches) % self.num_replicas)
        if self.shuffle:
            batches = [batches[place] for place in rng.permutation(len(batches))]
        return batches[self.rank : len(batches) - len(batches) % self.num_replicas : self.num_replicas]

    def _equal_batches(self, indices: np.ndarray) -> list[np.ndarray]:
        indices = indices[np.lexsort(self._shapes[indices].T[::-1])]
        groups = np.split(indices, np.flatnonzero(np.diff(self._shapes[indices], axis=0).any(axis=1)) + 1)
        size = self.batch_size
        return [group[start : start + size] for group in groups for start in range(0, len(group), size)]

    def _similar_batches(self, indices: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        full, rest = divmod(len(indices), self.batch_size)
        counts = np.array([self.batch_size] * full + [rest] * bool(rest))
        varying = np.ptp(self._shapes, axis=0) > 0
        sizes = np.log(self._shapes[:, varying if varying.any() else [0]] + 1e-6)
        if self.shuffle and self.drop_last:
            # The short batch saves most padding among the longest samples, but those must not always be dropped.
            rng.shuffle(counts)
        if self.shuffle:
            sizes += np.log1p(self.jitter) * rng.random(sizes.shape)
        return _split(indices, sizes, counts)


def _split(indices: np.ndarray, sizes: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    """Halve along the axis that varies most, again and again. One sort would leave the other axes ragged."""
    here = sizes[indices]
    indices = indices[np.argsort(here[:, here.std(axis=0).argmax()], kind="stable")]
    if len(counts) == 1 or sizes.shape[1] == 1:
        return np.split(indices, np.cumsum(counts)[:-1])
    half = len(counts) // 2
    cut = counts[:half].sum()
    return _split(indices[:cut], sizes, counts[:half]) + _split(indices[cut:], sizes, counts[half:])


def _halve_largest(batches: list[np.ndarray], times: int) -> None:
    for _ in range(times):
        place = max(range(len(batches)), key=lambda place: len(batches[place]))
        if len(batches[place]) == 1:
            raise ValueError(
                f"{len(batches)} samples cannot give every rank the same number of batches without repeats. "
                "Use drop_last=True, a larger batch_size or fewer ranks."
            )
        batches[place : place + 1] = np.array_split(batches[place], 2)


def _placement(num_replicas: int | None, rank: int | None) -> tuple[int, int]:
    running = torch.distributed.is_available() and torch.distributed.is_initialized()
    if num_replicas is None:
        num_replicas = torch.distributed.get_world_size() if running else 1
    num_replicas = whole("num_replicas", num_replicas)
    if rank is None and num_replicas > 1 and not running:
        raise ValueError("Give rank as well as num_replicas, or call torch.distributed.init_process_group first.")
    if rank is None:
        rank = torch.distributed.get_rank() if num_replicas > 1 else 0
    if whole("rank", rank, 0) >= num_replicas:
        raise ValueError(f"rank must be below num_replicas, which is {num_replicas}, not {rank}.")
    return num_replicas, int(rank)


def as_shapes(lengths_or_shapes: Any) -> np.ndarray:
    """An array with a row for each sample and a column for each axis."""
    advice = "Give a length, or a shape with the same number of axes, for each sample. measure_lengths finds them."
    if isinstance(lengths_or_shapes, torch.utils.data.Dataset | torch.utils.data.DataLoader):
        raise TypeError(f"Expected sizes, not a {type(lengths_or_shapes).__name__}. {advice}")
    try:
        given = lengths_or_shapes.tolist() if isinstance(lengths_or_shapes, torch.Tensor) else list(lengths_or_shapes)
        shapes = np.array(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(advice) from None
    if shapes.ndim not in (1, 2) or not shapes.size:
        raise ValueError(advice)
    shapes = shapes.reshape(len(shapes), -1)
    if (bad := np.flatnonzero(~(np.isfinite(shapes) & (shapes >= 0)).all(axis=1))).size:
        raise ValueError(f"The size of sample {bad[0]} is {given[bad[0]]}. Sizes must be numbers of 0 or more.")
    return shapes
