"""Small datasets of files, and a CT study."""

import nibabel
import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader

from tests.loaders import Made


class Compose:
    def __init__(self, *transforms):
        self.transforms = transforms

    def __call__(self, value):
        for transform in self.transforms:
            value = transform(value)
        return value


def pixels(seed, side=24):
    return np.random.default_rng(seed).integers(0, 256, (side, side, 3), np.uint8)


def to_float(array):
    return torch.from_numpy(np.array(array)).permute(2, 0, 1) / 255


def crop(image):
    top, left = torch.randint(8, (2,))
    return image[:, top : top + 16, left : left + 16]


class Pictures(Made):
    def __init__(self, items, *steps, read=lambda item: item):
        super().__init__(lambda index: (self.transform(read(items[index])), index % 3), len(items))
        self.transform = Compose(to_float, *steps)


def photos(folder, seeds, *steps, names=None):
    files = [folder / name for name in names or (f"{place}.png" for place in range(len(seeds)))]
    for file, seed in zip(files, seeds, strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels(seed)).save(file)
    return DataLoader(Pictures(files, *steps, read=Image.open), 4)


def case(index):
    """A trunk in HU as (x, y, z), and its mask: a liver on one side and a spleen on the other."""
    dice = np.random.default_rng(index)
    x, y, z = np.ogrid[-1:1:48j, -1:1:40j, -1:1:20j]
    x = x + dice.uniform(-0.04, 0.04)
    mask = (np.hypot(np.hypot(x + 0.35, y), z / 2) < 0.33) + 2 * (np.hypot(np.hypot(x - 0.5, y - 0.3), z / 2) < 0.22)
    bone, gas = np.hypot(x, y + 0.6) + 0 * z < 0.12, np.hypot(x - 0.3, y + 0.1) + 0 * z < 0.17
    scan = np.select([mask > 0, bone, gas, np.hypot(x, y) + 0 * z < 0.9], [60, 700, -900, -20], -1000)
    return scan + dice.normal(0, 10, scan.shape), mask.astype(np.uint8)


AFFINE = np.array([[6.0, 0, 0, -140], [0, 6, 0, -120], [0, 0, 8, 30], [0, 0, 0, 1]])


def study(folder, faults=None, count=24, correct=lambda scan, site: scan):
    """Read with nibabel, windowed and cropped at random. `faults` maps an index to a function that changes a case."""
    for index in range(count):
        files = dict(zip(("scan", "mask"), case(index), strict=True), affine=AFFINE, mask_affine=AFFINE)
        files |= (faults or {}).get(index, lambda _: {})(files)
        nibabel.save(nibabel.Nifti1Image(files["scan"].astype("i2"), files["affine"]), folder / f"case{index}.nii")
        nibabel.save(
            nibabel.Nifti1Image(files["mask"].astype("u1"), files["mask_affine"]), folder / f"case{index}_seg.nii"
        )

    def read(index):
        scan, mask = (nibabel.load(folder / f"case{index}{end}.nii").get_fdata() for end in ("", "_seg"))
        left, site = int(torch.randint(17, ())), "ABCD"[index % 4]
        image = (correct(scan, site)[left : left + 32].clip(-160, 240) + 160) / 400
        return {"image": image.astype("f4"), "mask": mask[left : left + 32].astype("i8"), "site": site}

    return DataLoader(Made(read, count), 2)
