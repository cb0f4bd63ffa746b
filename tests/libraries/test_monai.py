import pytest
import torch

from tests.libraries.checking import (
    assert_blames,
    assert_healthy,
    assert_stops_at,
    diagnosed,
    rows_after_fix,
    with_and_without_workers,
)

data = pytest.importorskip("monai.data")
mt = pytest.importorskip("monai.transforms")

KEYS = ["image", "label"]


def pipeline(*steps):
    return mt.Compose([mt.LoadImaged(KEYS), mt.EnsureChannelFirstd(KEYS), *steps, mt.RandFlipd(KEYS, prob=0.5)])


def crops(**options):
    return mt.RandCropByPosNegLabeld(KEYS, "label", (8, 8, 8), num_samples=3, **options)


def loader_of(scans, workers, *steps, cached=False, **settings):
    if cached:
        dataset = data.CacheDataset(scans.files, pipeline(*steps), progress=False)
    else:
        dataset = data.Dataset(scans.files, pipeline(*steps))
    return data.DataLoader(dataset, num_workers=workers, batch_size=3, shuffle=True, **settings)


def images(batch):
    assert isinstance(batch["image"], data.MetaTensor)
    return batch["image"]


@with_and_without_workers
@pytest.mark.parametrize("cached", [False, True])
def test_healthy_volumes(scans, workers, cached):
    assert_healthy(lambda: loader_of(scans, workers, mt.RandGaussianNoised("image", prob=1), cached=cached))


@with_and_without_workers
def test_healthy_crops_of_volumes_that_differ_in_size(scans, workers):
    scans.write(4, (24, 16, 14))
    report = assert_healthy(lambda: loader_of(scans, workers, crops(), cached=True))
    assert "(9, 1, 8, 8, 8)" in repr(report)
    assert not report.findings


def test_nan_in_a_files_header_is_no_alarm(scans):
    dataset = data.Dataset(scans.files, mt.LoadImaged(KEYS, image_only=False))
    assert_healthy(lambda: data.DataLoader(dataset, batch_size=3))


def test_workers_that_are_threads(scans):
    dataset = data.Dataset(scans.files, pipeline())
    report = diagnosed(data.ThreadDataLoader(dataset, batch_size=3, num_workers=2, use_thread_workers=True))
    assert report.ok and "not processes" in " ".join(repr(report).split())


def test_torchs_own_loader_does_not_seed_monais_transforms(scans):
    dataset = data.Dataset(scans.files, pipeline(mt.RandGaussianNoised("image", prob=1)))
    report = diagnosed(torch.utils.data.DataLoader(dataset, batch_size=3, num_workers=2))
    assert [finding.kind for finding in report.findings] == ["duplicates"]


@with_and_without_workers
def test_a_padding_collate_leaves_the_users_samples_alone(workers):
    samples = [{"image": data.MetaTensor(torch.rand(1, 8 + index % 5, 8, 8))} for index in range(12)]
    loader = data.DataLoader(samples, num_workers=workers, batch_size=4, collate_fn=data.pad_list_data_collate)
    assert diagnosed(loader).ok
    assert [sample["image"].shape[1] for sample in samples] == [8 + index % 5 for index in range(12)]


@with_and_without_workers
@pytest.mark.parametrize("cached", [False, True])
def test_a_volume_of_another_size(scans, workers, cached):
    file = scans.write(7, (20, 20, 15))
    report = assert_stops_at(lambda: loader_of(scans, workers, cached=cached), 7, file=file, field="image")
    assert rows_after_fix(report, images) == 11


@with_and_without_workers
def test_a_truncated_mask_is_named_with_the_cause_that_monai_wraps(scans, workers):
    file = scans.truncate(5, "label")
    report = assert_stops_at(lambda: loader_of(scans, workers), 5, file=file)
    assert "EOFError" in repr(report)
    assert rows_after_fix(report, images) == 11


@with_and_without_workers
def test_a_volume_smaller_than_its_crops(scans, workers):
    file = scans.write(2, (20, 20, 6))
    report = assert_stops_at(lambda: loader_of(scans, workers, crops(allow_smaller=True)), 2, file=file)
    assert rows_after_fix(report, images) == 11 * 3


def test_nan_in_a_list_of_crops_is_one_finding(scans):
    file = scans.write(9, fill=float("nan"))
    report = diagnosed(loader_of(scans, 0, crops()))
    assert_blames(report, 9, file=file)
    assert report.first_failure is None


def test_metadata_that_cannot_be_collated():
    samples = [data.MetaTensor(torch.rand(1, 8, 8), meta={"spacing": torch.ones(2 + (n == 6))}) for n in range(12)]
    report = assert_stops_at(lambda: data.DataLoader(samples, batch_size=4), 6)
    assert rows_after_fix(report, lambda batch: batch) == 11


def test_trace_marks_the_step_that_makes_nan(scans):
    scans.write(3, fill=0)
    report = diagnosed(loader_of(scans, 0, mt.Lambdad("image", lambda image: image / image.max())))
    trace = report.trace(3)
    assert [row[0] for row in trace.rows] == ["as loaded", "LoadImaged", "EnsureChannelFirstd", "Lambdad", "RandFlipd"]
    assert trace.parts_at == 3


def test_trace_marks_the_step_that_raises(scans):
    scans.write(2, (20, 20, 6))
    trace = diagnosed(loader_of(scans, 0, crops())).trace(2)
    assert trace.rows[trace.parts_at][:2] == ("RandCropByPosNegLabeld", "raises RuntimeError")


def test_trace_follows_the_first_of_several_crops(scans):
    scans.write(2, (20, 20, 6))
    trace = diagnosed(loader_of(scans, 0, crops(allow_smaller=True))).trace(2)
    assert [row[0] for row in trace.rows][3:] == ["RandCropByPosNegLabeld", "RandFlipd"]
    assert "(1, 8, 8, 6)" in trace.rows[-1][1] and "(1, 8, 8, 8)" in trace.rows[-1][2]
