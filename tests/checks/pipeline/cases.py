"""Pipelines in plain code: by name, the check that should speak, a few of its words, and the loader."""

import random

import numpy as np
import torch
from PIL import Image

from tests.checks.pipeline.data import (
    SIDE,
    chw,
    crop,
    flip,
    normalise,
    photo,
    piped,
    scan,
    scene,
    segmented,
    to_unit,
    zoom,
)


def masks(change, **settings):
    return lambda: piped(lambda i: segmented(*change(*scene(i, **settings)[:2])))


def boxes(change, length=8):
    def sample(i):
        picture, corners = change(scene(i)[0], scene(i)[2])
        return {"image": chw(picture / 255), "boxes": torch.tensor(np.array(corners), dtype=torch.float32)}

    return lambda: piped(sample, length=length)


def points(change, load=lambda i: scene(i)[::3], length=8):
    def sample(i):
        picture, own = change(*load(i))
        return {"image": chw(picture / 255), "keypoints": torch.tensor(np.array(own), dtype=torch.float32)}

    return lambda: piped(sample, length=length)


def volumes(change, *steps):
    def sample(i):
        hu, labels = change(*scan(i))
        return {"image": hu[None].copy(), "label": labels[None].copy()}

    return lambda: piped(sample, *steps, length=6)


def pictures(*steps, load=photo, **settings):
    return lambda: piped(load, *steps, **settings)


def same(*arrays):
    return arrays


def mirrored(coordinates):
    x = SIDE - coordinates[:, ::2]
    return (
        np.c_[x[:, 1], coordinates[:, 1], x[:, 0], coordinates[:, 3]]
        if x.shape[1] == 2
        else np.c_[x, coordinates[:, 1]]
    )


def flip_with(picture, coordinates, order=slice(None)):
    return (picture[:, ::-1], mirrored(coordinates)[order]) if random.random() < 0.5 else (picture, coordinates)


def crop_with(picture, corners):
    x, y = random.randint(0, 12), random.randint(0, 12)
    return picture[y : y + 52, x : x + 52], (corners - [x, y, x, y]).clip(0, 52)


def face(i):
    return photo(i), np.float32([[20, 22], [44, 22], [32, 34], [24, 46], [40, 46]]) + np.array([i % 7, i % 5])


