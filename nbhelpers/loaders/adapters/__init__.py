"""One adapter for each family of loader. To support another, add a file here and an entry to `ADAPTERS`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from torch.utils.data import DataLoader

from nbhelpers.loaders.adapters.accelerate import Accelerate
from nbhelpers.loaders.adapters.base import Adapter, reads_ahead
from nbhelpers.loaders.adapters.fastai import Fastai
from nbhelpers.loaders.adapters.geometric import Geometric
from nbhelpers.loaders.adapters.gluon import Gluon
from nbhelpers.loaders.adapters.huggingface import HuggingFace
from nbhelpers.loaders.adapters.lightning import Lightning
from nbhelpers.loaders.adapters.litdata import LitData
from nbhelpers.loaders.adapters.monai import Monai
from nbhelpers.loaders.adapters.pytorch import PyTorch
from nbhelpers.loaders.adapters.repeating import Repeating
from nbhelpers.loaders.adapters.torchdata import TorchData
from nbhelpers.loaders.adapters.torchgeo import TorchGeo
from nbhelpers.loaders.adapters.torchio import TorchIO
from nbhelpers.loaders.adapters.webdataset import WebLoader
from nbhelpers.loaders.adapters.wrappers import OwnLoader, Wrapper
from nbhelpers.loaders.holders import is_iterated, loaders_in
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.loaders.torch_internals import Epoch
from nbhelpers.loaders.watched import unwatched

ADAPTERS: tuple[Adapter, ...] = (
    Gluon(),
    Fastai(),
    Lightning(),
    Accelerate(),
    WebLoader(),
    Wrapper(),
    OwnLoader(),
    Repeating(),
    LitData(),
    TorchGeo(),
    TorchIO(),
    Monai(),
    TorchData(),
    HuggingFace(),
    Geometric(),
    PyTorch(),
)
"""Wrappers come first. PyTorch comes last, since it matches every subclass of DataLoader."""


def is_loader(target: Any) -> bool:
    return _first_match(unwatched(target), ADAPTERS) is not None


def layers_of(loader: Any) -> Iterator[tuple[Adapter, Any]]:
    """Each adapter that applies, with the loader that it applies to, from the outside in."""
    if not is_loader(loader):
        inside = [*loaders_in(loader)]
        advice = f"Pass one of its loaders, such as {inside[0]}." if inside else "Wrap a dataset in DataLoader first."
        raise TypeError(f"Expected a DataLoader, not a {type(loader).__name__}. {advice}")
    adapters: Sequence[Adapter] = ADAPTERS
    while adapter := _first_match(loader := unwatched(loader), adapters):
        yield adapter, loader
        adapters, loader = _remaining(adapters, adapter), adapter.unwrap(loader)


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


def _served(layers: list[tuple[Adapter, Any]], batch: Any) -> Any:
    """A collated batch as the loop gets it, after the loader's wrappers have normalised or moved it."""
    for adapter, layer in reversed(layers):
        batch = adapter.serve(layer, batch)
    return batch


def loader_running(epoch: Epoch, candidates: Iterable[Any]) -> tuple[Any, Epoch] | None:
    """The first of these objects that is a loader in this epoch, and the epoch as that loader counts it."""
    for loader in filter(is_loader, candidates):
        if any(adapter.is_part_of_loop(loader) for adapter in ADAPTERS):
            continue
        for adapter, layer in layers_of(loader):
            if adapter.runs(layer, epoch):
                return unwatched(loader), adapter.failed_epoch(layer, epoch)
    return None


def spec_of(loader: Any, adapters: Sequence[Adapter] | None = None) -> LoaderSpec:
    loader, adapters = unwatched(loader), ADAPTERS if adapters is None else adapters
    adapter = _first_match(loader, adapters)
    if adapter is None:
        raise TypeError(f"A {type(loader).__name__} is not a loader that nbhelpers can read.")
    spec = adapter.spec(loader, lambda inner: spec_of(inner, _remaining(adapters, adapter)))
    setup = replace(spec.setup, reads_ahead=spec.setup.reads_ahead + reads_ahead(loader))
    return replace(spec, setup=setup, serve=partial(_served, list(layers_of(loader))))


def _first_match(loader: Any, adapters: Sequence[Adapter]) -> Adapter | None:
    return next((adapter for adapter in adapters if adapter.matches(loader)), None)


def _remaining(adapters: Sequence[Adapter], used: Adapter) -> list[Adapter]:
    return [adapter for adapter in adapters if adapter is not used or adapter.nests]


@dataclass(frozen=True)
class Members:
    """The loaders of an object that is not one loader itself."""

    target: Any
    adapter: Adapter
    loaders: dict[str, Any]

    @property
    def interleaved(self) -> bool:
        """Whether one loop takes batches from all of them."""
        return is_iterated(self.target)

    def replaced(self, name: str, loader: Any) -> Any:
        return self.adapter.with_member(self.target, self.loaders[name], loader, name)


def members_of(target: Any) -> Members | None:
    target = unwatched(target)
    for adapter in () if is_loader(target) else ADAPTERS:
        if loaders := adapter.members(target):
            return Members(target, adapter, loaders)
    return None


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


def named_fields(value: Any) -> dict[str, Any]:
    return next(filter(None, (adapter.named_fields(value) for adapter in ADAPTERS)), {})


def is_metadata(field: str) -> bool:
    return any(adapter.is_metadata(field) for adapter in ADAPTERS)
