import nibabel
import numpy as np
import pytest
from PIL import Image

collect_ignore = ["ranks.py"]  # a script, which --doctest-modules would import


class Scans:
    """Twelve small NIfTI volumes with masks, any of which a test may write again."""

    SHAPE = (20, 20, 12)

    def __init__(self, folder):
        self.files = [{name: str(folder / f"{name}_{n:02}.nii.gz") for name in ("image", "label")} for n in range(12)]
        for index in range(len(self.files)):
            self.write(index)

    def write(self, index, shape=SHAPE, *, names=("image", "label"), fill=None):
        image = np.random.default_rng(index).uniform(10, 200, shape).astype(np.float32)
        label = np.zeros(shape, np.uint8)
        label[4:10, 4:10, 2:6] = 1
        arrays = {"image": image if fill is None else np.full_like(image, fill), "label": label}
        for name in names:
            nibabel.save(nibabel.Nifti1Image(arrays[name], np.eye(4)), self.files[index][name])
        return self.files[index][names[0]]

    def truncate(self, index, name="image"):
        with open(self.files[index][name], "r+b") as file:
            file.truncate(file.seek(0, 2) - 30)
        return self.files[index][name]


@pytest.fixture
def scans(tmp_path):
    return Scans(tmp_path)


class Photos:
    """Twenty-four small PNG files in two class folders."""

    def __init__(self, folder):
        self.folder = folder
        self.files = [folder / ("cat" if index < 12 else "dog") / f"photo{index:02}.png" for index in range(24)]
        for index, file in enumerate(self.files):
            file.parent.mkdir(exist_ok=True)
            self.write(index, np.random.default_rng(index).integers(0, 255, (20, 20, 3), np.uint8))

    def write(self, index, pixels):
        Image.fromarray(pixels).save(self.files[index])

    def truncate(self, index):
        self.files[index].write_bytes(self.files[index].read_bytes()[:600])


@pytest.fixture
def photos(tmp_path):
    return Photos(tmp_path)
