"""Near copies and wrong labels that are planted in real data, as nbhelpers and its peers find them.

It needs `pip install scikit-image scikit-learn imagehash cleanvision "cleanlab[datalab]"`.
"""

import contextlib
import io
import tempfile
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import imagehash
import numpy as np
import skimage.data
import torch
from cleanlab import Datalab
from cleanvision import Imagelab
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset

import nbhelpers as nbh

SEEDS, SIDE, COPIES, WRONG_SHARE = range(5), 80, 64, 0.04
PHOTOS = "astronaut", "brick", "camera", "chelsea", "coffee", "coins", "grass", "gravel", "retina", "rocket"
MIN_CONTRAST, PHASH_BITS = 14, 10

Trial = tuple[set[int], dict[str, set[int]]]
"""The planted indices, and those that each tool names."""


def tiles() -> Iterator[Image.Image]:
    for name in PHOTOS:
        photo = Image.fromarray(getattr(skimage.data, name)()).convert("RGB")
        for row, column in np.ndindex(photo.height // SIDE, photo.width // SIDE):
            tile = photo.crop((column * SIDE, row * SIDE, (column + 1) * SIDE, (row + 1) * SIDE))
            if np.std(tile.convert("L")) > MIN_CONTRAST:
                yield tile


def edited(picture: Image.Image, number: int) -> Image.Image:
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=40)
    ImageDraw.Draw(stamped := picture.copy()).text((4, 4), "sample", fill="white")
    edits = (
        Image.open(jpeg),
        stamped,
        picture.resize((56, 56)),
        ImageOps.crop(picture, 2),
        ImageOps.mirror(picture),
        picture.rotate(90),
        ImageOps.grayscale(picture).convert("RGB"),
        ImageEnhance.Brightness(picture).enhance(1.15),
    )
    return edits[number % len(edits)]


def blamed(report: nbh.Report, kind: str) -> set[int]:
    return {index for finding in report.findings if finding.kind == kind for index in finding.indices}


def near_copies(rng: np.random.Generator) -> Trial:
    pictures = list(tiles())
    rng.shuffle(pictures)
    cut = 2 * len(pictures) // 3
    train, val = pictures[:cut], [*map(edited, pictures, range(COPIES)), *pictures[cut:]]

    served = [[torch.tensor(np.array(each.resize((64, 64)))).movedim(2, 0) / 255 for each in s] for s in (val, train)]
    report = nbh.diagnose(served[0], against=served[1], batch_size=16, progress=False)

    hashes = [imagehash.phash(picture) for picture in train]
    distances = [min(own - other for other in hashes) for own in map(imagehash.phash, val)]

    with tempfile.TemporaryDirectory() as folder:
        for number, picture in enumerate(val + train):
            picture.save(Path(folder, f"{number}.png"))
        lab = Imagelab(folder)
        lab.find_issues({"near_duplicates": {}, "exact_duplicates": {}}, n_jobs=1, verbose=False)
    sets = lab.info["near_duplicates"]["sets"] + lab.info["exact_duplicates"]["sets"]
    groups = [{int(Path(file).stem) for file in files} for files in sets]
    return set(range(COPIES)), {
        "nbhelpers": blamed(report, "leak"),
        "imagehash": {index for index, bits in enumerate(distances) if bits <= PHASH_BITS},
        "cleanvision": {index for group in groups if max(group) >= len(val) for index in group if index < len(val)},
    }


def wrong_labels(rng: np.random.Generator) -> Trial:
    pixels, labels = load_digits(return_X_y=True)
    wrong = rng.choice(len(labels), round(WRONG_SHARE * len(labels)), replace=False)
    labels[wrong] = (labels[wrong] + rng.integers(1, 10, len(wrong))) % 10

    loader = DataLoader(TensorDataset(torch.tensor(pixels / 16).float().view(-1, 1, 8, 8), torch.tensor(labels)), 64)
    report = nbh.diagnose(loader, embed=lambda batch: batch[0].flatten(1), progress=False)
    lab = Datalab({"label": labels}, label_name="label")
    lab.find_issues(features=pixels / 16, issue_types={"label": {}})
    doubted = np.flatnonzero(lab.get_issues("label")["is_label_issue"])
    return set(wrong.tolist()), {"nbhelpers": blamed(report, "labels"), "cleanlab": set(doubted.tolist())}


if __name__ == "__main__":
    print(f"{len(list(tiles()))} tiles, {len(SEEDS)} seeds")
    for task in (near_copies, wrong_labels):
        with contextlib.redirect_stdout(io.StringIO()):
            trials = [task(np.random.default_rng(seed)) for seed in SEEDS]
        for tool in trials[0][1]:
            counts = Counter(index in planted for planted, named in trials for index in named[tool])
            total = sum(len(planted) for planted, _ in trials)
            print(f"{task.__name__}, {tool} {version(tool)}: {counts[True]} of {total}, and {counts[False]} false")
