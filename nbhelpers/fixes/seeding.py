"""Gives the transforms of Albumentations and MONAI other random draws in each worker and epoch."""

from collections.abc import Callable
from dataclasses import dataclass

from torch.utils.data import get_worker_info

from nbhelpers.loaders.pipelines import self_seeded


@dataclass(frozen=True)
class SeedTransforms:
    """A `worker_init_fn` that seeds the dataset's pipelines with the worker's seed. `first` is called before that."""

    first: Callable[[int], None] | None = None

    def __call__(self, worker_id: int) -> None:
        if self.first:
            self.first(worker_id)
        if info := get_worker_info():
            for number, (_, pipeline, method) in enumerate(self_seeded(info.dataset)):
                # Workers' seeds are consecutive, so pipelines are set far apart.
                getattr(pipeline, method)((info.seed + (number << 16)) % 2**32)
