"""litdata's StreamingDataLoader, which numbers its dataset's epochs and sends batches in a format of its own."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from torch.utils.data import IterableDataset

from nbhelpers.loaders import torch_internals
from nbhelpers.loaders.adapters.base import Adapter, SpecOf
from nbhelpers.loaders.resources import is_instance
from nbhelpers.loaders.spec import LoaderSpec


class LitData(Adapter):
    def matches(self, loader: Any) -> bool:
        return is_instance(loader, "litdata", "StreamingDataLoader")

    def unwrap(self, loader: Any) -> Any:
        return torch_internals.copy_with(loader, collate_fn=getattr(loader.collate_fn, "collate_fn", loader.collate_fn))

    def spec(self, loader: Any, spec_of: SpecOf) -> LoaderSpec:
        spec = super().spec(loader, spec_of)
        if loader.restore:
            return spec.with_limit("The loader will resume a saved state, and batches are counted from there.")
        return replace(spec, dataset=NextEpoch(loader.dataset, loader.current_epoch + 1))

    def rewrap(self, loader: Any, rebuilt: Any) -> Any:
        inner = self.unwrap(loader)
        settings = "dataset", "collate_fn", "batch_size", "drop_last", "num_workers"
        if any(getattr(rebuilt, name) is not getattr(inner, name) for name in settings):
            raise ValueError("a StreamingDataLoader takes only litdata's datasets. Write the chunks again")
        return loader


class NextEpoch(IterableDataset):
    """Begins an epoch as the loader does, in the process that reads."""

    def __init__(self, dataset: Any, epoch: int) -> None:
        self.dataset, self.epoch = dataset, epoch

    def __iter__(self) -> Iterator[Any]:
        self.dataset.reset_state_dict()
        self.dataset.set_epoch(self.epoch)
        return iter(self.dataset)
