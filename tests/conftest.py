import os
import signal

import pytest
import torch
from torch.utils.data import _utils

# More threads than free cores make torch many times slower. Kernels and other subprocesses inherit the variable.
os.environ.setdefault("OMP_NUM_THREADS", "1")
torch.set_num_threads(1)
# When the garbage collector ends a crashed epoch, torch waits this long for each of its workers; by default 5 s.
_utils.MP_STATUS_CHECK_INTERVAL = 0.2


@pytest.fixture
def spawn(monkeypatch):
    """Start children as on macOS and Windows."""
    monkeypatch.setenv("NBHELPERS_START_METHOD", "spawn")


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell starts background jobs with SIGINT ignored, and some tests send it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
