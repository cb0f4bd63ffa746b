"""Datasets that take long to read: a spread of samples, resuming, and reading side by side."""

import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import nbhelpers as nbh
from nbhelpers.measure.statistics import RANGE
from nbhelpers.report.results import Results
from tests.loaders import Made, Streamed, diagnose, flat, loader_of, needs_fork, noise, plain_epoch

pytestmark = needs_fork


def values_in(report):
    """Of samples that are one number each."""
    return Results.of(report).scan.columns[None].results(RANGE)["low"]


def odd(*indices):
    return lambda index: noise(index, 5 if index in indices else 4)


def test_a_spread_reaches_the_last_site_and_says_how_little_it_read():
    report = diagnose(loader_of(lambda index: noise(index, 5 if index >= 4500 else 4), 5000), spread=100)
    assert len(report.samples) == 100 and len(report.culprits) == 10 and min(report.culprits) >= 4500
    assert "100 of 5,000 samples" in report.verdict
    assert report.first_failure is None and not report.partial


def test_a_spread_does_not_fall_into_step_with_the_labels():
    report = diagnose(loader_of(lambda index: (noise(index, 4), index % 10), 1000, shuffle=True), spread=100)
    assert report.verdict == "No fault found in 100 of 1,000 samples, spread over the dataset."
    assert {index % 10 for index in report.samples["index"]} == set(range(10))


