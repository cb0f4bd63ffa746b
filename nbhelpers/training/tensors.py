"""Finds the data and the models among a frame's variables, and the loss in what a step returns."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from nbhelpers.loaders.resources import attributes
from nbhelpers.measure.forms import numbers_of, walk

MAX_ITEMS = 64


def data_in(values: Iterable[Any], depth: int = 3) -> list[torch.Tensor]:
    """The tensors that no trainable layer has made, those inside a batch's lists and dicts too."""
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            is_plain = value.layout == torch.strided and not value.is_meta and value.numel()
            found += [value] if is_plain and not value.requires_grad and not isinstance(value, nn.Parameter) else []
        elif depth and isinstance(value, Mapping | list | tuple) and len(value) <= MAX_ITEMS:
            found += data_in(value.values() if isinstance(value, Mapping) else value, depth - 1)
    return list({id(tensor): tensor for tensor in found}.values())


def models_in(values: Iterable[Any]) -> list[nn.Module]:
    """With those that a trainer holds. The largest comes last."""
    near = (held for value in values for held in (value, *attributes(value).values()))
    models = {id(held): held for held in near if isinstance(held, nn.Module)}
    return sorted(models.values(), key=lambda model: sum(1 for _ in model.modules()))


def losses_in(result: Any) -> list[np.ndarray]:
    floats = {part.field or "": (value, part.form) for part, value in walk(result) if "float" in part.form.dtype}
    single = [field for field, (_, form) in floats.items() if math.prod(form.shape) == 1]
    # Beside its loss, a step may return a metric that is NaN for a class that the batch lacks.
    fields = [field for field in floats if "loss" in field.lower()] or single[:1] or list(floats)[:1]
    return [numbers for field in fields if (numbers := numbers_of(*floats[field])) is not None and numbers.size]


def has_loss(result: Any) -> bool:
    """A step that returns only the model's output says nothing about its targets."""
    return any(numbers.size == 1 for numbers in losses_in(result))


def bad_loss(result: Any) -> str:
    """Empty unless the result holds a loss that is "NaN" or "infinite"."""
    for numbers in losses_in(result):
        if math.isnan(numbers.max()):
            return "NaN"
        if numbers.ndim <= 1 and math.isinf(abs(numbers).max()):  # logits may be masked with -inf
            return "infinite"
    return ""
