import os
import tarfile

import numpy as np
import pytest

pytest.importorskip("webdataset")

import webdataset as wds

import nbhelpers as nbh
from tests.libraries.checking import assert_healthy, diagnosed, real_failure, with_and_without_workers


def shards(photos):
    paths = [str(photos.folder / f"shard{number}.tar") for number in range(2)]
    for number, path in enumerate(paths):
        with wds.TarWriter(path) as shard:
            for file in photos.files[12 * number : 12 * number + 12]:
                shard.write({"__key__": file.stem, "png": file.read_bytes(), "cls": int(file.stem[-2:]) % 3})
    return paths


def samples(paths, **settings):
    return wds.WebDataset(paths, shardshuffle=False, **settings).decode("torchrgb").to_tuple("png", "cls")


@with_and_without_workers
def test_healthy(photos, workers):
    paths = shards(photos)
    assert_healthy(lambda: wds.WebLoader(samples(paths), batch_size=4, num_workers=workers))
    regrouped = wds.WebLoader(samples(paths).batched(5), batch_size=None, num_workers=workers).unbatched().batched(4)
    assert diagnosed(regrouped).ok


def test_with_epoch_ends_an_endless_stream(photos):
    loader = wds.WebLoader(samples(shards(photos), resampled=True).shuffle(8), batch_size=4).with_epoch(10)
    report = diagnosed(loader)
    assert report.ok and len(report.batches) == 10


def test_with_epoch_counts_the_batches_after_rebatching(photos):
    endless = samples(shards(photos), resampled=True).batched(2)
    report = diagnosed(wds.WebLoader(endless, batch_size=None).unbatched().shuffle(4).batched(6).with_epoch(5))
    assert len(report.batches) == 15


@with_and_without_workers
@pytest.mark.parametrize("handler", [wds.ignore_and_continue, wds.warn_and_continue])
def test_a_cut_shard_that_a_handler_passes_over(photos, workers, handler):
    paths = shards(photos)
    with tarfile.open(paths[1]) as shard:
        os.truncate(paths[1], shard.getmembers()[8].offset_data)
    stages = (
        wds.split_by_worker,
        wds.tarfile_to_samples(handler=handler),
        wds.decode("torchrgb"),
        wds.to_tuple("png", "cls"),
    )
    loader = wds.WebLoader(wds.DataPipeline(wds.SimpleShardList(paths), *stages), batch_size=4, num_workers=workers)
    report = diagnosed(loader)
    assert [finding.check for finding in report.findings] == ["hidden_errors"] and "shard1.tar" in str(report)


@with_and_without_workers
def test_a_truncated_member(photos, workers):
    photos.truncate(7)
    loader = wds.WebLoader(samples(shards(photos)), batch_size=4, num_workers=workers)
    report = diagnosed(loader)
    delivered, error = real_failure(nbh.watch(loader))
    assert report.first_failure.batch == error.failure.batch == delivered
    assert report.first_failure.position == error.failure.position == 3
    with pytest.raises(Exception) as raised:
        list(loader)
    assert nbh.why(raised.value, progress=False).first_failure.batch == delivered
    with pytest.raises(nbh.NoFix):  # the stream ends where it has raised
        report.fix()


def test_an_image_of_another_size_is_left_out(photos):
    photos.write(7, np.zeros((8, 8, 3), np.uint8))
    loader = wds.WebLoader(samples(shards(photos)), batch_size=4)
    fixed = diagnosed(loader).fix(quiet=True)
    assert type(fixed) is wds.WebLoader and sum(len(images) for images, _ in fixed) == 23
    assert len(nbh.watch(fixed).map(len).pipeline) == 2
