"""webdataset's WebLoader: a pipeline whose first stage is a DataLoader."""

from dataclasses import replace
from typing import Any

from nbhelpers.loaders.adapters.base import SpecOf, is_instance
from nbhelpers.loaders.adapters.wrappers import Wrapper
from nbhelpers.loaders.spec import LoaderSpec


class WebLoader(Wrapper):
    def matches(self, loader: Any) -> bool:
        return is_instance(loader, "webdataset", "DataPipeline") and super().matches(loader)

    def spec(self, loader: Any, spec_of: SpecOf) -> LoaderSpec:
        spec = spec_of(self.unwrap(loader))
        if loader.nsamples > 0:  # `with_epoch` ends an epoch of a stream that may be endless
            spec = replace(spec, epoch_samples=loader.nsamples * (spec.setup.batch_size or 1))
        return spec.before("the rest of the pipeline") if len(loader.pipeline) > 1 else spec
