import numpy as np
import pytest
from torch.utils.data import DataLoader

pytest.importorskip("torchgeo")

import rasterio
from torchgeo.datasets import RasterDataset, stack_samples
from torchgeo.samplers import GridGeoSampler, RandomBatchGeoSampler, RandomGeoSampler

import nbhelpers as nbh
from tests.libraries.checking import assert_healthy, diagnosed, real_failure, with_and_without_workers

ORDERS = {
    "grid": lambda scenes: {"sampler": GridGeoSampler(scenes, 16, 16), "batch_size": 4},
    "random": lambda scenes: {"sampler": RandomGeoSampler(scenes, 16, 24), "batch_size": 4},
    "random batches": lambda scenes: {"batch_sampler": RandomBatchGeoSampler(scenes, 16, 4, 24)},
}


def write_scenes(folder, broken=None):
    for number in range(3):
        place = {"crs": "EPSG:32631", "transform": rasterio.Affine(1, 0, 500_000 + 100 * number, 0, -1, 32)}
        with rasterio.open(folder / f"{number}.tif", "w", "GTiff", 32, 32, 3, dtype="float32", **place) as scene:
            pixels = np.random.default_rng(number).random((3, 32, 32), np.float32)
            scene.write(np.full_like(pixels, np.inf) if number == broken else pixels)


def loader_of(folder, order, workers=0):
    scenes = RasterDataset(folder)
    return DataLoader(scenes, collate_fn=stack_samples, num_workers=workers, **ORDERS[order](scenes))


@with_and_without_workers
@pytest.mark.parametrize("order", ORDERS)
def test_healthy(tmp_path, order, workers):
    write_scenes(tmp_path)
    assert_healthy(lambda: loader_of(tmp_path, order, workers))


def test_places_on_a_grid_can_be_left_out_and_random_ones_cannot(tmp_path):
    write_scenes(tmp_path, broken=1)
    report = diagnosed(loader_of(tmp_path, "grid"))
    assert len(report.culprits) == 4
    images = [image for batch in report.fix(quiet=True) for image in batch["image"]]
    assert len(images) == 8 and all(image.isfinite().all() for image in images)
    with pytest.raises(nbh.NoFix):
        diagnosed(loader_of(tmp_path, "random")).fix()


def test_a_scene_that_has_gone(tmp_path):
    write_scenes(tmp_path)
    loader = loader_of(tmp_path, "grid")
    (tmp_path / "1.tif").unlink()
    failure = diagnosed(loader).first_failure
    delivered, error = real_failure(nbh.watch(loader))
    assert (failure.batch, failure.index) == (delivered, error.failure.index)
    assert "1.tif" in failure.error
