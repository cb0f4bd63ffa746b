"""The libraries' published training presets stay quiet on real pictures and CT, and their usual slips are found."""

# ruff: noqa: E501 (a pipeline reads best on one line)
import os
from functools import cache
from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

from nbhelpers.report.results import Results
from tests.checks.pipeline.data import Piped
from tests.loaders import alarms, diagnose, flat, needs_fork, only

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for a newer version
A, K, mt, tio, timm, skimage, v1, v2, tv, cv2 = map(
    pytest.importorskip,
    [
        "albumentations",
        "kornia.augmentation",
        "monai.transforms",
        "torchio",
        "timm.data",
        "skimage.data",
        "torchvision.transforms",
        "torchvision.transforms.v2",
        "torchvision.tv_tensors",
        "cv2",
    ],
)
pytestmark = needs_fork
CT = Path(__file__).parents[2].parent / "shared" / "ct"
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
KEYS, MODES = ("image", "label"), ("bilinear", "nearest")
PHOTOS = ["astronaut.png", "chelsea.png", "coffee.png", "ihc.png", "motorcycle_left.png", "rocket.jpg"]


@cache
def picture(name):
    return Image.open(Path(skimage.__file__).parent / name).convert("RGB")


@cache
def photo(seed, side=96):
    dice, whole = np.random.default_rng(seed), picture(PHOTOS[seed % len(PHOTOS)])
    cut = int(dice.integers(150, 290))
    x, y = (int(dice.integers(size - cut)) for size in whole.size)
    return whole.crop((x, y, x + cut, y + cut)).resize((side, side), Image.BILINEAR)


@cache
def horse(seed):
    """A horse's outline that is filled from one photo and laid on another: picture, mask, box and four extreme points."""
    dice, mask = np.random.default_rng(seed), np.zeros((96, 96), np.uint8)
    width, height = dice.integers(36, 64, 2)
    x, y = dice.integers(2, 94 - width), dice.integers(2, 94 - height)
    mask[y : y + height, x : x + width] = np.array(picture("horse.png").convert("L").resize((width, height))) < 128
    inside = np.argwhere(mask)[:, ::-1].astype("f4")
    box, points = (
        np.r_[inside.min(axis=0), inside.max(axis=0) + 1][None],
        inside[np.r_[inside.argmin(0), inside.argmax(0)]],
    )
    return np.where(mask[..., None], photo(seed + 1001), photo(seed)), mask, box, points


@cache
def abdomen():
    if not CT.is_dir():
        pytest.skip("needs the real scans in ../shared/ct")
    hu, labels = (np.asarray(nibabel.load(CT / f"upper_abdomen{end}.nii.gz").dataobj) for end in ("", "_mask"))
    return hu.astype("f4"), np.unique(labels, return_inverse=True)[1].reshape(labels.shape).astype("f4")


def slab(i):
    return {
        key: torch.tensor(array[None, i : i + 96, :96, i : i + 18]) for key, array in zip(KEYS, abdomen(), strict=True)
    }


def loader(load, transform, apply=lambda transform, sample: transform(sample), length=8, **settings):
    dataset = Applied(load, transform, length)
    dataset.apply = apply
    return DataLoader(dataset, 2, **{"shuffle": True, "collate_fn": list} | settings)


class Applied(Piped):
    def __getitem__(self, index):
        return self.apply(self.transform, self.load(index))


def chw(pixels):
    return torch.from_numpy(pixels).permute(2, 0, 1)


def classified(*steps, load=photo, **settings):
    return loader(load, steps[0] if len(steps) == 1 else v2.Compose(steps), **settings)


def with_v2(place, wrap, *steps):
    name = {1: "masks", 2: "boxes", 3: "keypoints"}[place]

    def load(i):
        return tv.Image(chw(horse(i)[0])), {
            name: wrap(torch.from_numpy(horse(i)[place])),
            "labels": torch.tensor([i % 3]),
        }

    return loader(load, v2.Compose([*steps, *floats()]), lambda transform, pair: transform(*pair))


def as_boxes(corners):
    return tv.BoundingBoxes(corners, format="XYXY", canvas_size=(96, 96))


def as_points(points):
    return tv.KeyPoints(points, canvas_size=(96, 96))


def floats():
    return v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)


def albumented(*steps, apply=lambda transform, parts: transform(image=parts[0], mask=parts[1]), seed=0, **settings):
    return loader(horse, A.Compose([*steps, A.ToTensorV2()], seed=seed), apply, **settings)


