"""Pictures, recordings and targets whose values are odd, and healthy ones that look like them."""

import pytest
import torch
import torch.nn.functional as F

from tests.checks.labels.data import blobs, checked, photo, seen
from tests.loaders import diagnose, loader_of, noise


def eight_bit(i):
    return (photo(i) * 255).round() / 255


def page(i):
    return eight_bit(i).masked_fill(noise(99 + i, 48, 48) < 0.8, 1)


def dark(i):
    return (photo(i) < 0.3) / 255


def speech(i):
    """From a shout to a whisper."""
    return (noise(i, 2000) - 0.5) * 10 ** -(i % 7 / 3)


def at_14(odd, usual):
    return lambda i: (odd if i == 14 else usual)(i)


def masks(odd, usual):
    return lambda i: (photo(i), blobs(i, odd if i == 14 else usual(i), radius=4))


OFF, STRAY = [("off_scale", "warning", [14])], [("stray_mask_values", "warning", [14])]
CASES = {
    "a dark tile": (at_14(dark, eight_bit), []),
    "a grey tile, centred": (at_14(lambda i: dark(i) * 2 - 1 / 255, lambda i: eight_bit(i) * 2 - 1), []),
    "a photo scaled twice": (at_14(lambda i: eight_bit(i) / 255, eight_bit), OFF),
    "a page scaled twice": (at_14(lambda i: page(i) / 255, page), OFF),
    "a photo of 0 to 1 among 0 to 255": (at_14(eight_bit, lambda i: eight_bit(i) * 255), OFF),
    "a quiet recording": (at_14(lambda i: speech(i) / 300, speech), []),
    "a recording scaled twice": (at_14(lambda i: speech(i) / 32768, speech), OFF),
    "a silent recording": (at_14(lambda i: speech(i) * 0, speech), [("blank_inputs", "warning", [14])]),
    "silence as a class": (lambda i: {"audio": speech(i) * (i % 6 > 0), "label": i % 6}, []),
    "a mask in the ids of its tool": (masks([1, 3, 7, 8, 11, 12], lambda i: [1, 2, 3, 4]), STRAY),
    "a mask in grey levels": (masks([5, 10], lambda i: [1, 2, 3]), STRAY),
    "a mask with more instances": (masks(range(1, 7), lambda i: [1, 2, 3]), []),
}


@pytest.mark.parametrize("case", CASES)
def test_one_sample(case):
    make, found = CASES[case]
    assert seen(checked(make)) == found


def masked(batch):
    known = ~batch[1].isnan()
    return F.mse_loss(batch[0][known], batch[1][known])


@pytest.mark.parametrize(("step", "severity"), [(masked, "note"), (lambda batch: batch[0] * 2, "warning")])
def test_nan_targets_are_a_note_only_where_the_step_shows_a_finite_loss(step, severity):
    def sample(i):
        return noise(i, 6), noise(99 + i, 6).masked_fill(torch.arange(6) == i % 9, torch.nan)

    report = diagnose(loader_of(sample), step=step, workers=0)
    assert [each.severity for each in report.findings] == [severity]
