"""webdataset's WebLoader: a pipeline whose first stage is a DataLoader."""

import math
from dataclasses import replace
from typing import Any

from nbhelpers.loaders.adapters.base import SpecOf
from nbhelpers.loaders.adapters.wrappers import Wrapper
from nbhelpers.loaders.resources import is_instance
from nbhelpers.loaders.spec import LoaderSpec


class WebLoader(Wrapper):
    def matches(self, loader: Any) -> bool:
        return is_instance(loader, "webdataset", "DataPipeline") and super().matches(loader)

    def spec(self, loader: Any, spec_of: SpecOf) -> LoaderSpec:
        spec = spec_of(self.unwrap(loader))
        # `with_epoch` ends an epoch of a stream that may be endless. It counts what the last stage gives.
        if loader.nsamples > 0 and (items := _items_in_a_batch(loader, spec)):
            spec = replace(spec, epoch_samples=math.ceil(loader.nsamples * items))
        return spec.before("the rest of the pipeline") if len(loader.pipeline) > 1 else spec


def _items_in_a_batch(loader: Any, spec: LoaderSpec) -> float | None:
    """How many items of the stream go into one of the loop's batches. None if an unknown stage may regroup them."""
    items: float = spec.setup.batch_size or 1
    sizes = [size for stage in getattr(spec.dataset, "pipeline", ()) if (size := _batch_size_of(stage))]
    sizes += [spec.setup.batch_size] if spec.setup.batch_size else []
    for stage in loader.pipeline[1:]:
        if size := _batch_size_of(stage):
            items *= size
            sizes.append(size)
        elif _name_of(stage) in ("_unbatched", "_unlisted") and sizes:
            items /= sizes.pop()
        elif _name_of(stage) not in ("_shuffle", "_map", "_map_tuple", "_map_dict", "_to_tuple", "_rename"):
            return None
    return items


def _name_of(stage: Any) -> str:
    return str(getattr(getattr(stage, "f", None), "__name__", ""))


def _batch_size_of(stage: Any) -> int:
    return int([*stage.args, stage.kw.get("batchsize", 20)][0]) if _name_of(stage) == "_batched" else 0
