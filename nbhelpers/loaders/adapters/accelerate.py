"""The loaders that accelerate prepares, which are also those of transformers' Trainer."""

from typing import Any

from nbhelpers.loaders.adapters.base import Adapter, SpecOf
from nbhelpers.loaders.holders import with_loader
from nbhelpers.loaders.resources import is_instance
from nbhelpers.loaders.spec import LoaderSpec


class Accelerate(Adapter):
    def matches(self, loader: Any) -> bool:
        return is_instance(loader, "accelerate", "DataLoaderAdapter")

    def unwrap(self, loader: Any) -> Any:
        return loader.base_dataloader

    def spec(self, loader: Any, spec_of: SpecOf) -> LoaderSpec:
        spec = super().spec(loader, spec_of)
        # It begins each epoch with `set_epoch`, which we may not call on the user's sampler or dataset.
        seeded = [loader.get_sampler(), loader.dataset]
        if any(hasattr(each, "set_epoch") and getattr(each, "epoch", 0) != loader.iteration for each in seeded):
            spec = spec.in_unknown_order()
        if skipped := loader.skip_batches:
            return spec.with_limit(
                f"The first {skipped:,} batches were read and counted, though the loader skips them."
            )
        return spec

    def rewrap(self, loader: Any, rebuilt: Any) -> Any:
        return with_loader(loader, loader.base_dataloader, rebuilt)

    def serve(self, loader: Any, batch: Any) -> Any:
        from accelerate.utils import send_to_device

        device = loader.state.device if is_instance(loader, "accelerate", "DataLoaderDispatcher") else loader.device
        return batch if device is None else send_to_device(batch, device)
