import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, RandomSampler

import nbhelpers as nbh
from tests.loaders import Made, ct, diagnose, fail, loader_of, needs_fork, noise, odd_at, random_state

pytestmark = needs_fork


def test_settings_are_kept_and_nothing_of_the_users_changes(capsys):
    samples = [{"x": noise(index, 2 + index % 5), "index": index} for index in range(40)]
    samples[7]["x"] = None
    generator = torch.Generator().manual_seed(0)
    loader = DataLoader(samples, 4, shuffle=True, num_workers=2, drop_last=True, prefetch_factor=3, generator=generator)
    before = pickle.dumps(samples), random_state(loader)
    fixed = diagnose(loader).fix()
    assert (pickle.dumps(samples), random_state(loader)) == before
    assert (fixed.batch_size, fixed.num_workers, fixed.drop_last, fixed.prefetch_factor) == (4, 2, True, 3)
    assert type(loader.sampler) is RandomSampler
    for batch in fixed:
        for line, mask, index in zip(batch["x"], batch["x_mask"], batch["index"], strict=True):
            assert torch.equal(line[mask], samples[index]["x"])
    said = " ".join(capsys.readouterr().out.split())
    for part in ("Left out index 7", "Drops 1 of 40", "order changes", "values are padding", "No fault found in 39"):
        assert part in said


def test_ragged_ct_is_padded_with_air_and_the_empty_scan_is_not_padded():
    loader = loader_of(lambda index: {"ct": ct(index)[: 0 if index == 6 else 8 + index % 5], "index": index})
    batches = list(diagnose(loader).fix(quiet=True))
    assert torch.cat([batch["index"] for batch in batches]).tolist() == [index for index in range(40) if index != 6]
    assert (batches[0]["ct"][~batches[0]["ct_mask"]] == -1000).all()


def test_a_few_images_with_more_boxes_are_padded_and_not_dropped():
    loader = loader_of(
        lambda index: {"boxes": noise(index, 1 + (index == 6), 4), "labels": torch.ones(1 + (index == 6)).long()}
    )
    batches = list(diagnose(loader).fix(quiet=True))
    assert len(batches) == 10
    assert batches[1]["boxes_mask"].sum(1).tolist() == [1, 1, 2, 1]
    assert batches[1]["labels"][0].tolist() == [1, -1]


@pytest.mark.parametrize("spoil", [lambda scan: scan + 1024, lambda scan: scan.astype(np.uint16)])
def test_hu_are_corrected_exactly(spoil):
    fixed = diagnose(loader_of(odd_at({6}, lambda index: spoil(ct(index)), ct))).fix(quiet=True)
    assert np.array_equal(list(fixed)[1][2], ct(6))


def test_it_will_not_drop_most_of_the_data():
    with pytest.raises(nbh.NoFix, match="would drop 30 of 40"):
        diagnose(loader_of(odd_at(range(10, 40), fail(OSError()), 1.0))).fix()


def test_one_finding_can_be_repaired_alone():
    report = diagnose(loader_of(float, 41))
    assert len(report.fix(quiet=True)) == 11
    assert len(report.fix(report.findings[0], quiet=True)) == 10


def test_a_warning_that_remains_is_stated(capsys):
    diagnose(Made(odd_at({3}, fail(OSError()), torch.full((2,), torch.nan))), batch_size=4).fix()
    assert "still      The sample always holds NaN" in capsys.readouterr().out
