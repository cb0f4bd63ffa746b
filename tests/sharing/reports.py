"""Loaders whose reports are hard to save or to show, and what it means for two reports to be the same."""

import os
import signal
import time

import numpy as np
import pandas as pd
import torch
from torch.utils.data import ConcatDataset, DataLoader, Dataset, Subset

from tests.loaders import loader_of, noise

MARKUP = "<img src=x onerror=window.hit=1><b>&amp;</b>"
MARKDOWN = "**b** [a](b) ``` | @me"
FORMULA = r"$x^2$ $$\frac{1$$ \(y\) \begin{a}z\end{a}"
FIELD = "<i>$a_1$ *k*"
PATH = "<u>a</u>/$b$ `c` *d*.png"
ERROR = f"</pre></title><script>window.hit=1</script>\n```\n# {MARKUP}\n{FORMULA}"


class Photos(Dataset):
    """Index 3 is too narrow, 5 cannot be read and 9 holds NaN."""

    def __init__(self, length=12):
        self.files = [f"photos/{index}.png" for index in range(length)]

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        if index == 5:
            raise OSError("image file is truncated")
        image = noise(index, 3, 16, 12 if index == 3 else 16)
        image[0, 0, 0] = np.nan if index == 9 else 0
        return {"image": image, "meta": {"id": f"café {index}", "label": index % 2}}


def photos():
    return DataLoader(Subset(ConcatDataset([Photos(2), Photos()]), range(13, 0, -1)), batch_size=4)


class Marked(Dataset):
    """Markup in its keys, its field, its labels, its paths and its error."""

    def __init__(self):
        self.files = dict.fromkeys(["a", MARKUP, "b", "c", FORMULA, "d", "e", "f", "g"], PATH)

    def __getitem__(self, key):
        if key == FORMULA:
            raise ValueError(ERROR)
        return {FIELD: torch.ones(1, 16, 12 if key == MARKUP else 16), "name": f"{MARKDOWN} {key[0]}"}


def marked():
    dataset = Marked()
    return DataLoader(dataset, batch_size=3, sampler=list(dataset.files))


def interrupted(odd=None):
    here = os.getpid()

    def read(index):
        time.sleep(0.01)
        if index == 45:
            os.kill(here, signal.SIGINT)
            time.sleep(1000)
        return torch.ones(3 - (index == odd))

    return loader_of(read, 400)


def assert_same(loaded, report, view=lambda value: value):
    """`view=repr` compares keys that only their text survives of."""
    for text in (repr, type(report)._repr_html_, type(report).to_markdown):
        assert text(loaded) == text(report)
    for name in ("ok", "partial", "findings", "culprits", "first_failure", "timing"):
        assert view(getattr(loaded, name)) == view(getattr(report, name)), name
    for name in ("samples", "batches"):
        ours, theirs = (getattr(each, name) for each in (loaded, report))
        pd.testing.assert_frame_equal(*(table.map(view) if view is repr else table for table in (ours, theirs)))
    rows = range(len(report._results.scan.state))
    assert [view(loaded._results.samples.origin(row)) for row in rows] == [
        view(report._results.samples.origin(row)) for row in rows
    ]