def test_a_spread_keeps_the_batches_of_a_batch_sampler():
    by_size = [list(range(start, start + 4)) for start in range(0, 400, 4)]
    loader = DataLoader(Made(lambda index: noise(index, 3 + index // 4), 400), batch_sampler=by_size)
    report = diagnose(loader, spread=40)
    assert report.ok and len(report.samples) == 40 and report.samples["index"].max() >= 360


def test_a_limit_says_how_little_it_read():
    assert diagnose(loader_of(odd(), 5000), limit=20).verdict == "No fault found in the first 20 of 5,000 samples."


def test_a_spread_that_cannot_be_is_refused():
    with pytest.raises(ValueError, match="limit= reads its start"):
        diagnose(DataLoader(Streamed(lambda: range(9))), spread=3)
    with pytest.raises(ValueError, match="not both"):
        diagnose(loader_of(float), spread=3, limit=3)


def test_why_answers_from_a_spread_of_a_slow_dataset():
    loader = loader_of(lambda index: time.sleep(0.2) or odd(3)(index), 100_000, batch_size=2)
    report = nbh.why(plain_epoch(loader)[1], progress=False, workers=4)
    assert (report.culprits, report.first_failure.batch) == ([3], 1)
    assert len(report.samples) < 100 and "To read them all, run nbh.diagnose(loader)" in flat(report)


class Interrupted(Made):
    """Counts its reads, and interrupts the diagnosis once."""

    def __init__(self, make, at=150):
        super().__init__(make, 200)
        self.reads, self.at, self.parent = multiprocessing.Value("q", 0), at, os.getpid()

    def __getitem__(self, index):
        self.reads.value += 1
        if self.reads.value == self.at:
            os.kill(self.parent, signal.SIGINT)
        time.sleep(0.004)
        return self.make(index)


@pytest.mark.parametrize("from_a_file", [False, True])
def test_resuming_gives_the_result_of_one_scan(tmp_path, from_a_file):
    dataset, path = Interrupted(odd(20, 190)), tmp_path / "scan.nbh"
    loader = DataLoader(dataset, 4, shuffle=True)
    partial = diagnose(loader, resume=path if from_a_file else None)
    assert partial.partial and "resume=report" in flat(partial)
    dataset.reads.value = 1000
    resumed = diagnose(loader, resume=path if from_a_file else partial)
    assert dataset.reads.value - 1000 < 200 - len(partial.samples) + 50
    whole = diagnose(loader)
    assert (str(resumed), resumed.culprits) == (str(whole), [20, 190])
    assert resumed.batches.equals(whole.batches)
    assert not from_a_file or str(nbh.Report.load(path)) == str(whole)


def test_resuming_in_another_order_says_that_batch_numbers_are_an_example():
    loader = DataLoader(Interrupted(odd(20)), 4, shuffle=True)
    partial = diagnose(loader)
    torch.rand(1)
    resumed = diagnose(loader, resume=partial)
    assert resumed.culprits == [20] and "batch and position are an example" in flat(resumed)


def test_other_data_is_refused_and_its_file_is_kept(tmp_path):
    diagnose(loader_of(odd()), resume=(path := tmp_path / "scan.nbh"))
    before = path.read_bytes()
    for other in (loader_of(lambda index: 255 * noise(index, 4)), loader_of(odd(), 44)):
        with pytest.raises(ValueError, match="Leave out resume="):
            diagnose(other, resume=path)
    assert path.read_bytes() == before


def test_a_file_that_is_no_report_is_not_overwritten(tmp_path):
    (path := tmp_path / "labels.csv").write_text("id,label")
    with pytest.raises(ValueError, match="labels.csv"):  # noqa: RUF043
        diagnose(loader_of(odd()), resume=path)
    assert path.read_text() == "id,label"


def test_repaired_samples_are_read_again():
    assert diagnose(loader_of(odd()), resume=diagnose(loader_of(odd(7)))).findings == []


def test_other_batches_are_read_again():
    report = diagnose(loader_of(odd(7), batch_size=8), resume=diagnose(loader_of(odd(7))))
    assert report.first_failure.batch == 0 and "was not used" in flat(report)


SCRIPT = """
import os, time, torch
from nbhelpers.api import progress
progress.SAVE_SECONDS = 0.2
class Slow:
    def __len__(self): return 200
    def __getitem__(self, index):
        time.sleep(1000 if index == 150 and os.path.exists("stuck") else 0.01)
        return torch.full((5 if index in (20, 190) else 4,), index / 200)
"""


def test_the_command_resumes_after_kill_9(tmp_path):
    (tmp_path / "slow.py").write_text(SCRIPT)
    (tmp_path / "stuck").touch()
    command = [sys.executable, "-m", "nbhelpers", "slow.py:Slow", "--batch-size", "4", "--resume", "scan.nbh"]
    with subprocess.Popen(command, cwd=tmp_path) as job:
        while not (tmp_path / "scan.nbh").exists():
            assert job.poll() is None
            time.sleep(0.05)
        job.kill()
    assert nbh.Report.load(tmp_path / "scan.nbh").partial
    (tmp_path / "stuck").unlink()
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 1
    report = nbh.Report.load(tmp_path / "scan.nbh")
    assert (report.partial, report.culprits, len(report.samples)) == (False, [20, 190], 200)


DRAWS = {
    "torch": lambda: torch.rand(3)[0].item(),
    "numpy": np.random.rand,
    "python": random.random,
}


@pytest.mark.parametrize("draw", DRAWS)
def test_a_random_dataset_read_side_by_side_gets_the_next_epochs_draws(draw):
    loader = loader_of(lambda _: DRAWS[draw](), 80, shuffle=True)
    report = diagnose(loader, workers=3)
    served = torch.cat(list(loader)).sort().values
    assert np.allclose(np.sort(values_in(report)), served)
    assert "other draws" not in flat(report)


def test_draws_that_cannot_be_followed_are_said_to_be_others():
    loader = loader_of(lambda _: float(torch.rand(random.randint(1, 9))[0]), 80)
    assert "other draws than the next epoch's" in flat(diagnose(loader, workers=3))


def test_slow_storage_is_read_by_more_processes_than_there_are_cores():
    report = diagnose(loader_of(lambda _: time.sleep(0.05) or os.getpid(), 200, batch_size=2))
    assert len(set(values_in(report))) > 8
