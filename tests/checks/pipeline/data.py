"""Cuts of a real photo with masks, boxes and keypoints, and transforms in plain numpy."""

import random
from functools import cache

import numpy as np
import torch
from matplotlib import cbook
from PIL import Image, ImageDraw
from torch.utils.data import DataLoader, Dataset

SIDE = 64
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


@cache
def _portrait():
    return Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)).convert("RGB")


@cache
def photo(seed, side=SIDE):
    """(height, width, 3) uint8."""
    dice, whole = np.random.default_rng(seed), _portrait()
    cut = int(dice.integers(160, 320))
    x, y = (int(dice.integers(size - cut)) for size in whole.size)
    return np.array(whole.crop((x, y, x + cut, y + cut)).rotate(90 * (seed % 4)).resize((side, side), Image.BILINEAR))


@cache
def scene(seed, side=SIDE, contrast=0.6):
    """A tinted polygon on a photo: the picture, its mask, its box and its corners as (x, y)."""
    dice = np.random.default_rng(seed)
    angles = (np.arange(6) + dice.uniform(-0.3, 0.3, 6)) * np.pi / 3
    corners = dice.uniform(0.25, 0.75, 2) + dice.uniform(0.1, 0.24, (6, 1)) * np.c_[np.cos(angles), np.sin(angles)]
    mask, points = Image.new("L", (side, side)), (corners * side).astype("f4")
    ImageDraw.Draw(mask).polygon(points.ravel().tolist(), 1)
    mask, ground = np.array(mask), photo(seed, side)
    picture = np.where(mask[..., None], ground * (1 - contrast) + dice.permutation([250, 120, 10]) * contrast, ground)
    return picture.astype(np.uint8), mask, np.r_[points.min(axis=0), points.max(axis=0)][None], points


@cache
def scan(seed, shape=(20, 40, 40)):
    """A volume in HU with two organs, and its label map."""
    dice = np.random.default_rng(seed)
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij")
    labels = np.zeros(shape, np.int64)
    for label, centre in enumerate([(-0.2, -0.25, -0.3), (0.3, 0.3, 0.2)], 1):
        (a, b, c), radii = centre + dice.uniform(-0.12, 0.12, 3), dice.uniform(0.25, 0.45, 3)
        labels[
            ((z - a) / radii[0]) ** 2 + ((y - b + 0.4 * (x - c)) / radii[1]) ** 2 + ((x - c) / radii[2]) ** 2 < 1
        ] = label
    hu = np.where(x**2 + y**2 < 0.85, np.array([-60, 60, 160])[labels], -1000) + dice.normal(0, 15, shape)
    return hu.astype("f4"), labels


def chw(pixels):
    return torch.from_numpy(np.ascontiguousarray(pixels, "f4")).permute(2, 0, 1)


def to_unit(pixels):
    return pixels.astype("f4") / 255


def normalise(pixels):
    return (pixels - MEAN) / STD


def flip(*arrays, axis=1):
    flips = random.random() < 0.5
    return [np.flip(array, axis) if flips else array for array in arrays]


def crop(*arrays, side=48):
    y, x = (random.randrange(size - side + 1) for size in arrays[0].shape[:2])
    return [array[y : y + side, x : x + side] for array in arrays]


def zoom(*arrays):
    """Resized back to the first one's size; the others are masks."""
    cuts, size = crop(*arrays, side=random.randint(44, 60)), arrays[0].shape[1::-1]
    filters = [Image.BILINEAR] + [Image.NEAREST] * (len(arrays) - 1)
    return [np.array(Image.fromarray(cut).resize(size, each)) for cut, each in zip(cuts, filters, strict=True)]


def segmented(picture, mask):
    return {"image": chw(picture / 255), "mask": torch.from_numpy(mask.astype(np.int64))}


class Compose:
    def __init__(self, *transforms):
        self.transforms = transforms

    def __call__(self, value):
        for transform in self.transforms:
            value = transform(value)
        return value


class Piped(Dataset):
    def __init__(self, load, transform, length):
        self.load, self.transform, self.length = load, transform, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.transform(self.load(index)) if self.transform else self.load(index)


def piped(load, *steps, length=8, first=0, shuffle=True, **settings):
    """With no steps, all the work is in `load`, as in a plain `__getitem__`."""
    dataset = Piped(lambda index: load(first + index), Compose(*steps) if steps else None, length)
    return DataLoader(dataset, 4, shuffle, generator=torch.Generator().manual_seed(0), **settings)
