"""Lets a lesson show an error and still run from top to bottom."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class CaughtError:
    error: Exception | None = None


@contextmanager
def show_error() -> Iterator[CaughtError]:
    """Print the error that the block raises, without its traceback, and keep it as `.error`."""
    caught = CaughtError()
    try:
        yield caught
    except Exception as error:
        caught.error = error
        heading, relayed, worker_traceback = str(error).partition("\nOriginal Traceback")
        print(f"{type(error).__name__}: {heading}" if heading else type(error).__name__)
        if relayed:
            print("   ...", worker_traceback.strip().splitlines()[-1], sep="\n")
            # The frames keep the failed epoch's workers alive, and workers forked later would complain about them.
            traceback.clear_frames(error.__traceback__)
        for note in getattr(error, "__notes__", ()):
            print(note)
    else:
        print("No error.")
