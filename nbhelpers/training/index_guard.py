"""Checks indices before a GPU kernel gets them. There, a bad one spoils the CUDA context until Python restarts."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode


class IndexGuard(TorchFunctionMode):
    """It raises what the same call raises on the CPU."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if check := _CHECKS.get(func):
            check(*args, **kwargs or {})
        return func(*args, **kwargs or {})


def _outside(indices: torch.Tensor, low: int, end: int, ignored: int | None = None) -> int | None:
    if indices.is_floating_point() or indices.dtype == torch.bool:
        return None
    values = indices.long()
    odd = values[((values < low) | (values >= end)) & (values != (low if ignored is None else ignored))]
    return int(odd[0]) if len(odd) else None


def _loss(input: torch.Tensor, target: torch.Tensor, *_: Any, ignore_index: int = -100, **__: Any) -> None:
    if (odd := _outside(target, 0, input.shape[min(1, input.ndim - 1)], ignore_index)) is not None:
        raise IndexError(f"Target {odd} is out of bounds.")


def _binary_loss(input: torch.Tensor, target: torch.Tensor, *_: Any, **__: Any) -> None:
    for name, values in ("input", input), ("target", target):
        if not ((values >= 0) & (values <= 1)).all():
            raise RuntimeError(f"all elements of {name} should be between 0 and 1")


def _embedding(input: torch.Tensor, weight: torch.Tensor, *_: Any, **__: Any) -> None:
    if _outside(input, 0, len(weight)) is not None:
        raise IndexError("index out of range in self")


def _one_hot(input: torch.Tensor, num_classes: int = -1) -> None:
    if _outside(input, 0, num_classes if num_classes > 0 else 2**62) is not None:
        raise RuntimeError("Class values must be non-negative, and smaller than num_classes.")


def _along(input: torch.Tensor, dim: int, index: torch.Tensor, *_: Any, negative: bool = False, **__: Any) -> None:
    size = input.shape[dim] if input.ndim else 1
    if (odd := _outside(index, -size * negative, size)) is not None:
        raise IndexError(f"index {odd} is out of bounds for dimension {dim % max(input.ndim, 1)} with size {size}")


def _subscript(input: torch.Tensor, key: Any, *_: Any) -> None:
    for dim, index in enumerate(key if isinstance(key, tuple) else (key,)):
        if isinstance(index, torch.Tensor) and index.dtype in (torch.int64, torch.int32) and dim < input.ndim:
            _along(input, dim, index, negative=True)
        elif type(index) not in (int, slice):  # after a mask, None or ..., an index's position is not its axis
            return


_CHECKS: dict[Any, Callable[..., None]] = {
    F.cross_entropy: _loss,
    F.nll_loss: _loss,
    F.binary_cross_entropy: _binary_loss,
    F.embedding: _embedding,
    F.embedding_bag: _embedding,
    F.one_hot: _one_hot,
    torch.Tensor.__getitem__: _subscript,
    torch.Tensor.__setitem__: _subscript,
    torch.Tensor.scatter_: _along,
    torch.Tensor.scatter_add_: _along,
    **{
        getattr(owner, name): _along
        for owner in (torch, torch.Tensor)
        for name in ("gather", "scatter", "scatter_add", "index_select")
    },
}
