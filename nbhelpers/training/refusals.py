"""Reads what was refused from an error's message, and from the arguments that its traceback still holds."""

import ast
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import nn

from nbhelpers.model.refusals import (
    BadBoxes,
    BatchOfOne,
    ModelError,
    NotFinite,
    NotProbability,
    OutOfRange,
    Refusal,
    TooLong,
    WrongChannels,
    WrongDtype,
    WrongTargetShape,
)
from nbhelpers.process.faults import fault_of
from nbhelpers.training import index_guard
from nbhelpers.training.calls import Call, calls_of
from nbhelpers.training.tensors import data_in, models_in

MIN_LENGTH = 8
"""A model's limit on length is at least this."""
_HEADS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)
_LOSSES = ("cross_entropy", "nll_loss")
_DTYPES = {
    "double": "float64", "float": "float32", "long": "int64", "int": "int32", "short": "int16", "byte": "uint8",
    "char": "int8", "unsigned char": "uint8", "long int": "int64", "short int": "int16", "bool": "bool",
    "half": "float16", "unsigned short": "uint16", "short unsigned int": "uint16",
    **{name: name for name in ("float64", "float32", "float16", "bfloat16", "int64", "int32", "int16", "int8")},
    **{name: name for name in ("uint8", "uint16", "uint32")},
}  # fmt: skip
_DTYPE = re.compile(rf"\b(?:cpu|cuda)?({'|'.join(sorted(_DTYPES, key=len, reverse=True))})(?:tensor|type)?\b")
_HALVES = {"float16", "bfloat16"}
_CAST_NAN = (-(2**63), -(2**31))
"""What NaN becomes in a cast to int64 or int32."""

Reader = Callable[[Any, list[Call]], Iterable[Refusal]]


def model_error(error: BaseException) -> ModelError:
    fault = fault_of(error)
    calls = [call for call in calls_of(error) if call.variables.get("__name__") != index_guard.__name__]
    matches = ((re.search(pattern, fault.message, re.DOTALL), read) for pattern, read in READERS.items())
    refusals = (refusal for match, read in matches if match and calls for refusal in read(match, calls))
    return ModelError(fault, tuple(dict.fromkeys(refusals)))


def _in_torch(calls: list[Call], *functions: str) -> dict[str, Any]:
    """The arguments of the innermost call to one of these."""
    return next((call.variables for call in calls if call.in_torch and call.function in functions), {})


def _out_of_range(operation: Any, indices: torch.Tensor, count: int, *ignored: int) -> Iterator[Refusal]:
    held = indices.detach().as_subclass(torch.Tensor).unique().tolist()
    if any(not math.isfinite(value) or value in _CAST_NAN for value in held):
        yield NotFinite(indices.numel(), operation == "loss")
    if any(not 0 <= value < count and value not in ignored for value in held):
        yield OutOfRange(operation, count, ignored, indices.numel(), tuple(held))


def _class_count(logits: torch.Tensor) -> int:
    return logits.shape[min(1, logits.ndim - 1)]


def _target(_match: Any, calls: list[Call]) -> Iterator[Refusal]:
    if given := _in_torch(calls, *_LOSSES):
        yield from _out_of_range("loss", given["target"], _class_count(given["input"]), given["ignore_index"])


def _binary_target(_match: Any, calls: list[Call]) -> Iterator[Refusal]:
    if given := _in_torch(calls, "binary_cross_entropy"):
        target = given["target"].detach()
        yield from _out_of_range("loss", target, 2)
        if len(outside := target[(target < 0) | (target > 1)]):
            yield NotProbability(target.numel(), float(outside[outside.abs().argmax()]))


def _target_shape(_match: Any, calls: list[Call]) -> Iterator[Refusal]:
    for_classes = _in_torch(calls, *_LOSSES)
    if given := for_classes or _in_torch(calls, "binary_cross_entropy", "binary_cross_entropy_with_logits"):
        yield WrongTargetShape(tuple(given["target"].shape), tuple(given["input"].shape), bool(for_classes))


