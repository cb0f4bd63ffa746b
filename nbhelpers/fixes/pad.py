"""Bring values of different sizes to one size, by padding or by cropping."""

import numbers
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

import torch

from nbhelpers.ct.hu import AIR, Verdict, judge
from nbhelpers.fixes.arguments import Ints, Sizes, per_axis, resolve_axes, wholes
from nbhelpers.fixes.code import call
from nbhelpers.fixes.convert import Unfit, cast, to_tensor, to_tensors
from nbhelpers.fixes.rules import Keep, Rule, Stack, check_dtype, is_text, odd_one

_WIDEST_BOX = 7  # a 3-D box with a heading


@dataclass(frozen=True, repr=False)
class Pad(Rule):
    """Pad each value at the end of its axes, then stack. Coordinates such as boxes stay valid.

    Args:
        axes: The axes of one sample that may differ; all others must agree. By default, any axis may.
        value: A number, or "air" for CT (-1000). By default it is air if a value in the batch is recognisably in
            Hounsfield units, and otherwise 0. A patch with no air in it is not recognised, so say "air" for CT.
        to: A fixed size, or one for each axis, in place of the batch's largest. Larger values raise; see `Crop`.
        multiple: Round the size up to a multiple of this.
        mask: Also give a boolean tensor over the batch and `axes`, True for real data.
        lengths: Also give the sizes before padding: (batch,) for one axis, otherwise (batch, axes).
        dtype: Cast to this first.
        empty: Whether a value with nothing in it is allowed. By default only lists are, such as labels of shape
            (0,) or boxes of shape (0, 4). An empty image or volume raises, since padding would make a blank scan.

    In a dict, the mask and the lengths of "tokens" are put beside it as "tokens_mask" and "tokens_lengths". Anywhere
    else the field becomes a tuple: (values, mask), (values, lengths) or (values, mask, lengths).
    """

    axes: Ints | None = None
    value: float | Literal["air"] | None = None
    to: Sizes | None = None
    multiple: Sizes | None = None
    mask: bool = False
    lengths: bool = False
    dtype: torch.dtype | None = None
    empty: bool | None = None

    def __post_init__(self) -> None:
        check_dtype(self.dtype)
        object.__setattr__(self, "axes", wholes("axes", self.axes, None))
        object.__setattr__(self, "to", wholes("to", self.to, gaps=True))
        object.__setattr__(self, "multiple", wholes("multiple", self.multiple, gaps=True))
        if isinstance(self.value, numbers.Real):
            object.__setattr__(self, "value", to_tensor(self.value).item())
        elif self.value not in (None, "air"):
            raise ValueError(f"value must be a number or 'air', not {self.value!r}.")

    def _apply(self, values: Sequence[Any]) -> dict[str, Any]:
        if any(map(is_text, values)):
            return Stack()._apply(values)
        tensors = _shape_empty_lists(to_tensors(values, self.dtype))
        self._refuse_empty(tensors)
        if not any(tensor.ndim for tensor in tensors):
            return {"values": torch.stack(tensors)}
        _require_agreement(tensors, [tensor.ndim for tensor in tensors], "Padding cannot add an axis.")
        axes = choose_axes(self.axes, tensors[0].shape, self.to, self.multiple)
        fixed = [tuple(size for axis, size in enumerate(tensor.shape) if axis not in axes) for tensor in tensors]
        _require_agreement(tensors, fixed, f"Only axes {axes} are padded.")
        shape = self._shape(tensors, axes)
        result = {"values": self._padded(tensors, shape)}
        if self.mask:
            result["mask"] = _mask(tensors, shape, sorted(axes))
        if self.lengths:
            result["lengths"] = torch.tensor([[tensor.shape[axis] for axis in axes] for tensor in tensors]).squeeze(1)
        return result

    def _refuse_empty(self, tensors: list[torch.Tensor]) -> None:
        for position, tensor in enumerate(tensors):
            is_list = tensor.ndim == 1 or (tensor.ndim == 2 and not len(tensor) and tensor.shape[1] <= _WIDEST_BOX)
            allowed = is_list and self.value != "air" if self.empty is None else self.empty
            if not tensor.numel() and not allowed:
                raise Unfit(
                    position,
                    f"is empty, with shape {tuple(tensor.shape)}. Padding would turn it into a blank image or scan. "
                    "Repair or skip that sample, or use Pad(empty=True) if this is a list that may have no items.",
                )

    def _shape(self, tensors: list[torch.Tensor], axes: tuple[int, ...]) -> list[int]:
        shape = list(tensors[0].shape)
        limits, multiples = per_axis("to", self.to, len(axes)), per_axis("multiple", self.multiple, len(axes))
        for axis, limit, multiple in zip(axes, limits, multiples, strict=True):
            sizes = [tensor.shape[axis] for tensor in tensors]
            size = max(sizes)
            if limit is not None and size > limit:
                raise Unfit(
                    sizes.index(size),
                    f"has size {size} on axis {axis}, which is more than to={limit}. "
                    f"Raise the limit, or cut it first with Crop({limit}, axes={axis}, then=Pad(...)).",
                )
            size = limit or size
            shape[axis] = size + -size % (multiple or 1)
        return shape

    def _padded(self, tensors: list[torch.Tensor], shape: list[int]) -> torch.Tensor:
        value = self.value
        if value is None:
            needed = any(list(tensor.shape) != shape for tensor in tensors)
            value = "air" if needed and any(map(_is_hu, tensors)) else 0
        filler = cast(to_tensor(AIR if value == "air" else value), tensors[0].dtype)
        if filler is None:
            raise ValueError(f"{tensors[0].dtype} cannot hold the padding value {value!r}. Give Pad a wider dtype=.")
        batch = filler.to(tensors[0].device).expand(len(tensors), *shape).clone(memory_format=torch.contiguous_format)
        for row, tensor in zip(batch, tensors, strict=True):
            row[tuple(map(slice, tensor.shape))] = tensor
        return batch


