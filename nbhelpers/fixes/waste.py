"""Measure the sizes in a dataset, and how much padding each way of batching it needs."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from torch.utils.data import IterableDataset

from nbhelpers.fixes.arguments import Ints, check_dataset, resolve_axes, wholes
from nbhelpers.fixes.buckets import BucketSampler, as_shapes
from nbhelpers.fixes.convert import Unfit, to_tensor
from nbhelpers.fixes.fields import get_field, is_sequence, parts
from nbhelpers.model import words
from nbhelpers.process.randomness import preserved

if TYPE_CHECKING:
    import pandas as pd


def measure_lengths(dataset: Any, field: str | int | None = None, axes: Ints | None = 0) -> list[Any]:
    """The size of `field` in every sample: a length for one axis, or a shape for several (None for all).

    Every sample is read once, in this process. The global random generators are put back afterwards.
    """
    check_dataset(dataset)
    if isinstance(dataset, IterableDataset):
        raise TypeError("A stream has no indices, so it cannot be bucketed. Make a list of its samples first.")
    name, axes = None if field is None else str(field), wholes("axes", axes, None)
    sizes = []
    with preserved():
        for index in range(len(dataset)):
            try:
                sizes.append(_size(get_field(dataset[index], name), name, axes))
            except Exception as error:
                error.add_note(f"Raised while measuring index {index}. nbh.diagnose(dataset) finds all bad samples.")
                raise
    return sizes


def _size(value: Any, field: str | None, axes: Ints | None) -> Any:
    children = parts(value)
    if field is None and children and not (isinstance(value, list) and np.isscalar(value[0])):
        raise ValueError(f"Say which field to measure, such as field={str(next(iter(children)))!r}.")
    if axes == 0 and (is_sequence(value) or isinstance(value, str)):
        return len(value)
    try:
        shape = tuple(value.shape if hasattr(value, "shape") else to_tensor(value).shape)
    except Unfit:
        raise ValueError(
            f"There is no size to measure: {words.named(field)} is of type {type(value).__name__}."
        ) from None
    if axes is None:
        return shape
    sizes = tuple(shape[axis] for axis in resolve_axes(axes, shape))
    return sizes[0] if isinstance(axes, int) else sizes


def compare_padding(lengths_or_shapes: Any, batch_size: int, *, seed: int = 0) -> "pd.DataFrame":
    """What one shuffled epoch costs under each strategy, as a table with a row for each.

    `padding` counts the cells that are added, `waste` is their share of all cells served, and `cropped` is the
    share of the real cells that is cut off.
    """
    shapes = as_shapes(lengths_or_shapes)
    buckets = BucketSampler(shapes, batch_size, seed=seed, num_replicas=1)
    order = np.random.default_rng(seed).permutation(len(shapes))
    shuffled = np.split(order, range(batch_size, len(order), batch_size))
    cropped = np.minimum(shapes, np.quantile(shapes, 0.95, axis=0, method="higher"))
    strategies: dict[str, tuple[np.ndarray, Iterable[Any]]] = {
        "pad to the largest sample": (shapes, [order]),
        "pad each batch": (shapes, shuffled),
        "crop the largest 5%, then pad": (cropped, shuffled),
        "bucket, then pad": (shapes, buckets),
    }
    total = shapes.prod(axis=1).sum()
    rows = []
    for name, (sizes, batches) in strategies.items():
        real = sizes.prod(axis=1).sum()
        served = sum(len(batch) * sizes[batch].max(axis=0).prod() for batch in batches)
        rows.append((name, round(served - real), _share(served - real, served), _share(total - real, total)))
    import pandas as pd  # slow to import, and a training script does not need it

    return pd.DataFrame(rows, columns=["strategy", "padding", "waste", "cropped"]).set_index("strategy")


def _share(part: float, total: float) -> float:
    return part / total if total else 0.0
