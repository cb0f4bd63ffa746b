"""Make a new DataLoader that differs from an old one only where asked."""

import copy
import inspect
from collections.abc import Sized
from typing import Any

from torch.utils.data import (
    BatchSampler,
    DataLoader,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    default_collate,
    default_convert,
)

from nbhelpers.fixes.remaining import Remaining, RemainingRandomSampler, RemainingSequentialSampler
from nbhelpers.fixes.transformed import Transformed
from nbhelpers.loaders.adapters import rewrapped, torch_loader

_SETTINGS = tuple(inspect.signature(DataLoader.__init__).parameters)[1:]
_ORDER = ("batch_size", "shuffle", "sampler", "batch_sampler", "drop_last")
_WITHOUT_WORKERS = {"prefetch_factor": None, "persistent_workers": False, "multiprocessing_context": None, "timeout": 0}


def rebuild(loader: DataLoader, **changes: Any) -> DataLoader:
    """A new loader like `loader`, with `changes` to any of DataLoader's arguments.

    Settings that a change rules out go with it: `num_workers=0` ends `persistent_workers`, and a `batch_sampler`
    replaces `batch_size` and `shuffle`. The dataset, sampler and generator are shared with `loader`, not copied, so
    your calls to `sampler.set_epoch` still count. No sample is read and no random number is drawn.
    """
    outermost, loader = loader, torch_loader(loader)
    if unknown := [name for name in changes if name not in _SETTINGS]:
        raise TypeError(f"A DataLoader has no setting {unknown[0]!r}. Its settings are {', '.join(_SETTINGS)}.")
    if isinstance(new := changes.get("dataset"), Transformed) and isinstance(old := new.dataset, Remaining):
        # Remaining stays outermost, so that the transform gets the original indices from any sampler.
        changes["dataset"] = Remaining(Transformed(old.dataset, new.function, new.field, new.indices), old.kept)
    settings = {name: getattr(loader, name) for name in _SETTINGS if name not in _ORDER and hasattr(loader, name)}
    if changes.get("num_workers") == 0:
        settings.update(_WITHOUT_WORKERS)
    if loader.collate_fn in (default_collate, default_convert) and changes.keys() & {"batch_size", "batch_sampler"}:
        settings["collate_fn"] = None
    settings.update(changes)
    settings.update(_order(loader, changes))
    return rewrapped(outermost, DataLoader(**settings))


def _order(loader: DataLoader, changes: dict[str, Any]) -> dict[str, Any]:
    asked = {name: changes[name] for name in _ORDER if name in changes}
    if asked.get("batch_sampler") is not None:
        return asked
    order: dict[str, Any] = {"batch_size": loader.batch_size, "drop_last": loader.drop_last}
    sampler = loader.sampler
    batches = loader.batch_sampler
    if loader.batch_size is None and batches is not None:
        if not asked and (type(batches) is not BatchSampler or not changes.keys() & {"dataset", "generator"}):
            return {"batch_sampler": _follow(batches, loader, changes)}
        if type(batches) is BatchSampler:
            order, sampler = {"batch_size": batches.batch_size, "drop_last": batches.drop_last}, batches.sampler
        elif "batch_size" not in asked or not asked.keys() & {"sampler", "shuffle", "batch_sampler"}:
            raise ValueError(
                f"This loader's {type(batches).__name__} decides its batches, so {next(iter(asked))} has no effect. "
                "Pass a new batch_sampler, or replace it by passing both batch_size and shuffle."
            )
    if asked.get("batch_size", 1) is None:
        order["drop_last"] = False
    is_stream = any(isinstance(data, IterableDataset) for data in (loader.dataset, changes.get("dataset")))
    if not is_stream and not asked.keys() & {"sampler", "shuffle"}:
        order["sampler"] = _follow(sampler, loader, changes)
    dataset = changes.get("dataset", loader.dataset)
    if isinstance(dataset, Remaining) and "shuffle" in asked and asked.get("sampler") is None:
        generator, shuffle = changes.get("generator", loader.generator), asked.pop("shuffle")
        shuffled = RemainingRandomSampler(dataset, generator=generator)
        asked["sampler"] = shuffled if shuffle else RemainingSequentialSampler(dataset)
    return order | asked


def _follow(sampler: Any, loader: DataLoader, changes: dict[str, Any]) -> Any:
    """`sampler`, or a copy that refers to the new dataset and generator where it referred to the old."""
    links = {}
    old, new = loader.dataset, changes.get("dataset", loader.dataset)
    if new is not old:
        if type(sampler) in (SequentialSampler, RandomSampler) and sampler.data_source is old:
            links["data_source"] = new
        elif type(sampler) in (RemainingSequentialSampler, RemainingRandomSampler) and not isinstance(new, Remaining):
            # The original indices mean nothing to another dataset.
            if isinstance(sampler, SequentialSampler):
                return SequentialSampler(new)
            draws = None if len(sampler) == len(sampler.data_source) else len(sampler)
            return RandomSampler(new, sampler.replacement, draws, changes.get("generator", sampler.generator))
        elif isinstance(old, Sized) and isinstance(new, Sized) and len(old) != len(new):
            raise ValueError(
                f"The {type(sampler).__name__} was made for {len(old)} samples and the new dataset has {len(new)}. "
                "Pass a sampler for it too, or leave samples out with without(loader, indices)."
            )
    if "generator" in changes and getattr(sampler, "generator", False) is loader.generator:
        links["generator"] = changes["generator"]
    if links:
        sampler = copy.copy(sampler)
        vars(sampler).update(links)
    return sampler
