"""A child is asked to stop before it is killed, and none outlives its parent."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.loaders import diagnose, loader_of, needs_fork, sleep_for_ever

pytestmark = needs_fork


def stuck_in_mid_write(then):
    def read(index):
        if index == 21:
            try:
                Path("half").touch()
                then()
                sleep_for_ever()
            finally:
                os.remove("half")
                Path("cleaned").touch()
        return index

    return loader_of(read)


def test_an_interrupt_lets_the_dataset_clean_up():
    here = os.getpid()
    assert diagnose(stuck_in_mid_write(lambda: os.kill(here, signal.SIGINT))).partial
    assert os.listdir() == ["cleaned"]


@pytest.mark.parametrize("has_killpg", [True, False])
def test_a_timeout_lets_the_dataset_clean_up(has_killpg, monkeypatch):
    if not has_killpg:
        monkeypatch.delattr(os, "killpg")
    assert diagnose(stuck_in_mid_write(lambda: None), timeout=1).culprits == [21]
    assert os.listdir() == ["cleaned"]


def test_a_child_that_ignores_the_request_is_killed():
    def deaf(index):
        while index == 9:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            time.sleep(1)
        return index

    assert diagnose(loader_of(deaf), timeout=0.5).culprits == [9]


SCRIPT = """
import subprocess, sys, time, nbhelpers
from torch.utils.data import DataLoader
class Stuck:
    def __len__(self): return 8
    def __getitem__(self, index):
        subprocess.run(["sh", "-c", "touch started; sleep 1000"])
loader = DataLoader(Stuck(), 2, num_workers=2)
nbhelpers.explore(loader).wait()
"""


def test_nothing_outlives_a_killed_parent():
    with subprocess.Popen([sys.executable, "-c", SCRIPT]) as parent:
        while not os.path.exists("started"):
            assert parent.poll() is None
            time.sleep(0.05)
        descendants = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert len(descendants) >= 3
    deadline = time.monotonic() + 30
    while any(map(is_running, descendants)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(is_running, descendants))


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
