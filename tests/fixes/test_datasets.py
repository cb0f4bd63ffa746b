import gc
import pickle
import tempfile

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from nbhelpers.fixes import Collate, Pad, SkipBad, Tiles, Transformed, without


class Numbers:
    def __init__(self, count, bad):
        self.count, self.bad = count, bad

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        if index >= self.count:
            raise IndexError(index)
        if index in self.bad:
            raise StopIteration(f"no {index}")
        return None if index == 5 else index


class Stream(IterableDataset):
    def __init__(self, values):
        self.values = values

    def __iter__(self):
        worker = get_worker_info()
        yield from self.values[worker.id :: worker.num_workers] if worker else self.values


def is_nine(sample):
    return sample == 9


@pytest.mark.parametrize("workers", [0, 2])
def test_batches_stay_full_and_the_record_is_right(workers):
    dataset = SkipBad(Numbers(12, {0, 1}), is_nine)
    batches = [batch.tolist() for batch in DataLoader(dataset, batch_size=4, num_workers=workers)]
    assert batches == [[2, 3, 2, 3], [4, 4, 6, 7], [8, 8, 10, 11]]
    assert dataset.skipped == {
        0: "raised StopIteration: no 0",
        1: "raised StopIteration: no 1",
        5: "is None",
        9: "was rejected by is_bad",
    }


def test_the_parts_work_together_under_spawn():
    tiles = Tiles(torch.arange(1.0, 16).reshape(3, 5), size=(None, 2), edge="short")
    dataset = SkipBad(Transformed(tiles, torch.neg, indices=[0]), torch.Tensor.is_contiguous)
    collate = Collate(default=Pad())
    loader = DataLoader(dataset, batch_size=2, collate_fn=collate, num_workers=1, multiprocessing_context="spawn")
    (batch,) = without(loader, [1])
    assert batch.tolist() == [[[5], [10], [15]]] * 2 and list(dataset.skipped) == [0]


def test_stand_ins_come_from_the_samplers_own_samples():
    loader = DataLoader(SkipBad(Numbers(100, {11, 12, 13})), batch_size=2, sampler=[10, 11, 12, 13])
    assert [batch.tolist() for batch in loader] == [[10, 10], [10, 10]]


def test_a_long_bad_run_is_not_a_bad_dataset():
    dataset = SkipBad(Numbers(400, range(200)))
    assert set(dataset) == set(range(200, 400)) and list(dataset.skipped) == list(range(200))


@pytest.mark.parametrize("dataset", [Numbers(10**6, range(1, 10**6)), Numbers(20, range(1, 20)), Stream([None] * 5)])
def test_it_gives_up_when_nearly_everything_is_bad(dataset):
    with pytest.raises(RuntimeError, match=r"gave up: .* For example, (index|position) \d+ (raised|is None)"):
        list(DataLoader(SkipBad(dataset), batch_size=4))


def test_only_the_chosen_errors_are_skipped():
    with pytest.raises(StopIteration):
        SkipBad(Numbers(4, {1}), errors=OSError)[1]


def test_the_record_is_temporary_unless_it_has_a_path(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for log in (None, tmp_path / "kept.jsonl"):
        dataset = SkipBad({"a\n": None, "b": 1}, log=log)
        assert pickle.loads(pickle.dumps(dataset))["a\n"] == 1 and dataset.skipped == {"a\n": "is None"}
    gc.collect()
    assert [path.name for path in tmp_path.iterdir()] == ["kept.jsonl"]


def test_streams_close_up():
    stream = SkipBad(Transformed(Stream([1, None, "x", 4, 5]), int))
    stream = pickle.loads(pickle.dumps(kept := stream))
    assert [batch.tolist() for batch in DataLoader(stream, batch_size=2)] == [[1, 4], [5]]
    assert list(kept.skipped) == [1, 2]
    sharded = SkipBad(Stream([1, 2, 3, None]))
    assert sorted(DataLoader(sharded, batch_size=None, num_workers=2)) == [1, 2, 3]
    assert sharded.skipped == {(1, 1): "is None"}


def test_a_generator_that_raises_is_not_mistaken_for_the_end():
    class Broken(IterableDataset):
        def __iter__(self):
            yield 1
            raise OSError("torn")

    with pytest.raises(RuntimeError, match="generator cannot go on"):
        list(SkipBad(Transformed(Broken(), abs)))


@pytest.mark.parametrize("kind", [list, Stream])
def test_transformed_leaves_the_stored_data_alone(kind):
    data = [(0, {"x": torch.ones(2)}) for _ in range(3)]
    changed = Transformed(kind(data), torch.Tensor.neg_, "1/x", indices=np.array([1]))
    for _ in range(2):
        (batch,) = DataLoader(changed, batch_size=3)
        assert batch[1]["x"][:, 0].tolist() == [1, -1, 1]
    assert all(sample[1]["x"].tolist() == [1, 1] for sample in data)


def test_transformed_says_what_went_wrong():
    with pytest.raises(ValueError, match=r"(?s)no field 'y': the sample holds 'x'.*index 0"):
        Transformed([{"x": 1}], abs, "y")[0]
    with pytest.raises(ValueError, match="sort returned None"):
        Transformed([[2, 1]], list.sort)[0]


@pytest.mark.parametrize(
    "code",
    [
        "SkipBad(dataset, is_bad=is_nine, errors=(OSError,), limit=0.5)",
        "Transformed(dataset, abs, field='0', indices=[1, 2])",
    ],
)
def test_repr_is_the_code(code):
    assert repr(eval(code, globals(), {"dataset": Stream([1])})) == code
