"""Work follows what is read."""

import itertools
import multiprocessing

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from nbhelpers.process import machine
from nbhelpers.report.results import Results
from tests.loaders import Made, diagnose, loader_of, needs_fork, noise, only

pytestmark = needs_fork


def test_a_spread_keeps_few_rows():
    report = diagnose(loader_of(lambda index: noise(index, 4), 50_000, 64, shuffle=True), spread=100)
    assert report.verdict == "No fault found in 100 of 50,000 samples, spread over the dataset."
    assert len(Results.of(report).scan.state) < 2000


@pytest.mark.parametrize("nested", [True, False])
def test_many_optional_keys_give_one_finding_and_a_repair(nested):
    def sample(index):
        optional = {f"key{index % 12}": 1.0}
        return {"x": noise(index, 4)} | ({"meta": optional} if nested else optional)

    report = diagnose(loader_of(sample))
    assert "12 keys" in only(report).message and report.first_failure.batch == 0
    assert sum(len(batch["x"]) for batch in report.fix(quiet=True)) == 40


@pytest.mark.parametrize("convert", [torch.as_tensor, np.asarray])
def test_recordings_of_many_lengths_are_measured_each_by_itself(convert):
    def recording(index):
        sound = (noise(index, 1500 + 7 * index) - 0.5) * (1000 if index == 20 else 1)
        sound[-1] = torch.nan if index == 7 else 0
        return convert(sound)

    report = diagnose(loader_of(recording, collate_fn=lambda batch: pad_sequence([*map(torch.as_tensor, batch)])))
    assert {each.check: each.indices for each in report.findings} == {"nonfinite_values": [7], "off_scale": [20]}
    assert report.samples["sample.shape"].tolist() == [(1500 + 7 * index,) for index in range(40)]


def test_a_sampler_as_long_as_training_has_each_sample_read_a_few_times_and_none_missed():
    reads = multiprocessing.Value("q", 0)

    def read(index):
        reads.value += 1
        return noise(index, 3) / (index != 40)

    order = [*itertools.islice(itertools.cycle(range(40)), 30_000), 40]
    assert diagnose(DataLoader(Made(read, 41), 4, sampler=order)).culprits == [40]
    assert reads.value < 800


def test_the_limits_of_a_container(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    cores = machine.usable_cores()
    (tmp_path / "cpu").mkdir()
    (tmp_path / "memory").mkdir()
    (tmp_path / "cpu/cpu.cfs_period_us").write_text("100000\n")
    (tmp_path / "cpu/cpu.cfs_quota_us").write_text("-1\n")
    assert machine.usable_cores() == cores
    (tmp_path / "cpu/cpu.cfs_quota_us").write_text("50000\n")
    (tmp_path / "memory/memory.limit_in_bytes").write_text("4096\n")
    assert (machine.usable_cores(), machine.usable_memory()) == (1, 4096)