def albumented_boxes(format, *steps):
    def apply(transform, parts):
        box = (
            parts[2]
            if format == "pascal_voc"
            else np.c_[(parts[2][:, :2] + parts[2][:, 2:]) / 2, parts[2][:, 2:] - parts[2][:, :2]] / 96
        )
        return transform(image=parts[0], bboxes=box)

    return loader(horse, A.Compose([*steps, A.Normalize(), A.ToTensorV2()], A.BboxParams(format), seed=0), apply)


def monai(*steps, window=("image",), **settings):
    abdomen()
    steps = [mt.EnsureTyped(KEYS), mt.ScaleIntensityRanged(window, -175, 250, 0, 1, clip=True), *steps]
    return loader(slab, mt.Compose(steps).set_random_state(0), length=4, **settings)


def mirrored_labels():
    abdomen()  # skips the test here, and not in a read
    return loader(lambda i: slab(i) | {"label": slab(i)["label"].flip(1)}, None, lambda _, sample: sample)


def torchio(*steps, kind=None):
    def subject(i):
        return tio.Subject(
            image=tio.ScalarImage(tensor=slab(i)["image"]), label=(kind or tio.LabelMap)(tensor=slab(i)["label"])
        )

    return DataLoader(tio.SubjectsDataset([*map(subject, range(4))], tio.Compose(steps)), 2, collate_fn=list)


def kornia(*steps, both=True):
    def apply(transform, parts):
        image, mask = chw(parts[0])[None] / 255, torch.from_numpy(parts[1])[None, None].float()
        image, mask = transform(image, mask) if both else (transform(image), mask)
        return {"image": image[0], "mask": mask[0, 0].long()}

    return loader(horse, K.AugmentationSequential(*steps, data_keys=["input", "mask"][: 1 + both]), apply)


def separately(first, second):
    return loader(
        horse,
        (first, second),
        lambda both, parts: (both[0](Image.fromarray(parts[0])), both[1](Image.fromarray(parts[1]))),
    )


def btcv():
    return [
        mt.CropForegroundd(KEYS, "image"),
        mt.RandCropByPosNegLabeld(KEYS, "label", (48, 48, 16), 1, 1, 2, "image"),
        *(mt.RandFlipd(KEYS, 0.1, axis) for axis in range(3)),
        mt.RandRotate90d(KEYS, 0.1),
        mt.RandShiftIntensityd("image", 0.1, prob=0.5),
    ]


