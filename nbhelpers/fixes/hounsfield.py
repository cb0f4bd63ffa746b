"""Put CT values that were shifted or wrapped round back into Hounsfield units."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from nbhelpers.fixes.code import call


@dataclass(frozen=True, repr=False)
class ToHU:
    """A function of an array or tensor, for `Transformed`. Unsigned integers become int16; other dtypes stay.

    Args:
        add: Added to every value, such as a RescaleIntercept of -1024 that was never applied.
        signed_bits: Read the values as signed numbers of this many bits, so that 64536 becomes -1000 with 16.

    >>> ToHU(add=-1024)(np.array([24, 1064], np.uint16)).tolist()
    [-1000, 40]
    """

    add: int = 0
    signed_bits: int | None = None

    def __call__(self, values: Any) -> Any:
        array = values.numpy(force=True) if isinstance(values, torch.Tensor) else np.asarray(values)
        corrected = array.astype(np.result_type(array.dtype, np.float32))
        if self.signed_bits:
            half = 2 ** (self.signed_bits - 1)
            corrected = (corrected + half) % (2 * half) - half
        corrected += self.add
        dtype = np.dtype(np.int16) if array.dtype.kind == "u" else array.dtype.newbyteorder("=")
        if dtype.kind == "i":
            corrected = corrected.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        corrected = corrected.astype(dtype)
        return torch.from_numpy(corrected) if isinstance(values, torch.Tensor) else corrected

    def __repr__(self) -> str:
        return call(self, add=self.add, signed_bits=self.signed_bits)
