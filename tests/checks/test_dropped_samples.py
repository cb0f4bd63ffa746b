"""Collate functions that throw samples away, and those that only look as if they did."""

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, default_collate

from tests.loaders import Streamed, alarms, diagnose, loader_of, needs_fork, noise, odd_at, only

pytestmark = needs_fork


def keeping(test, collate=default_collate):
    return lambda samples: collate([sample for sample in samples if test(sample)])


def labelled(*unlabelled):
    return lambda index: (noise(index, 4), -1 if index in unlabelled else index % 3)


def refilling(samples):
    kept = [sample for sample in samples if sample is not None]
    return default_collate(kept + kept[:1] * (len(samples) - len(kept)))


def masking(samples):
    return default_collate(samples)[0] * torch.rand(len(samples), 4).round()


def packing(samples):
    tokens = torch.cat(samples)
    return torch.cat([tokens, tokens.new_zeros(-len(tokens) % 8)]).view(-1, 8)


def present(sample):
    return sample is not None


def has_label(sample):
    return sample[1] >= 0


NONE = odd_at({9, 22}, None, labelled())
DROPPING = {
    "by label": (lambda: loader_of(labelled(9, 22), collate_fn=keeping(has_label)), [9, 22]),
    "the first": (lambda: loader_of(labelled(0, 22), collate_fn=keeping(has_label)), [0, 22]),
    "as lists": (lambda: loader_of(labelled(9), collate_fn=keeping(has_label, lambda s: [*zip(*s, strict=True)])), [9]),
    "random masks": (lambda: loader_of(labelled(9), collate_fn=keeping(has_label, masking)), [9]),
    "refilled": (lambda: loader_of(NONE, collate_fn=refilling), [9, 22]),
    "stream": (lambda: DataLoader(Streamed(lambda: map(NONE, range(40))), 4, collate_fn=keeping(present)), [9, 22]),
    "too long, time first": (
        lambda: loader_of(
            lambda index: noise(index, 90 if index == 9 else 9 + index % 5),
            collate_fn=keeping(lambda clip: len(clip) < 50, pad_sequence),
        ),
        [9],
    ),
    "NaN": (
        lambda: loader_of(
            odd_at({9}, torch.full((4,), torch.nan), noise(0, 4)), collate_fn=keeping(lambda x: not x.isnan().any())
        ),
        [9],
    ),
}


@pytest.mark.parametrize("name", DROPPING)
def test_they_are_named(name):
    build, culprits = DROPPING[name]
    finding = only(diagnose(build()))
    assert (finding.check, finding.indices) == ("dropped_samples", culprits)
    assert "not identified" not in finding.message
    assert finding.severity == ("note" if name in ("refilled", "stream") else "warning")  # None is dropped on purpose


@pytest.mark.parametrize(
    ("none", "length", "settings", "severity", "says"),
    [
        ({12, 13}, 40, {"batch_size": 2}, "error", "Nothing is left of batch 6."),
        ({12, 14}, 40, {"batch_size": 2}, "note", "never sees"),
        ({12}, 41, {"batch_size": 8, "shuffle": True}, "error", "one epoch in 41"),
        ({12, 30}, 41, {"batch_size": 8, "shuffle": True, "drop_last": True}, "note", "never sees"),
    ],
)
def test_a_filter_of_none_is_an_error_if_it_can_empty_a_batch(none, length, settings, severity, says):
    torch.manual_seed(0)
    report = diagnose(loader_of(odd_at(none, None, labelled()), length, collate_fn=keeping(present), **settings))
    [finding] = [each for each in report.findings if each.kind != "last_batch"]
    assert (finding.check, finding.severity, finding.indices) == ("dropped_samples", severity, sorted(none))
    assert says in finding.message


@pytest.mark.parametrize(
    "loader",
    [
        loader_of(lambda index: torch.arange(1, 3 + index % 6) + index, collate_fn=packing),
        loader_of(lambda index: (noise(index, 8), noise(index, index % 2, 4)), collate_fn=lambda samples: (
            torch.cat([boxes for _, boxes in samples]), torch.stack([image for image, _ in samples]))),
        loader_of(lambda index: noise(index, 2 + index % 3), collate_fn=pad_sequence),
        loader_of(NONE, collate_fn=list),
    ],
    ids=["packing", "joined boxes", "time first", "passed on"],
)  # fmt: skip
def test_fewer_rows_alone_are_no_fault(loader):
    assert alarms(diagnose(loader)) == []
