"""Batches for object detection, where images differ in size and in their number of boxes."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch

from nbhelpers.fixes.arguments import whole
from nbhelpers.fixes.code import call
from nbhelpers.fixes.collate import Collate
from nbhelpers.fixes.convert import Unfit, cast, to_tensor
from nbhelpers.fixes.fields import contents, is_sequence, parts
from nbhelpers.fixes.pad import Pad
from nbhelpers.fixes.rules import Rule

_PER_BOX = ("labels", "masks", "keypoints", "area", "iscrowd")
_CHANNELS = (1, 3, 4)


@dataclass(frozen=True)
class _Sample:
    image: torch.Tensor
    target: dict[str, Any]
    """The boxes and whatever is stored beside them."""
    others: dict[Any, Any]
    """The sample's other entries."""
    target_key: Any
    """Where the sample holds the target: a key, a position, or None if the boxes lie beside the image."""


@dataclass(frozen=True, repr=False, kw_only=True)
class _Detection:
    image: str = "image"
    boxes: str = "boxes"
    scale: bool = False

    def __repr__(self) -> str:
        return call(self, **dataclasses.asdict(self))

    def _parsed(self, samples: Sequence[Any]) -> list[_Sample]:
        if not is_sequence(samples) or not samples:
            raise TypeError(f"{type(self).__name__} needs a list of samples. Give the loader a batch_size.")
        parsed = []
        for position, sample in enumerate(samples):
            try:
                parsed.append(self._parse(sample))
            except ValueError as error:
                raise ValueError(f"At position {position} of the batch, {error}") from None
        return parsed

    def _parse(self, sample: Any) -> _Sample:
        others = parts(sample) or {}
        image_key = 0 if is_sequence(sample) else self.image
        if image_key not in others or len(others) < 2:
            raise ValueError(
                f"{contents(others, None)}. Expected (image, target), or a dict with {self.image!r} and "
                f"{self.boxes!r}. For other names, pass image= and boxes=."
            )
        image = self._image(others.pop(image_key))
        key = next((key for key, value in others.items() if isinstance(value, Mapping) and self.boxes in value), None)
        if key is not None:
            target = dict(others.pop(key))
        elif self.boxes in others:
            target, others = others, {}
        elif is_sequence(sample) and not isinstance(others[1], Mapping):
            key, target = 1, {name: others.pop(at) for at, name in ((1, self.boxes), (2, "labels")) if at in others}
        else:
            raise ValueError(f"the sample has no {self.boxes!r}. Pass their key as boxes=, and use [] for no boxes.")
        return _Sample(image, self._target(target), others, key)

    def _image(self, value: Any) -> torch.Tensor:
        image = _tensor(self.image, value)
        if image.ndim < 2 or not image.numel():
            raise ValueError(f"the image has shape {tuple(image.shape)}. Repair or skip that sample.")
        if image.ndim == 2:
            image = image[None]
        elif isinstance(value, np.ndarray) and image.ndim == 3 and image.shape[2] in _CHANNELS and len(image) > 4:
            image = image.permute(2, 0, 1)
        if self.scale:
            return image / 255 if image.dtype == torch.uint8 else image.to(torch.float32, copy=True)
        return image.clone(memory_format=torch.contiguous_format)

    def _target(self, target: dict[str, Any]) -> dict[str, Any]:
        boxes = _tensor(self.boxes, target[self.boxes], torch.float32)
        boxes = boxes.reshape(0, 4) if boxes.shape == (0,) else boxes
        if boxes.ndim != 2 or boxes.shape[1] < 4:
            raise ValueError(f"{self.boxes!r} has shape {tuple(boxes.shape)}. It needs a row for each box: (n, 4).")
        converted = {self.boxes: boxes}
        for name in _PER_BOX:
            if name in target:
                converted[name] = _tensor(name, target[name], torch.int64 if name == "labels" else None)
                if converted[name].shape[:1] != boxes.shape[:1]:
                    shape = tuple(converted[name].shape)
                    raise ValueError(f"there are {len(boxes)} boxes but {name!r} has shape {shape}. They must match.")
        return target | {name: tensor.clone() for name, tensor in converted.items()}


