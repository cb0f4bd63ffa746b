import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from tests.checks.labels.data import checked, corners, scene, seen, tokens
from tests.loaders import Made, Streamed, alarms, diagnose, noise

SIZE = 400
DICE = np.random.default_rng(0)
ROWS = noise(0, 10_000, 6)


def labelled(labels, name=None, changed=()):
    labels = [dict(changed).get(index, label) for index, label in enumerate(np.asarray(labels).tolist())]
    return checked(lambda i: {"x": ROWS[i], name: labels[i]} if name else (ROWS[i], labels[i]), len(labels))


def uniform(classes):
    return np.random.default_rng(classes).integers(0, classes, SIZE)


@pytest.mark.parametrize("name", [None, "label", "target"])
@pytest.mark.parametrize(
    ("labels", "changed", "severity"),
    [
        (uniform(2), {9: 22}, "warning"),
        (uniform(10), {9: 99, 250: 999}, "warning"),
        (uniform(10) + 1, {9: 100}, "warning"),
        (uniform(100), {9: 9999}, "warning"),
        (uniform(5), {9: -1, 10: -1}, "warning"),
        (uniform(5), {9: -999}, "warning"),
        (uniform(3).astype(float), {9: 333.0}, "warning"),
        (uniform(3), {9: 7}, "note"),
        (uniform(3), {9: 255}, "note"),
    ],
)
def test_a_stray_class(labels, changed, severity, name):
    assert seen(labelled(labels, name, changed)) == [("stray_classes", severity, list(changed))]


def test_a_stray_value_in_a_field_that_may_be_no_target_gets_a_note():
    assert seen(labelled(uniform(3), "grade", {9: 70})) == [("stray_classes", "note", [9])]


@pytest.mark.parametrize("in_dict", [True, False])
def test_a_stray_class_of_a_box(in_dict):
    def sample(i):
        image, target = scene(i, corners(i))
        target["labels"][-1] += 500 * (i == 14)
        return (image, target) if in_dict else (image, *target.values())

    assert seen(checked(sample)) == [("stray_classes", "warning", [14])]


HEALTHY = {
    "a long tail": DICE.zipf(1.5, SIZE) - 1,
    "a short tail": DICE.geometric(0.4, SIZE) - 1,
    "counts": DICE.lognormal(1, 1.5, SIZE).astype(int),
    "counts that are mostly 0": DICE.negative_binomial(0.2, 0.1, SIZE),
    "a rare class": np.where(np.arange(SIZE) == 77, 3, uniform(3)),
    "one positive": np.arange(SIZE) == 77,
    "gaps in the ids": np.array([1, 2, 3, 16, 17, 44, 62, 90])[uniform(8)],
    "a rare id after gaps": np.where(np.arange(SIZE) == 77, 90, np.array([1, 3, 6, 8])[uniform(4)]),
    "many of 1000 classes": uniform(1000),
    "ages": DICE.normal(45, 15, SIZE).astype(int).clip(0),
    "years": 2020 - DICE.geometric(0.1, SIZE),
    "-1 and 1": uniform(2) * 2 - 1,
    "rare outliers as -1 among 1": np.where(np.arange(SIZE) == 77, -1, 1),
    "unlabelled as -1": np.where(uniform(7) < 2, -1, uniform(5)),
    "one ignored": np.where(np.arange(SIZE) == 77, -100, uniform(5)),
    "ignored as 255": np.where(uniform(7) < 1, 255, uniform(5)),
    "256 classes": np.arange(512) % 256,
    "real numbers": DICE.lognormal(0, 3, SIZE),
}


@pytest.mark.parametrize("name", [None, "label"])
@pytest.mark.parametrize("case", HEALTHY)
def test_healthy_targets_draw_no_finding(case, name):
    assert seen(labelled(HEALTHY[case], name)) == []


@pytest.mark.parametrize("label", [0, -1, "cat"])
def test_one_class_is_only_a_note_since_labels_may_be_dummies(label):
    assert seen(labelled([label] * 40, "label")) == [("single_class", "note", [])]


def test_one_class_in_the_first_samples_says_nothing_of_the_rest():
    loader = DataLoader(Made(lambda i: (ROWS[i], i // 100), 200), 4)
    assert seen(diagnose(loader, workers=0, limit=40)) == []


@pytest.mark.parametrize(
    ("dataset", "can_shuffle"),
    [
        (Made(lambda i: (ROWS[i], i // 20), 60), True),
        (Made(lambda i: {"x": ROWS[i], "label": "abc"[i // 20]}, 60), True),
        (Streamed(lambda: ((ROWS[i], i // 20) for i in range(60))), False),
    ],
)
def test_classes_in_order_get_a_note(dataset, can_shuffle):
    report = diagnose(DataLoader(dataset, 4), workers=0)
    assert seen(report) == [("ordered_classes", "note", [])]
    assert ("shuffle=True" in report.findings[0].code) == can_shuffle


@pytest.mark.parametrize("label", [lambda i: i % 3, lambda i: int(i == 30)], ids=["in turn", "one positive"])
def test_mixed_classes_need_no_shuffle(label):
    assert seen(diagnose(DataLoader(Made(lambda i: (ROWS[i], label(i)), 60), 4), workers=0)) == []


def dialogue(index, ignored):
    ids = tokens(index)
    return {"input_ids": ids, "labels": torch.where(torch.as_tensor(ignored), -100, ids)}


@pytest.mark.parametrize("convert", [lambda sample: sample, lambda sample: [each.tolist() for each in sample.values()]])
def test_a_sample_whose_labels_are_all_ignored(convert):
    report = checked(lambda i: convert(dialogue(i, torch.arange(32) < (32 if i == 9 else 31 - i % 20))))
    assert seen(report) == [("ignored_labels", "warning", [9])]


def test_labels_that_are_always_ignored_blame_no_sample():
    assert seen(checked(lambda i: dialogue(i, True))) == [("ignored_labels", "warning", [])]


def test_random_masking_that_leaves_no_label_now_and_then_is_healthy():
    torch.manual_seed(0)
    report = checked(lambda i: dialogue(i, torch.rand(32) > 0.08), 100)
    assert (alarms(report), [finding.check for finding in report.findings]) == ([], ["ignored_labels"])
