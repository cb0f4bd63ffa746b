"""The verdict is that of the user's own loop, however our children start."""

import functools
import gc
import io
import os
import resource
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile
from torch.utils.data import DataLoader, TensorDataset, default_collate, get_worker_info

from tests.loaders import Made, Streamed, diagnose, flat, loader_of, needs_fork, noise, odd_at, only, plain_epoch

pytestmark = needs_fork


def to_gpu(owner, tensor):
    """What `.cuda()` does once the parent has used CUDA."""
    if os.getpid() != owner:
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess. Use the 'spawn' start method")
    return tensor


@pytest.fixture
def cuda():
    return functools.partial(to_gpu, os.getpid())


def test_moving_to_the_gpu_is_fine_without_workers(cuda):
    in_collate = loader_of(lambda index: noise(index, 2), collate_fn=lambda samples: cuda(default_collate(samples)))
    in_stream = DataLoader(Streamed(lambda: (cuda(noise(index, 2)) for index in range(16))), 4)
    in_some_samples = loader_of(lambda index: cuda(noise(index, 2)) if index == 17 else noise(index, 2))
    for loader in (in_collate, in_stream, in_some_samples):
        assert diagnose(loader).findings == []


def test_moving_to_the_gpu_fails_in_forked_workers(cuda):
    loader = loader_of(float, num_workers=1, collate_fn=lambda samples: cuda(default_collate(samples)))
    assert "CUDA" in diagnose(loader).first_failure.error


def test_workers_from_a_fork_server_that_is_running():
    loader = DataLoader(
        TensorDataset(noise(0, 8, 2), noise(1, 8)), 4, num_workers=1, multiprocessing_context="forkserver"
    )
    assert len(list(loader)) == 2
    assert diagnose(loader).findings == []


@functools.cache
def pool():
    return ThreadPoolExecutor(1)


def pooled(index):
    return pool().submit(float, index).result() if index == 17 else float(index)


def test_a_thread_pool_that_was_used_before_is_fine_without_workers():
    pooled(17)
    report = diagnose(loader_of(pooled), timeout=600, workers=1)
    assert report.findings == []
    assert "a forked process cannot read the dataset" in flat(report)


def test_a_deadlock_is_named_without_waiting_for_the_timeout():
    loader = loader_of(odd_at({9}, lambda _: threading.Event().wait(), 1.0), num_workers=1)
    finding = only(diagnose(loader, timeout=600))
    assert (finding.kind, finding.indices) == ("hang", [9])
    assert "can never answer" in finding.message


def test_a_dataset_that_sets_torchs_threads():
    def read(index):
        torch.set_num_threads(2)
        return noise(index, 400, 400).exp().mean(0)

    try:
        read(0)
        assert diagnose(loader_of(read, 8), timeout=10).findings == []
    finally:
        torch.set_num_threads(1)


def test_a_setting_that_a_spawned_child_lacks(spawn, monkeypatch):
    Image.fromarray((noise(0, 64, 64) * 255).byte().numpy()).save(file := io.BytesIO(), "JPEG")
    whole = file.getvalue()
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    loader = loader_of(lambda index: np.array(Image.open(io.BytesIO(whole[: -500 if index == 5 else None]))), 12)
    assert diagnose(loader, workers=1).first_failure is None


def test_a_class_from_a_notebook_under_spawned_workers(monkeypatch):
    notebook = types.ModuleType("__main__")
    exec("def flip(index): return float(index)", vars(notebook))
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    finding = only(diagnose(DataLoader(Made(notebook.flip), 4, num_workers=1, multiprocessing_context="spawn")))
    assert finding.remedy.startswith("Move flip to a .py file")


def test_a_bad_record_in_a_shuffled_stream_is_not_the_workers_fault():
    def shuffled():
        for number in np.random.default_rng().permutation(16):
            yield 1 / int(number + get_worker_info().id)

    report = diagnose(DataLoader(Streamed(shuffled), 1, num_workers=2))
    assert "load" in (kinds := [finding.kind for finding in report.findings]) and "worker" not in kinds


@pytest.fixture
def few_files():
    gc.collect()  # or files of earlier tests are closed during this one
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(map(int, os.listdir("/proc/self/fd"))) + 200, before[1]))
    yield resource.getrlimit(resource.RLIMIT_NOFILE)[0] - len(os.listdir("/proc/self/fd"))
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_files_left_open_until_the_loop_dies(few_files):
    handles = {}
    loader = loader_of(lambda index: len(handles.setdefault(index, open(__file__)).name), few_files + 100)  # noqa: SIM115
    report = diagnose(loader, workers=4)
    batches, error = plain_epoch(loader)
    handles.clear()
    assert (only(report).check, report.culprits, type(error)) == ("leaked_files", [], OSError)
    assert abs(report.first_failure.batch - len(batches)) <= 2


def test_a_bounded_cache_of_open_files_is_fine(few_files):
    opened = functools.lru_cache(few_files // 2)(lambda _index: open(__file__))  # noqa: SIM115
    assert diagnose(loader_of(lambda index: len(opened(index).name), 4 * few_files), workers=4).findings == []
