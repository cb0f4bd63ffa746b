import numpy as np
import pytest
import torch

pytest.importorskip("timm")

from timm.data import ImageDataset, create_loader
from timm.data.loader import PrefetchLoader

from nbhelpers.loaders.adapters import spec_of
from tests.libraries.checking import assert_healthy, assert_traced, epoch_of, with_and_without_workers

plain_and_repeating = pytest.mark.parametrize("repeats", [False, True], ids=["plain", "multi-epoch"])


def loader_of(folder, workers=0, repeats=False, training=True):
    settings = {"device": torch.device("cpu"), "num_workers": workers, "use_multi_epochs_loader": repeats}
    return create_loader(ImageDataset(str(folder)), (3, 16, 16), 4, is_training=training, **settings)


@plain_and_repeating
@with_and_without_workers
def test_healthy(photos, workers, repeats):
    assert len(assert_healthy(lambda: loader_of(photos.folder, workers, repeats)).batches) == 6


@plain_and_repeating
@with_and_without_workers
def test_a_grey_photo_that_the_transform_refuses(photos, workers, repeats):
    photos.write(7, np.zeros((20, 20), np.uint8))

    def make():
        loader = loader_of(photos.folder, workers, repeats, training=False)
        loader.dataset.input_img_mode = None
        loader.dataset.transform = lambda image: torch.tensor(np.array(image)).permute(2, 0, 1)
        return loader

    fixed = assert_traced(make, 7, file=photos.files[7])
    assert type(fixed) is PrefetchLoader and len(fixed) == len(epoch_of(fixed)) == 6
    assert sum(len(images) for images, _ in fixed) == 23


def test_a_batch_is_served_normalised(photos):
    loader = loader_of(photos.folder, training=False)
    assert torch.equal(spec_of(loader).serve(next(iter(loader.loader)))[0], next(iter(loader))[0])
