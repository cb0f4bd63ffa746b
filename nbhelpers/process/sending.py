"""Pickles what goes to another process, without the data that it does not need."""

import contextlib
import io
import mmap
import os
import pickle
from typing import Any

import cloudpickle
import numpy as np
import torch


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        return _by_file_name(value)


class _CloudPickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        reduced = _by_file_name(value)
        return super().reducer_override(value) if reduced is NotImplemented else reduced


class _SamplePickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A row of a large tensor would be sent with all the other rows."""
        is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
        if is_dense and type(value) is torch.Tensor and not vars(value) and value.is_contiguous():
            # torch takes ten times as long as NumPy to unpickle a small tensor. numpy() refuses all that it would lose.
            with contextlib.suppress(TypeError, RuntimeError):
                return _tensor_from, (value.numpy(),)
        if is_dense and value.untyped_storage().nbytes() > value.nbytes:
            return value.detach().clone().__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return super().reducer_override(value)


def pickled_dataset(value: Any, classes_by_name: bool = False) -> bytes:
    """A memory map goes as the name of its file."""
    (_Pickler if classes_by_name else _CloudPickler)(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()


def pickled_sample(sample: Any) -> bytes:
    _SamplePickler(file := io.BytesIO()).dump(sample)
    return file.getvalue()


def _tensor_from(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(array).clone()


def _by_file_name(array: Any) -> Any:
    if type(array) not in (np.ndarray, np.memmap) or not array.size:
        return NotImplemented
    whole = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    # With mode "c", the array may hold changes that the file lacks.
    is_mapped = isinstance(whole, np.memmap) and isinstance(whole.base, mmap.mmap) and whole.mode != "c"
    if not is_mapped or not whole.filename or not os.path.isfile(whole.filename):
        return NotImplemented
    view = array.shape, array.dtype, array.ctypes.data - whole.ctypes.data, array.strides
    return _mapped, (type(array), os.fspath(whole.filename), whole.offset, whole.nbytes, array.flags.writeable, *view)


def _mapped(kind: type, path: str, start: int, size: int, writable: bool, *view: Any) -> np.ndarray:
    """Copy-on-write, so that a read that changes the array leaves the file alone."""
    whole, (shape, dtype, offset, strides) = np.memmap(path, np.uint8, "c" if writable else "r", start, size), view
    array: Any = np.ndarray.__new__(kind, shape, dtype, whole, offset, strides)
    if kind is np.memmap:
        vars(array).update(vars(whole))
    return array