# fmt: off
PRESETS = {
    "torchvision v1, ImageNet": lambda: classified(v1.Compose([v1.RandomResizedCrop(64), v1.RandomHorizontalFlip(), v1.AutoAugment(), v1.ToTensor(), v1.Normalize(MEAN, STD), v1.RandomErasing(0.5)])),
    "torchvision v1, SimCLR": lambda: loader(photo, v1.Compose([v1.RandomResizedCrop(64), v1.RandomApply([v1.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8), v1.RandomGrayscale(0.2), v1.GaussianBlur(7), v1.ToTensor(), v1.Normalize(MEAN, STD)]), lambda transform, image: (transform(image), transform(image))),
    "torchvision v1, validation masks": lambda: separately(v1.Compose([v1.Resize(64), v1.CenterCrop(56), v1.ColorJitter(0.4), v1.ToTensor()]), v1.Compose([v1.Resize(64, 0), v1.CenterCrop(56), v1.PILToTensor()])),
    "torchvision references, classification": lambda: classified(v2.RandomResizedCrop(64), v2.RandomHorizontalFlip(), v2.AugMix(), *floats(), v2.RandomErasing(0.1), v2.ToPureTensor()),
    "torchvision references, segmentation": lambda: with_v2(1, tv.Mask, v2.RandomResize(48, 192), v2.RandomHorizontalFlip(), v2.RandomCrop(88, pad_if_needed=True, fill={tv.Mask: 255, "others": 0})),
    "torchvision references, SSD": lambda: with_v2(2, as_boxes, v2.RandomPhotometricDistort(), v2.RandomZoomOut(), v2.RandomIoUCrop(), v2.RandomHorizontalFlip(), v2.SanitizeBoundingBoxes()),
    "torchvision references, large scale jitter": lambda: with_v2(2, as_boxes, v2.ScaleJitter((96, 96), (0.4, 2)), v2.RandomCrop(96, pad_if_needed=True), v2.RandomHorizontalFlip(), v2.SanitizeBoundingBoxes()),
    "torchvision v2, keypoints": lambda: with_v2(3, as_points, v2.RandomAffine(30, (0.1, 0.1), (0.8, 1.2)), v2.RandomPerspective(0.2)),
    "timm, RandAugment": lambda: classified(timm.create_transform(64, is_training=True, auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.25, re_mode="pixel")),
    "timm, validation": lambda: classified(timm.create_transform(64, mean=(0.5,) * 3, std=(0.5,) * 3)),
    "albumentations, segmentation": lambda: albumented(A.RandomSizedCrop((50, 96), (96, 96), p=0.5), A.VerticalFlip(), A.RandomRotate90(), A.OneOf([A.ElasticTransform(120, 6), A.GridDistortion(), A.OpticalDistortion(0.5)], p=0.8), A.CLAHE(p=0.8), A.RandomBrightnessContrast(p=0.8), A.RandomGamma(p=0.8), A.Normalize()),
    "albumentations, holes and shuffles": lambda: albumented(A.Affine((0.8, 1.2), rotate=(-30, 30)), A.RandomGridShuffle(), A.CoarseDropout((1, 4), fill_mask=0), A.ElasticTransform(), A.MotionBlur(), A.ToFloat(), A.Normalize(max_pixel_value=1)),
    "albumentations, YOLO": lambda: albumented_boxes("yolo", A.RandomSizedBBoxSafeCrop(80, 80), A.HorizontalFlip(), A.Rotate(20), A.HueSaturationValue()),
    "Kornia": lambda: kornia(K.ColorJiggle(0.1, 0.1, 0.1, 0.1), K.RandomAffine(360, (0.1, 0.1), (0.7, 1.2), (30.0, 50.0), p=1), K.RandomPerspective(0.5), K.RandomHorizontalFlip(), K.Normalize(MEAN, STD)),
    "MONAI, BTCV": lambda: monai(*btcv()),
    "MONAI, DynUNet": lambda: monai(mt.RandSpatialCropd(KEYS, (64, 64, 16)), mt.RandZoomd(KEYS, 0.5, 0.9, 1.2, ("trilinear", "nearest")), mt.NormalizeIntensityd("image"), mt.RandGaussianNoised("image", 0.5, std=0.5), mt.RandGaussianSmoothd("image", prob=0.3), mt.RandScaleIntensityd("image", 0.3, 0.5), mt.RandAdjustContrastd("image", 0.5), mt.RandFlipd(KEYS, 0.5, 1)),
    "MONAI, one faint organ": lambda: monai(mt.Lambdad("label", lambda x: (x == 6).float()), mt.RandAffined(KEYS, prob=0.8, rotate_range=(0, 0, 0.3), mode=MODES), mt.RandGaussianNoised("image", 1, std=0.6), mt.RandFlipd(KEYS, 0.5, 0)),
    "TorchIO": lambda: torchio(tio.Clamp(-500, 1000), tio.CropOrPad((64, 64, 16)), tio.RandomAnisotropy(p=0.25), tio.RandomBiasField(p=0.3), tio.ZNormalization(masking_method=tio.ZNormalization.mean), tio.RandomNoise(p=0.5), tio.RandomFlip(), tio.RandomAffine(p=0.8), tio.OneHot()),
}
PARTED, SCALING = "parted_targets", "wrong_scaling"
SLIPS = {
    "v1 pipeline for each": (PARTED, "RandomHorizontalFlip", lambda: separately(v1.Compose([v1.RandomHorizontalFlip(), v1.ToTensor()]), v1.Compose([v1.RandomHorizontalFlip(), v1.PILToTensor()]))),
    "v1 on the picture alone": (PARTED, "RandomRotation", lambda: separately(v1.Compose([v1.ColorJitter(0.3), v1.RandomRotation(25), v1.ToTensor()]), v1.PILToTensor())),
    "v1 zoom for each": (PARTED, "different ways", lambda: separately(v1.Compose([v1.RandomResizedCrop(64, (0.5, 1)), v1.ToTensor()]), v1.Compose([v1.RandomResizedCrop(64, (0.5, 1), interpolation=0), v1.PILToTensor()]))),
    "v2 plain mask": (PARTED, "tv_tensors.Mask(mask)", lambda: with_v2(1, torch.clone, v2.RandomResizedCrop(96))),
    "v2 plain mask, warped": (PARTED, "ElasticTransform", lambda: with_v2(1, torch.clone, v2.ElasticTransform(150.0))),
    "v2 plain boxes": (PARTED, "tv_tensors.BoundingBoxes(", lambda: with_v2(2, torch.clone, v2.Resize(64))),
    "v2 plain keypoints": (PARTED, "tv_tensors.KeyPoints(", lambda: with_v2(3, torch.clone, v2.RandomAffine(20, (0.2, 0.2)))),
    "v1 back to PIL": ("clipped_values", "ToPILImage", lambda: classified(v1.ToTensor(), v1.Normalize(MEAN, STD), v1.ToPILImage(), v1.ToTensor())),
    "v2 jitter now and then": ("clipped_values", "RandomApply", lambda: classified(*floats(), v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.4)]))),
    "albumentations without the mask": (PARTED, "mask=mask", lambda: albumented(A.GaussNoise((0.02, 0.05)), A.D4(), apply=lambda transform, parts: (transform(image=parts[0])["image"], parts[1]))),
    "albumentations scales twice": (SCALING, "by 255 twice", lambda: albumented(A.ToFloat(), A.Normalize())),
    "albumentations brightness last": ("clipped_values", "RandomBrightnessContrast", lambda: albumented(A.Normalize(), A.RandomBrightnessContrast())),
    "Kornia without the mask": (PARTED, "data_keys", lambda: kornia(K.RandomAffine(25, (0.1, 0.1), p=1), both=False)),
    "MONAI turns the image": (PARTED, "RandAffined(keys=['image', 'label']", lambda: monai(mt.RandAffined("image", prob=0.7, rotate_range=(0, 0, 0.4)), mt.RandSpatialCropd(KEYS, (64, 64, 16)))),
    "MONAI flips patches": (PARTED, "RandFlipd", lambda: monai(*btcv()[:2], mt.RandFlipd("image", 0.3, 1))),
    "MONAI flips the label": (PARTED, "RandFlipd", lambda: monai(mt.RandFlipd("label", 0.5, 0))),
    "MONAI flips each": (PARTED, "RandFlipd", lambda: monai(mt.RandFlipd("image", 0.5, 1), mt.Lambdad("label", mt.RandFlip(0.5, 1).set_random_state(5)))),
    "MONAI mirrors every label": ("mirrored_targets", "axis -3", mirrored_labels),
    "MONAI windows the label": ("rescaled_masks", "keys=['image']", lambda: monai(window=KEYS)),
    "MONAI windows z-scores": (SCALING, "ScaleIntensityRanged", lambda: monai(mt.NormalizeIntensityd("image"), mt.ScaleIntensityRanged("image", -175, 250, 0, 1, True), mt.RandGaussianNoised("image", 0.5))),
    "TorchIO includes the image": (PARTED, "include=['image', 'label']", lambda: torchio(tio.RandomFlip(1, include=["image"]))),
    "TorchIO takes the label for an image": ("rescaled_masks", "tio.LabelMap", lambda: torchio(tio.RescaleIntensity(), kind=tio.ScalarImage)),
}
# fmt: on


