"""The order of torchdata's StatefulDataLoader after `load_state_dict`."""

from collections.abc import Iterator
from typing import Any

from torch.utils.data import DataLoader

from nbhelpers.loaders import torch_internals


class Resumed:
    """The rest of a saved epoch, then whole ones. Only the loader's own iterator knows how to restore its order."""

    def __init__(self, loader: DataLoader, state: dict[str, Any], source: Any) -> None:
        keys_only = {"dataset": _Keys(), "collate_fn": _unchanged, "worker_init_fn": None, "pin_memory": False}
        self._loader: Any = torch_internals.stand_in(loader, persistent_workers=False, in_order=True, **keys_only)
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


def _unchanged(keys: Any) -> Any:
    return keys
