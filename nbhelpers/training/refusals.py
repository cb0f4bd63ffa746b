"""Reads what was refused from an error's message, and from the arguments that its traceback still holds."""

import ast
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
    OutOfRange,
    Refusal,
    TooLong,
    WrongChannels,
    WrongDtype,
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
    **{name: name for name in ("float64", "float32", "int64", "int32", "int16", "uint8")},
}  # fmt: skip
_DTYPE = re.compile(rf"\b({'|'.join(sorted(_DTYPES, key=len, reverse=True))})(?:tensor)?\b")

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


def _out_of_range(operation: Any, indices: torch.Tensor, count: int, *ignored: int) -> Iterator[OutOfRange]:
    held = indices.detach().as_subclass(torch.Tensor).unique().tolist()
    if any(not 0 <= value < count and value not in ignored for value in held):
        yield OutOfRange(operation, count, ignored, indices.numel(), tuple(held))


def _class_count(logits: torch.Tensor) -> int:
    return logits.shape[min(1, logits.ndim - 1)]


def _target(_match: Any, calls: list[Call]) -> Iterator[Refusal]:
    if given := _in_torch(calls, *_LOSSES):
        yield from _out_of_range("loss", given["target"], _class_count(given["input"]), given["ignore_index"])


def _binary_target(_match: Any, calls: list[Call]) -> Iterator[Refusal]:
    if given := _in_torch(calls, "binary_cross_entropy"):
        yield from _out_of_range("loss", given["target"], 2)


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
    if not any(type(value) is int and value == index for value in values):  # or that number may be the index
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
    if given and not given["input"].requires_grad:  # or an earlier layer has made it
        channels = given["weight"].shape[1] * given["self"].groups
        yield WrongChannels(tuple(given["input"].shape), channels, given["weight"].ndim - 2)
    elif not given and match.groups():
        shape = tuple(map(int, match[1].split(",")))
        yield WrongChannels(shape, int(match[2]), len(shape) - 2)


def _dtype(match: Any, calls: list[Call]) -> Iterator[Refusal]:
    message = match.string.lower()
    named = [_DTYPES[name] for name in _DTYPE.findall(message)]
    wants_indices = re.search(r"expected.*\b(long|int64)\b.*(but|got)|applicable to index tensor", message)
    wanted = "int64" if wants_indices and not re.search(r"but expected|same dtype", message) else "float32"
    # The backward pass has no tensors in its own frames.
    for call in calls if wanted == "int64" or wanted in named else ():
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
    """It is raised by whichever call comes next, and only shapes can still be read. So take the model's limits."""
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
    r"(?i)dtype|scalar type|input type|result type|applicable to index tensor": _dtype,
    r"Expected more than 1 value per channel": lambda *_: [BatchOfOne()],
    r"All bounding boxes should have positive height and width": lambda *_: [BadBoxes("no_area")],
    r"Expected target boxes to be a tensor of shape": lambda *_: [BadBoxes("shape")],
    r"(?i)\bnan\b|non-?finite|all elements of input should be between 0 and 1": _not_finite,
    r"device-side assert": _device_side_assert,
}
