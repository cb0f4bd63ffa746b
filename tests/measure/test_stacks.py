"""Tensors that are measured as one stack give what they would give one by one."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Subset, TensorDataset

import nbhelpers as nbh
from nbhelpers.measure.stacks import stack_of
from nbhelpers.measure.statistics import RANGE
from tests.loaders import Made

ODD_ONES = {
    "shape": torch.ones(4),
    "axes": torch.ones(1, 3),
    "empty": torch.ones(0),
    "dtype": torch.ones(3, dtype=torch.float16),
    "gradient": torch.ones(3, requires_grad=True),
    "sparse": torch.ones(3).to_sparse(),
    "device": torch.ones(3, device="meta"),
    "subclass": torch.nn.Parameter(torch.ones(3), requires_grad=False),
    "array": np.ones(3, "float32"),
}


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("odd", ODD_ONES)
def test_one_odd_tensor_keeps_the_others_from_being_stacked(odd, place):
    values = [torch.ones(3)] * 3
    assert stack_of(values).numbers.shape == (3, 3)
    values[place] = ODD_ONES[odd]
    with torch.no_grad():
        assert stack_of(values) is None


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", ">i2", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("writeable", [True, False])
@pytest.mark.filterwarnings("error")
def test_the_range_of_a_large_array_sees_every_value(dtype, writeable):
    for place in (0, 300_001, -2):
        array = np.full(600_011, 7, dtype)
        array[place], array[place + 1] = 3, 100
        view = array.view()
        view.flags.writeable = writeable
        assert RANGE.of(view) == (3, 100)
        if array.dtype.kind == "f":
            array[place] = np.nan
            assert np.isnan(RANGE.of(view)).all()


def faulty_tensors():
    features, labels = torch.randn(400, 6), torch.arange(400) % 3
    features[331, 2], features[250], labels[170] = torch.nan, features[90], 77
    return TensorDataset(features, labels, torch.rand(400, 2).bfloat16())


@pytest.mark.parametrize("batch_size", [1, 7, 64])
@pytest.mark.parametrize(
    "indices", [None, range(399, 20, -1), np.arange(50, 400), [*range(300), -69], [*range(300), 400]]
)
def test_a_tensor_dataset_gives_the_same_report_as_its_samples(indices, batch_size):
    dataset = faulty_tensors() if indices is None else Subset(Subset(faulty_tensors(), list(range(400))), indices)
    by_column, by_sample = (
        nbh.diagnose(DataLoader(each, batch_size), progress=False)
        for each in (dataset, Made(dataset.__getitem__, len(dataset)))
    )
    found = [[(each.check, each.field, each.indices) for each in report.findings] for report in (by_column, by_sample)]
    assert found[0] == found[1] != []
    ours, theirs = by_column.samples, by_sample.samples
    assert ours.drop(columns="seconds").equals(theirs.drop(columns="seconds"))
    assert (ours["seconds"] > 0).all()


def test_a_rule_sees_each_sample_of_a_tensor_dataset():
    def is_known(sample):
        return "has no such class" if type(sample) is tuple and sample[1] > 2 else None

    report = nbh.diagnose(DataLoader(faulty_tensors(), 16), checks=[is_known], progress=False)
    assert [each.indices for each in report.findings if each.kind == "custom"] == [[170]]
