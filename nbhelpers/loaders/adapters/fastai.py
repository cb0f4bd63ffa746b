"""fastai's DataLoader, presented as one of torch's that yields the same batches, and its DataLoaders."""

import copy
import os
import sys
from collections.abc import Container, Iterator
from dataclasses import replace
from types import MethodType
from typing import Any

from torch.utils.data import DataLoader, Dataset, get_worker_info

from nbhelpers.loaders.adapters.base import Adapter, SpecOf
from nbhelpers.loaders.resources import is_instance
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.loaders.torch_internals import Epoch

_REPAIRED = "_nbhelpers_loader"


class Fastai(Adapter):
    def matches(self, loader: Any) -> bool:
        return is_instance(loader, "fastai", "DataLoader")

    def members(self, target: Any) -> dict[str, Any]:
        if not is_instance(target, "fastai", "DataLoaders"):
            return {}
        names = [".train", ".valid", *(f"[{place}]" for place in range(2, len(target.loaders)))]
        named = zip(names, target.loaders, strict=False)
        return {name: loader for name, loader in named if name == ".train" or getattr(loader, "n", None) != 0}

    def with_member(self, target: Any, old: Any, new: Any, name: str) -> Any:
        result = copy.copy(target)
        result.loaders = [new if each is old else each for each in target.loaders]
        return result

    def unwrap(self, loader: Any) -> DataLoader:
        if _REPAIRED in vars(loader):
            return vars(loader)[_REPAIRED]
        if not loader.indexed or loader.n is None:
            raise TypeError("This fastai loader reads a stream. Pass a torch DataLoader of its dataset.")
        return DataLoader(
            FastaiItems(loader),
            loader.bs,
            sampler=FastaiOrder(loader),
            drop_last=loader.drop_last,
            num_workers=loader.fake_l.num_workers,
            collate_fn=_DoBatch(loader),
            worker_init_fn=_start_worker,
        )

    def spec(self, loader: Any, spec_of: SpecOf) -> LoaderSpec:
        spec = super().spec(loader, spec_of)
        return spec.before("after_batch") if getattr(loader.after_batch, "fs", None) else spec

    def runs(self, loader: Any, epoch: Epoch) -> bool:
        return epoch.dataset is loader.fake_l

    def failed_epoch(self, loader: Any, epoch: Epoch) -> Epoch:
        return replace(epoch, order=list(loader._DataLoader__idxs))

    def rewrap(self, loader: Any, rebuilt: Any) -> Any:
        result = copy.copy(loader)
        fake = result.fake_l = copy.copy(loader.fake_l)
        fake.dataset, fake.d, fake.default, fake.num_workers = fake, result, result, rebuilt.num_workers
        result.n, result.bs, result.drop_last = len(rebuilt.sampler), rebuilt.batch_size, rebuilt.drop_last
        return _reading_from(rebuilt, result)

    def serve(self, loader: Any, batch: Any) -> Any:
        loader.before_iter()
        on_device = batch if loader.device is None else sys.modules["fastai.torch_core"].to_device(batch, loader.device)
        return loader.after_batch(on_device)


def _reading_from(repaired: DataLoader, loader: Any, kept: Container[str] = ()) -> Any:
    """The steps become bound methods, which fastai does not hand on to a loader of another dataset."""
    vars(loader)[_REPAIRED] = repaired
    steps: dict[str, Any] = {"get_idxs": _get_idxs, "do_item": _do_item, "do_batch": _do_batch, "new": _new}
    for name, step in steps.items():
        if name not in kept:
            setattr(loader, name, MethodType(step, loader))
    return loader


def _new(loader: Any, dataset: Any = None, *arguments: Any, **options: Any) -> Any:
    """`get_preds` reads from such a copy, so one of the same dataset keeps the repair."""
    fresh = type(loader).new(loader, dataset, *arguments, **options | ({"n": loader.n} if dataset is None else {}))
    if dataset is not None:
        return fresh
    return _reading_from(vars(loader)[_REPAIRED], fresh, options)


def _get_idxs(loader: Any) -> list[Any]:
    indices = list(vars(loader)[_REPAIRED].sampler)
    return sorted(indices) if type(loader).__name__ in ("DataLoader", "TfmdDL") and not loader.shuffle else indices


def _do_item(loader: Any, index: Any) -> Any:
    repaired = vars(loader)[_REPAIRED]
    return repaired.dataset[next(iter(repaired.sampler)) if index is None else index]  # None asks for any sample


def _do_batch(loader: Any, samples: Any) -> Any:
    return vars(loader)[_REPAIRED].collate_fn(samples)


class FastaiItems(Dataset):
    """The samples after `after_item`. One that raises SkipItemException is None."""

    def __init__(self, loader: Any) -> None:
        self.loader, self.dataset = loader, loader.dataset
        self._begun_in: int | None = None

    def __len__(self) -> int:
        return self.loader.n

    def __getitem__(self, index: Any) -> Any:
        if self._begun_in != os.getpid():
            self._begun_in = os.getpid()
            self.loader.before_iter()  # it tells the transforms whether they train or validate
        return self.loader.do_item(index)


class FastaiOrder:
    """The loader's order, drawn with a copy of its generator."""

    def __init__(self, loader: Any) -> None:
        self.loader, self.dataset = copy.copy(loader), loader.dataset
        self.loader.rng = copy.copy(loader.rng)

    def __len__(self) -> int:
        return self.loader.n

    def __iter__(self) -> Iterator[Any]:
        self.loader.randomize()
        yield from self.loader.get_idxs()

    def __deepcopy__(self, memo: dict[int, Any]) -> "FastaiOrder":
        return FastaiOrder(self.loader)


class _DoBatch:
    __name__ = "create_batch"

    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __call__(self, samples: Any) -> Any:
        kept = samples if self.loader.prebatched else [sample for sample in samples if sample is not None]
        return self.loader.do_batch(kept)


def _start_worker(_: int) -> None:
    from fastai.torch_core import set_seed

    if (worker := get_worker_info()) is not None:
        set_seed(worker.seed)
