"""A diagnosis survives the data and leaves no trace."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from torch.utils.data import DataLoader, dataloader

import nbhelpers as nbh
from tests.cases import healthy_open_file_without_workers, inplace_normalise_mutates_cache
from tests.checks.catalogue import OwnDice, Pooled
from tests.loaders import (
    Made,
    diagnose,
    fail,
    flat,
    loader_of,
    needs_fork,
    odd_at,
    only,
    random_state,
    segfault,
    sleep_for_ever,
)

pytestmark = needs_fork


def children():
    return {
        child.pid
        for child in psutil.Process().children(recursive=True)
        if "resource_tracker" not in str(child.cmdline())
    }


def many_faults(index):
    odd = {3: fail(OSError()), 14: segfault, 25: lambda _: torch.ones(2), 30: sleep_for_ever}
    return odd.get(index, lambda _: torch.ones(3))(index)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_one_pass_names_every_kind_and_leaves_no_process(method, monkeypatch):
    class Local(Made):  # like a class in a notebook cell, it cannot be imported
        pass

    monkeypatch.setenv("NBHELPERS_START_METHOD", method)
    loader, before = DataLoader(Local(many_faults), 4, shuffle=True), children()
    state = random_state(loader)
    report = diagnose(loader, timeout=1.5)
    assert {each.kind: each.indices for each in report.findings} == {
        "load": [3],
        "crash": [14],
        "shape": [25],
        "hang": [30],
    }
    assert "in this process" not in flat(report)
    assert (random_state(loader), children() - before) == (state, set())


def test_what_cannot_be_pickled_is_read_here_where_children_are_spawned(spawn):
    loader = healthy_open_file_without_workers.build()
    position = loader.dataset.file.tell()
    report = diagnose(loader)
    assert report.ok
    assert "in this process, because the dataset cannot be pickled" in flat(report)
    assert loader.dataset.file.tell() == position


def test_children_do_not_move_an_open_file():
    loader = healthy_open_file_without_workers.build()
    loader.dataset.file.seek(7)
    assert diagnose(loader, workers=2).ok
    assert loader.dataset.file.tell() == 7


def test_children_do_not_change_stored_data():
    loader = inplace_normalise_mutates_cache.build()
    images = loader.dataset.images.copy()
    diagnose(loader)
    assert np.array_equal(loader.dataset.images, images)


def test_a_dataset_with_threads_is_read_here():
    report = diagnose(DataLoader(Pooled(), 4))
    assert report.ok
    assert "holds running threads" in flat(report)


def test_a_dataset_that_works_only_in_this_process_is_read_here():
    here = os.getpid()
    report = diagnose(loader_of(lambda index: torch.ones(3 - (index == 9)) if os.getpid() == here else 1 / 0))
    assert report.culprits == [9]
    assert "a child process cannot read the dataset" in flat(report)


def test_reading_here_restores_generators_and_survives_a_hang():
    loader = DataLoader(OwnDice(), 4, shuffle=True)
    before = random_state(loader), loader.dataset.dice.getstate()
    assert diagnose(loader, workers=0).ok
    assert (random_state(loader), loader.dataset.dice.getstate()) == before
    report = diagnose(loader_of(odd_at({9}, sleep_for_ever, 1.0)), workers=0, timeout=1)
    assert (only(report).kind, report.culprits) == ("hang", [9])


def test_a_fault_that_only_our_parallel_reading_causes_is_not_the_users(tmp_path):
    def exclusive(index):
        (tmp_path / "busy").mkdir()
        time.sleep(0.005)
        (tmp_path / "busy").rmdir()
        return float(index)

    report = diagnose(loader_of(exclusive, 40), workers=2)
    assert (report.findings, report.first_failure) == ([], None)


def test_an_interrupt_returns_what_was_found():
    here, before = os.getpid(), children()

    def read(index):
        time.sleep(0.02)
        if index == 45:
            os.kill(here, signal.SIGINT)
            sleep_for_ever()
        return torch.ones(3 - (index == 9))

    report = diagnose(loader_of(read, 400), workers=1)
    assert report.partial
    assert report.verdict.startswith("Partial result. Batch 2 will fail")
    assert report.culprits == [9]
    assert 12 <= len(report.samples) < 46
    assert children() <= before


def test_memory_does_not_grow_with_the_samples_read(tmp_path):
    def read(index):
        if index in (19, 199):
            (tmp_path / str(index)).write_text(str(psutil.Process().memory_info().rss))
        return np.full((100, 100, 100), index, np.int16)

    assert diagnose(loader_of(read, 200), workers=1).ok
    early, late = (int((tmp_path / name).read_text()) for name in ("19", "199"))
    assert late - early < 2 * 4 * 2_000_000


def test_it_works_from_another_thread():
    reports = []
    thread = threading.Thread(target=lambda: reports.append(diagnose(loader_of(odd_at({9}, segfault, 1.0)))))
    thread.start()
    thread.join()
    assert reports[0].culprits == [9]


def test_a_missing_private_attribute_degrades_with_a_message(monkeypatch):
    loader = loader_of(odd_at({0}, torch.ones(2), torch.ones(3)), 4, num_workers=2)
    monkeypatch.delattr(dataloader._utils.worker, "WorkerInfo")
    report = nbh.diagnose(loader, progress=False)
    assert report.culprits == [0]
    assert "as without workers, as torch" in flat(report)


@needs_fork
def test_a_shared_file_is_found_whatever_the_number_of_its_descriptor(tmp_path):
    script = """
import zipfile, nbhelpers as nbh
from torch.utils.data import DataLoader
from tests.loaders import Made
with zipfile.ZipFile("photos.zip", "w") as written:
    for index in range(40):
        written.writestr(str(index), bytes([index]) * 20_000)
archive = zipfile.ZipFile("photos.zip")
loader = DataLoader(Made(lambda index: archive.read(str(index))[0], 40), 4, num_workers=2)
print([finding.check for finding in nbh.diagnose(loader, progress=False).findings])
"""
    # In a fresh process the file has the lowest descriptor.
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    assert printed == "['shared_file']\n"
