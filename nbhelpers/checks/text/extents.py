"""Where the text of each row begins and ends, also if no mask says so."""

from typing import NamedTuple

import numpy as np

from nbhelpers.checks.text.vocabulary import EDGE, END, Vocabulary

MIN_RUN = 4
"""So many equal ids at the end of a row are taken for padding, whatever the id."""


class Extent(NamedTuple):
    """Of the chosen places in each row. A row without any has a `start` and a `stop` of 0."""

    start: np.ndarray
    stop: np.ndarray
    first: np.ndarray
    last: np.ndarray
    first_run: np.ndarray
    """How often the first id occurs in a row."""
    last_run: np.ndarray


def extent_of(ids: np.ndarray, chosen: np.ndarray) -> Extent:
    rows, width = np.arange(len(ids)), ids.shape[1]
    start = chosen.argmax(axis=1)
    is_filled = chosen[rows, start]
    stop = (width - chosen[:, ::-1].argmax(axis=1)) * is_filled
    first, last, size = ids[rows, start], ids[rows, stop - 1], stop - start
    first_run = last_run = is_filled.astype(int)
    if np.count_nonzero(ids[rows, np.minimum(start + 1, width - 1)] == first):
        differs = (ids != first[:, None]) & chosen
        first_run = np.where(differs.any(axis=1), differs.argmax(axis=1) - start, size)
    if np.count_nonzero(ids[rows, np.maximum(stop - 2, 0)] == last):
        differs = (ids != last[:, None]) & chosen
        last_run = np.where(differs.any(axis=1), stop - width + differs[:, ::-1].argmax(axis=1), size)
    return Extent(start, stop, first, last, first_run, last_run)


def trailing_padding(last: np.ndarray, run: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
    """How many of a run of equal ids are padding. The first end token is the text's own, and two are a doubled one."""
    is_end = vocabulary.kinds_of(last) & END > 0
    return np.where(is_end, (run - 1) * (run > 2), run * ((last == vocabulary.pad) | (run >= MIN_RUN)))


def leading_padding(extent: Extent, vocabulary: Vocabulary) -> np.ndarray:
    least = 3 if vocabulary.pad is not None and vocabulary.has(vocabulary.pad, EDGE | END) else 1
    run = extent.first_run
    return run * ((extent.first == vocabulary.pad) & (run >= least) & (run < extent.stop - extent.start))


class Text(NamedTuple):
    """The attended tokens without the padding among them."""

    attended: Extent
    start: np.ndarray
    stop: np.ndarray
    real: np.ndarray


def text_in(ids: np.ndarray, attended: np.ndarray, vocabulary: Vocabulary) -> Text:
    extent = extent_of(ids, attended)
    may_be_padding = (extent.first == vocabulary.pad) | (extent.last == vocabulary.pad) | (extent.last_run > 2)
    if not np.count_nonzero(may_be_padding):
        return Text(extent, extent.start, extent.stop, attended)
    before, behind = leading_padding(extent, vocabulary), trailing_padding(extent.last, extent.last_run, vocabulary)
    behind = behind * ((extent.stop == ids.shape[1]) | (extent.last == vocabulary.pad))  # else the text repeats itself
    start, stop, places = extent.start + before, extent.stop - behind, np.arange(ids.shape[1])
    return Text(extent, start, stop, attended & (places >= start[:, None]) & (places < stop[:, None]))