@dataclass(frozen=True, repr=False, kw_only=True)
class DetectionLists(_Detection):
    """A `collate_fn` that pads nothing and gives `(images, targets)`, the two lists that torchvision's models take.

    A sample is `(image, target)`, `(image, boxes, labels)`, or a dict that holds the boxes beside the image or in an
    inner dict. Images become channel-first tensors, boxes float32 of shape (n, 4), and labels int64. A dict's other
    entries join the target, and a tuple's follow as further lists.

    Args:
        image, boxes: Their keys in a dict.
        scale: Convert images to float32, and 8-bit ones to the range 0 to 1, as torchvision expects.
    """

    def __call__(self, samples: Sequence[Any]) -> tuple[list[Any], ...]:
        parsed = self._parsed(samples)
        if is_sequence(samples[0]):
            rows = [(each.image, each.target, *each.others.values()) for each in parsed]
        else:
            rows = [(each.image, each.others | each.target) for each in parsed]
        return tuple(map(list, zip(*rows, strict=True)))


@dataclass(frozen=True, repr=False, kw_only=True)
class DetectionPad(_Detection):
    """A `collate_fn` that pads images at the bottom and right, so that boxes stay where they are, and pads box lists.

    It takes the same samples as `DetectionLists`. A dict stays a dict, and a tuple becomes `(images, target)`.
    Beside the boxes are "boxes_mask", True for a real box, and "image_size", each image's size before padding.
    Labels are padded with -1.

    Args:
        max_boxes: Pad to this many boxes in place of the batch's most. An image with more raises.
        multiple: Round the height and width up to a multiple of this.
        value: What images are padded with, as in `Pad`.
    """

    max_boxes: int | None = None
    multiple: int | None = None
    value: float | Literal["air"] | None = None

    def __post_init__(self) -> None:
        Pad(value=self.value, multiple=self.multiple)  # checks them now, not in a worker
        if self.max_boxes is not None:
            whole("max_boxes", self.max_boxes)

    def __call__(self, samples: Sequence[Any]) -> Any:
        parsed = self._parsed(samples)
        axes = tuple(range(1, parsed[0].image.ndim))
        pad = Collate({self.image: Pad(axes, self.value, multiple=self.multiple, lengths=True)})
        images, sizes = pad([{self.image: each.image} for each in parsed]).values()
        target = self._pad_targets(parsed, tuple(images.shape[2:]))
        target.setdefault("image_size", sizes)
        others = Collate()([each.others for each in parsed])
        if is_sequence(samples[0]):
            return [images, target, *others.values()]
        key = parsed[0].target_key
        return {self.image: images} | (target if key is None else {key: target}) | others

    def _pad_targets(self, parsed: list[_Sample], size: tuple[int, ...]) -> dict[str, Any]:
        count = self.max_boxes
        rules: dict[str, Rule] = {name: Pad(0, 0, count, empty=True) for name in _PER_BOX}
        rules["labels"] = Pad(0, -1, count, empty=True)
        rules[self.boxes] = Pad(0, 0, count, mask=True, empty=True)
        if any(getattr(each.target.get("masks"), "shape", ())[1:] == each.image.shape[1:] for each in parsed):
            rules["masks"] = Pad(None, 0, (count, *size), empty=True)
        rules = {name: rule for name, rule in rules.items() if name in parsed[0].target}
        return Collate(rules, default=Pad(0, 0, empty=True))([each.target for each in parsed])


def _tensor(name: str, value: Any, dtype: torch.dtype | None = None) -> torch.Tensor:
    try:
        tensor = to_tensor(value)
    except Unfit:
        raise ValueError(f"{name!r} must hold numbers, but is {value!r:.60}. Repair or skip that sample.") from None
    result = tensor if dtype is None else cast(tensor, dtype)
    if result is None:
        raise ValueError(f"{name!r} has values that do not fit in {dtype}. Repair or skip that sample.")
    return result
