"""What a loader's samplers and wrappers say about sharing the data among ranks."""

import re
from typing import Any

from torch.utils.data import BatchSampler, DistributedSampler, RandomSampler, SequentialSampler

from nbhelpers.loaders.resources import attributes, is_instance

_INSIDE = "batch_sampler", "sampler", "original"
WORLD_SIZES = "num_replicas", "world_size", "_world_size", "num_processes"
_REPEATS = re.compile(r"RASampler|RepeatAug|RepeatedAug")


def samplers_in(source: Any) -> list[Any]:
    """A sampler or a batch sampler, and those that it wraps."""
    found = [source]
    for sampler in found:
        held = attributes(sampler)
        # Lightning's DistributedSamplerWrapper holds the user's sampler as if that were a dataset.
        inner = [*map(held.get, _INSIDE), attributes(held.get("dataset")).get("_sampler")]
        found += [each for each in inner if each is not None and all(each is not known for known in found)]
    return found


def world_size_in(*parts: Any) -> int:
    """Among how many ranks these samplers or this stream share the data out."""
    sizes = [attributes(part).get(name) for part in parts for name in WORLD_SIZES]
    return max((size for size in sizes if type(size) is int), default=1)


def draws_each_once(samplers: list[Any]) -> bool:
    """Whether the ranks together are meant to draw every sample of the dataset."""

    def covers(sampler: Any) -> bool:
        if isinstance(sampler, RandomSampler):
            return not sampler.replacement and len(sampler) == len(sampler.data_source)
        kinds = BatchSampler, SequentialSampler, DistributedSampler
        return type(sampler) in kinds or is_instance(sampler, "accelerate", "BatchSamplerShard")

    return all(map(covers, samplers))


def repeats_on_purpose(samplers: list[Any]) -> bool:
    """As with weights, or with repeated augmentation, which gives each sample to several ranks."""
    return any(
        _REPEATS.search(type(each).__name__) or attributes(each).get("replacement") or "num_repeats" in attributes(each)
        for each in samplers
    )


def is_dispatched(layers: list[Any]) -> bool:
    """Whether rank 0 reads for all, and sends each its part."""
    return any(is_instance(layer, "accelerate", "DataLoaderDispatcher") for layer in layers)


def agree_on_the_shuffle(layers: list[Any]) -> None:
    """What accelerate does as each epoch begins. All ranks have to call it."""
    for layer in layers:
        if is_instance(layer, "accelerate", "DataLoaderShard") and layer.rng_types is not None:
            from accelerate.utils import synchronize_rng_states

            synchronize_rng_states(layer.rng_types, layer.synchronized_generator)


def next_epoch(*parts: Any) -> None:
    """As the loop does with `set_epoch`."""
    epochs = {id(part): (part, getattr(part, "epoch", 0)) for part in parts if hasattr(part, "set_epoch")}
    for part, epoch in epochs.values():
        part.set_epoch(epoch + 1 if type(epoch) is int else 1)
