import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import nbhelpers as nbh
from tests.cases import healthy_grid_served_as_rows
from tests.loaders import diagnose, loader_of, needs_fork, noise, only

pytestmark = needs_fork


def photos(length=8):
    return loader_of(lambda i: {"image": noise(i, 6, 6, 3), "target": {"label": 1}}, length)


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


def labelled(index):
    mask = torch.tensor([0, 1, 3 if index == 5 else 255]).repeat(600)
    return {"mask": mask, "label": 10 if index in (2, 9) else index % 10, "site": "AB"[index == 7], "p": 0.1}


@pytest.mark.parametrize(
    ("expect", "culprits"),
    [
        ({"mask": {0, 1, 255}}, [5]),
        ({"mask": {0, 1, 3, 255}, "label": range(11), "site": {"A", "B"}, "p": {0.1}}, []),
        ({"label": range(10)}, [2, 9]),
        ({"label": (torch.int64, range(10))}, [2, 9]),
        ({"label": ((None,), "int64", set(np.arange(10)))}, [2, 9]),
        ({"label": {"dtype": torch.int64, "values": range(9, -1, -1)}}, [2, 9]),
        ({"site": {"A"}}, [7]),
    ],
)
def test_a_set_or_a_range_of_values_blames_the_samples_outside_it(expect, culprits):
    report = diagnose(loader_of(labelled, 20), expect=expect, workers=0)
    assert (report.culprits, [finding.kind for finding in report.findings]) == (
        culprits,
        ["expectation"][: len(culprits)],
    )


def test_a_value_that_every_sample_has_blames_none():
    finding = only(diagnose(loader_of(labelled, 20), expect={"p": range(2)}, workers=0))
    assert (finding.severity, finding.indices) == ("warning", [])
    assert "it holds 0.1" in finding.message


def test_values_that_cannot_be_checked_do_not_pass():
    assert only(diagnose(loader_of(labelled, 8), expect={"lable": {1}}, workers=0)).remedy == "Did you mean 'label'?"
    loader = loader_of(lambda _: "text", 8, collate_fn=lambda texts: {"ids": torch.ones(len(texts), 3)})
    assert only(diagnose(loader, expect={"ids": range(5)}, workers=0)).headline.endswith("could not be checked")


@pytest.mark.parametrize(("most", "culprits"), [(None, [6, 13]), (30, [])], ids=["padded", "truncated"])
def test_a_range_inside_a_shape_blames_the_samples_that_are_too_long(most, culprits):
    def pad(samples):
        return torch.nn.utils.rnn.pad_sequence(samples, batch_first=True)[:, :most]

    loader = loader_of(lambda index: torch.ones(40 if index in (6, 13) else 5 + index), 20, collate_fn=pad)
    report = diagnose(loader, expect=(None, range(7, 31)), workers=0)
    assert (report.culprits, report.ok) == (culprits, not culprits)
    assert max(batch.shape[1] for batch in report.fix(quiet=True)) <= 30


def test_an_empty_range_is_refused():
    with pytest.raises(ValueError, match="is empty"):
        nbh.diagnose(photos(), expect={"image": range(0)})
