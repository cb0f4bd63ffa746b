import pytest
import torch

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

tio = pytest.importorskip("torchio")


def subjects_of(scans, *steps):
    subjects = [
        tio.Subject(image=tio.ScalarImage(files["image"]), label=tio.LabelMap(files["label"]), age=40 + index)
        for index, files in enumerate(scans.files)
    ]
    return tio.SubjectsDataset(subjects, tio.Compose([tio.ToCanonical(), *steps, tio.RandomFlip()]))


def loader_of(scans, workers, *steps):
    return tio.SubjectsLoader(subjects_of(scans, *steps), batch_size=3, shuffle=True, num_workers=workers)


def queue_loader_of(scans, workers, **settings):
    queue = tio.Queue(subjects_of(scans), 12, 4, tio.UniformSampler(8), num_workers=workers)
    return tio.SubjectsLoader(queue, batch_size=4, **settings)


def images(batch):
    return batch["image"][tio.DATA]


@with_and_without_workers
def test_healthy_subjects(scans, workers):
    report = assert_healthy(lambda: loader_of(scans, workers, tio.ZNormalization(), tio.RandomNoise()))
    assert not report.findings


@with_and_without_workers
def test_a_subject_of_another_size(scans, workers):
    file = scans.write(7, (20, 20, 15))
    report = assert_stops_at(lambda: loader_of(scans, workers), 7, file=file, field="image/data")
    assert rows_after_fix(report, images) == 11


@with_and_without_workers
def test_a_mask_that_does_not_fit_its_image(scans, workers):
    file = scans.write(5, (20, 20, 15), names=["label"])
    report = assert_stops_at(lambda: loader_of(scans, workers, tio.CropOrPad(16)), 5, file=file)
    trace = report.trace(5)
    assert trace.rows[trace.parts_at][:2] == ("CropOrPad", "raises RuntimeError")
    assert rows_after_fix(report, images) == 11


def test_trace_marks_the_step_that_makes_nan(scans):
    scans.write(3, fill=0)
    scale = tio.Lambda(lambda image: image / image.max(), types_to_apply=[tio.INTENSITY])
    trace = diagnosed(loader_of(scans, 0, scale)).trace(3)
    assert [row[0] for row in trace.rows] == ["as loaded", "ToCanonical", "Lambda", "RandomFlip"]
    assert trace.parts_at == 2


@with_and_without_workers
def test_a_healthy_queue_keeps_its_patches(scans, workers):
    scans.write(4, (24, 16, 14))
    report = assert_healthy(lambda: queue_loader_of(scans, workers))
    assert len(report.samples) == 12
    assert "(4, 1, 8, 8, 8)" in repr(report)


@with_and_without_workers
def test_a_queue_names_the_subject_that_is_smaller_than_a_patch(scans, workers):
    file = scans.write(7, (20, 20, 6))
    loader = queue_loader_of(scans, workers)
    report = diagnosed(loader)
    assert_blames(report, 7, file=file)
    assert report.first_failure.error == f"RuntimeError: {real_failure(loader)[1]}"
    assert "batch and position are an example" in " ".join(repr(report).split())
    with pytest.raises(nbh.NoFix, match="Pad each sample"):
        report.fix()
    assert sum(len(images(batch)) for batch in nbh.fixes.without(loader, [7])) == 11 * 4


def test_a_queue_reads_only_the_subjects_of_its_sampler(scans):
    scans.truncate(7)
    sampler = torch.utils.data.SubsetRandomSampler(range(6))
    queue = tio.Queue(subjects_of(scans), 12, 4, tio.UniformSampler(8), sampler, shuffle_subjects=False)
    report = diagnosed(tio.SubjectsLoader(queue, batch_size=4))
    assert report.ok and len(report.samples) == 6


def test_a_wrapped_queue_is_refused(scans):
    queue = queue_loader_of(scans, 0).dataset
    with pytest.raises(ValueError, match="loader of the queue itself"):
        diagnosed(torch.utils.data.ConcatDataset([queue, queue]))


def test_the_number_of_subjects_says_nothing_of_the_last_batch(scans):
    del scans.files[9:]
    assert not diagnosed(queue_loader_of(scans, 0)).findings


def test_workers_around_a_queue_are_refused(scans):
    with pytest.raises(ValueError, match="Give the workers to the Queue"):
        diagnosed(queue_loader_of(scans, 0, num_workers=2))
