"""TorchGeo's datasets, whose keys are places on a map and whose length counts files."""

from dataclasses import replace
from typing import Any

from torch.utils.data import DataLoader

from nbhelpers.loaders.adapters.base import Adapter, SpecOf
from nbhelpers.loaders.resources import is_instance
from nbhelpers.loaders.spec import LoaderSpec


class TorchGeo(Adapter):
    def matches(self, loader: Any) -> bool:
        return isinstance(loader, DataLoader) and is_instance(loader.dataset, "torchgeo", "GeoDataset")

    def spec(self, loader: Any, spec_of: SpecOf) -> LoaderSpec:
        spec = spec_of(loader)
        spec = replace(spec, setup=replace(spec.setup, length=None))
        samplers = loader.sampler, loader.batch_sampler
        if any(is_instance(each, "torchgeo", f"Random{kind}GeoSampler") for each in samplers for kind in ("", "Batch")):
            return spec.with_limit("Each epoch draws new places, so only those of the next one were read.")
        return spec
