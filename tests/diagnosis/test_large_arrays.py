"""Large arrays are measured and sent in pieces. Nothing may fall between two of them."""

import multiprocessing
import threading

import numpy as np
import pytest

from nbhelpers.measure.statistics import RANGE
from nbhelpers.process import wire

LAYOUTS = {
    "rows": lambda array: array,
    "columns": np.asfortranarray,
    "reversed": lambda array: array[::-1],
    "big-endian": lambda array: array.astype(">f4"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("place", [0, 2**17 - 1, 2**17, -1])
@pytest.mark.parametrize("value", [-7, 7, np.inf, np.nan])
def test_one_value_anywhere_shows_in_the_range(layout, place, value):
    array = np.zeros((601, 501), np.float32)
    array.flat[place] = value
    np.testing.assert_array_equal(RANGE.of(LAYOUTS[layout](array)), (array.min(), array.max()))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_arrays_arrive_as_they_were_sent(layout):
    noise = np.random.default_rng(0).random((301, 501), np.float32)
    sent = [LAYOUTS[layout](array) for array in (noise, noise[:2], noise[:0], noise + 1)]
    ours, theirs = multiprocessing.Pipe()
    with ours, theirs:
        sender = threading.Thread(target=wire.send, args=(theirs, sent))
        sender.start()
        received = wire.receive(ours)
        sender.join()
    for before, after in zip(sent, received, strict=True):
        np.testing.assert_array_equal(after, before)
        assert after.flags.writeable