def two_sided(i):
    y, x = np.mgrid[:SIDE, :SIDE]
    mask = sum(label * (np.hypot((x - at) * 1.3, y - 24 - i % 12) < 11) for label, at in ((1, 16), (2, 48)))
    return segmented(*flip(np.where(mask[..., None], photo(i) // 3 + 160, photo(i) // 2), mask))


def turn(array, degrees):
    return np.array(Image.fromarray(array).rotate(degrees, Image.BILINEAR if array.ndim == 3 else Image.NEAREST))


def turn_both(picture, mask):
    degrees = random.uniform(-30, 30)
    return turn(picture, degrees), turn(mask, degrees)


def spoil_colours(picture, mask):
    noisy = 255 * (picture / 255) ** random.uniform(0.5, 2) + np.random.normal(0, random.uniform(0, 50), picture.shape)
    return (255 - noisy if random.random() < 0.3 else noisy).clip(0, 255), mask


def cut_mix(picture, mask):
    hole = np.zeros((SIDE, SIDE), bool)
    crop(hole, side=random.randint(8, 40))[0][:] = True
    other = scene(random.randrange(24))
    return flip(np.where(hole[..., None], other[0], picture), np.where(hole, other[1], mask))


def mix_up(picture, corners):
    share, other = random.uniform(0.3, 1), scene(random.randrange(40))
    return flip_with(share * picture + (1 - share) * other[0], np.r_[corners, other[2]])


def mosaic(picture, mask):
    tiles = [(picture, mask), *(scene(random.randrange(24))[:2] for _ in range(3))]
    return crop(*(np.vstack([np.hstack(each[:2]), np.hstack(each[2:])]) for each in zip(*tiles, strict=True)), side=80)


def one_of_two_objects(i):
    (picture, mask), other = scene(i)[:2], scene(i + 50)[1] & ~scene(i)[1]
    return segmented(*flip(np.where(other[..., None], 240, picture), random.choice([mask, other])))


def hidden_patches(i):
    hidden = np.kron(np.random.default_rng(i).random((8, 8)) < 0.5, np.ones((8, 8)))
    return segmented(*flip(*zoom(photo(i))), hidden)


def random_hole(picture, _mask):
    y, x = np.ogrid[:SIDE, :SIDE]
    return *flip(picture), np.hypot(y - random.uniform(12, 52), x - random.uniform(12, 52)) < random.uniform(8, 12)


def erase(picture, side):
    picture = picture.copy()
    crop(picture, side=side)[0][:] = 0
    return picture


def erase_much(sample):
    return {**sample, "image": erase(sample["image"], 58)}


def crop_little(sample):
    return dict(zip(sample, crop(*sample.values(), side=14), strict=True))


def flip_image(sample):
    return {**sample, "image": np.flip(sample["image"], -1).copy() if random.random() < 0.5 else sample["image"]}


def to_fractions(sample):
    return sample | {"boxes": sample["boxes"] / SIDE}


def resize_image(sample):
    return {**sample, "image": np.array(Image.fromarray(sample["image"]).resize((96, 96)))}


def window(sample, keys=("image",), low=-160, high=240):
    return sample | {key: ((sample[key] - low) / (high - low)).clip(0, 1).astype("f4") for key in keys}


def window_both(sample):
    return window(sample, ("image", "label"))


def as_dict(i, side=SIDE):
    return dict(zip(("image", "mask"), scene(i, side), strict=False))


def far_corner(i):
    picture, mask = photo(i, 128).copy(), np.zeros((128, 128), np.uint8)
    picture[:SIDE, :SIDE], mask[:SIDE, :SIDE] = scene(i)[:2]
    return {"image": picture, "mask": mask}


def pillow(i):
    return Image.fromarray(photo(i))


def zoom_on_mask(sample):
    box = Image.fromarray(sample["mask"]).getbbox()
    return {key: np.array(Image.fromarray(each).crop(box).resize((SIDE, SIDE), 0)) for key, each in sample.items()}


def served(sample):
    return segmented(sample["image"], sample["mask"])


def clip(pixels):
    return pixels.clip(0, 1)


def to_bytes(pixels):
    return (pixels * 255).astype(np.int64).astype(np.uint8)


def add_noise(pixels):
    return pixels + np.random.normal(0, 0.2, pixels.shape).astype("f4")


def standardise(pixels):
    return (pixels - pixels.mean()) / pixels.std()


def stretch(pixels):
    return (pixels - pixels.min()) / np.ptp(pixels)


def plain(function):
    return pictures(load=lambda i: chw(function(photo(i))))


def shrink(picture):
    return torch.nn.functional.avg_pool2d(picture, 2)


def stripes(i):
    return np.repeat(np.sin(np.arange(SIDE) / (2 + i % 5))[:, None, None], SIDE * 3).reshape(SIDE, SIDE, 3) + i


PARTED, MIRRORED, SCALING = "parted_targets", "mirrored_targets", "wrong_scaling"
FAULTY = {
    "mask is not flipped": (PARTED, "is flipped", masks(lambda x, m: (*flip(x), m))),
    "faint mask is not flipped": (PARTED, "stay as", masks(lambda x, m: (*flip(x), m), contrast=0)),
    "mask is not zoomed": (PARTED, "stay as", masks(lambda x, m: (*zoom(x), m))),
    "mask is not turned": (PARTED, "is turned", masks(lambda x, m: (turn(x, random.uniform(-30, 30)), m))),
    "mask is flipped apart": (PARTED, "different ways", masks(lambda x, m: flip(x) + flip(m))),
    "mask is cropped apart": (PARTED, "different ways", masks(lambda x, m: crop(x) + crop(m))),
    "mask is turned apart": (
        PARTED,
        "different ways",
        masks(lambda *both: [turn(x, random.uniform(-30, 30)) for x in both]),
    ),
    "boxes are not flipped": (PARTED, "boxes", boxes(lambda x, b: (*flip(x), b))),
    "boxes are flipped apart": (PARTED, "different ways", boxes(lambda x, b: (*flip(x), flip_with(x, b)[1]))),
    "boxes are not shifted": (PARTED, "stay as", boxes(lambda x, b: (crop_with(x, b)[0], b.clip(0, 52)))),
    "boxes are not resized": (
        PARTED,
        "resize_image has resized",
        pictures(resize_image, load=lambda i: {"image": scene(i)[0], "boxes": scene(i)[2]}),
    ),
    "boxes are not flipped before they become fractions": (
        PARTED,
        "flip_image has flipped",
        pictures(flip_image, to_fractions, load=lambda i: {"image": chw(scene(i)[0]).numpy(), "boxes": scene(i)[2]}),
    ),
    "keypoints are not flipped": (PARTED, "keypoints", points(lambda x, p: (*flip(x), p))),
    "label map is not flipped": (PARTED, "flip_image has flipped", volumes(same, window, flip_image)),
    "label map is cropped apart": (
        PARTED,
        "different ways",
        volumes(lambda *both: [np.moveaxis(crop(np.moveaxis(x, 0, 2), side=30)[0], 2, 0) for x in both]),
    ),
    "masks are transposed": (MIRRORED, "np.swapaxes(mask, -2, -1)", masks(lambda x, m: (x, m.T))),
    "masks are upside down and zoomed": (
        MIRRORED,
        "upside down",
        pictures(
            lambda s: dict(zip(s, zoom(*s.values()), strict=True)),
            served,
            load=lambda i: as_dict(i) | {"mask": scene(i)[1][::-1].copy()},
        ),
    ),
    "label maps are reversed": (MIRRORED, "np.flip(mask, (-3,))", volumes(lambda x, m: (x, m[::-1]))),
    "boxes have y first": (MIRRORED, "transposed", boxes(lambda x, b: (x, b[:, [1, 0, 3, 2]]), 36)),
    "keypoints are mirrored": (MIRRORED, "left to right", points(lambda x, p: (x, mirrored(p)), length=36)),
    "eyes are not swapped": ("unswapped_sides", "keep their order", points(flip_with, face)),
    "organs are not swapped": ("unswapped_sides", "Labels 1 and 2", pictures(load=two_sided)),
    "small crops": ("lost_targets", "crop_little leaves nothing", pictures(crop_little, served, load=far_corner)),
    "small crops in plain code": (
        "lost_targets",
        "a crop leaves nothing",
        pictures(load=lambda i: served(crop_little(far_corner(i))), length=60),
    ),
    "large holes": ("lost_targets", "erase_much blanks", pictures(erase_much, served, load=as_dict)),
    "not scaled": (SCALING, ">> normalise", pictures(normalise, chw)),
    "not scaled in plain code": (SCALING, "without scaling", plain(normalise)),
    "not scaled, and resized": (SCALING, "without scaling", pictures(load=lambda i: shrink(chw(normalise(photo(i)))))),
    "normalised twice": (SCALING, "Remove step 3", pictures(to_unit, normalise, normalise, chw)),
    "normalised twice in plain code": (SCALING, "normalised twice", plain(lambda x: normalise(normalise(x / 255)))),
    "divided late": (SCALING, "by 255 after normalising", pictures(to_unit, normalise, to_unit, chw)),
    "divided in place of scaling": (SCALING, "by 255 after normalising", pictures(normalise, to_unit, chw)),
    "divided late in plain code": (SCALING, "by 255 after normalising", plain(lambda x: normalise(x) / 255)),
    "divided twice": (SCALING, "by 255 twice", pictures(to_unit, to_unit, normalise, chw)),
    "two windows": (SCALING, "already scaled", volumes(same, window, window)),
    "two windows in plain code": (
        SCALING,
        "nearly constant",
        pictures(load=lambda i: window(window({"image": scan(i)[0]})), length=8),
    ),
    "clipped": ("clipped_values", "Move clip before normalise", pictures(to_unit, normalise, clip, chw)),
    "wrapped": ("clipped_values", "to_bytes", pictures(to_unit, standardise, to_bytes, chw)),
    "clipped in plain code": ("clipped_values", "ImageNet", plain(lambda x: clip(normalise(x / 255)))),
    "window on the mask": ("rescaled_masks", "window_both", volumes(same, window_both)),
    "window on the mask in plain code": ("rescaled_masks", "fractions", volumes(lambda x, m: (x, (m + 160) / 400))),
    "BGR": ("bgr_order", "ImageNet", pictures(lambda x: np.array(x)[..., ::-1], to_unit, normalise, chw, load=pillow)),
    "reshaped": ("scrambled_pixels", "permute(2, 0, 1)", pictures(load=lambda i: photo(i).reshape(3, SIDE, SIDE))),
    "reshaped as CIFAR often is": (
        "scrambled_pixels",
        "permute(1, 2, 0)",
        pictures(load=lambda i: photo(i, 32).transpose(2, 0, 1).reshape(32, 32, 3)),
    ),
    "reshaped volume": (
        "scrambled_pixels",
        "(40, 40, 28)",
        pictures(load=lambda i: scan(i, (28, 40, 40))[0].transpose(1, 2, 0).reshape(28, 40, 40), length=8),
    ),
}
HEALTHY = {
    "joint moves and harsh colours": masks(lambda x, m: spoil_colours(*flip(*turn_both(*zoom(x, m))))),
    "faint masks": masks(lambda x, m: flip(*zoom(x, m)), contrast=0),
    "harsh colours alone": masks(spoil_colours, contrast=0.1),
    "CutMix": masks(cut_mix),
    "a round hole to fill in": masks(random_hole),
    "mosaic": masks(mosaic),
    "MixUp": boxes(mix_up),
    "one of two objects": pictures(load=one_of_two_objects),
    "hidden patches that are fixed for each sample": pictures(load=hidden_patches),
    "boxes": boxes(lambda x, b: crop_with(*flip_with(x, b))),
    "boxes as fractions of centre and size": boxes(
        lambda x, b: (lambda x, b: (x, np.c_[(b[:, :2] + b[:, 2:]) / 2, b[:, 2:] - b[:, :2]] / SIDE))(*flip_with(x, b))
    ),
    "eyes that are swapped": points(lambda x, p: flip_with(x, p, [1, 0, 2, 4, 3]), face),
    "keypoints on a heatmap's grid": points(
        lambda x, p: (lambda x, p: (x, p / 4))(*flip_with(x, p, [1, 0, 2, 4, 3])), face
    ),
    "noisy scans": volumes(lambda x, m: flip(x + np.random.normal(0, 300, x.shape).astype("f4"), m, axis=2), window),
    "a step that lines the mask up": pictures(
        lambda s: {**s, "mask": s["mask"].T}, served, load=lambda i: {"image": scene(i)[0], "mask": scene(i)[1].T}
    ),
    "small holes": masks(lambda x, m: (erase(x, 20), m)),
    "smoothed labels": volumes(lambda x, m: (x, np.float32((m > 0) * 0.9 + 0.05)), window),
    "noise that is clipped": pictures(to_unit, add_noise, clip, normalise, chw),
    "stretched after normalising": pictures(to_unit, normalise, stretch, chw),
    "standardised twice": pictures(to_unit, standardise, standardise, chw),
    "channels last, and grey": pictures(load=lambda i: photo(i)[..., [1, 1, 1]]),
    "RGB": pictures(lambda x: np.array(x)[:, ::-1], to_unit, normalise, chw, load=pillow),
    "stripes": pictures(load=stripes),
    "small values": plain(lambda x: x / 65535),
}
