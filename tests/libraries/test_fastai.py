import pytest
import torch

pytest.importorskip("fastai")

from fastai.data.block import CategoryBlock, DataBlock
from fastai.data.transforms import IndexSplitter, Normalize, get_image_files, parent_label
from fastai.learner import Learner
from fastai.vision.augment import FlipItem
from fastai.vision.data import ImageBlock

import nbhelpers as nbh
from nbhelpers.ct.planes import open_stack
from nbhelpers.loaders.adapters import spec_of
from tests.libraries.checking import assert_healthy, assert_traced, diagnosed, with_and_without_workers
from tests.viewer.scans import body, write_nifti

VALID = range(20, 24)


def loaders_of(folder, workers=0):
    return DataBlock(
        (ImageBlock, CategoryBlock),
        get_items=lambda source: sorted(get_image_files(source)),
        get_y=parent_label,
        splitter=IndexSplitter(VALID),
        item_tfms=FlipItem(),
        batch_tfms=Normalize.from_stats([0.5] * 3, [0.25] * 3, cuda=False),
    ).dataloaders(folder, bs=4, num_workers=workers, device=torch.device("cpu"))


@with_and_without_workers
def test_healthy(photos, workers):
    assert len(assert_healthy(lambda: loaders_of(photos.folder, workers).train).batches) == 5


@with_and_without_workers
def test_a_truncated_file(photos, workers):
    photos.truncate(7)
    fixed = assert_traced(lambda: loaders_of(photos.folder, workers).train, 7, file=photos.files[7], watch=False)
    assert len(fixed) == len(list(fixed)) == 4


def test_both_loaders_are_read_and_a_learner_trains_on_the_repair(photos):
    photos.truncate(22)
    loaders = loaders_of(photos.folder)
    report = diagnosed(loaders)
    assert report.verdict.startswith("DataLoaders.valid: ") and report.culprits == [2]
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 20 * 20, 2))
    learner = Learner(report.fix(quiet=True), model)
    learner.fit(1)
    assert len(learner.get_preds()[0]) == 3
    assert len(learner.get_preds(dl=learner.dls.test_dl(photos.files[:5]))[0]) == 5


def test_a_batch_is_served_normalised_and_watch_refuses(photos):
    loader = loaders_of(photos.folder).valid
    collated = loader.do_batch([loader.do_item(index) for index in range(4)])
    assert spec_of(loader).serve(collated)[0].min() < -1
    with pytest.raises(TypeError, match=r"nbh\.why\(\) after a failure"):
        nbh.watch(loader)


def test_a_monai_affine_that_fastai_erases_is_explained_and_the_advice_works(tmp_path):
    transforms = pytest.importorskip("monai.transforms")
    image = transforms.LoadImage(ensure_channel_first=True)(write_nifti(tmp_path / "scan.nii", body(), "RAS"))
    for kept in (transforms.Flip(0)(image.clone()), image):
        stack = open_stack(kept)
        assert (stack.oriented, stack.notes) == (True, ())
    transforms.Flip(0)(image)
    for erased in (image, transforms.Flip(0)(image)):
        stack = open_stack(erased)
        assert not stack.oriented and "image.clone()" in stack.notes[-1]
