"""Other libraries' pipelines are seen before their transforms, and serve what they would have served."""

import numpy as np
import pytest
import torch
from PIL import Image

from tests.ct.files import HEAD, nifti
from tests.measure.loading import Sums, loaded_by
from tests.measure.test_as_loaded import Reads

BONE = (HEAD > 300).astype(np.uint8)
EXPECTED = [("image", "FILE", HEAD.sum(), True), ("label", "FILE", BONE.sum(), True)]


@pytest.fixture
def files(tmp_path):
    return {"image": nifti(tmp_path / "a.nii"), "label": nifti(tmp_path / "b.nii", BONE)}


@pytest.mark.parametrize("kind", ["Dataset", "CacheDataset", "PersistentDataset"])
def test_monai(files, tmp_path, kind):
    monai = pytest.importorskip("monai")
    steps = monai.transforms

    def dataset():
        load = steps.Compose([steps.LoadImaged(list(files), ensure_channel_first=True)])
        noisy = steps.Compose([load, steps.ScaleIntensityd("image"), steps.RandGaussianNoised("image", 1)])
        options = {"CacheDataset": {"progress": False}, "PersistentDataset": {"cache_dir": tmp_path}}.get(kind, {})
        return getattr(monai.data, kind)([files], noisy.set_random_state(0), **options)

    plain, observed = dataset(), dataset()
    with Sums().recording(observed) as notes:
        served = [observed[0]["image"] for _ in range(2)]
    assert notes == EXPECTED * 2
    assert all(torch.equal(image, plain[0]["image"]) for image in served)


@pytest.mark.parametrize("eagerly", [True, False])
def test_torchio(files, eagerly):
    tio = pytest.importorskip("torchio")
    subject = tio.Subject(image=tio.ScalarImage(files["image"]), label=tio.LabelMap(files["label"]))
    dataset = tio.SubjectsDataset([subject], tio.Compose([tio.ZNormalization(), tio.RandomFlip()]), eagerly)
    assert [note[1:] for note in loaded_by(dataset)] == [note[1:] for note in EXPECTED]


def test_torchvision():
    transforms, v2 = pytest.importorskip("torchvision.transforms"), pytest.importorskip("torchvision.transforms.v2")
    for pipeline in (
        transforms.Compose([transforms.RandomCrop(2), transforms.ToTensor()]),
        v2.Compose([v2.ToImage(), v2.RandomCrop(2)]),
        transforms.ToTensor(),
    ):
        assert loaded_by(Reads(lambda _: Image.new("L", (4, 4), 2), pipeline)) == [(None, "PIPELINE", 32, False)]


def test_albumentations():
    albumentations = pytest.importorskip("albumentations")
    crop = albumentations.Compose([albumentations.RandomCrop(8, 8)])
    notes = loaded_by(Reads(lambda _: crop(image=HEAD[5].astype(np.float32), mask=BONE[5])))
    assert notes == [("image", "PIPELINE", HEAD[5].sum(), False), ("mask", "PIPELINE", BONE[5].sum(), False)]
