import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from nbhelpers.fixes import Tiles

X, Y = torch.rand(10, 12, 2), torch.rand(10, 12, 1)


@pytest.mark.parametrize(
    ("options", "count", "shape"),
    [
        ({"size": None}, 1, (10, 12, 2)),
        ({"size": 4, "overlap": 1}, 12, (4, 4, 2)),
        ({"size": (1, None), "squeeze": True}, 10, (12, 2)),
        ({"size": (1, 8), "overlap": 4}, 20, (1, 8, 2)),
        ({"size": 1, "squeeze": True}, 120, (2,)),
        ({"size": 5, "axes": 1}, 3, (10, 5, 2)),
    ],
)
def test_whole_grids_tiles_rows_and_points(options, count, shape):
    tiles = eval(repr(Tiles(X, Y, **options)), {"Tiles": Tiles, "grid0": X, "grid1": Y})
    inputs, targets = (torch.cat(batches) for batches in zip(*DataLoader(tiles, batch_size=7), strict=True))
    assert inputs.shape == (count, *shape)
    assert torch.equal(tiles.stitch(targets), Y) and torch.equal(tiles.stitch(inputs.sum(-1)), X.sum(-1))
    assert torch.equal(tiles[-1][0], inputs[-1])


def test_predictions_may_move_the_axes_and_keep_their_gradients():
    tiles = Tiles(X, size=4)
    predictions = torch.stack(list(tiles)).permute(0, 3, 1, 2).requires_grad_()
    whole = tiles.stitch(predictions, axes=(1, 2))
    whole.sum().backward()
    assert torch.equal(whole, X.permute(2, 0, 1)) and predictions.grad.sum() == X.numel()


def test_overlaps_are_split_or_averaged():
    tiles = Tiles(np.zeros(6), size=4, overlap=2)
    predictions = [np.zeros(4), np.ones(4)]
    assert tiles.stitch(predictions).tolist() == [0, 0, 0, 1, 1, 1]
    assert tiles.stitch(predictions, blend="mean").tolist() == [0, 0, 0.5, 0.5, 1, 1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Tiles(X, Y[1:], size=2), "differ on axes"),
        (lambda: Tiles(X.permute(2, 0, 1), size=4), "channels come first"),
        (lambda: Tiles(X, size=4, overlap=4), "less than the tile's size"),
        (lambda: Tiles(X[:0], size=None), "empty"),
        (lambda: Tiles((X, Y), size=2), "one by one"),
        (lambda: Tiles(X, size=6).stitch(torch.ones(3, 6, 6)), "4 tiles but 3 predictions"),
        (lambda: Tiles(X, size=6).stitch(torch.ones(5, 6, 6)), "4 tiles but more predictions"),
        (lambda: Tiles(X, size=6).stitch(torch.ones(4, 1, 6)), "its tile needs"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
