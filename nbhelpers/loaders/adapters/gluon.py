"""MXNet Gluon's DataLoader, presented as one of torch's that yields the same batches."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

from torch.utils.data import DataLoader, Dataset

from nbhelpers.loaders.adapters.base import Adapter, SpecOf
from nbhelpers.loaders.spec import LoaderSpec

_PACKAGE = "mxnet.gluon.data"


class Gluon(Adapter):
    def matches(self, loader: Any) -> bool:
        if isinstance(loader, DataLoader):  # a repaired one
            return isinstance(loader.dataset, GluonDataset)
        return _PACKAGE in sys.modules and isinstance(loader, sys.modules[_PACKAGE].DataLoader)

    def unwrap(self, loader: Any) -> DataLoader:
        """Without workers: Gluon's are a pool that already runs, and that belongs to the user."""
        if isinstance(loader, DataLoader):
            return loader
        gluon = sys.modules[_PACKAGE]
        batches, batchify = loader._batch_sampler, loader._batchify_fn
        if batchify is gluon.dataloader.default_mp_batchify_fn:  # the same batches, but in shared memory
            batchify = gluon.dataloader.default_batchify_fn
        order: dict[str, Any] = {"batch_sampler": batches}
        if type(batches) is gluon.BatchSampler and batches._last_batch != "rollover":
            drop_last = batches._last_batch == "discard"
            order = {"sampler": batches._sampler, "batch_size": batches._batch_size, "drop_last": drop_last}
        return DataLoader(GluonDataset(loader._dataset), collate_fn=_Batchify(batchify), **order)

    def spec(self, loader: Any, spec_of: SpecOf) -> LoaderSpec:
        return super().spec(loader, spec_of).with_limit("Samples were read as by a Gluon loader without workers.")

    def is_array(self, value: Any) -> bool:
        return hasattr(type(value), "asnumpy")

    def to_numpy(self, array: Any) -> Any:
        return array.asnumpy()  # numpy would take it apart number by number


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
    if hasattr(type(result), "wait_to_read"):
        result.wait_to_read()
    elif isinstance(result, list | tuple | Mapping):
        for item in result.values() if isinstance(result, Mapping) else result:
            _computed(item)
    return result
