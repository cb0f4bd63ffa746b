"""Answers that a learner might give: right ones in other words, and wrong ones with a part of the nudge they need."""

import copy
import functools
import random
import statistics
import zlib
from collections import Counter

import numpy as np
import torch
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, DistributedSampler, default_collate

from nbhelpers.examples.course import practice_loader
from nbhelpers.fixes import BucketSampler, Collate, Crop, Pad


def odd_by(measure, usual=statistics.mode):
    return lambda data: [i for i, sample in enumerate(data) if measure(sample) != usual([*map(measure, data)])]


def collate_unless(differ, error=ValueError, collate=default_collate):
    def strict(samples):
        if differ(samples):
            raise error("keys")
        return collate(samples)

    return strict


def keys_differ(samples):
    return len({frozenset(sample) for sample in samples}) > 1


def padded(rows):
    return pad_sequence(rows, batch_first=True)


def mask_of(rows):
    return padded([torch.ones(len(row), dtype=torch.bool) for row in rows])


def filled_by_loop(rows, dtype=torch.int64):
    tokens = torch.zeros(len(rows), max(map(len, rows)), dtype=dtype)
    mask = torch.zeros_like(tokens)
    for place, row in enumerate(rows):
        tokens[place, : len(row)], mask[place, : len(row)] = row, 1
    return [tokens, mask]


SENTENCES = practice_loader("3.3").dataset
BY_LENGTH = sorted(range(len(SENTENCES)), key=lambda index: len(SENTENCES[index]))
GROUPS = [BY_LENGTH[start : start + 16] for start in range(0, len(BY_LENGTH), 16)]


def bucketed(collate=padded, groups=GROUPS):
    return DataLoader(SENTENCES, batch_sampler=groups, collate_fn=collate)


