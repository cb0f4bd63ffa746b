"""torchdata's StatefulDataLoader, which goes on from a saved state after `load_state_dict`."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from torch.utils.data import DataLoader

from nbhelpers.loaders import torch_internals
from nbhelpers.loaders.adapters.base import Adapter, SpecOf
from nbhelpers.loaders.resources import is_instance
from nbhelpers.loaders.spec import LoaderSpec, unchanged


class TorchData(Adapter):
    def matches(self, loader: Any) -> bool:
        return is_instance(loader, "torchdata", "StatefulDataLoader")

    def spec(self, loader: Any, spec_of: SpecOf) -> LoaderSpec:
        started = torch_internals.workers_already_started(loader)
        spec = replace(spec_of(torch_internals.copy_with(loader)), workers_started=started)
        if (state := _state_to_resume(loader)) is None:
            return spec
        if spec.setup.stream:
            return spec.with_limit("The loader will resume a saved state, but its stream was read from the start.")
        resumed = replace(spec, source=Resumed(loader, state, spec.source), workers_started=True)
        return resumed.with_limit("The loader will resume a saved state, and batches are counted from there.")

    def rewrap(self, loader: Any, rebuilt: Any) -> Any:
        if self.matches(rebuilt) and (state := _state_to_resume(loader)) is not None:
            rebuilt.load_state_dict(state)
        return rebuilt


def _state_to_resume(loader: Any) -> dict[str, Any] | None:
    """Not `loader.state_dict()`, which may start an epoch."""
    return loader._iterator.state_dict() if loader._initial_iter_for_state_dict else loader.next_iter_state


class Resumed:
    """The rest of a saved epoch, then whole ones. Only the loader's own iterator knows how to restore its order."""

    def __init__(self, loader: DataLoader, state: dict[str, Any], source: Any) -> None:
        keys_only = {"dataset": _Keys(), "collate_fn": unchanged, "worker_init_fn": None, "pin_memory": False}
        self._loader: Any = copy.copy(loader)
        vars(self._loader).update(keys_only, persistent_workers=False, in_order=True, _iterator=None)
        self._state: dict[str, Any] | None = state
        self._source = source

    def __iter__(self) -> Iterator[Any]:
        state, self._state = self._state, None
        if state is None:
            return iter(self._source)
        self._loader.load_state_dict(state)
        return iter(self._loader)


class _Keys:
    def __getitem__(self, key: Any) -> Any:
        return key