@dataclass(frozen=True, repr=False)
class Crop(Rule):
    """Cut values down to at most `size`, then collate them with another rule.

    Args:
        size: A size, or one for each axis; None leaves an axis whole. Without `axes`, these are the last axes.
        axes: The axes of one sample to cut.
        keep: The part that stays. Only "start" leaves coordinates such as boxes valid.
        then: `Stack()`, `Keep()`, or a `Pad` for values that are smaller than `size`.
    """

    size: Sizes
    axes: Ints | None = None
    _: KW_ONLY
    keep: Literal["start", "center", "end"] = "start"
    then: Rule = field(default=Stack())

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", wholes("size", self.size, gaps=True))
        object.__setattr__(self, "axes", wholes("axes", self.axes, None))
        if self.keep not in ("start", "center", "end"):
            raise ValueError(f"keep must be 'start', 'center' or 'end', not {self.keep!r}.")
        if not isinstance(self.then, Stack | Pad | Keep):
            raise TypeError(f"then must be Stack(), Pad() or Keep(), not {self.then!r}.")

    def _apply(self, values: Sequence[Any]) -> dict[str, Any]:
        if any(map(is_text, values)):
            return self.then._apply(values)
        return self.then._apply([self._cut(tensor) for tensor in _shape_empty_lists(to_tensors(values))])

    def _cut(self, tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.ndim:
            return tensor
        axes = choose_axes(self.axes, tensor.shape, self.size)
        for axis, size in zip(axes, per_axis("size", self.size, len(axes)), strict=True):
            if size is not None and (spare := tensor.shape[axis] - size) > 0:
                tensor = tensor.narrow(axis, {"start": 0, "center": spare // 2, "end": spare}[self.keep], size)
        return tensor

    def __repr__(self) -> str:
        return call(self, repr(self.size), axes=self.axes, keep=self.keep, then=self.then)


def choose_axes(axes: Ints | None, shape: Sequence[int], *sizes: Sizes | None) -> tuple[int, ...]:
    if axes is not None:
        return resolve_axes(axes, shape)
    for size in sizes:
        if isinstance(size, tuple):
            return resolve_axes(tuple(range(-len(size), 0)), shape)
    if len(shape) > 1 and any(size is not None for size in sizes):
        raise ValueError(f"One size was given for the shape {tuple(shape)}. Say where it applies, as in axes=-1.")
    return tuple(range(len(shape)))


def _shape_empty_lists(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """`[]` has the shape (0,), but among boxes it stands for (0, 4)."""
    item = next((tensor.shape[1:] for tensor in tensors if tensor.ndim > 1), ())
    return [tensor.reshape(0, *item) if tensor.shape == (0,) else tensor for tensor in tensors]


def _require_agreement(tensors: list[torch.Tensor], traits: list[Any], reason: str) -> None:
    if odd := odd_one(traits):
        position, usual = odd
        raise Unfit(
            position,
            f"has shape {tuple(tensors[position].shape)}, but position {usual} has {tuple(tensors[usual].shape)}. "
            f"{reason} Repair or skip the odd sample; nbh.diagnose(loader) finds all of them.",
        )


def _mask(tensors: list[torch.Tensor], shape: list[int], axes: list[int]) -> torch.Tensor:
    mask = torch.zeros(len(tensors), *(shape[axis] for axis in axes), dtype=torch.bool, device=tensors[0].device)
    for row, tensor in zip(mask, tensors, strict=True):
        row[tuple(slice(tensor.shape[axis]) for axis in axes)] = True
    return mask


def _is_hu(tensor: torch.Tensor) -> bool:
    if tensor.ndim < 2:
        return False
    array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
    return judge(array) in (Verdict.HU, Verdict.HU_PADDED)