def tile_at(place):
    def cut(grid, index, size):
        top, left = place(index, grid.shape[0] // size, grid.shape[1] // size, size)
        return grid[top : top + size, left : left + size]

    return cut


def sums_by_row(loader):
    total = torch.zeros(3, dtype=torch.float64)
    for [rows] in loader:
        for row in rows:
            total += row
    return total


def steps(positions):
    return np.diff(np.sort(positions))


def gap_by(usual):
    return lambda z: any(abs(step - usual(steps(z))) > 0.1 * usual(steps(z)) for step in steps(z))


def z_score(image, epsilon=0.0):
    return (image - image.mean()) / (image.std() + epsilon)


def unless_blank(scale):
    return lambda image: image * 0 if image.min() == image.max() else scale(image)


RIGHT = {
    "1.1": [(402 // 32, 402 % 32), [12, 18], (np.int64(12), torch.tensor(18))],
    "1.2": [[85, 31], {31, 85}, np.array([31, 85]), [torch.tensor(31), torch.tensor(85)], {31: 0, 85: 7}.keys()],
    "1.3": [
        lambda v, shape: v.shape == shape and len(np.unique(v)) > 1,
        lambda v, shape: v.shape == tuple(shape) and v.std() > 0,
        lambda v, shape: not (v.shape != shape or (v == v.flat[0]).all()),
        lambda v, shape: v.shape == shape and np.ptp(v),
    ],
    "2.1": [((15, 10), (13, 13)), [torch.tensor([15, 10]), torch.tensor([13, 13])], np.array([[15, 10], [13, 13]])],
    "2.2": [
        odd_by(lambda sample: sample.size()),
        lambda data: (i for i, one in enumerate(data) if 2 * sum(each.shape == one.shape for each in data) < len(data)),
        lambda data: np.flatnonzero([one.shape != Counter(x.shape for x in data).most_common()[0][0] for one in data]),
    ],
    "2.3": [
        collate_unless(keys_differ),
        collate_unless(lambda samples: any(sorted(sample) != sorted(samples[-1]) for sample in samples)),
        collate_unless(keys_differ, collate=lambda all_: {k: default_collate([s[k] for s in all_]) for k in all_[0]}),
    ],
    "3.1": [[12, 2], (7 + 5, 1 + 1), np.array([12.0, 2.0])],
    "3.2": [
        lambda rows: (padded(rows), mask_of(rows)),
        lambda rows: (pad_sequence(rows).T, pad_sequence(rows, True, -1) >= 0),
        filled_by_loop,
    ],
    "3.3": [
        bucketed(),
        DataLoader(sorted(SENTENCES, key=len), 16, collate_fn=padded),
        DataLoader(SENTENCES, 16, sampler=BY_LENGTH[::-1], collate_fn=Collate(default=Pad())),
        bucketed(groups=BucketSampler([*map(len, SENTENCES)], 16, seed=5)),
        bucketed(groups=[*GROUPS[:-1], GROUPS[-1][:9], GROUPS[-1][9:]]),
    ],
    "4.1": [(8, torch.Size([4, 128, 256, 2])), [32 / 4, [4, 128, 256, 2]], (8, np.array([4, 128, 256, 2]))],
    "4.2": [
        tile_at(lambda index, down, across, size: (index // across * size, index % across * size)),
        lambda grid, index, size: [tile for band in grid.split(size) for tile in band.split(size, 1)][index],
        lambda grid, index, size: grid.unfold(0, size, size).unfold(1, size, size).flatten(0, 1)[index].movedim(0, 2),
    ],
    "4.3": [2 * 3, 6.0, np.int64(6)],
    "5.1": [[torch.Size([8, 3]), torch.Size([8])], ((8, 3), (8,)), [[8, 3], [8]]],
    "5.2": [
        lambda loader: sum(batch[0].sum(0) for batch in loader),
        lambda loader: torch.cat([rows for (rows,) in loader]).sum(dim=0),
        sums_by_row,
    ],
    "5.3": [
        lambda batch: torch.stack(batch).T,
        torch.column_stack,
        lambda batch: torch.tensor([[value.item() for value in sample] for sample in zip(*batch, strict=True)]),
    ],
    "6.1": [
        lambda stored, slope, intercept: stored.astype(np.int32) * slope + intercept,
        lambda stored, slope, intercept: float(slope) * stored + intercept,
        lambda stored, slope, intercept: np.polyval([slope, intercept], stored.astype(float)),
    ],
    "6.2": [
        lambda hu, width, level: (hu.clip(level - width / 2, level + width / 2) - level) / width + 0.5,
        lambda hu, width, level: np.interp(hu, [level - width // 2, level + width // 2], [0, 1]),
        lambda hu, width, level: np.clip((hu - (level - 0.5)) / (width - 1) + 0.5, 0, 1),
    ],
    "6.3": [
        gap_by(statistics.median),
        gap_by(lambda sizes: statistics.mode(sizes.round(2))),
        lambda z: not np.allclose(steps(z), np.median(steps(z)), rtol=0.1),
    ],
    "7.1": [[30, 9], (3 * 10, 3 * 3), (torch.tensor(30), 9)],
    "7.2": [
        lambda files, worker, n: [file for place, file in enumerate(files) if place % n == worker],
        lambda files, worker, n: (files[place] for place in range(worker, len(files), n)),
        lambda files, worker, n: np.array_split(files, n)[worker],
        lambda files, worker, n: files[worker * len(files) // n : (worker + 1) * len(files) // n],
    ],
    "7.3": [
        unless_blank(z_score),
        lambda image: z_score(image) if len(image.unique()) > 1 else torch.zeros(image.shape),
        lambda image: z_score(image.double(), 1e-8).float(),
        lambda image: z_score(image - image.min(), 1e-8),
        unless_blank(lambda image: (image - image.mean()) / image.std(correction=0)),
    ],
}

WRONG = {
    "1.1": [
        (divmod(212, 32), "no split"),
        (divmod(400, 32), "index 402"),
        ((13, 19), "count from 0"),
        ((18, 12), "batch first"),
        ((402 / 32, 2), "whole batches"),
    ],
    "1.2": [
        ([26, 84], "through the splits"),
        ([11, 65], "another inside"),
        ([31], "two bad records"),
        ([31, 85, 100], "healthy record"),
        (31, "a list"),
    ],
    "1.3": [
        (lambda v, shape: v.shape == shape, "accepts a blank"),
        (lambda v, shape: v.shape == shape and v.any(), "accepts a blank"),
        (lambda v, shape: v.shape == shape and not (v == 0).all() and not (v == -1000).all(), "accepts a blank"),
        (lambda v, shape: v.shape == shape and v.max() > 0, "accepts a blank"),
        (lambda v, shape: v.shape == shape and v.min() < 0 < v.max(), "It rejects"),
        (lambda v, shape: v.shape == shape and v.std() > 1, "It rejects"),
        (lambda v, shape: v.shape == shape and v[0].min() < v[0].max(), "It rejects"),
        (lambda v, shape: v.shape == shape and (v != v[0]).any(), "It rejects"),
        (lambda v, shape: len(v) == shape[0] and len(np.unique(v)) > 1, "whole shape"),
        (lambda v, shape: v.size == np.prod(shape) and v.min() < v.max(), "whole shape"),
        (lambda v, shape: v.shape == (10, 32, 32) and v.min() < v.max(), "the given `shape`"),
        (lambda v, shape: v.min() < v.max() and v.shape == shape, "shape first"),
        (lambda v, shape: v.shape == shape and v != v.min(), "one True or False"),
    ],
    "2.1": [
        ([[5, 0], [3, 3]], "indices"),
        ([[15, 10], [13, 13], [11]], "drop_last"),
        ([[15, 10], [13, 11]], "twice"),
        ([15, 10, 13, 13], "one list for each batch"),
    ],
    "2.2": [
        (odd_by(np.shape, lambda shapes: shapes[0]), "even the first"),
        (odd_by(np.shape, max), "commonest"),
        (odd_by(len), "every axis"),
        (odd_by(torch.numel), "every axis"),
        (lambda data: [i for i, x in enumerate(data) if [y.shape for y in data].count(x.shape) == 1], "more than once"),
        (lambda data: [sample.shape != (3,) for sample in data], "not True or False"),
        (lambda data: [sample for sample in data if sample.shape != (3,)], "whole numbers"),
    ],
    "2.3": [
        (default_collate, "Compare the keys"),
        (collate_unless(lambda samples: len({*map(len, samples)}) > 1), "raises KeyError"),
        (collate_unless(lambda samples: any(samples[0].keys() - each.keys() for each in samples)), "raises nothing"),
        (collate_unless(lambda samples: samples[0].keys() != samples[-1].keys()), "Compare the keys"),
        (collate_unless(lambda samples: len({*map(tuple, samples)}) > 1), "order does not matter"),
        (collate_unless(keys_differ, AssertionError), "raises AssertionError"),
        (collate_unless(keys_differ, collate=list), "what default_collate returns"),
        (collate_unless(keys_differ, collate=lambda s: {k: [each[k] for each in s] for k in s[0]}), "default_collate"),
    ],
    "3.1": [((14, 14), "its own longest"), ((34, 24), "only the padding"), ((12, 0), "still"), ((2, 12), "first")],
    "3.2": [
        (lambda rows: (padded(rows), padded(rows) != 0), "real token can be 0"),
        (lambda rows: (padded(rows), ~mask_of(rows)), "wrong way round"),
        (lambda rows: (pad_sequence(rows), mask_of(rows).T), "transposed"),
        (lambda rows: (padded(rows), torch.tensor([*map(len, rows)])), "shape of the tokens"),
        (lambda rows: (torch.stack([pad(r, (0, len(rows[0]) - len(r))) for r in rows]), mask_of(rows)), "longest row"),
        (lambda rows: filled_by_loop(rows, torch.float32), "dtype"),
        (padded, "two tensors"),
    ],
    "3.3": [
        (DataLoader(SENTENCES, 16, collate_fn=padded), "similar length"),
        (bucketed(pad_sequence), "batch_first=True"),
        (bucketed(default_collate), "collate_fn that pads"),
        (bucketed(Collate(default=Pad(mask=True))), "no mask"),
        (bucketed(Collate(default=Crop(8, then=Pad()))), "tokens are missing"),
        (bucketed(Collate(default=Pad(value=-1))), "pad it with 0"),
        (bucketed(Collate(default=Pad(to=256))), "only to its own longest"),
        (bucketed(groups=GROUPS[:-1]), "serves 784 sentences"),
        (DataLoader(SENTENCES, 1), "batch size at 16"),
        (bucketed(groups=[GROUPS[0], *([index] for index in BY_LENGTH[16:])]), "batch size at 16"),
        (bucketed(groups=iter(GROUPS)), "second epoch"),
    ],
    "4.1": [
        ((32, (4, 128, 256, 2)), "How many batches"),
        ((8, (128, 256, 2)), "one more axis"),
        ((8, (4, 2, 128, 256)), "moves no axis"),
        ((16, (4, 128, 128, 2)), "down and across"),
    ],
    "4.2": [
        (tile_at(lambda i, down, across, size: (i // down * size, i % down * size)), "row 0, column 2"),
        (tile_at(lambda i, down, across, size: (i % down * size, i // down * size)), "row 0, column 4"),
        (tile_at(lambda i, down, across, size: divmod(i, across)), "row 0, column 2"),
        (tile_at(lambda i, down, across, size: (i // 3 * size, i % 3 * size)), "row 2, column 0"),
        (lambda grid, index, size: grid.reshape(-1, size, size, grid.shape[2])[index], "starts at"),
        (lambda grid, index, size: grid[index * size : (index + 1) * size], "has shape (2, 2, 1)"),
    ],
    "4.3": [(2, "one layer"), (3, "two tiles"), (7, "smaller overlap"), (4, "one cell further")],
    "5.1": [
        ([(8, 3), (8, 1)], "no axes"),
        ([(8, 3), 8], "comma"),
        ([(100, 3), (100,)], "whole data"),
        ([(8, 3)], "each tensor"),
    ],
    "5.2": [
        (lambda loader: sum(batch.sum(0) for batch in loader), "list of one tensor"),
        (lambda loader: sum(rows for (rows,) in loader).sum(0), "every row"),
        (lambda loader: next(iter(loader))[0].sum(0), "every batch"),
        (lambda loader: sum(rows.sum() for (rows,) in loader), "shape (3,), not ()"),
        (lambda loader: sum(torch.stack(batch).sum(1) for batch in loader), "not (1, 3)"),
        (lambda loader: [rows.sum(0) for (rows,) in loader], "one tensor"),
    ],
    "5.3": [
        (torch.stack, "is a column"),
        (torch.tensor, "is a column"),
        (lambda batch: torch.cat(batch).reshape(len(batch[0]), -1), "wrong places"),
        (lambda batch: torch.stack(batch, 1).squeeze(), "one row for each"),
        (lambda batch: torch.stack(batch, 1).long(), "need not be whole"),
        (lambda batch: list(zip(*batch, strict=True)), "one tensor"),
    ],
    "6.1": [
        (lambda stored, slope, intercept: stored * slope + intercept, "float32"),
        (lambda stored, slope, intercept: stored.astype(np.int16) * slope + intercept, "float32"),
        (lambda stored, slope, intercept: (stored.astype(float) * slope + intercept).astype(int), "fractional"),
        (lambda stored, slope, intercept: stored.astype(np.float16) * slope + intercept, "float32"),
        (lambda stored, slope, intercept: stored.astype(float) + intercept, "slope first"),
        (lambda stored, slope, intercept: (stored.astype(float) + intercept) * slope, "slope first"),
        (lambda stored, slope, intercept: stored.astype(float) * slope - intercept, "add the intercept"),
    ],
    "6.2": [
        (lambda hu, width, level: np.clip((hu - level) / width, 0, 1), "level - width / 2"),
        (lambda hu, width, level: np.interp(hu, [level - width, level + width], [0, 1]), "level - width / 2"),
        (lambda hu, width, level: (hu - level) / width + 0.5, "clip"),
        (lambda hu, width, level: hu.clip(level - width / 2, level + width / 2), "from 0 to 1"),
        (lambda hu, w, level: ((c := hu.clip(level - w / 2, level + w / 2)) - c.min()) / np.ptp(c), "own range"),
        (lambda hu, width, level: np.subtract(hu, level, out=hu) / width, "changes the `hu`"),
    ],
    "6.3": [
        (lambda z: (abs(np.diff(z) / np.median(np.diff(z)) - 1) > 0.1).any(), "sort them"),
        (lambda z: len(set(steps(z))) > 1, "Allow 10%"),
        (lambda z: steps(z).max() > 1.1 * np.median(steps(z)), "too short"),
        (lambda z: (abs(steps(z) - np.median(steps(z))) > 0.1).any(), "10% of the median"),
        (lambda z: (abs(steps(z) / np.median(steps(z)) - 1) > 0.5).any(), "Allow 10%"),
        (gap_by(lambda sizes: sizes[0]), "median step"),
        (gap_by(np.mean), "median step"),
        (lambda z: abs(steps(z) / np.median(steps(z)) - 1) > 0.1, "one True or False"),
    ],
    "7.1": [((30, 8), "do not pool"), ((10, 3), "no workers"), ((30, 6), "drop_last"), ((10, 9), "copy of the stream")],
    "7.2": [
        (lambda files, worker, n: range(worker, len(files), n), "positions"),
        (lambda files, worker, n: files[worker::2], "exactly one"),
        (lambda files, worker, n: files, "exactly one"),
        (lambda files, worker, n: files[worker % len(files)], "list of files"),
        (lambda files, worker, n: files[worker * (k := len(files) // n) : (worker + 1) * k], "exactly one"),
        (lambda files, worker, n: files[worker * (k := -(-len(files) // n)) : (worker + 1) * k], "at most one"),
    ],
    "7.3": [
        (z_score, "NaN"),
        (lambda image: z_score(image, 1e-6), "magnifies"),
        (lambda image: (image - image.mean()) / image.std().clamp(min=1e-6), "magnifies"),
        (lambda image: z_score(image) if image.any() else image, "A blank image"),
        (lambda image: z_score(image) if image.min() < image.max() else image, "return zeros"),
        (lambda image: unless_blank(z_score)(image) * (image.max() > 0), "all equal"),
        (lambda image: z_score(image) if image.std() > 0.01 else image * 0, "faint"),
        (lambda image: image * 0 if image.flatten()[0] == image.flatten()[-1] else z_score(image), "not blank"),
        (unless_blank(lambda image: image.sub_(image.mean()) / image.std()), "changes"),
        (unless_blank(lambda image: (image - image.min()) / (image.max() - image.min())), "Subtract the mean"),
        (unless_blank(lambda image: (image - image.mean(0)) / image.std(0)), "whole image"),
        (lambda image: None, "`return` missing"),
    ],
    "M1": [(("shape", [1]), "index 1 of"), (("shape", [0]), "1 of the 3"), (("type", [0, 77, 141]), "shapes")],
    "M2": [(("type", [18]), "index 18 of"), (("load", [118]), "Every sample loads"), (("type", []), "particular")],
    "M3": [(("load", [58]), "1 of the 2"), (("values", [58, 301]), "one sample"), (("load", [59, 302]), "index 59 of")],
    "M4": [(("load", [97, 98, 99]), "exist"), (("length", []), "particular"), (("length", [99]), "1 of the 3")],
    "M5": [(("values", [1, 12]), "index 1 of"), (("values", [19, 200]), "2 of the 4"), (("healthy", []), "What else")],
    "M6": [(("length", []), "never came"), (("load", [48]), "index 48 of"), (("load", 53), "a list")],
    "M7": [(("shape", []), "between batches"), (("healthy", [0]), "no sample"), ("healthy", "may be empty")],
    "M8": [(("aliasing", [0]), "no sample"), (("values", []), "twice"), (("in place", []), "one of these words")],
    "M9": [(("length", [0, 1]), "no sample"), (("values", []), "sampler"), (("sampler", []), "one of these words")],
    "M10": [(("values", [7]), "1 of the 3"), (("healthy", []), "air"), (([7, 33, 34], "values"), "a cause and")],
}


def keeping(test, classes_too=True):
    def without_flat(corners, classes):
        keep = test(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1])
        return corners[keep], classes[keep] if classes_too else classes

    return without_flat


def split_by(is_held_out):
    return lambda ids: [[i for i in range(len(ids)) if is_held_out(i, ids) == side] for side in (False, True)]


def holding_out(choose):
    def split(ids):
        held_out = set(choose(ids))
        return split_by(lambda i, ids: ids[i] in held_out)(ids)

    return split


def a_quarter(patients, draw=lambda patients, count: patients[:count]):
    return draw(patients, len(patients) // 4)


def dropping_one(choose):
    def without_flat(corners, classes):
        dropped = choose((corners[:, 2:] <= corners[:, :2]).any(1).tolist())
        keep = torch.arange(len(corners)) != dropped
        return corners[keep], classes[keep]

    return without_flat


def limited_cache(read, size=128):
    read_once = functools.lru_cache(size)(read)
    return lambda index: read_once(index).clone()


def memoised(hand_out, shared=None):
    def cached(read):
        known = {} if shared is None else shared
        return lambda index: hand_out(known[index] if index in known else known.setdefault(index, read(index)))

    return cached


RIGHT |= {
    "8.1": [6, np.int64(6), torch.tensor([1, 2, 3, 5]).max() + 1],
    "8.2": [
        lambda mask, n: bool(set(mask.unique().tolist()) - {*range(n), 255}),
        lambda mask, n: not torch.isin(mask, torch.tensor([*range(n), 255])).all(),
        lambda mask, n: any(v != 255 and not 0 <= v < n for v in mask.flatten()),
    ],
    "8.3": [
        keeping(lambda w, h: torch.minimum(w, h) > 0),
        keeping(lambda w, h: ~((w <= 0) | (h <= 0))),
        keeping(lambda w, h: (w.clamp(min=0) * h.clamp(min=0)).nonzero()[:, 0]),
    ],
    "9.1": [70, 100 * (0.25 + 0.75 * 0.6), np.float32(70)],
    "9.2": [
        lambda train, val: np.flatnonzero(np.isin(val, train)),
        lambda train, val: {i for i in range(len(val)) if val[i] in train},
        lambda train, val: (i for i, patient in enumerate(val) if train.count(patient)),
    ],
    "9.3": [
        split_by(lambda i, ids: int(ids[i][1:]) % 4 == 0),
        split_by(lambda i, ids: zlib.crc32(ids[i].encode()) % 4 == 0),
        holding_out(lambda ids: a_quarter(list(dict.fromkeys(ids)))),
        holding_out(lambda ids: a_quarter(sorted(set(ids)), random.Random(7).sample)),
        holding_out(lambda ids: a_quarter(np.random.default_rng(0).permutation(np.unique(ids)))),
    ],
    "10.1": [8, 32 * 20 / 80, np.int64(8)],
    "10.2": [["resize", "decode"], {"decode", "resize"}, ("decode", "resize")],
    "10.3": [
        memoised(torch.clone),
        memoised(lambda tensor: tensor + 0),
        memoised(copy.deepcopy),
        lambda read: limited_cache(read, None),
    ],
}
WRONG |= {
    "8.1": [(4, "four classes"), (5, "0 to 4"), (7, "highest label")],
    "8.2": [
        (lambda mask, n: mask.min() < 0 or mask.max() >= n, "255 is ignored"),
        (lambda mask, n: mask.min() < 0 or n <= mask.max() != 255, "hide below"),
        (lambda mask, n: ((mask[mask < 255] >= n) | (mask[mask < 255] < 0)).any(), "what lies above it"),
        (lambda mask, n: ((mask < 0) | (mask > n) & (mask != 255)).any(), "the highest is"),
        (lambda mask, n: ((mask >= n) & (mask != 255)).any(), "negative"),
        (lambda mask, n: mask.min() < 0 or mask[mask != 255].max() >= n, "raises"),
    ],
    "8.3": [
        (keeping(lambda w, h: w * h > 0), "negative sides"),
        (keeping(lambda w, h: (w >= 0) & (h >= 0)), "not just equal"),
        (keeping(lambda w, h: w > 0), "height"),
        (keeping(lambda w, h: (w > 0) & (h != 0)), "y2 must be above y1"),
        (dropping_one(lambda flat: 0), "every good box"),
        (dropping_one(lambda flat: flat.index(True) if any(flat) else -1), "It keeps a box"),
        (keeping(lambda w, h: (w > 1) & (h > 1)), "small box"),
        (keeping(lambda w, h: (w > 0) & (h > 0), classes_too=False), "no longer match"),
    ],
    "9.1": [(0.7, "per cent"), (85, "three quarters"), (80, "equal size"), (60, "Add the right")],
    "9.2": [
        (lambda train, val: set(train) & set(val), "Those are patients"),
        (lambda train, val: [val.index(patient) for patient in set(train) & set(val)], "every slice"),
        (lambda train, val: [i for i, patient in enumerate(train) if patient in val], "validation list"),
        (lambda train, val: [patient in train for patient in val], "not True or False"),
        (lambda train, val: [i for i, one in enumerate(val) for other in train if one == other], "each index once"),
        (lambda train, val: [i for i, patient in enumerate(val) if patient in " ".join(train)], "not leaked"),
    ],
    "9.3": [
        (holding_out(lambda ids: sorted(set(ids))[:3]), "about a quarter"),
        (holding_out(lambda ids: []), "about a quarter"),
        (holding_out(lambda ids: a_quarter(sorted(set(ids)), random.sample)), "seed the draw"),
        (holding_out(lambda ids: a_quarter(list(set(ids)))), "After a restart"),
        (split_by(lambda i, ids: i % 4 == 0), "is in both"),
        (split_by(lambda i, ids: i >= 0.75 * len(ids)), "is in both"),
        (split_by(lambda i, ids: int(ids[i][1:]) % 4 > 0), "about a quarter"),
        (lambda ids: ([0], [1]), "exactly one"),
    ],
    "10.1": [(4, "one sample"), (1, "32 times"), (32, "whole batches"), (640, "Divide")],
    "10.2": [
        (["decode"], "every step"),
        (["decode", "resize", "normalise"], "its input"),
        (["random_crop"], "same in"),
    ],
    "10.3": [
        (functools.cache, "copy"),
        (lambda read: read, "once"),
        (limited_cache, "forget nothing"),
        (memoised(torch.clone, shared={}), "a new cache"),
        (lambda read: [read(index) for index in range(9)].__getitem__, "before anything"),
    ],
    "M11": [(("labels", [12]), "1 of the 2"), (("healthy", []), "refuse"), (("labels", [38]), "index 38 of")],
    "M12": [
        (("duplicates", [62, 90]), "2 of the 4"),
        (("labels", [4]), "each other"),
        (("duplicates", []), "particular"),
    ],
    "M13": [(("slow", []), "particular"), (("healthy", []), "How long"), (("slow", [2, 6]), "index 2 of")],
}


def mirrored(order, last=lambda width: width):
    def flip_boxes(boxes, width):
        flipped = boxes.clone()
        flipped[:, [0, 2]] = last(width) - boxes[:, order]
        return flipped

    return flip_boxes


def flip_in_place(boxes, width):
    boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
    return boxes


def cropping(corner, again=False):
    def random_crop(image, mask, size):
        def cut(tensor, top, left):
            return tensor[..., top : top + size, left : left + size]

        room = [side - size for side in mask.shape]
        first = corner(*room)
        return cut(image, *first), cut(mask, *(corner(*room) if again else first))

    return random_crop


def anywhere(down, across):
    return random.randint(0, down), random.randint(0, across)


def hiding(is_hidden, copy=torch.clone):
    def make_labels(ids, lengths):
        labels = copy(ids)
        for row, length in zip(labels, lengths, strict=True):
            row[is_hidden(row, length)] = -100
        return labels

    return make_labels


def joined(cut, end=(0,), hidden=lambda prompt: [-100] * len(prompt)):
    return lambda prompt, answer, limit: [cut([*start, *answer, *end], limit) for start in (prompt, hidden(prompt))]


def from_the_end(items, limit):
    return items[max(len(items) - limit, 0) :]


def dealing(shuffled, keep=lambda count, ranks: count // ranks * ranks):
    return lambda count, rank, ranks, epoch: shuffled(count, rank, epoch)[: keep(count, ranks)][rank::ranks]


def by_epoch(count, rank, epoch):
    return np.random.default_rng(epoch).permutation(count)


def by_sampler(drop_last):
    def my_indices(count, rank, ranks, epoch):
        sampler = DistributedSampler(range(count), ranks, rank, drop_last=drop_last)
        sampler.set_epoch(epoch)
        return sampler

    return my_indices


def pooled(results):
    return [pair for share in results for pair in share]


RIGHT |= {
    "11.1": [68, 100 * (0.2 * 0.2 + 0.8 * 0.8), torch.tensor(68)],
    "11.2": [
        mirrored([2, 0]),
        lambda boxes, width: (torch.tensor([width, 0, width, 0]) - boxes[:, [2, 1, 0, 3]]).abs(),
        lambda boxes, width: torch.tensor([[width - c, b, width - a, d] for a, b, c, d in boxes]).reshape(-1, 4),
    ],
    "11.3": [
        cropping(anywhere),
        cropping(lambda down, across: np.random.default_rng().integers([down + 1, across + 1])),
        cropping(lambda down, across: divmod(random.randrange((down + 1) * (across + 1)), across + 1)),
    ],
    "12.1": [8, 6 + 2.0, np.int64(8)],
    "12.2": [
        hiding(lambda row, length: slice(length, None)),
        lambda ids, lengths: torch.where(torch.ones_like(ids).cumsum(1) <= lengths.view(-1, 1), ids, -100),
        lambda ids, lengths: pad_sequence([row[:n] for row, n in zip(ids, lengths, strict=True)], True, -100),
    ],
    "12.3": [
        joined(from_the_end),
        joined(lambda items, limit: torch.tensor(items)[-limit:]),
        joined(lambda items, limit: tuple(reversed(items[::-1][:limit]))),
    ],
    "13.1": [(4, 104), [4.0, 26 * 4], np.array([4, 104])],
    "13.2": [
        dealing(by_epoch),
        by_sampler(drop_last=True),
        lambda count, rank, ranks, epoch: by_epoch(count, rank, epoch)[rank * (n := count // ranks) : (rank + 1) * n],
    ],
    "13.3": [
        lambda results: statistics.mean(right for _, right in set(pooled(results))),
        lambda results: np.unique(pooled(results), axis=0)[:, 1].mean(),
        lambda results: torch.tensor([*dict(pooled(results)).values()]).float().mean(),
    ],
}
WRONG |= {
    "11.1": [
        (64, "both are"),
        (0.68, "per cent"),
        (80, "of its own"),
        (50, "Add the chance"),
        ("68%", "in quotes"),
    ],
    "11.2": [
        (mirrored([0, 2]), "swaps its two edges"),
        (mirrored([2, 0], lambda width: width - 1), "one pixel off"),
        (mirrored([2, 0], lambda width: 100), "from the right"),
        (lambda boxes, width: width - boxes[:, [2, 3, 0, 1]], "changes no y"),
        (flip_in_place, "changes the `boxes`"),
    ],
    "11.3": [
        (cropping(anywhere, again=True), "different places"),
        (cropping(lambda down, across: (down // 2, across // 2)), "never came up"),
        (cropping(lambda down, across: anywhere(max(down - 1, 0), max(across - 1, 0))), "Include the last"),
        (cropping(lambda down, across: (random.randrange(down), random.randrange(across))), "as large as the image"),
        (cropping(lambda down, across: anywhere(across, down)), "The shapes should be"),
        (
            cropping(
                lambda down, across: [int(at * (room + 1)) for at in [random.random()] for room in (down, across)]
            ),
            "a number for each",
        ),
    ],
    "12.1": [(10, "first token"), (12, "padding"), (6, "end tokens"), (7, "Count the labels")],
    "12.2": [
        (hiding(lambda row, length: row == 0), "real end token"),
        (hiding(lambda row, length: (row == 0).cumsum(0) > 1), "Some padding"),
        (hiding(lambda row, length: slice(length + 1, None)), "Some padding"),
        (hiding(lambda row, length: slice(length, None), copy=lambda ids: ids), "changes the `ids`"),
        (lambda ids, lengths: ids[:, 1:], "shifting"),
    ],
    "12.3": [
        (joined(lambda items, limit: items[:limit]), "whole answer"),
        (joined(from_the_end, end=()), "end token"),
        (joined(lambda items, limit: items), "than the limit"),
        (joined(lambda items, limit: items[len(items) - limit :]), "whole answer"),
        (joined(from_the_end, hidden=list), "prompt is no target"),
    ],
    "13.1": [((4, 101), "equal"), ((3, 104), "short last"), ((13, 101), "own share")],
    "13.2": [
        (dealing(lambda count, rank, epoch: by_epoch(count, rank, epoch + rank)), "same shuffle"),
        (dealing(lambda count, rank, epoch: np.random.permutation(count)), "Seed the shuffle"),
        (dealing(lambda count, rank, epoch: by_epoch(count, rank, 0)), "every epoch"),
        (dealing(by_epoch, lambda count, ranks: count), "can hang"),
        (dealing(by_epoch, lambda count, ranks: (count // ranks - 1) * ranks), "more samples than"),
        (lambda count, rank, ranks, epoch: by_epoch(count - count % ranks, rank, epoch)[rank::ranks], "before you cut"),
        (by_sampler(drop_last=False), "read twice"),
    ],
    "13.3": [
        (lambda results: statistics.mean(right for _, right in pooled(results)), "each index once"),
        (lambda results: sum(right for _, right in pooled(results)) / len(dict(pooled(results))), "each index once"),
        (lambda results: statistics.mean(dict(results[0]).values()), "all ranks"),
        (lambda results: 100 * statistics.mean(dict(pooled(results)).values()), "per cent"),
    ],
    "M14": [(("misplaced", [0]), "no sample"), (("labels", []), "several times"), (("boxes", []), "one of these")],
    "M15": [(("labels", [14]), "1 of the 3"), (("values", [14, 61, 62]), "mean of"), (("labels", []), "particular")],
    "M16": [(("overlap", []), "different ones"), (("healthy", []), "How many"), (("unread", [1]), "no sample")],
    "M17": [(("leak", [9, 40, 71]), "index 9 of"), (("healthy", []), "same stone"), (("leak", [5]), "1 of the 3")],
    "M18": [(("labels", [31, 32]), "index 32 of"), (("values", [31]), "agree"), (("labels", []), "particular")],
    "M19": [(("leak", [120, 121, 122]), "index 120 of"), (("healthy", []), "recognise"), (("leak", [0]), "1 of the 5")],
    "M20": [(("columns", [1, 2]), "no sample"), (("values", []), "one column"), (("drift", []), "one of these")],
}
