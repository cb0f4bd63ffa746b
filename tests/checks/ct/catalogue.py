"""Faulty and healthy loaders for checks of CT, laid out as in `tests/checks/labels/catalogue.py`."""

from functools import cache

import numpy as np

from nbhelpers.examples import head_phantom
from tests.loaders import loader_of

BY_NAME = sorted(range(24), key=str)


@cache
def windowed(index):
    """The upper part of a head, so that its two ends differ."""
    return ((head_phantom(index, (40, 48, 48))[14:38].clip(-160, 240) + 160) / 400).astype(np.float32)


def heads(order_of):
    return lambda: loader_of(lambda index: windowed(index)[order_of(index)].copy(), 12)


VALUES = {"kind": "values"}
CASES = {"slice_order": (heads(lambda i: BY_NAME if i == 5 else ...), [5], None, VALUES, heads(lambda i: ...))}
