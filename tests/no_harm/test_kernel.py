"""The explorer never forks while a cell or another thread may be running, since that can freeze the kernel for good."""

import os

import pytest
from jupyter_client.manager import start_new_kernel

from tests.loaders import needs_fork

pytestmark = needs_fork

SETUP = """
import os, sys, threading, time
import numpy as np
from torch.utils.data import DataLoader
import nbhelpers as nbh

forks, computing, kernel = [], False, os.getpid()
os.register_at_fork(before=lambda: forks.append(computing or threading.current_thread() is not threading.main_thread()))

class Slow:
    def __init__(self, writes=False):
        self.writes = writes
    def __len__(self):
        return 60
    def __getitem__(self, index):
        time.sleep(0.005)
        if self.writes:
            open(f"{index}.done", "w").close()
        return np.ones(2 if index == 7 else 3)

def compute(until, pause=0):
    global computing
    computing, matrix, deadline = True, np.random.rand(300, 300), time.monotonic() + 60
    while not until() and time.monotonic() < deadline:
        matrix @ matrix
        time.sleep(pause)
    computing = False
    assert until()
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    manager, client = start_new_kernel(cwd=tmp_path_factory.mktemp("kernel"), env=environment)

    def execute(code):
        reply = client.execute_interactive(code, timeout=120, output_hook=lambda _: None)["content"]
        assert reply["status"] == "ok", "\n".join(reply["traceback"])

    execute(SETUP)
    yield execute
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_the_scan_ends_while_the_next_cell_computes(run):
    run("explorer = nbh.explore(DataLoader(Slow(), 4)); explorer")
    run("compute(until=explorer._scanning.ended.is_set)")
    run("assert explorer.wait().report.culprits == [7] and forks and not any(forks), forks")


def test_a_dataset_that_writes_is_read_between_cells(run):
    run("""
explorer = nbh.explore(DataLoader(Slow(writes=True), 4))
compute(until=lambda: explorer._scanning.scanner.stage == "waiting")
assert not os.listdir()
""")
    run("pass")
    run("compute(until=explorer._scanning.ended.is_set)")
    run("assert explorer.wait().report.culprits == [7] and not any(forks), forks")


def test_a_widget_callback_on_its_own_thread_forks_nothing(run):
    """ipykernel 7 runs callbacks on a thread of their own, beside the running cell."""
    run("""
explorer, reports = nbh.explore(DataLoader(Slow(), 4)).wait(), []
def clicked():
    explorer.index = 20
    reports.append(nbh.diagnose(DataLoader(range(8), 4), progress=False, workers=1))
threading.Thread(target=clicked).start()
compute(until=lambda: reports, pause=0.5)  # leaves the cores to the spawned children
assert reports[0].ok and explorer.wait().index == 20 and not any(forks), forks
""")
