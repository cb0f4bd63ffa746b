import mmap
import os
import sys

import numpy as np
import pytest
from torch.utils.data import DataLoader, Dataset

from tests.libraries.checking import (
    assert_blames,
    assert_healthy,
    assert_stops_at,
    diagnosed,
    rows_after_fix,
    with_and_without_workers,
)

pytestmark = pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")


class Rows(Dataset):
    def __init__(self, path, mode="r"):
        self.rows = np.memmap(path, np.float32, mode).reshape(16, -1)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index]


class Files(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return np.load(self.paths[index], mmap_mode="r")


@pytest.fixture
def path(tmp_path):
    """Each row fills one page of memory."""
    np.random.default_rng(0).random((16, mmap.PAGESIZE // 4), np.float32).tofile(tmp_path / "rows.bin")
    return tmp_path / "rows.bin"


@with_and_without_workers
@pytest.mark.parametrize("mode", ["r", "r+", "c"])
def test_healthy(path, workers, mode):
    before = path.read_bytes()
    assert not assert_healthy(lambda: DataLoader(Rows(path, mode), 4, shuffle=True, num_workers=workers)).findings
    assert path.read_bytes() == before


@with_and_without_workers
def test_a_truncated_file_among_many(tmp_path, workers):
    paths = [tmp_path / f"{index}.npy" for index in range(12)]
    for seed, path in enumerate(paths):
        np.save(path, np.random.default_rng(seed).random((8, 8, 8), np.float32))
    os.truncate(paths[7], 1000)
    report = assert_stops_at(lambda: DataLoader(Files(paths), 4, shuffle=True, num_workers=workers), 7, file=paths[7])
    assert rows_after_fix(report, lambda batch: batch) == 11


@pytest.mark.skipif(sys.platform != "linux", reason="Only a fork keeps the map; pickling it would read it.")
@with_and_without_workers
def test_a_file_that_shrank_under_its_map(path, workers):
    loader = DataLoader(Rows(path), 4, num_workers=workers)
    os.truncate(path, 15 * mmap.PAGESIZE)
    report = diagnosed(loader)
    assert_blames(report, 15, file=path)
    assert (report.findings[0].kind, report.first_failure.batch) == ("crash", 3)
    assert rows_after_fix(report, lambda batch: batch) == 15


def test_a_read_that_writes_through_the_map_does_not_reach_the_file(path):
    class Centred(Rows):
        def __getitem__(self, index):
            row = self.rows[index]
            row -= 0.5
            return row

    before = path.read_bytes()
    report = diagnosed(DataLoader(Centred(path, "r+"), 4))
    assert [finding.kind for finding in report.findings] == ["aliasing"]
    assert path.read_bytes() == before
