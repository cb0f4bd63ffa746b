import pytest
import torch

pytest.importorskip("litdata")

import litdata
from litdata.streaming import Cache

import nbhelpers as nbh
from tests.libraries.checking import assert_healthy, diagnosed, real_failure, with_and_without_workers
from tests.loaders import noise


def written(folder, short=None):
    cache = Cache(str(folder), chunk_size=6)
    for index in range(24):
        cache[index] = {"x": noise(index, 2 if index == short else 3), "id": index}
    cache.done()
    cache.merge()
    return str(folder)


def loader_of(folder, workers):
    return litdata.StreamingDataLoader(
        litdata.StreamingDataset(folder, shuffle=True), batch_size=4, num_workers=workers
    )


@with_and_without_workers
def test_healthy(tmp_path, workers):
    folder = written(tmp_path)
    assert len(assert_healthy(lambda: loader_of(folder, workers)).samples) == 24
    batches = [[batch["id"] for batch in wrap(loader_of(folder, workers))] for wrap in (nbh.watch, iter)]
    assert torch.equal(torch.cat(batches[0]), torch.cat(batches[1]))


@with_and_without_workers
def test_a_short_sample_in_each_of_two_epochs(tmp_path, workers):
    loader = loader_of(written(tmp_path, short=7), workers)
    for _ in range(2):
        report = diagnosed(loader)
        assert "id 7" in str(report.origin(report.culprits[0]))
        delivered, error = real_failure(nbh.watch(loader))
        assert report.first_failure.batch == error.failure.batch == delivered
    with pytest.raises(nbh.NoFix):
        report.fix()
    with pytest.raises(RuntimeError) as raised:
        list(loader)
    assert "id 7" in nbh.why(raised.value, progress=False).first_failure.origin
