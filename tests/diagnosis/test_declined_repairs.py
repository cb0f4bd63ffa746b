"""Where skipping or padding would give wrong data, fix() declines. Each case has a look-alike that it repairs."""

import os
import random
import signal
import time

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import BatchSampler, DataLoader, Dataset, Subset

import nbhelpers as nbh
from tests.loaders import Made, alarms, ct, diagnose, fail, flat, loader_of, needs_fork, noise, odd_at, only

pytestmark = needs_fork
SERIES = torch.arange(60.0)


def refusal(loader):
    with pytest.raises(nbh.NoFix) as refused:
        diagnose(loader).fix()
    return " ".join(str(refused.value).split())


def fixed(loader, **options):
    return list(diagnose(loader, **options).fix(quiet=True))


def cropped(index):
    image = noise(index, 3, 12 if index in (3, 8) else 24, 24)
    top = random.randint(0, image.shape[1] - 16)
    return image[:, top : top + 16]


SPLIT = pd.Series(range(50)).sample(40, random_state=0)
CODE_AT_FAULT = {
    "a split series": (Made(lambda index: SPLIT[index]), ".iloc"),
    "behind a subset": (Subset(Made(lambda index: SPLIT[index]), range(39, 0, -1)), ".iloc"),
    "a sliced series": (Made(lambda index: pd.Series(range(43))[3:][index]), ".iloc"),
    "a crop that raises": (Made(cropped), "Pad each sample to the crop's size"),
    "a crop that gives less": (Made(lambda i: noise(i, 1, 8 + 4 * i, 20, 20)[:, :16], 10), "Pad each sample"),
    "short windows": (Made(lambda index: SERIES[index : index + 6], 60), "__len__ shorter by 5"),
    "a target past the end": (Made(lambda i: (SERIES[i : i + 6], SERIES[i + 6]), 56), "__len__ shorter by 2"),
}


@pytest.mark.parametrize("name", CODE_AT_FAULT)
def test_a_fault_in_the_code_is_not_skipped(name):
    dataset, advice = CODE_AT_FAULT[name]
    assert advice in refusal(DataLoader(dataset, 4))


@pytest.mark.parametrize(
    ("make", "collate"),
    [
        (lambda index: noise(index, 1 if index == 7 else 3, 8, 8).sub_(torch.ones(3, 1, 1)), None),
        (lambda index: noise(index, 4 if index == 7 else 3, 8, 8), torch.stack),
    ],
)
def test_the_line_that_keeps_a_grey_picture_comes_first(make, collate):
    finding = only(diagnose(loader_of(make, 16, collate_fn=collate)))
    assert finding.remedy.index(".convert('RGB')") < finding.remedy.index("skip") and finding.repair


def masked(*values, hu=False):
    def make(index):
        mask = torch.full((24 + index, 32), values[0])
        for place, value in enumerate(values):
            mask[4 * place : 4 * place + 4] = value
        return {"image": ct(index, tuple(mask.shape)) if hu else noise(index, 3, *mask.shape), "mask": mask}

    return make


def tagged(key, first):
    def make(index):
        ids = torch.arange(100, 110 + index % 5) + index
        tags = torch.cat([torch.tensor([first]), ids[1:] % 3])
        return (ids, torch.ones_like(ids), tags) if key == 2 else {"input_ids": ids, key: tags}

    return make


@pytest.mark.parametrize(
    ("make", "key", "value"),
    [
        (masked(0, 1, 2, 255), "mask", 255),
        (masked(0, 1, -1), "mask", -1),
        (masked(0, 1, hu=True), "mask", 0),
        (masked(0, 1, 2), "mask", None),
        (masked(0, 255), "mask", None),
        *((tagged(key, -100), key, -100) for key in (2, "label", "targets")),
        (tagged("label_ids", 1), "label_ids", -100),
        (tagged(2, 1), 2, None),
    ],
)
def test_a_target_is_padded_with_what_it_ignores(make, key, value):
    if value is None:
        assert "does your loss ignore?" in refusal(loader_of(make, 16))
    else:
        assert fixed(loader_of(make, 16))[0][key][0].flatten()[-1] == value