@pytest.mark.parametrize("name", PRESETS)
def test_a_published_preset_is_quiet(name):
    report = diagnose(PRESETS[name]())
    assert alarms(report) == []
    assert Results.of(report).scan.drawn["pipeline audit"], "the audit has to have run"


@pytest.mark.parametrize("name", SLIPS)
def test_a_slip_is_found_and_named(name):
    check, says, build = SLIPS[name]
    report = diagnose(build())
    assert ([each.check for each in alarms(report)], report.culprits) == ([check], [])
    assert says in flat(report)


@pytest.mark.parametrize(
    "build",
    [
        lambda **more: albumented(A.Affine(rotate=(-9, 9), p=1), seed=None, **more),
        lambda **more: monai(mt.RandGaussianNoised("image", 1), **more),
    ],
)
def test_workers_that_repeat_a_librarys_draws_keep_their_number(build):
    report = diagnose(build(num_workers=2))
    assert "info.dataset.transform.set_random_s" in alarms(report)[0].remedy
    assert report.fix(quiet=True).num_workers == 2


def test_bgr_is_noted_and_differs_from_a_split_that_pil_reads(tmp_path):
    for i in range(8):
        photo(i).save(tmp_path / f"{i}.png")

    def opencv(convert):
        return classified(*floats(), load=lambda i: convert(cv2.imread(str(tmp_path / f"{i}.png"))), shuffle=False)

    train = diagnose(
        classified(v2.RandomResizedCrop(96), v2.ColorJitter(0.4, 0.4, 0.4), *floats(), load=lambda i: photo(i + 24))
    )
    assert only(diagnose(opencv(lambda pixels: pixels))).check == "bgr_order"
    [differs] = alarms(diagnose(opencv(lambda pixels: pixels), against=train))
    assert "BGR in this split, and RGB in the other" in differs.message
    assert diagnose(opencv(lambda pixels: cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)), against=train).findings == []
