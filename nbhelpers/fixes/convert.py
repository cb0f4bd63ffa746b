"""Turn the values of one field into tensors of one dtype, without changing any of them."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from nbhelpers.fixes.fields import check_depth

NUMBER = (int, float, complex, np.number, np.bool_)
# torch can store these, but can neither compare nor promote them.
_UNSIGNED = {torch.uint16: torch.int32, torch.uint32: torch.int64, torch.uint64: torch.int64}


class Unfit(ValueError):
    """A value that a rule cannot take. `Collate` adds the field's name to the message."""

    def __init__(self, position: int, problem: str) -> None:
        super().__init__(position, problem)
        self.position, self.problem = position, problem

    def __str__(self) -> str:
        return f"The value at position {self.position} {self.problem}"


def to_tensors(values: Sequence[Any], dtype: torch.dtype | None = None) -> list[torch.Tensor]:
    tensors = [to_tensor(value, position) for position, value in enumerate(values)]
    if dtype is None:
        if len({tensor.dtype for tensor in tensors}) == 1:
            return tensors
        dtype = _common_dtype(values, tensors)
    return [_cast_or_refuse(tensor, dtype, position) for position, tensor in enumerate(tensors)]


def to_tensor(value: Any, position: int = 0, depth: int = 0) -> torch.Tensor:
    """The result may share memory with `value`, so it must not be written to."""
    check_depth(depth)
    if isinstance(value, torch.Tensor):
        return value.detach() if value.requires_grad else value
    if isinstance(value, Image.Image):
        return _from_array(np.atleast_3d(np.array(value)).transpose(2, 0, 1), position)
    if isinstance(value, list | tuple) and not all(isinstance(item, NUMBER) for item in value):
        rows = [to_tensor(item, position, depth + 1) for item in value]
        if len({row.shape for row in rows}) > 1:
            raise Unfit(position, "is a list whose items differ in shape. Keep() passes it on as it is.")
        return torch.stack(to_tensors(rows))
    if isinstance(value, np.ndarray):
        if np.ma.is_masked(value):
            raise Unfit(position, "is a masked array, and a tensor would lose the mask. Call .filled() on it.")
        if value.dtype == object:
            return to_tensor(value.tolist(), position, depth + 1)
        return _from_array(np.asarray(value), position)
    if isinstance(value, (*NUMBER, list, tuple)) or hasattr(value, "__array__"):
        return _from_array(np.asarray(value), position)
    if value is None:
        raise Unfit(position, "is None. Repair or skip that sample, or use Keep() if None is allowed there.")
    raise Unfit(position, f"is a {type(value).__name__}, which cannot be a tensor. Use Keep() or Drop() for it.")


def _from_array(array: np.ndarray, position: int) -> torch.Tensor:
    if array.dtype.kind not in "biufc" or array.dtype.char in "gG":
        raise Unfit(position, f"holds values that no tensor can ({array.dtype}). Use Keep() or Drop() for it.")
    native = np.dtype(f"{array.dtype.kind}{array.dtype.itemsize}")
    odd_strides = any(stride < 0 or stride % array.itemsize for stride in array.strides)
    if odd_strides or array.dtype.char != native.char or not (array.dtype.isnative and array.flags.writeable):
        array = np.array(array, dtype=native, order="C").view(native)
    if native.kind == "b":
        # Pillow stores True as 255, which torch would carry into casts.
        array = np.asarray(array.view(np.uint8) != 0)
    return torch.from_numpy(array)


def _common_dtype(values: Sequence[Any], tensors: list[torch.Tensor]) -> torch.dtype:
    """Empty values are ignored. Python's numbers take the dtype of the arrays in the batch, if they fit in it."""
    filled = [(value, tensor) for value, tensor in zip(values, tensors, strict=True) if tensor.numel()]
    pairs = filled or list(zip(values, tensors, strict=True))
    everything = [tensor for _, tensor in pairs]
    typed = [tensor for value, tensor in pairs if not isinstance(value, int | float | list | tuple)]
    for dtype in (_promote(typed or everything), _promote(everything)):
        if all(tensor.dtype == dtype or _survives(tensor, dtype) for tensor in everything):
            return dtype
    if any(tensor.is_floating_point() for tensor in everything):
        return torch.float64
    return _promote(everything)


def _promote(tensors: list[torch.Tensor]) -> torch.dtype:
    dtypes = {tensor.dtype for tensor in tensors}
    return dtypes.pop() if len(dtypes) == 1 else promoted(dtypes)


def promoted(dtypes: Iterable[torch.dtype]) -> torch.dtype:
    return functools.reduce(torch.promote_types, [_UNSIGNED.get(dtype, dtype) for dtype in dtypes])


def _survives(tensor: torch.Tensor, dtype: torch.dtype) -> bool:
    """Whether a cast that nobody asked for is harmless: whole numbers must stay exact."""
    result = cast(tensor, dtype)
    if result is None or tensor.is_floating_point() or tensor.is_complex() or dtype.is_complex:
        return result is not None
    return torch.equal(result.to(torch.int64), tensor.to(torch.int64))


def cast(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor | None:
    """`tensor` as `dtype`, or None if a value would wrap, overflow or lose its fraction. Floats may be rounded."""
    if tensor.dtype == dtype or dtype.is_complex or not tensor.numel():
        return tensor.to(dtype)
    if tensor.is_complex():
        return None
    result = tensor.to(dtype)
    if dtype.is_floating_point:
        finite = torch.isfinite(tensor) if tensor.is_floating_point() else True
        return result if bool((torch.isfinite(result) == finite).all()) else None
    # A wrapped integer can wrap back on the return trip, so the values are compared as floats too.
    same = torch.equal(result.double(), tensor.double()) and torch.equal(result.long(), tensor.long())
    return result if same else None


def _cast_or_refuse(tensor: torch.Tensor, dtype: torch.dtype, position: int) -> torch.Tensor:
    result = cast(tensor, dtype)
    if result is None:
        raise Unfit(position, f"has {tensor.dtype} values that do not fit in {dtype}. Choose a wider dtype=.")
    return result
