"""Wrappers of a collate function that correct the labels or the attention mask of its batches of tokens."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from nbhelpers.fixes.fields import get_field, replace_field
from nbhelpers.model.roles import IGNORE_INDEX


@dataclass(frozen=True)
class _Correction(ABC):
    collate_fn: Callable[[Any], Any]

    def __post_init__(self) -> None:
        if not callable(self.collate_fn):
            raise TypeError(
                f"The first argument of {type(self).__name__} is the collate function to wrap, such as "
                f"loader.collate_fn, not {self.collate_fn!r}."
            )

    def __call__(self, samples: Any) -> Any:
        batch = self.collate_fn(samples)
        field, corrected = self._corrected(lambda name: torch.as_tensor(get_field(batch, name)))
        is_numpy = isinstance(get_field(batch, field), np.ndarray)
        # The labels are often the very tensor of the ids, so nothing is written in place.
        return replace_field(batch, field, corrected.numpy() if is_numpy else corrected)

    @abstractmethod
    def _corrected(self, read: Callable[[str], torch.Tensor]) -> tuple[str, torch.Tensor]: ...


@dataclass(frozen=True)
class LearnEnds(_Correction):
    """Makes each of the end tokens `ends` a target where it follows one. The padding behind it stays ignored.

    >>> batch = {"input_ids": torch.tensor([[5, 6, 2, 2]]), "labels": torch.tensor([[5, 6, -100, -100]])}
    >>> LearnEnds(lambda samples: batch, ends=[2])([])["labels"]
    tensor([[   5,    6,    2, -100]])
    """

    ends: Sequence[int]
    labels: str = "labels"
    ids: str = "input_ids"

    def _corrected(self, read: Callable[[str], torch.Tensor]) -> tuple[str, torch.Tensor]:
        ids, labels = read(self.ids), read(self.labels)
        is_end, lost = torch.isin(ids, torch.tensor(self.ends)), torch.zeros_like(ids, dtype=torch.bool)
        lost[..., 1:] = is_end[..., 1:] & ~is_end[..., :-1] & (labels[..., :-1] >= 0)
        return self.labels, torch.where(lost, ids.to(labels.dtype), labels)


@dataclass(frozen=True)
class IgnorePadding(_Correction):
    """Sets the labels to -100 where the field `mask` is 0, and where they are the padding id `pad` at a row's ends.

    With `pad_is_end`, the first `pad` behind a text is its end token, and stays a target.

    >>> batch = {"labels": torch.tensor([[5, 2, 6, 2, 2, 2]])}
    >>> IgnorePadding(lambda samples: batch, pad=2, pad_is_end=True)([])["labels"]
    tensor([[   5,    2,    6,    2, -100, -100]])
    """

    mask: str | None = None
    pad: int | None = None
    pad_is_end: bool = False
    labels: str = "labels"

    def _corrected(self, read: Callable[[str], torch.Tensor]) -> tuple[str, torch.Tensor]:
        labels = read(self.labels)
        if self.pad is not None:
            labels = labels.masked_fill(_padding((labels == self.pad) | (labels < 0), self.pad_is_end), IGNORE_INDEX)
        return self.labels, labels if self.mask is None else labels.masked_fill(read(self.mask) == 0, IGNORE_INDEX)


@dataclass(frozen=True)
class MaskPadding(_Correction):
    """Makes the attention mask anew: 0 on the padding id `pad` at a row's ends, and 1 elsewhere.

    >>> batch = {"input_ids": torch.tensor([[5, 6, 0]]), "attention_mask": torch.tensor([[1, 1, 1]])}
    >>> MaskPadding(lambda samples: batch, pad=0)([])["attention_mask"]
    tensor([[1, 1, 0]])
    """

    pad: int
    mask: str = "attention_mask"
    ids: str = "input_ids"

    def _corrected(self, read: Callable[[str], torch.Tensor]) -> tuple[str, torch.Tensor]:
        return self.mask, (~_padding(read(self.ids) == self.pad, keeps_first=False)).to(read(self.mask).dtype)


def _padding(is_pad: torch.Tensor, keeps_first: bool) -> torch.Tensor:
    """The runs at both ends of each row."""
    before, behind = is_pad.cummin(-1).values, is_pad.flip(-1).cummin(-1).values.flip(-1)
    return before | (behind & (behind.cumsum(-1) > 1) if keeps_first else behind)