def _embedding(_match: Any, calls: list[Call]) -> Iterator[Refusal]:
    if not (given := _in_torch(calls, "embedding", "embedding_bag")):
        return
    indices, count = given["input"], len(given["weight"])
    rows = indices.reshape(-1, indices.shape[-1] if indices.ndim else 1)
    highest = rows[rows.amax(1).argmax()]
    # Positions count up from 0, or from just after a padding index.
    if len(highest) >= MIN_LENGTH and 0 <= highest[0] <= 2 and (highest.diff() == 1).all():
        yield TooLong(len(highest), count - int(highest[0]))
    else:
        yield from _out_of_range("embedding", indices, count)


def _one_hot(_match: Any, calls: list[Call]) -> Iterator[Refusal]:
    call = calls[0]
    if isinstance(node := call.failed, ast.Call):
        stated = [*node.args[1:2], *(keyword.value for keyword in node.keywords if keyword.arg == "num_classes")]
        count = call.value_of(stated[0]) if stated else -1
        for indices in data_in(call.values_in(node)) if isinstance(count, int) else ():
            yield from _out_of_range("loss", indices, count if count > 0 else int(indices.max()) + 1)


def _index(match: Any, calls: list[Call]) -> Iterator[Refusal]:
    """As in scatter, gather and `weights[labels]`."""
    index, count = int(match[1]), int(match[2])
    values = list(calls[0].values_in(calls[0].failed))
    if not any(type(value) is int and value == index for value in values):  # otherwise a plain int may be the bad index
        for indices in data_in(values):
            if (indices == index).any():
                yield from _out_of_range("index", indices, count)


def _length(match: Any, calls: list[Call]) -> Iterator[Refusal]:
    """Two sizes clash. That is a sequence too long if the smaller is the model's and the larger is the data's."""
    most, length = sorted(map(int, match.groups()))
    variables = [value for call in calls for value in call.named]
    models = models_in(variables)
    fixed = {size for model in models for held in (*model.parameters(), *model.buffers()) for size in held.shape}
    tables = {size for held in variables if torch.is_tensor(held) and held.is_leaf for size in held.shape[:2]}
    in_data = any(length in tensor.shape[1:] for tensor in data_in(variables))
    is_limit = most in fixed or "length" in match[0] or (not models and most in tables)
    if most >= MIN_LENGTH and is_limit and in_data and length not in fixed:
        yield TooLong(length, most)


def _channels(match: Any, calls: list[Call]) -> Iterator[Refusal]:
    given = _in_torch(calls, "_conv_forward")
    if given and not given["input"].requires_grad:  # otherwise it is a layer's output, and not the data
        channels = given["weight"].shape[1] * given["self"].groups
        yield WrongChannels(tuple(given["input"].shape), channels, given["weight"].ndim - 2)
    elif not given and match.groups():
        shape = tuple(map(int, match[1].split(",")))
        yield WrongChannels(shape, int(match[2]), len(shape) - 2)


def _wanted_dtype(message: str, named: list[str], calls: list[Call]) -> str | None:
    """None where the message does not show that the data has the wrong one."""
    wants_indices = re.search(r"expected.*\b(long|int64)\b.*(but|got)|applicable to index tensor|nll_loss", message)
    if wants_indices and not re.search(r"but expected|same dtype", message):
        return "int64"
    models = models_in(value for call in calls for value in call.named)
    weights = {str(weight.dtype).removeprefix("torch.") for model in models for weight in model.parameters()}
    if re.search(r"not implemented for|must be either a floating|floating point type for", message):
        # A softmax of integers was given the labels in place of the output.
        if "softmax" in message or any("float" in dtype for dtype in named):
            return None
        return min(weights) if weights and weights <= _HALVES else "float32"
    if halves := weights & _HALVES & set(named):
        return min(halves)
    # Under autocast, the message names a half type, and the model takes float32.
    return "float32" if "float32" in named or _HALVES & set(named) else None


