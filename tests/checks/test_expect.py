import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import nbhelpers as nbh
from tests.cases import healthy_grid_served_as_rows
from tests.loaders import diagnose, loader_of, needs_fork, only

pytestmark = needs_fork


def photos(length=8):
    return loader_of(lambda _: {"image": torch.ones(6, 6, 3), "target": {"label": 1}}, length)


@pytest.mark.parametrize(
    "expect",
    [
        {"image": (None, 6, 6, 3), "target/label": torch.int64},
        {"image": (("B", "S", "S", -1), np.float32), "target": {"label": ((4,), "long")}},
        {"image": {"shape": (..., 3), "dtype": "float32"}},
    ],
)
def test_what_is_met_gives_no_finding(expect):
    assert diagnose(photos(), expect=expect).findings == []


@pytest.mark.parametrize(
    ("expect", "says"),
    [
        ({"image": (None, 3, 6, 6)}, "movedim(-1, 0)"),
        ({"image": (6, 6, 3)}, "shape of one sample"),
        ({"image": (None, 1, 6, 6, 3)}, "unsqueeze(0)"),
        ({"image": (None, "S", 6, "S")}, "Resize"),
        ({"image": torch.float16}, "torch.float16"),
        ({"imgae": torch.float16}, "Did you mean 'image'?"),
        ((None, 6, 6, 3), "unpack the batch"),
    ],
)
def test_a_difference_is_explained(expect, says):
    finding = only(diagnose(photos(), expect=expect))
    assert (finding.kind, finding.severity) == ("expectation", "warning")
    assert says in finding.remedy


def test_a_short_last_batch():
    loader, expect = photos(10), {"image": (4, 6, 6, 3)}
    finding, namespace = only(diagnose(loader, expect=expect)), {"loader": loader}
    assert finding.message.startswith("In batch 2, field 'image' is (2, 6, 6, 3)")
    exec(finding.code, namespace)
    assert diagnose(namespace["loader"], expect=expect).ok


def test_rows_of_a_grid_point_to_tiles():
    expect = {0: (None, None, None, 2), 1: (None, None, None, 1)}
    loader = DataLoader(healthy_grid_served_as_rows.Field(64), 8)
    finding, namespace = only(diagnose(loader, expect=expect)), {"loader": loader}
    assert "fixes.Tiles" in finding.remedy
    exec(finding.code, namespace)
    assert diagnose(namespace["loader"], expect=expect).ok


@pytest.mark.parametrize("expect", [{"image": "big"}, {"image": (1.5, 2)}, {"image": (..., 1, ...)}, 7])
def test_a_malformed_expectation_is_refused_before_reading(expect):
    with pytest.raises(TypeError, match="expect gives each field"):
        nbh.diagnose(photos(), expect=expect)
