"""Takes a sample or a batch apart into fields, and says what form each has."""

import dataclasses
import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from operator import itemgetter
from typing import Any

import numpy as np
import torch

from nbhelpers.loaders.adapters import is_foreign_array, to_numpy
from nbhelpers.measure.instances import fields_of
from nbhelpers.measure.objects import arrays_by_key, is_object_list
from nbhelpers.model.records import Anatomy, Family, Field, Flaw, Form, Part

MAX_DEPTH = 32
MAX_FIELDS = 512
MAX_POSITIONS = 64
"""Items measured in one list."""
TEXTS = ("text", "path")
_INT64 = range(-(2**63), 2**63)
_LISTED = ("int", "float")
"""The dtypes of a list of numbers."""
_NUMBERS = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


def join(parent: Field, key: Any) -> str:
    return str(key) if parent is None else f"{parent}/{key}"


def form_of(value: Any, is_sample: bool = False) -> Form:
    name = type(value).__name__
    if isinstance(value, torch.Tensor):
        shape = () if value.is_nested else tuple(value.shape)
        form = Form("tensor", name, _dtype_name(value.dtype), shape, _tensor_flaw(value))
        return form if type(value) is torch.Tensor else _with_box_format(form, value)
    if isinstance(value, np.ndarray):
        return Form("array", name, _dtype_name(value.dtype), value.shape, _array_flaw(value))
    if isinstance(value, str | bytes):
        return Form("text", name)
    if isinstance(value, np.number | np.bool_):
        return Form("number", name, _dtype_name(value.dtype))
    if isinstance(value, int | float):
        dtype = _NUMBERS.get(type(value), "float64" if isinstance(value, float) else "int64")
        too_large = dtype == "int64" and int(value) not in _INT64
        return Form("number", name, dtype, flaw=Flaw.OVERFLOW if too_large else Flaw.NONE)
    if value is None:
        return Form("none", name)
    if (family := container_family(value)) == "sequence":
        return _list_of_scalars(value, is_sample) or Form("sequence", name, shape=(len(value),))
    return Form(family, name) if family else _other_form(value, name)


def _with_box_format(form: Form, tensor: torch.Tensor) -> Form:
    declared = vars(tensor).get("format") if "canvas_size" in vars(tensor) else None
    return form._replace(box_format=declared.name.lower()) if isinstance(declared, Enum) else form


@functools.lru_cache(256)
def _dtype_name(dtype: Any) -> str:
    """numpy takes microseconds to work a name out."""
    if isinstance(dtype, torch.dtype):
        return str(dtype).removeprefix("torch.")
    return "str" if dtype.kind in "US" else dtype.name


def container_family(value: Any) -> Family | None:
    """None for what has no fields. The caller has ruled out `str` and `bytes`."""
    if isinstance(value, Mapping):
        return "mapping"
    if isinstance(value, Sequence):
        return "namedtuple" if isinstance(value, tuple) and hasattr(value, "_fields") else "sequence"
    return "dataclass" if dataclasses.is_dataclass(value) and not isinstance(value, type) else None


def _other_form(value: Any, name: str) -> Form:
    if isinstance(value, os.PathLike):
        return Form("path", "Path")
    if type(value).__module__.startswith("PIL.") and hasattr(value, "getbands"):
        return Form("image", "PIL image", value.mode, (len(value.getbands()), value.height, value.width))
    if is_foreign_array(value):
        return Form("array", name, np.dtype(value.dtype).name, value.shape)
    shape = getattr(value, "shape", ())
    sized = isinstance(shape, tuple) and all(isinstance(size, int) for size in shape)
    if not (sized and shape) and fields_of(value):
        return Form("instance", name)
    return Form("object", name, shape=tuple(shape) if sized else ())


def _tensor_flaw(tensor: torch.Tensor) -> Flaw:
    if tensor.layout != torch.strided or tensor.is_nested:
        return Flaw.SPARSE
    return Flaw.GRADIENT if tensor.requires_grad else Flaw.NONE if tensor.is_cpu else Flaw.DEVICE


def _array_flaw(array: np.ndarray) -> Flaw:
    if array.dtype.kind not in "biufc" or array.dtype.char in "gG":
        return Flaw.NOT_NUMERIC
    if not array.dtype.isnative:
        return Flaw.BYTE_ORDER
    if min(array.strides, default=0) < 0:
        return Flaw.NEGATIVE_STRIDE
    return Flaw.ODD_STRIDE if any(stride % array.itemsize for stride in array.strides) else Flaw.NONE


