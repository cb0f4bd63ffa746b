"""Puts back what a training step changes: weights, buffers, gradients, optimisers, schedulers and random states."""

import contextlib
import copy
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.nn.parameter import is_lazy
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.data import DataLoader, Dataset

from nbhelpers.loaders.resources import reachable, resources_of
from nbhelpers.process import randomness
from nbhelpers.training.index_guard import IndexGuard


class Snapshot:
    """Everything is restored in place, since the model and its optimiser refer to the same tensors."""

    def __init__(self, parent: "Snapshot | None" = None) -> None:
        self._parent = parent
        self._undo: dict[int, Callable[[], None]] = {}

    def add(self, held: Any) -> None:
        if id(held) in self._undo or (self._parent and self._parent.has(held)):
            return
        if isinstance(held, torch.Tensor):
            self._add_tensor(held)
        elif isinstance(held, dict | list | set):
            self._add_container(held)
        elif type(held) is tuple:
            for item in held:
                self.add(item)
        elif _has_state(held):
            kind = type(held)  # a lazy layer changes its class when it is first called
            self._undo[id(held)] = lambda: None if type(held) is kind else object.__setattr__(held, "__class__", kind)
            self.add(vars(held))

    def has(self, held: Any) -> bool:
        return id(held) in self._undo

    def restore(self) -> None:
        with torch.no_grad():
            for undo in self._undo.values():
                undo()

    def _add_container(self, held: Any) -> None:
        items = copy.copy(held)

        def undo() -> None:
            if len(held) != len(items) or _ids(held) != _ids(items):
                held.clear()
                (held.extend if isinstance(held, list) else held.update)(items)

        self._undo[id(held)] = undo
        for item in items.values() if isinstance(held, dict) else items:
            self.add(item)

    def _add_tensor(self, tensor: torch.Tensor) -> None:
        if not tensor.is_leaf or (not is_lazy(tensor) and tensor.is_inference()):
            return
        kind, data, grad, trainable = type(tensor), tensor.data, tensor.grad, tensor.requires_grad
        # On the CPU, since a GPU may have no room for a second copy of the model.
        values = None if is_lazy(tensor) or tensor.is_meta or 0 in _strides(data) else data.to("cpu", copy=True)

        def undo() -> None:
            if values is not None:
                data.copy_(values)
            tensor.data, tensor.__class__ = data, kind
            tensor.grad, tensor.requires_grad = grad, trainable

        self._undo[id(tensor)] = undo
        self.add(grad)


def _ids(container: Any) -> list[int]:
    return [*map(id, container), *map(id, container.values() if isinstance(container, dict) else ())]


def _strides(tensor: torch.Tensor) -> list[int]:
    """A stride of 0 marks an expanded tensor, which cannot be written to."""
    strided = tensor.layout == torch.strided
    return [stride for stride, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1] if strided else []


def _has_state(held: Any) -> bool:
    is_data = isinstance(held, Dataset | DataLoader)
    return hasattr(type(held), "state_dict") and hasattr(held, "__dict__") and not is_data


@contextlib.contextmanager
def preserved_training(step: Callable[[Any], Any]) -> Iterator[Callable[[], None]]:
    """Yields a function that restores everything. That also happens when the block ends."""
    known = Snapshot()
    for _, held in reachable(step):
        if _has_state(held) or (isinstance(held, torch.Tensor) and held.requires_grad):
            known.add(held)
    # Hooks save other modules and optimisers on first use. The step may create these, so each restore forgets them.
    met = [Snapshot(known)]

    def restore() -> None:
        met[0].restore()
        met[0] = Snapshot(known)
        known.restore()

    with contextlib.ExitStack() as stack:
        stack.enter_context(randomness.preserved(resources_of(step).generators))
        if torch.cuda.is_initialized():
            stack.enter_context(torch.random.fork_rng([torch.cuda.current_device()]))
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            stack.enter_context(torch.compiler.set_stance("force_eager"))  # or it would compile our hooks
        stack.callback(restore)
        stack.enter_context(register_module_forward_pre_hook(lambda module, *_: met[0].add(module)))
        stack.enter_context(register_optimizer_step_pre_hook(lambda optimizer, *_: met[0].add(optimizer)))
        yield restore


def guarded() -> contextlib.AbstractContextManager[Any]:
    return IndexGuard() if torch.cuda.is_available() else contextlib.nullcontext()
