import ctypes
import gc
import importlib
import multiprocessing
import os
import random
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

# torch 2.4 imports this in each worker's sending thread, where a garbage collection can break the import and the epoch.
import torch.nested._internal.nested_tensor
from torch.utils.data import _utils

from tests import crashed_epochs

MADV_COLLAPSE = 25

# More threads than free cores make torch many times slower. Kernels and other subprocesses inherit the variable.
os.environ.setdefault("OMP_NUM_THREADS", "1")
torch.set_num_threads(1)
# When the garbage collector ends a crashed epoch, torch waits this long for each of its workers; by default 5 s.
_utils.MP_STATUS_CHECK_INTERVAL = 0.2
# Many tests give workers a lambda, which the fork server, the default from Python 3.14, cannot take.
if sys.platform == "linux":
    multiprocessing.set_start_method("fork", force=True)


def pytest_addoption(parser):
    parser.addoption("--require-libraries", action="store_true", help="fail where a missing library would skip a test")


def pytest_configure(config):
    if config.getoption("--require-libraries"):
        pytest.importorskip = lambda name, *_, **__: importlib.import_module(name)


def pytest_collection_finish():
    # Spares each garbage collection the objects of all imported modules.
    gc.freeze()


@pytest.fixture(scope="module", autouse=True)
def cheap_forks():
    """The tests fork thousands of children, and each pays for what earlier files have left in this process."""
    gc.collect()
    gc.freeze()
    if sys.platform == "linux":
        use_huge_pages()


def use_huge_pages():
    """A fork then copies one entry of the page table in place of 512. Linux before 6.1 refuses, which does no harm."""
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, access, _, _, _, *name = line.split()
        if access == b"rw-p" and name in ([], [b"[heap]"]):
            start, end = (int(address, 16) for address in span.split(b"-"))
            madvise(start, end - start, MADV_COLLAPSE)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """A test draws the same numbers in every run, whichever tests came before it."""
    for seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
        seed(0)


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown():
    crashed_epochs.end()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Run a file in one process: a notebook's cells share a kernel, and a module's tests share its fixtures."""
    from xdist.scheduler import LoadFileScheduling

    class Scheduling(LoadFileScheduling):
        def _split_scope(self, nodeid):
            # All browser tests share one JupyterLab.
            return "browser" if nodeid.startswith("tests/browser/") else super()._split_scope(nodeid)

    return Scheduling(config, log)


@pytest.fixture
def spawn(monkeypatch):
    """Start children as on macOS and Windows."""
    monkeypatch.setenv("NBHELPERS_START_METHOD", "spawn")


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell starts background jobs with SIGINT ignored, and some tests send it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