def _list_of_scalars(items: Sequence[Any], is_sample: bool) -> Form | None:
    """Token ids or box corners are one value. A sample such as (user, item, rating) has three fields."""
    if not len(items) or (is_sample and isinstance(items, tuple) and len(items) <= 16):
        return None
    name, shape, flat = type(items).__name__, [len(items)], items
    while not is_sample and len(shape) < 4 and set(map(type, flat)) <= {list, tuple}:
        lengths = set(map(len, flat))
        if len(lengths) != 1 or lengths == {0}:
            return None
        shape.append(lengths.pop())
        flat = list(itertools.chain.from_iterable(flat))
    kinds = set(map(type, flat))
    flaw = Flaw.HOLDS_NONE if type(None) in kinds and not isinstance(items, tuple) else Flaw.NONE
    kinds -= {type(None)} if flaw else set()
    if is_sample and len(items) <= 16 and (len(kinds) > 1 or flaw):
        return None
    if kinds and all(issubclass(kind, str) for kind in kinds):
        return Form("sequence", name, "str", tuple(shape), flaw)
    if not kinds or not all(issubclass(kind, int | float | np.integer | np.floating | np.bool_) for kind in kinds):
        return None
    floats = any(issubclass(kind, float | np.floating) for kind in kinds)
    if kinds == {int} and not flaw and (min(flat) not in _INT64 or max(flat) not in _INT64):
        flaw = Flaw.OVERFLOW
    return Form("sequence", name, "float" if floats else "int", tuple(shape), flaw)


def children_of(value: Any, family: Family) -> Iterator[tuple[Any, Any]]:
    """Every (key, value) pair inside a container."""
    if family == "mapping":
        return ((key, value[key]) for key in value)
    if family == "instance":
        return iter(fields_of(value).items())
    if family == "dataclass":
        return ((part.name, getattr(value, part.name, None)) for part in dataclasses.fields(value))
    return zip(value._fields, value, strict=True) if family == "namedtuple" else enumerate(value)


def items_of(value: Any, form: Form, most: int = MAX_POSITIONS) -> list[tuple[Any, Any]]:
    """The children that are measured: the first `most` of a list, and none of a list of numbers."""
    most = most if form.family == "sequence" else MAX_FIELDS
    return list(itertools.islice(children_of(value, form.family), most)) if form.is_container else []


def items_by_key(form: Form, rows: list[int], values: Any, gathers: bool) -> dict[Any, tuple[list[int], Any]]:
    """`items_of` for many containers of one form: for each key, the rows that have it and their values.

    With `gathers`, the containers are lists of objects.
    """
    if form.type == "tuple" and form.shape[0] <= MAX_POSITIONS:
        return {place: (rows, list(map(itemgetter(place), values))) for place in range(form.shape[0])}
    if form.type == "dict" and len(values[0]) <= MAX_FIELDS:
        keys = values[0].keys()
        if all(map(keys.__eq__, map(dict.keys, values))):
            return {key: (rows, list(map(itemgetter(key), values))) for key in keys}
    columns: dict[Any, tuple[list[int], Any]] = defaultdict(lambda: ([], []))
    for row, value in zip(rows, values, strict=True):
        for key, inner in arrays_by_key(value) if gathers else items_of(value, form):
            columns[key][0].append(row)
            columns[key][1].append(inner)
    return columns


def walk(root: Any, positions: int = MAX_POSITIONS, gathers: bool = True) -> Iterator[tuple[Part, Any]]:
    """Every field with its value, parents first, up to the limits of depth and number.

    Without `gathers`, a list of objects is walked place by place, as torch collates it.
    """

    def visit(value: Any, field: Field, key: str, depth: int) -> Iterator[tuple[Part, Any]]:
        form = form_of(value, is_sample=depth == 0)
        yield Part(field, key, depth, form), value
        if gathers and depth and is_object_list(value):
            for inner_key, inner in arrays_by_key(value):
                yield Part(join(field, inner_key), inner_key, depth + 1, form_of(inner)), inner
        elif depth < MAX_DEPTH:
            for inner_key, inner in items_of(value, form, positions if depth else MAX_POSITIONS):
                yield from visit(inner, join(field, inner_key), str(inner_key), depth + 1)

    return itertools.islice(visit(root, None, "", 0), MAX_FIELDS)


def anatomy_of(batch: Any) -> Anatomy:
    return tuple(part for part, _ in walk(batch, positions=3, gathers=False))


def numbers_of(value: Any, form: Form) -> np.ndarray | None:
    """The value's real numbers, without a copy where there is a view."""
    if form.family == "tensor" and form.flaw != Flaw.SPARSE and not (value.is_meta or value.is_quantized):
        tensor = value if type(value) is torch.Tensor else value.as_subclass(torch.Tensor)
        small_float = tensor.is_floating_point() and tensor.element_size() < 4  # numpy lacks these, or is slow on them
        array = (tensor.float() if small_float else tensor).numpy(force=True)
    elif form.family == "image":
        array = np.asarray(value)
    elif form.family == "array" or (not form.flaw and (form.family == "number" or form.dtype in _LISTED)):
        array = to_numpy(value)
    else:
        return None
    return array if array.dtype.kind in "biuf" else None
