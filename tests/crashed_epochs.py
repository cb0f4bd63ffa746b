"""Ends the workers of an epoch that raised, once its test is over.

The error keeps the iterator in a cycle. The garbage collector closes its queues first, so the workers never hear of
the end: torch waits for each, then kills it, and its pymp-* folder stays behind.
"""

import gc
import traceback

from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter

_iterators = set()


def note(error):
    while error:
        owners = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
        _iterators.update(owner for owner in owners if isinstance(owner, _MultiProcessingDataLoaderIter))
        error = error.__context__


def end():
    if _iterators:
        while _iterators:
            _shut_down(_iterators.pop())
        gc.collect()  # the cycle also holds batches in shared memory, which each later child would map anew


def _shut_down(iterator):
    if hasattr(iterator, "_workers_status"):  # unless it failed as it started
        iterator._shutdown_workers()
