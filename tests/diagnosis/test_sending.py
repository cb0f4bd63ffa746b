import pickle

import pytest
import torch

from nbhelpers.process.sending import pickled_sample

TABLE = torch.arange(60_000.0).reshape(-1, 2, 3)
TENSORS = {
    "a row of a table": TABLE[7],
    "one number": TABLE[7, 0, 1],
    "empty": torch.zeros(0, 4, dtype=torch.int64),
    "transposed": torch.rand(2, 3).T,
    "bfloat16": TABLE[7].bfloat16(),
    "with a gradient": torch.ones(3, requires_grad=True),
    "conjugated": torch.tensor([1 + 2j]).conj(),
}


@pytest.mark.parametrize("name", TENSORS)
def test_a_tensor_reaches_the_step_as_it_was_and_alone(name):
    sent = TENSORS[name]
    data = pickled_sample(sent)
    got = pickle.loads(data)
    assert torch.equal(got, sent) and len(data) < 1000
    assert (got.dtype, got.stride(), got.requires_grad) == (sent.dtype, sent.stride(), sent.requires_grad)
