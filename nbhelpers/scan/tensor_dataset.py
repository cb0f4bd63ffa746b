"""Reads a batch of a `TensorDataset` with one index into each tensor. No code of the user's runs for its samples."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import TensorDataset

from nbhelpers.loaders.keys import Keys
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.loaders.torch_internals import is_plain_subset
from nbhelpers.measure.forms import MAX_POSITIONS
from nbhelpers.measure.stacks import StackedSamples, is_stackable


class Tensors(NamedTuple):
    tensors: tuple[torch.Tensor, ...]
    indices: np.ndarray
    """Into the tensors, for each row of the scan."""

    def samples(self, rows: np.ndarray) -> StackedSamples:
        chosen = torch.from_numpy(self.indices[rows])
        return StackedSamples([tensor.index_select(0, chosen) for tensor in self.tensors])


def tensors_of(spec: LoaderSpec, keys: Keys) -> Tensors | None:
    """None wherever a read could fail, or code of the user's would see the samples."""
    dataset: Any = spec.dataset
    subsets = []
    while is_plain_subset(dataset):
        subsets.append(dataset)
        dataset = dataset.dataset
    if type(dataset) is not TensorDataset or spec.setup.collate or not spec.setup.batched or keys.kind != "int":
        return None
    indices, tensors = keys.indices, dataset.tensors
    for subset in subsets:
        if type(subset.indices) not in (list, range, np.ndarray):
            return None
        inner = np.array(subset.indices, object)
        if inner.ndim != 1 or not _all_below(indices, len(inner)) or set(map(type, inner)) != {int}:
            return None
        indices = inner[indices].astype(np.int64)
    fit = all(type(each) is torch.Tensor and each.ndim and _all_below(indices, len(each)) for each in tensors)
    is_small = fit and 0 < len(tensors) <= MAX_POSITIONS and all(is_stackable(each[0]) for each in tensors)
    return Tensors(tensors, indices) if is_small else None


def _all_below(indices: np.ndarray, size: int) -> bool:
    return bool(len(indices)) and 0 <= indices.min() <= indices.max() < size
