"""One adapter for each family of loader. To support another, add a file here and an entry to `ADAPTERS`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from torch.utils.data import DataLoader

from nbhelpers.loaders.adapters.base import Adapter
from nbhelpers.loaders.adapters.gluon import Gluon
from nbhelpers.loaders.adapters.huggingface import HuggingFace
from nbhelpers.loaders.adapters.monai import Monai
from nbhelpers.loaders.adapters.pytorch import PyTorch
from nbhelpers.loaders.adapters.torchdata import TorchData
from nbhelpers.loaders.adapters.torchio import TorchIO
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.loaders.watched import unwatched

ADAPTERS: tuple[Adapter, ...] = (Gluon(), TorchIO(), Monai(), TorchData(), HuggingFace(), PyTorch())
"""Wrappers come first. PyTorch comes last, since it matches every subclass of DataLoader."""


def is_loader(target: Any) -> bool:
    return _first_match(unwatched(target), ADAPTERS) is not None


def layers_of(loader: Any) -> Iterator[tuple[Adapter, Any]]:
    """Each adapter that applies, with the loader that it applies to, from the outside in."""
    if not is_loader(loader):
        raise TypeError(f"Expected a DataLoader, not a {type(loader).__name__}. Wrap a dataset in DataLoader first.")
    adapters = list(ADAPTERS)
    while adapter := _first_match(loader := unwatched(loader), adapters):
        yield adapter, loader
        adapters.remove(adapter)
        loader = adapter.unwrap(loader)


def torch_loader(loader: Any) -> DataLoader:
    """The innermost DataLoader, which has the dataset, the sampler and the other settings."""
    *_, (_, innermost) = layers_of(loader)
    return innermost


def rewrapped(loader: Any, plain: DataLoader) -> Any:
    """`plain`, a changed copy of `torch_loader(loader)`, with the class and the wrappers of `loader`."""
    rebuilt = plain
    for adapter, layer in reversed(list(layers_of(loader))):
        rebuilt = adapter.rewrap(layer, rebuilt)
    return rebuilt


def spec_of(loader: Any, adapters: Sequence[Adapter] | None = None) -> LoaderSpec:
    loader, adapters = unwatched(loader), ADAPTERS if adapters is None else adapters
    adapter = _first_match(loader, adapters)
    if adapter is None:
        raise TypeError(f"A {type(loader).__name__} is not a loader that nbhelpers can read.")
    return adapter.spec(loader, lambda inner: spec_of(inner, [other for other in adapters if other is not adapter]))


def _first_match(loader: Any, adapters: Sequence[Adapter]) -> Adapter | None:
    return next((adapter for adapter in adapters if adapter.matches(loader)), None)


def table_adapter(store: Any) -> Adapter | None:
    return next((adapter for adapter in ADAPTERS if adapter.is_table(store)), None)


def is_foreign_array(value: Any) -> bool:
    return any(adapter.is_array(value) for adapter in ADAPTERS)


def to_numpy(value: Any) -> np.ndarray:
    if not isinstance(value, np.ndarray | np.generic | int | float | list):
        for adapter in ADAPTERS:
            if adapter.is_array(value):
                return adapter.to_numpy(value)
    return np.asarray(value)


def is_metadata(field: str) -> bool:
    return any(adapter.is_metadata(field) for adapter in ADAPTERS)
