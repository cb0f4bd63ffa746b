import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Subset

from tests.libraries.checking import (
    assert_healthy,
    assert_stops_at,
    diagnosed,
    rows_after_fix,
    with_and_without_workers,
)

torchvision = pytest.importorskip("torchvision")
v1 = pytest.importorskip("torchvision.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")

both_apis = pytest.mark.parametrize("api", [v1, v2], ids=["v1", "v2"])


def write(folder, index, size=(40, 40), mode="RGB"):
    file = folder / ("cat" if index < 8 else "dog") / f"{index:02}.png"
    file.parent.mkdir(exist_ok=True)
    Image.fromarray(np.random.default_rng(index).integers(0, 255, (*size, 3), np.uint8)).convert(mode).save(file)
    return file


@pytest.fixture
def photos(tmp_path):
    for index in range(16):
        write(tmp_path, index)
    return tmp_path


def loader_of(folder, workers, api, *steps, **options):
    to_tensor = [v1.ToTensor()] if api is v1 else [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    transform = api.Compose([api.RandomHorizontalFlip(), *steps, *to_tensor, api.Normalize([0.5] * 3, [0.25] * 3)])
    dataset = torchvision.datasets.ImageFolder(folder, transform, **options)
    return DataLoader(dataset, batch_size=4, shuffle=True, num_workers=workers)


def images(batch):
    return batch[0]


@with_and_without_workers
@both_apis
def test_healthy_photos_of_all_sizes_and_modes(photos, workers, api):
    write(photos, 3, (30, 70))
    write(photos, 9, mode="L")
    assert not assert_healthy(lambda: loader_of(photos, workers, api, api.RandomResizedCrop(24))).findings


@with_and_without_workers
def test_a_truncated_file(photos, workers):
    file = write(photos, 11)
    file.write_bytes(file.read_bytes()[:500])
    report = assert_stops_at(lambda: loader_of(photos, workers, v1), 11, file=file)
    assert rows_after_fix(report, images) == 15


@with_and_without_workers
@both_apis
def test_resize_with_one_number_keeps_a_wide_photo_wide(photos, workers, api):
    file = write(photos, 6, (40, 60))
    report = assert_stops_at(lambda: loader_of(photos, workers, api, api.Resize(20)), 6, file=file, field="0")
    trace = report.trace(6)
    assert [row[0] for row in trace.rows][:3] == ["as loaded", "RandomHorizontalFlip", "Resize"]
    assert "(3, 20, 30)" in trace.rows[2][1] and trace.parts_at == 0
    assert rows_after_fix(report, images) == 15


@both_apis
def test_trace_marks_the_step_that_raises(photos, api):
    write(photos, 6, (20, 20))
    trace = diagnosed(loader_of(photos, 0, api, api.RandomCrop(32))).trace(6)
    assert trace.rows[trace.parts_at][:2] == ("RandomCrop", "raises ValueError")
    assert trace.rows[-1][:2] == ("Normalize", "not reached")


@both_apis
def test_trace_shows_a_random_choice_as_one_step(photos, api):
    choice = api.RandomChoice([api.RandomApply([api.GaussianBlur(3)]), api.ColorJitter(0.1), api.RandomInvert()])
    report = diagnosed(loader_of(photos, 0, api, choice))
    for index in range(1, 4):
        trace = report.trace(index)
        assert trace.rows[2][0] == "RandomChoice" and trace.parts_at is None


def test_the_file_is_found_through_a_split(photos):
    file = write(photos, 13, mode="RGBA")
    dataset = Subset(loader_of(photos, 0, v1, loader=Image.open).dataset, range(15, 3, -1))
    report = assert_stops_at(lambda: DataLoader(dataset, batch_size=4), 2, file=file)
    trace = report.trace(2)
    assert trace.rows[trace.parts_at][:2] == ("Normalize", "raises RuntimeError")


def test_a_missing_class_folder_shifts_the_later_classes_until_they_are_mapped(tmp_path):
    for split, names, first in ("train", "abcd", 0), ("val", "acd", 50):
        for index in range(12):
            file = tmp_path / split / names[index % len(names)] / f"{index}.png"
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.random.default_rng(first + index).integers(0, 255, (8, 8, 3), np.uint8)).save(file)
    train, val = (torchvision.datasets.ImageFolder(tmp_path / split, v1.ToTensor()) for split in ("train", "val"))
    training = diagnosed(DataLoader(train, 4))
    finding = diagnosed(DataLoader(val, 4), against=training).findings[0]
    assert "class 'c' is 1 here and 2 in the other split" in finding.message and "no sample of 'b'" in finding.message
    val.target_transform = lambda number: train.class_to_idx[val.classes[number]]
    assert diagnosed(DataLoader(val, 4), against=training).ok
