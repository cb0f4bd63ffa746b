"""The base of our wrappers round a user's sampler or dataset."""

from typing import Any, ClassVar


class Proxy:
    """Reads and sets the wrapped object's public attributes as if they were its own.

    Training loops set `loader.sampler.epoch`, and a `worker_init_fn` gives `get_worker_info().dataset` its share. Both
    would silently do nothing if they stopped at the wrapper. A subclass sets its own attributes through `vars(self)`.
    """

    _wrapped: ClassVar[str]
    """The name of the attribute that holds the wrapped object."""
    _hidden: ClassVar[tuple[str, ...]] = ()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == self._wrapped or name in self._hidden:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(getattr(self, self._wrapped), name)

    def __setattr__(self, name: str, value: Any) -> None:
        inner = vars(self).get(self._wrapped)
        if name.startswith("_") or name in vars(self) or not hasattr(inner, "__dict__"):
            object.__setattr__(self, name, value)
        else:
            setattr(inner, name, value)


CHECKPOINTS = ("state_dict", "load_state_dict")
"""Hidden on a wrapper that counts a stream's positions, since a resumed stream does not start at position 0."""
