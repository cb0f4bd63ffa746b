"""Presents MXNet Gluon's DataLoader as one of torch's that yields the same batches. It never imports MXNet itself."""

import sys
from collections.abc import Callable
from typing import Any

from torch.utils.data import DataLoader, Dataset

from nbhelpers.measure.forms import walk

_PACKAGE = "mxnet.gluon.data"


def is_gluon_loader(target: Any) -> bool:
    return _PACKAGE in sys.modules and isinstance(target, sys.modules[_PACKAGE].DataLoader)


def as_torch_loader(loader: Any) -> DataLoader:
    """Without workers: Gluon's are a pool that already runs, and that belongs to the user."""
    gluon = sys.modules[_PACKAGE]
    batches, batchify = loader._batch_sampler, loader._batchify_fn
    if batchify is gluon.dataloader.default_mp_batchify_fn:  # the same batches, but in shared memory
        batchify = gluon.dataloader.default_batchify_fn
    order: dict[str, Any] = {"batch_sampler": batches}
    if type(batches) is gluon.BatchSampler and batches._last_batch != "rollover":
        drop_last = batches._last_batch == "discard"
        order = {"sampler": batches._sampler, "batch_size": batches._batch_size, "drop_last": drop_last}
    return DataLoader(GluonDataset(loader._dataset), collate_fn=_Batchify(batchify), **order)


class GluonDataset(Dataset):
    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: Any) -> Any:
        return _computed(self.dataset[index])


class _Batchify:
    def __init__(self, batchify: Callable[[Any], Any]) -> None:
        self.batchify = batchify
        self.__name__ = getattr(batchify, "__name__", type(batchify).__name__)

    def __call__(self, samples: list[Any]) -> Any:
        return _computed(self.batchify(samples))


def _computed(result: Any) -> Any:
    """MXNet computes lazily, so an error would surface only later, when somebody reads the array."""
    for _, value in walk(result):
        if hasattr(type(value), "wait_to_read"):
            value.wait_to_read()
    return result
