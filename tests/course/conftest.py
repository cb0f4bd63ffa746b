import warnings

import pytest
import torch


@pytest.fixture
def lesson_settings(monkeypatch, tmp_path):
    """Undoes what a lesson's cells set for the whole process: the folder, warnings, threads and torch's seed."""
    monkeypatch.chdir(tmp_path)
    threads = torch.get_num_threads()
    with warnings.catch_warnings(), torch.random.fork_rng():
        yield
    torch.set_num_threads(threads)
