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

h5py = pytest.importorskip("h5py")

both_ways_of_opening = pytest.mark.parametrize("lazy", [False, True], ids=["open", "lazy"])


class Slices(Dataset):
    def __init__(self, path, lazy):
        self.path, self.file = path, None if lazy else h5py.File(path)

    def __len__(self):
        return 24

    def __getitem__(self, index):
        self.file = self.file or h5py.File(self.path)
        return self.file["slices"][index], index


@pytest.fixture
def path(tmp_path):
    with h5py.File(tmp_path / "slices.h5", "w") as file:
        slices = np.random.default_rng(0).random((24, 16, 16), np.float32)
        file.create_dataset("slices", data=slices, chunks=(1, 16, 16), compression="gzip")
    return tmp_path / "slices.h5"


def loader_of(path, workers, lazy):
    return DataLoader(Slices(path, lazy), batch_size=4, shuffle=True, num_workers=workers)


@with_and_without_workers
@both_ways_of_opening
def test_healthy(path, workers, lazy):
    assert not assert_healthy(lambda: loader_of(path, workers, lazy)).findings


def test_a_lazy_file_is_still_unopened_afterwards(path):
    loader = loader_of(path, 2, lazy=True)
    diagnosed(loader)
    assert loader.dataset.file is None


@with_and_without_workers
@both_ways_of_opening
def test_a_damaged_chunk(path, workers, lazy):
    with h5py.File(path, "r+") as file:
        file["slices"].id.write_direct_chunk((17, 0, 0), b"not gzip")
    report = assert_stops_at(lambda: loader_of(path, workers, lazy), 17, file=path)
    assert rows_after_fix(report, lambda batch: batch[0]) == 23


def test_an_hdf5_array_as_the_dataset_itself(path):
    with h5py.File(path, "r+") as file:
        file["slices"][5, 3, 3] = np.nan
    with h5py.File(path) as file:
        assert_blames(diagnosed(file["slices"], batch_size=4), 5, file=path)


def test_an_open_file_cannot_go_to_spawned_workers(path):
    report = diagnosed(DataLoader(Slices(path, lazy=False), num_workers=2, multiprocessing_context="spawn"))
    assert [finding.kind for finding in report.findings] == ["worker"]
    assert "dataset.file" in report.findings[0].message
    assert rows_after_fix(report, lambda batch: batch[0]) == 24
