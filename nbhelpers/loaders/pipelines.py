"""Finds a dataset's pipelines of transforms, and the steps in them."""

import re
from typing import Any, NamedTuple

import torch

from nbhelpers.loaders.resources import attributes, is_instance, reachable
from nbhelpers.loaders.spec import name_of

_PIPELINE_NAME = re.compile(r"transform|augment|tfm|preprocess|pipeline|^_?augs?$")
_PICKS_STEPS = re.compile("Random|OneOf|SomeOf|OneOrOther|Selective")
_SEEDS = {("albumentations", "BaseCompose"): "set_random_seed", ("albumentations", "BasicTransform"): "set_random_seed"}
_SEEDS["monai", "Randomizable"] = "set_random_state"


def _pipelines_in(*datasets: Any) -> list[tuple[str, Any]]:
    """Whatever holds steps, and every callable under a name such as `transform`, with that name."""
    named = ((path.rpartition(".")[2].lower(), held) for path, held in reachable(*datasets))
    return [(name, held) for name, held in named if _steps_of(held) or (callable(held) and _names_pipeline(name))]


def _names_pipeline(name: str) -> bool:
    return name.isidentifier() and bool(_PIPELINE_NAME.search(name))


def _steps_of(pipeline: Any) -> list[Any]:
    """torchvision, MONAI, TorchIO and Albumentations all keep their steps in `transforms`."""
    if isinstance(pipeline, torch.nn.Sequential):
        return list(pipeline)
    steps = attributes(pipeline).get("transforms")
    is_pipeline = isinstance(steps, list | tuple) and (callable(pipeline) or hasattr(pipeline, "__getitem__"))
    return list(steps) if is_pipeline and steps is not None and all(map(callable, steps)) else []


def steps_in(*datasets: Any) -> list[Any]:
    """OneOf and its like count as one step, so that two reads go through the same steps."""
    steps = [step for _, pipeline in _pipelines_in(*datasets) for step in _steps_of(pipeline)]
    return [step for step in steps if not _steps_of(step) or _picks_steps(step)]


def lone_transforms(*datasets: Any) -> list[Any]:
    """Those that are no list of steps, as in `transform=RandomCrop(64)`."""
    return [pipeline for _, pipeline in _pipelines_in(*datasets) if not _steps_of(pipeline)]


def _picks_steps(container: Any) -> bool:
    chance = attributes(container).get("p")
    return bool(_PICKS_STEPS.search(name_of(container))) or (isinstance(chance, float) and chance < 1)


def input_pipelines(dataset: Any) -> list[Any]:
    """Those that are called on a sample's input as it was loaded. TorchIO's are called on a subject, loaded or not."""
    return [
        pipeline
        for name, pipeline in _pipelines_in(dataset)
        if callable(pipeline)
        and (_names_pipeline(name) or not isinstance(pipeline, torch.nn.Sequential))
        and not isinstance(pipeline, torch.utils.data.Dataset)
        and not ("target" in name or is_instance(pipeline, "torchio", "Transform"))
    ]


def library_of(step: Any) -> str:
    """The package that defines a step. torchvision's second API is "v2"."""
    module = type(step).__module__
    return "v2" if module.startswith("torchvision.transforms.v2") else module.partition(".")[0]


class SelfSeeded(NamedTuple):
    """A library's pipeline that draws from a generator of its own, which torch does not seed in a worker."""

    path: str
    """The expression that leads to it from the dataset, such as ".transform"."""
    pipeline: Any
    method: str
    """The one that takes a seed."""


def self_seeded(dataset: Any) -> list[SelfSeeded]:
    """Only the outermost ones, since each seeds its steps."""
    found: list[SelfSeeded] = []
    for path, held in reachable(dataset):
        method = next((method for kind, method in _SEEDS.items() if is_instance(held, *kind)), None)
        if method and path and not any(path.startswith((f"{outer.path}.", f"{outer.path}[")) for outer in found):
            found.append(SelfSeeded(path, held, method))
    return found
