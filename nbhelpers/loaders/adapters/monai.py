"""MONAI's loaders, whose workers may be threads, and the file headers in its samples."""

import multiprocessing
import re
from typing import Any

from torch.utils.data import DataLoader

from nbhelpers.loaders import torch_internals
from nbhelpers.loaders.adapters.base import Adapter, SpecOf
from nbhelpers.loaders.spec import LoaderSpec, start_method_of

_HEADER = re.compile(r"(^|[_/])meta_dict/")


class Monai(Adapter):
    def matches(self, loader: Any) -> bool:
        """A ThreadDataLoader with `use_thread_workers`. The others behave as any subclass of DataLoader does."""
        return isinstance(loader, DataLoader) and start_method_of(loader) not in multiprocessing.get_all_start_methods()

    def spec(self, loader: Any, spec_of: SpecOf) -> LoaderSpec:
        alone = torch_internals.copy_with(loader, num_workers=0, persistent_workers=False)
        return spec_of(alone).with_limit("The loader's workers are not processes, and were not tried.")

    def is_metadata(self, field: str) -> bool:
        """NIfTI headers hold NaN for what is not set."""
        return bool(_HEADER.search(field))
