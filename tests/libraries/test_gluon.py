import numpy as np
import pytest

import nbhelpers as nbh
from tests.libraries.checking import (
    assert_blames,
    assert_healthy,
    assert_stops_at,
    diagnosed,
    real_failure,
    rows_after_fix,
    with_and_without_workers,
)

mx = pytest.importorskip("mxnet")
data = mx.gluon.data


def scenes(odd=None, size=lambda index: 16, boxes=lambda index: 2):
    """(image, boxes), with the samples in `odd` replaced."""
    random = np.random.default_rng(0)
    samples = [
        (mx.nd.array(random.random((3, size(index), 16))), random.random((boxes(index), 5), np.float32))
        for index in range(18)
    ]
    for index, (place, value) in (odd or {}).items():
        samples[index] = (value, samples[index][1]) if place == 0 else (samples[index][0], value)
    return data.SimpleDataset(samples)


def pad_boxes(samples):
    padded = np.full((len(samples), max(len(boxes) for _, boxes in samples), 5), -1, np.float32)
    for row, (_, boxes) in zip(padded, samples, strict=True):
        row[: len(boxes)] = boxes
    return mx.nd.stack(*[image for image, _ in samples]), mx.nd.array(padded)


def images(batch):
    assert isinstance(batch[0], mx.nd.NDArray)
    return batch[0]


@with_and_without_workers
@pytest.mark.parametrize("last_batch", ["keep", "discard", "rollover"])
def test_healthy(workers, last_batch):
    report = assert_healthy(lambda: data.DataLoader(scenes(), 4, True, last_batch=last_batch, num_workers=workers))
    assert len(report.samples) == 18
    assert "(4, 3, 16, 16) float32" in repr(report)


@with_and_without_workers
def test_healthy_box_lists_with_a_padding_batchify_fn(workers):
    dataset = scenes(boxes=lambda index: index % 5)
    assert_healthy(lambda: data.DataLoader(dataset, 4, True, batchify_fn=pad_boxes, num_workers=workers))


@with_and_without_workers
def test_an_image_of_another_size(workers):
    dataset = scenes({11: (0, mx.nd.ones((3, 20, 16)))})
    report = assert_stops_at(lambda: data.DataLoader(dataset, 4, True, num_workers=workers), 11, field="0")
    assert rows_after_fix(report, images) == 17


@with_and_without_workers
def test_boxes_that_the_batchify_fn_refuses(workers):
    dataset = scenes({6: (1, np.ones((2, 4), np.float32))}, boxes=lambda index: 1 + index % 5)
    report = assert_stops_at(
        lambda: data.DataLoader(dataset, 4, True, batchify_fn=pad_boxes, num_workers=workers), 6, field="1"
    )
    assert rows_after_fix(report, images) == 17


@pytest.mark.parametrize(("varying", "field"), [("size", "0"), ("boxes", "1")])
def test_a_ragged_field_blames_nobody(varying, field):
    loader = data.DataLoader(scenes(**{varying: lambda index: 8 + index % 6}), 4)
    report = diagnosed(loader)
    assert [(finding.field, finding.indices) for finding in report.findings] == [(field, [])]
    assert report.first_failure.batch == real_failure(loader)[0] == 0
    with pytest.raises(nbh.NoFix, match="Pad or crop"):
        report.fix()


def test_nan_in_an_ndarray():
    assert_blames(diagnosed(data.DataLoader(scenes({4: (0, mx.nd.full((3, 16, 16), np.nan))}), 4)), 4, field="0")


def test_a_broken_file_in_an_image_folder(tmp_path):
    from PIL import Image

    (tmp_path / "cat").mkdir()
    for index in range(9):
        Image.new("RGB", (12, 12), (index, 90, 200)).save(tmp_path / "cat" / f"{index}.png")
    (tmp_path / "cat" / "5.png").write_bytes(b"<html>404</html>")
    dataset = data.vision.ImageFolderDataset(str(tmp_path)).transform_first(data.vision.transforms.ToTensor())
    assert_stops_at(lambda: data.DataLoader(dataset, 4), 5, file=tmp_path / "cat" / "5.png")
