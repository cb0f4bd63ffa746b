"""Small tensors of one form, stacked. That they can be stacked says more quickly than their shapes that they agree."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import torch

from nbhelpers.measure.forms import form_of, numbers_of
from nbhelpers.model.records import Form

MAX_STACKED_BYTES = 2**16
"""Of each array. Larger ones are measured where they lie."""
_DTYPE, _REQUIRES_GRAD = attrgetter("dtype"), attrgetter("requires_grad")


class Stack(NamedTuple):
    form: Form
    """Of each tensor."""
    numbers: Any


class StackedSamples(Sequence[tuple[torch.Tensor, ...]]):
    """Samples that are tuples of stackable tensors, held as one tensor for each place."""

    def __init__(self, tensors: list[torch.Tensor]) -> None:
        self._tensors = tensors

    def __len__(self) -> int:
        return len(self._tensors[0])

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return StackedSamples([tensor[position] for tensor in self._tensors])
        return tuple(tensor[position] for tensor in self._tensors)

    def stacks(self) -> list[Stack]:
        forms = [form_of(tensor[0]) for tensor in self._tensors]
        return [Stack(form, numbers_of(tensor, form)) for form, tensor in zip(forms, self._tensors, strict=True)]


def is_stackable(tensor: torch.Tensor) -> bool:
    """Whether it holds a few real numbers, in the processor's memory and with no gradient."""
    form = form_of(tensor)
    return not form.flaw and 0 < tensor.nbytes <= MAX_STACKED_BYTES and numbers_of(tensor, form) is not None


def stack_of(values: Sequence[Any]) -> Stack | None:
    """None unless they are several stackable tensors of one form."""
    first = values[0]
    if type(first) is not torch.Tensor or len(values) < 2 or set(map(type, values)) != {torch.Tensor}:
        return None
    if not is_stackable(first):
        return None
    if len(set(map(_DTYPE, values))) > 1 or any(map(_REQUIRES_GRAD, values)):  # torch would stack those
        return None
    try:
        stacked = torch.stack(tuple(values))
    except RuntimeError:
        return None
    return None if (form := form_of(stacked)).flaw else Stack(form_of(first), numbers_of(stacked, form))