def rectangular(index):
    return noise(index, 3, *([(16, 24)] * 6 + [(24, 16)])[index // 4])


@pytest.mark.parametrize("collate", [None, torch.stack])
def test_batches_may_have_their_own_size_and_keep_it_in_a_repair(collate):
    assert diagnose(loader_of(rectangular, 28, collate_fn=collate)).findings == []
    batches = fixed(loader_of(odd_at({1}, fail(OSError()), rectangular), 28, collate_fn=collate))
    assert [*map(len, batches)] == [3, 4, 4, 4, 4, 4, 4]
    grey = loader_of(lambda index: noise(index, 1 if index >= 24 else 3, 16, 16), 28, collate_fn=collate)
    assert diagnose(grey).culprits == [24, 25, 26, 27]


def test_the_same_sizes_are_a_fault_once_shuffled():
    assert not diagnose(loader_of(rectangular, 28, shuffle=True)).ok


class Mixed(Dataset):
    def __init__(self, chance, folder=None):
        self.chance, self.folder = chance, folder
        for index in range(32 if folder else 0):
            np.save(folder / f"{index}.npy", noise(index, 4, 4) * (np.nan if index == 11 else 1))

    def __len__(self):
        return 32

    def load(self, index):
        return noise(index, 4, 4) if index != 11 else fail(OSError("cut short"))()

    def shifted(self, image, by):
        return image + by

    def __getitem__(self, index):
        indices = [index, random.randrange(32)] if random.random() < self.chance else [index]
        if self.folder:
            return sum(np.load(f"{self.folder}/{each}.npy") for each in indices)
        return self.shifted(sum(map(self.load, indices)), random.randrange(32))


@pytest.mark.parametrize("in_files", [False, True])
def test_a_sample_that_others_draw_as_a_partner_is_not_skipped(in_files, tmp_path):
    random.seed(0)
    assert "as for MixUp" in refusal(DataLoader(Mixed(0.01, in_files and tmp_path), 4))
    assert sum(map(len, fixed(DataLoader(Mixed(0, in_files and tmp_path), 4)))) == 31


def test_buckets_that_are_topped_up_have_no_layout():
    lengths = np.random.default_rng(0).permutation(40) + 20
    groups = [np.random.default_rng(1).permutation(group).tolist() for group in np.split(lengths.argsort(), [14, 27])]
    batches = [batch for group in groups for batch in BatchSampler((group * 2)[:16], 4, False)]
    clips = Made(odd_at({26}, fail(OSError()), lambda index: noise(index, lengths[index])))
    assert len(fixed(DataLoader(clips, batch_sampler=batches, collate_fn=pad_sequence))) == 12


def test_pasted_code_lists_every_sample_that_an_option_found():
    loader = loader_of(lambda index: {"x": noise(index, 3), "y": 9 if index % 8 == 3 else index % 4}, 4000, 100)
    report = diagnose(loader, expect={"y": range(4)})
    exec(only(report).code, pasted := {"loader": loader})
    assert sum(len(batch["y"]) for batch in pasted["loader"]) == 3500
    assert "too many to show" in flat(report)


def test_a_collate_function_that_fails_on_anything_blames_no_field():
    class Padder:
        def collate(self, samples):
            return pad_sequence(samples)

    finding = only(diagnose(loader_of(lambda index: {"wave": noise(index, 9 + index)}, collate_fn=Padder.collate)))
    assert finding.field is None and "method of an instance" in finding.remedy


def test_a_batch_sampler_gets_no_advice_that_torch_refuses():
    text = flat(diagnose(DataLoader(torch.rand(9, 3), batch_sampler=[[0, 1, 2], [3, 4, 5, 6, 7], [8]])))
    assert "batch of one" in text and "drop_last" not in text and "batches of" not in text


def test_an_interrupt_in_the_other_split_ends_the_call():
    here = os.getpid()

    def read(index):
        if index == 20:
            os.kill(here, signal.SIGINT)
            time.sleep(1000)
        return noise(index, 3)

    report = diagnose(loader_of(lambda index: noise(index, 3)), against=loader_of(read), workers=1)
    assert report.partial and not alarms(report) and "while the other split was read" in flat(report)