def _dtype(match: Any, calls: list[Call]) -> Iterator[Refusal]:
    message = match.string.lower()
    named = [_DTYPES[name] for name in _DTYPE.findall(message)]
    if not (wanted := _wanted_dtype(message, named, calls)):
        return
    for call in calls:  # the backward pass has no tensors in its own frames
        found = [
            WrongDtype(dtype, wanted, tensor.numel())
            for tensor in data_in([*call.values_in(call.failed), *call.named] if not call.in_torch else call.named)
            if (dtype := str(tensor.dtype).removeprefix("torch.")) != wanted and (dtype in named or not named)
        ]
        if found:
            yield from found
            return


def _not_finite(_match: Any, calls: list[Call]) -> Iterator[Refusal]:
    for tensor in data_in(value for call in calls for value in call.named):
        if tensor.is_floating_point() and not tensor.isfinite().all():
            yield NotFinite(tensor.numel())


def _device_side_assert(_match: Any, calls: list[Call]) -> Iterator[Refusal]:
    """A failed kernel surfaces in a later CUDA call, when tensors can no longer be read. So use the layers' sizes.

    If that later call is into cuBLAS or cuDNN, the message names only their status.
    """
    models = models_in(value for call in calls for value in call.named)
    layers = list({id(layer): (name, layer) for model in models for name, layer in model.named_modules()}.values())
    widths = [len(layer.weight) for _, layer in layers if isinstance(layer, _HEADS)]
    ignored = tuple(layer.ignore_index for _, layer in layers if isinstance(layer, nn.CrossEntropyLoss | nn.NLLLoss))
    if given := _in_torch(calls, *_LOSSES):
        yield OutOfRange("loss", _class_count(given["input"]), (given["ignore_index"],))
    elif widths:
        yield OutOfRange("loss", max(widths[-1], 2), ignored or (-100, -1, 255))
    tables = [(name, layer.num_embeddings) for name, layer in layers if isinstance(layer, nn.Embedding)]
    positions = [count for name, count in tables if re.search("pos|wpe", name)]
    if tables:
        yield OutOfRange("embedding", max(count for _, count in tables))
    yield from (TooLong(None, count) for count in positions[:1])


READERS: dict[str, Reader] = {
    r"Target -?\d+ is out of bounds": _target,
    r"all elements of target should be between 0 and 1": _binary_target,
    r"index out of range in self|embedding_bag: Expected idx|of input takes value": _embedding,
    r"Class values must be": _one_hot,
    r"index (-?\d+) is out of bounds for dimension \d+ with size (\d+)": _index,
    r"size of tensor a \((\d+)\) must match the size of tensor b \((\d+)\)": _length,
    r"expanded size of the tensor \((\d+)\) must match the existing size \((\d+)\)": _length,
    r"^\D*length\D+(\d+)\D+(\d+)\D*$": _length,
    r"expected input\[([\d, ]+)\] to have (\d+) channels": _channels,
    r"Expected \dD \(unbatched\) or \dD \(batched\) input to conv": _channels,
    r"(?i)dtype|scalar type|input type|result type|applicable to index tensor|not implemented for '": _dtype,
    r"floating point type for target": _dtype,
    r"(?i)target size|multi-target not supported|spatial targets|size mismatch \(got input": _target_shape,
    r"Expected more than 1 value per channel": lambda *_: [BatchOfOne()],
    r"All bounding boxes should have positive height and width": lambda *_: [BadBoxes("no_area")],
    r"Expected target boxes to be a tensor of shape": lambda *_: [BadBoxes("shape")],
    r"(?i)\bnan\b|non-?finite|all elements of input should be between 0 and 1": _not_finite,
    r"device-side assert|CUBLAS_STATUS_|CUDNN_STATUS_|cuDNN error": _device_side_assert,
}
