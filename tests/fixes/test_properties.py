"""Padding, bucketing and tiling lose and invent nothing, alone and combined with skipping."""

import itertools
import math

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from nbhelpers.fixes import BucketSampler, Collate, Crop, Pad, SkipBad, Tiles, without

seeds = pytest.mark.parametrize("seed", range(30))


class Faulty:
    def __init__(self, data, bad):
        self.data, self.bad = data, bad

    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        if index in self.bad:
            raise OSError("unreadable")
        return {"index": index, "x": self.data[index]}


def ragged(rng, count):
    """Arrays of positive values that differ on some axes, and those axes."""
    ndim = int(rng.integers(1, 4))
    axes = tuple(sorted(rng.choice(ndim, rng.integers(1, ndim + 1), replace=False).tolist()))
    dtype = rng.choice(["<i2", ">i4", "f4", "f8"])
    shapes = [[rng.integers(1, 7) if axis in axes else 2 for axis in range(ndim)] for _ in range(count)]
    return [rng.integers(1, 99, shape).astype(dtype)[::-1] for shape in shapes], axes


def some_of(rng, count):
    return set(rng.choice(count, rng.integers(0, count // 3 + 1), replace=False).tolist())


def tiled(rng, **options):
    extent = rng.integers(1, 10, rng.integers(2, 4)).tolist()
    size = [int(rng.integers(1, cells + 1)) for cells in extent]
    first = bool(rng.integers(2))
    grids = [rng.random((channels, *extent) if first else (*extent, channels)) + 1 for channels in (2, 1)]
    axes = tuple(range(-len(extent), 0) if first else range(len(extent)))
    return Tiles(*grids, size=size, overlap=[int(rng.integers(0, cells)) for cells in size], axes=axes, **options)


def assert_padded(row, original):
    assert row[tuple(map(slice, original.shape))].tolist() == original.tolist()
    assert int((row == -1).sum()) == row.numel() - original.size


@seeds
def test_padding(seed):
    rng = np.random.default_rng(seed)
    arrays, axes = ragged(rng, int(rng.integers(1, 6)))
    to, multiple = [None, 7][seed % 2], [None, 1, 4][seed % 3]
    values, mask, lengths = Collate({None: Pad(axes, -1, to, multiple, mask=True, lengths=True)})(arrays)
    for row, valid, length, array in zip(values, mask, lengths, arrays, strict=True):
        assert_padded(row, array)
        assert length.reshape(-1).tolist() == [array.shape[axis] for axis in axes]
        assert torch.equal(valid, (row != -1)[tuple(slice(None) if a in axes else 0 for a in range(row.ndim))])
    for axis in axes:
        least = to or max(array.shape[axis] for array in arrays)
        assert values.shape[axis + 1] == math.ceil(least / (multiple or 1)) * (multiple or 1)


@seeds
def test_cropping_then_padding(seed):
    arrays, axes = ragged(np.random.default_rng(seed), 4)
    values = Collate({None: Crop(3, axes, then=Pad(axes, -1, to=3))})(arrays)
    for row, array in zip(values, arrays, strict=True):
        assert_padded(row, array[(slice(3),) * array.ndim])


@seeds
def test_bucketing(seed):
    rng = np.random.default_rng(seed)
    count, size, ranks = int(rng.integers(12, 90)), int(rng.integers(2, 9)), int(rng.integers(1, 5))
    shapes = rng.integers(0, 3, (count, rng.integers(1, 3))) if seed % 2 else rng.lognormal(3, 1, count)
    exact, drop_last = seed % 4 == 1, seed % 3 == 0
    options = {"seed": seed, "exact": exact, "drop_last": drop_last, "num_replicas": ranks}
    samplers = [BucketSampler(shapes, size, rank=rank, **options) for rank in range(ranks)]
    for _ in range(2):
        shares = [list(sampler) for sampler in samplers]
        assert {len(share) for share in shares} == {len(sampler) for sampler in samplers} == {len(shares[0])}
        batches = list(itertools.chain(*shares))
        served = sorted(itertools.chain(*batches))
        assert all(0 < len(batch) <= size for batch in batches)
        assert not exact or all((shapes[batch] == shapes[batch[0]]).all() for batch in batches)
        if drop_last:
            assert len(set(served)) == len(served) == size * len(batches)
            assert exact or count - len(served) < size * ranks
        else:
            assert served == list(range(count))


@seeds
def test_tiling(seed):
    tiles = tiled(np.random.default_rng(seed), edge=["shift", "short"][seed % 2], squeeze=seed % 3 == 0)
    for number, grid in enumerate(tiles.grids):
        pieces = [sample[number] for sample in tiles]
        assert all(np.shares_memory(piece, grid) for piece in pieces)
        assert seed % 2 or len({piece.shape for piece in pieces}) == 1
        assert np.array_equal(tiles.stitch(pieces), grid)
        np.testing.assert_allclose(tiles.stitch(pieces, blend="mean"), grid)
    assert len({repr(tiles.region(index)) for index in range(len(tiles))}) == len(tiles)


@seeds
@pytest.mark.parametrize("known", [True, False])
def test_bucketing_and_padding_with_skipping(seed, known):
    rng = np.random.default_rng(seed)
    count, size = int(rng.integers(6, 40)), int(rng.integers(1, 6))
    (arrays, axes), bad = ragged(rng, count), some_of(rng, count)
    dataset = Faulty(arrays, bad) if known else SkipBad(Faulty(arrays, bad))
    sampler = BucketSampler([array.shape for array in arrays], size, seed=seed)
    loader = DataLoader(dataset, batch_sampler=sampler, collate_fn=Collate({"x": Pad(axes, -1)}))
    batches = list(without(loader, bad) if known else loader)
    served = [index for batch in batches for index in batch["index"].tolist()]
    assert set(served) == set(range(count)) - bad and len(served) == count - known * len(bad)
    assert sum(len(batch["x"]) < size for batch in batches) <= 1
    assert known or set(dataset.skipped) == bad
    for batch in batches:
        for index, row in zip(batch["index"], batch["x"], strict=True):
            assert_padded(row, arrays[index])


@seeds
def test_tiling_and_padding_with_skipping(seed):
    rng = np.random.default_rng(seed)
    tiles = tiled(rng, edge="short")
    bad = some_of(rng, len(tiles))
    collate = Collate({"x/0": Pad(value=-1, lengths=True), "x/1": Pad(value=-1)})
    found = {}
    for batch in DataLoader(SkipBad(Faulty(tiles, bad)), batch_size=3, collate_fn=collate):
        (inputs, shapes), _ = batch["x"]
        for index, row, shape in zip(batch["index"].tolist(), inputs, shapes, strict=True):
            found[index] = row[tuple(map(slice, shape))].numpy()
    assert set(found) == set(range(len(tiles))) - bad
    assert np.array_equal(tiles.stitch(found.get(i, tiles[i][0]) for i in range(len(tiles))), tiles.grids[0])
