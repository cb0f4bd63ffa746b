"""Libraries' caches hold the right data after a diagnosis that has filled them."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from tests.libraries.checking import assert_healthy, diagnosed, epoch_of, with_and_without_workers
from tests.loaders import loader_of


def loading(transforms):
    keys = ["image", "label"]
    return transforms.Compose([transforms.LoadImaged(keys), transforms.ScaleIntensityd("image")])


@with_and_without_workers
def test_monai_persistent_dataset(scans, tmp_path, workers):
    data, transforms = pytest.importorskip("monai.data"), pytest.importorskip("monai.transforms")
    cached = data.PersistentDataset(scans.files, loading(transforms), cache_dir=tmp_path / "cache")
    loader = data.DataLoader(cached, batch_size=4, num_workers=workers)
    assert diagnosed(loader).findings == []
    assert len(list((tmp_path / "cache").iterdir())) == len(scans.files)
    plain = data.Dataset(scans.files, loading(transforms))
    assert all(torch.equal(one["image"], other["image"]) for one, other in zip(cached, plain, strict=True))


@pytest.mark.parametrize("runtime_cache", [False, "threads", "processes"])
def test_monai_cache_dataset(scans, runtime_cache):
    data, transforms = pytest.importorskip("monai.data"), pytest.importorskip("monai.transforms")

    def make():
        cached = data.CacheDataset(scans.files, loading(transforms), progress=False, runtime_cache=runtime_cache)
        return data.DataLoader(cached, batch_size=4)

    assert assert_healthy(make).findings == []


@pytest.mark.parametrize("lazily", [True, False])
def test_lmdb(tmp_path, lazily):
    lmdb = pytest.importorskip("lmdb")
    held = [] if lazily else [lmdb.open(str(tmp_path))]

    def read(index):
        held[:] = held or [lmdb.open(str(tmp_path))]
        with held[0].begin(write=True) as transaction:
            transaction.put(b"%d" % index, np.full(4, index, np.float32).tobytes(), overwrite=False)
            return np.frombuffer(transaction.get(b"%d" % index), np.float32).copy()

    loader = loader_of(read, 24)
    assert diagnosed(loader, workers=4).findings == []
    assert torch.cat(list(loader))[:, 0].tolist() == list(range(24))
    assert held[0].stat()["entries"] == 24


def test_hugging_face_map_cache_filled_on_first_read(tmp_path):
    datasets = pytest.importorskip("datasets")
    datasets.Dataset.from_dict({"x": range(24)}).save_to_disk(tmp_path / "raw")
    held = []

    def read(index):
        held[:] = held or [datasets.load_from_disk(tmp_path / "raw").map(lambda row: {"x": 2 * row["x"]})]
        return held[0][index]["x"]

    loader = loader_of(read, 24)
    assert diagnosed(loader, workers=4).findings == []
    assert torch.cat(list(loader)).tolist() == list(range(0, 48, 2))


def test_hugging_face_mapped_dataset_is_read_in_parallel(tmp_path):
    datasets = pytest.importorskip("datasets")
    datasets.Dataset.from_dict({"x": range(24)}).save_to_disk(tmp_path)
    loader = DataLoader(datasets.load_from_disk(tmp_path).map(lambda row: {"y": row["x"]}).with_format("torch"), 4)
    before = epoch_of(loader)
    assert "writes" not in str(diagnosed(loader, workers=2))
    assert epoch_of(loader) == before
