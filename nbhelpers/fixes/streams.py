"""Positions in a stream, and reading on after one of them raises."""

import inspect
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from torch.utils.data import get_worker_info


def stream_key(position: int) -> int | tuple[int, int]:
    """Each worker runs its own copy of a stream, so with several of them a sample is (worker, position)."""
    worker = get_worker_info()
    return position if worker is None or worker.num_workers == 1 else (worker.id, position)


def is_finished(iterator: Any) -> bool:
    """Whether `iterator` is, or reads its `samples` from, a generator that has raised."""
    if inspect.isgenerator(iterator):
        return inspect.getgeneratorstate(iterator) == inspect.GEN_CLOSED
    return isinstance(iterator, Mapped) and is_finished(iterator.samples)


class Mapped(Iterator[Any]):
    """`function(sample, key)` for each sample. Unlike a generator, it can go on after the function raises."""

    def __init__(self, stream: Iterable[Any], function: Callable[[Any, Any], Any]) -> None:
        self.samples, self.function, self.position = iter(stream), function, -1

    def __next__(self) -> Any:
        self.position += 1
        return self.function(next(self.samples), stream_key(self.position))


def read_on(stream: Iterable[Any]) -> Iterator[tuple[Any, Any, Exception | None]]:
    """Yield (key, sample, error) for each position. Asking for more after an error means that it was skipped."""
    iterator = iter(stream)
    last_error = None
    for position in itertools.count():
        try:
            sample = next(iterator)
        except StopIteration:
            if last_error is not None:
                warnings.warn(
                    f"The stream ended right after raising {last_error!r} at position {position - 1}. "
                    "Unless that was its last sample, the rest were lost.",
                    stacklevel=2,
                )
            return
        except Exception as error:
            last_error = error
            yield stream_key(position), None, error
            if is_finished(iterator):
                raise RuntimeError(
                    f"The stream raised {error!r} at position {position}. A generator cannot go on after raising, so "
                    "skipping it would lose all later samples. Catch the error inside the loop in __iter__."
                ) from error
        else:
            last_error = None
            yield stream_key(position), sample, None
