"""Healthy loaders as unlike each other as real ones. A false alarm is as bad as a miss."""

import random
import sqlite3
from collections import OrderedDict, namedtuple

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import (
    ConcatDataset,
    DataLoader,
    DistributedSampler,
    TensorDataset,
    WeightedRandomSampler,
    random_split,
)

import nbhelpers as nbh
from tests.loaders import Made, Streamed, alarms, ct, diagnose, loader_of, needs_fork, noise

pytestmark = needs_fork
Pair = namedtuple("Pair", "anchor other same")


def rng(index):
    return np.random.default_rng(index)


def tabular_with_outliers():
    table = rng(0).lognormal(0, 2, (600, 40)).astype(np.float32)
    table[[7, 300], 3] = 1e7
    return DataLoader(TensorDataset(torch.from_numpy(table), torch.arange(600) % 2), 32, shuffle=True)


def heavy_tailed_rows():
    return loader_of(lambda index: rng(index).normal(size=64) * rng(index + 1).lognormal(0, 2), 600, 32)


def sparse_counts():
    return loader_of(
        lambda index: rng(index).poisson(0.02 * 30 ** rng(index).random() ** 3, 500).astype(np.float32), 300, 20
    )


def constant_fields():
    return loader_of(lambda i: {"x": noise(i, 3, 8, 8), "weight": 1.0, "split": "train", "flag": False})


def audio_of_any_loudness():
    def clip(index):
        loudness = 0 if index % 9 == 0 else 1e-4 if index == 3 else 10 ** rng(index).uniform(-2, 0)
        return torch.sin(torch.arange(2000 + 37 * index) / (3 + index)) * loudness

    return loader_of(clip, 100, 10, collate_fn=lambda clips: pad_sequence(clips, batch_first=True))


def log_spectrograms():
    return loader_of(
        lambda index: np.log(rng(index).exponential(10 ** rng(index).uniform(-6, 2), (1, 40, 30)) + 1e-10), 100
    )


def tokens_with_masks():
    def sentence(index):
        mask = torch.arange(64) < 3 + index % 60
        ids = torch.from_numpy(rng(index).zipf(1.3, 64) % 50000) * mask
        return {"input_ids": ids, "attention_mask": mask.long(), "labels": ids.masked_fill(~mask, -100)}

    return loader_of(sentence, 200, 8, num_workers=2)


def masks_mostly_empty():
    def scene(index):
        mask = torch.zeros(32, 32, dtype=torch.uint8)
        mask[4:20, 4:20] = 0 if index % 3 else 1 + index % 5
        mask[0] = 255 if index % 19 == 0 else 0
        return noise(index, 3, 32, 32), mask

    return loader_of(scene, 120)


def oversampled():
    labels = (torch.arange(400) < 6).long()
    sampler = WeightedRandomSampler((1 / torch.bincount(labels))[labels], 4000)
    return DataLoader(TensorDataset(noise(0, 400, 5), labels), 16, sampler=sampler)


def dark_and_bright_photos():
    return loader_of(lambda index: (noise(index, 3, 16, 16) * (6 if index % 23 == 0 else 255)).byte(), 100)


def augmented_with_workers():
    def view(index):
        top = int(torch.randint(4, ()))
        crop = noise(index, 3, 20, 20)[:, top : top + 16, :16] + np.random.normal(0, 0.1)
        return crop.flip(-1) if random.random() < 0.5 else crop

    return loader_of(view, 64, shuffle=True, num_workers=2, persistent_workers=True)


def seeded_by_index():
    shared = torch.Generator()
    return loader_of(lambda index: torch.rand(5, generator=shared.manual_seed(index)), num_workers=2)


def seeded_from_entropy():
    return loader_of(lambda _: np.random.default_rng().random(5), num_workers=2)


def cached_on_first_use():
    cache = {}
    return loader_of(lambda index: cache.setdefault(index, noise(index, 8)) + torch.rand(8))


def overlapping_windows():
    series = torch.arange(300.0).cumsum(0)[:, None].repeat(1, 4)
    return loader_of(lambda index: (series[index : index + 20], series[index + 20]), 280, 20)


def depth_maps_in_millimetres():
    ramp = np.linspace(600, 4000, 32)[:, None]
    return loader_of(
        lambda index: ((ramp + rng(index).normal(0, 80, (32, 32))) * (rng(index).random((32, 32)) > 0.2)).astype(
            np.int16
        )
    )


def mri_like():
    return loader_of(
        lambda index: (
            ((ct(index) > -500) * rng(index).normal(400 + 30 * index, 150, (16, 32, 32))).clip(0).astype(np.float32)
        )
    )


def ct_slices_with_blank_ends():
    volume = nbh.examples.head_phantom(0, (60, 64, 64))
    return loader_of(lambda index: volume[index][None], 60)


def windowed_ct():
    return loader_of(lambda index: (ct(index).clip(0, 80) / 80).astype(np.float32))


def siamese_pairs():
    return loader_of(lambda index: Pair(noise(index, 8), noise(random.randrange(40), 8), index % 2 == 0))


def data_frame_rows():
    frame = pd.DataFrame(
        {"age": rng(0).integers(20, 90, 40), "income": rng(1).lognormal(10, 1, 40), "town": ["a", "b"] * 20}
    )
    return loader_of(lambda index: OrderedDict(frame.iloc[index].to_dict()))


def graphs_joined():
    def graph(index):
        return {"nodes": noise(index, 2 + index % 7, 3), "edges": torch.zeros(2, index % 5).long()}

    return loader_of(
        graph,
        collate_fn=lambda graphs: (torch.cat([g["nodes"] for g in graphs]), torch.cat([g["edges"] for g in graphs], 1)),
    )


def one_rank_of_a_split():
    train, _ = random_split(ConcatDataset([Made(lambda index: noise(index, 4))] * 2), [64, 16])
    return DataLoader(train, 4, sampler=DistributedSampler(train, num_replicas=16, rank=3))


def sqlite_rows():
    connection = sqlite3.connect(":memory:")
    return loader_of(lambda index: connection.execute("select ? * 0.5, 'row'", (index,)).fetchone())


def synthetic_stream():
    return DataLoader(Streamed(lambda: ((torch.randn(4), n % 2, n) for n in range(40))), 4, num_workers=2)


def half_precision_and_complex():
    return loader_of(
        lambda index: (noise(index, 40).bfloat16(), noise(index, 50, 50).half(), torch.fft.fft(noise(index, 8)))
    )


@pytest.mark.parametrize(
    "build",
    [
        tabular_with_outliers,
        heavy_tailed_rows,
        sparse_counts,
        constant_fields,
        audio_of_any_loudness,
        log_spectrograms,
        tokens_with_masks,
        masks_mostly_empty,
        oversampled,
        dark_and_bright_photos,
        augmented_with_workers,
        seeded_by_index,
        seeded_from_entropy,
        cached_on_first_use,
        overlapping_windows,
        depth_maps_in_millimetres,
        mri_like,
        ct_slices_with_blank_ends,
        windowed_ct,
        siamese_pairs,
        data_frame_rows,
        graphs_joined,
        one_rank_of_a_split,
        sqlite_rows,
        synthetic_stream,
        half_precision_and_complex,
    ],
)
def test_no_false_alarm(build):
    torch.manual_seed(0)
    loader = build()
    report = diagnose(loader)
    assert alarms(report) == []
    assert report.first_failure is None
    assert "could not be measured" not in str(report)
    assert len(report.batches) == sum(1 for _ in loader)
