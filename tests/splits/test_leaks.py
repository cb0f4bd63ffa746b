import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset

import nbhelpers as nbh
from nbhelpers.cli import main
from tests.loaders import Made, ct, diagnose, flat, needs_fork, noise
from tests.splits.data import Pictures, crop, photos, pixels

pytestmark = needs_fork


def leaked(val, train, severity="warning"):
    report = diagnose(val if isinstance(val, DataLoader) else DataLoader(val, 4), against=train)
    return sorted(
        i for each in report.findings if (each.kind, each.severity) == ("leak", severity) for i in each.indices
    )


def test_the_same_item_is_found_through_subsets_and_concatenations():
    data, extra = (Made(lambda i: torch.randn(6), 60) for _ in range(2))
    assert leaked(ConcatDataset([Subset(extra, range(5)), Subset(data, [50, 3, 59])]), Subset(data, range(50))) == [6]


@pytest.mark.parametrize("how", ["loader", "report", "saved", "path"])
def test_a_copied_file_is_named_on_both_sides_and_left_out(how, tmp_path):
    train, val = photos(tmp_path / "train", range(24), crop), photos(tmp_path / "val", [40, 41, 13, 43, 44])
    if how != "loader":
        train = diagnose(train)
        train.save(tmp_path / "train.nbh")
        train = {"report": train, "saved": nbh.Report.load(tmp_path / "train.nbh"), "path": tmp_path / "train.nbh"}[how]
    report = diagnose(val, against=train)
    assert report.culprits == [2]
    assert "val/2.png" in flat(report) and "train/13.png" in flat(report)
    assert sum(len(labels) for _, labels in report.fix(quiet=True)) == 4
    report.save(tmp_path / "val.nbh")
    assert str(nbh.Report.load(tmp_path / "val.nbh")) == str(report)


@pytest.mark.parametrize("side", [24, 200])
def test_a_copy_in_memory_is_found_behind_random_crops(side):
    train, val = ([pixels(seed, side) for seed in seeds] for seeds in (range(24), [40, 13, 42, 43]))
    assert leaked(Pictures(val, crop), Pictures(train, crop)) == [1]


@pytest.mark.parametrize("wrap", [lambda items: items, lambda items: Pictures(items, crop)])
def test_large_samples_that_differ_in_one_value_are_no_copies(wrap):
    train = [pixels(seed, 200) for seed in range(12)]
    nearly = train[3].copy()
    nearly[77, 78, 1] ^= 1
    assert leaked(wrap([nearly, train[5].copy(), pixels(40, 200)]), wrap(train)) == [1]


def test_other_slices_of_the_same_scan(tmp_path):
    for number in range(8):
        np.save(tmp_path / f"{number}.npy", ct(number, (8, 32, 32)))

    def slices(first, count):
        return Made(lambda i: np.load(tmp_path / f"{(first + i) // 8}.npy")[(first + i) % 8], count)

    assert leaked(slices(45, 19), slices(0, 45)) == [0, 1, 2]
    assert leaked(slices(48, 16), slices(0, 48)) == []


def test_a_patient_in_the_paths(tmp_path):
    names = [f"patient{index // 4}/slice{index % 4}.png" for index in range(24)]
    train, val = photos(tmp_path, range(18), names=names[:18]), photos(tmp_path, range(18, 24), names=names[18:])
    assert leaked(val, train) == [0, 1]
    assert leaked(photos(tmp_path / "val", range(30, 38), names=names[:8]), train) == []


@pytest.mark.parametrize(
    ("name", "train", "val", "warned", "noted"),
    [
        ("PatientID", ["a7", "b2", "c9"], ["d1", "b2"], [1, 3], []),
        ("subject", [104, 17, 58], [58, 91], [0, 2], []),
        ("patient_id", [0, 1, 2], [0, 1], [], [0, 1, 2, 3]),
        ("patient_id", ["a7", "unknown"], ["d1", "unknown"], [], []),
        ("subject", ["maths", "art"], ["art", "maths"], [], []),
        ("site_id", [104, 17], [17, 104], [], [0, 1, 2, 3]),
    ],
)
def test_patient_ids(name, train, val, warned, noted):
    train, val = (
        [{"x": noise(start + i, 6), name: ids[i % len(ids)]} for i in range(count)]
        for start, ids, count in ((0, train, 12), (50, val, 4))
    )
    assert (leaked(val, train), leaked(val, train, "note")) == (warned, noted)


def test_shards_that_hold_both_splits_are_healthy(tmp_path):
    for number in range(5):
        np.save(tmp_path / f"shard_{number}.npy", noise(number, 12, 3, 16, 16).numpy())

    def rows(places):
        return Made(lambda i: np.load(tmp_path / f"shard_{i % 5}.npy")[places[i // 5]], 5 * len(places))

    assert diagnose(DataLoader(rows([10, 11]), 2), against=rows(range(10))).findings == []


def test_a_table_with_few_distinct_rows_is_healthy_and_one_of_measurements_is_not():
    answers = [((noise(i, 5) * 3).floor(), i % 2) for i in range(400)]
    assert diagnose(DataLoader(answers[300:], 4), against=answers[:300]).ok
    measured = [(noise(i, 5), i % 2) for i in range(400)]
    assert leaked(measured[299:], measured[:300]) == [0]


def survey(dice):
    return dice.integers(0, 4, (400, 7))


def visits(dice):
    """Each row is what is known of one of 120 customers, and the day of the week."""
    return np.hstack([dice.normal(size=(120, 9))[dice.integers(120, size=400)], np.eye(7)[dice.integers(7, size=400)]])


def with_defaults(dice):
    return dice.integers(0, 17, (400, 30)) * (np.arange(400) % 10 > 0)[:, None] + np.arange(30) % 2


TABLES = {
    "counts": (lambda dice: dice.integers(0, 17, (400, 30)), True),
    "an amount beside flags": (lambda dice: np.hstack([dice.random((400, 1)), dice.random((400, 5)) < 0.3]), True),
    "pictures": (lambda dice: dice.random((400, 1, 6, 6)), True),
    "standardised answers": (lambda dice: (survey(dice) - dice.random(7)) / dice.random(7), False),
    "visits": (visits, False),
    "a default row": (with_defaults, False),
    "a few prototypes": (lambda dice: dice.random((20, 12))[dice.integers(20, size=400)], False),
}


@pytest.mark.parametrize("name", TABLES)
def test_oversampling_before_the_split_is_a_leak_and_chance_is_none(name):
    (make, is_oversampled), dice = TABLES[name], np.random.default_rng(0)
    table = make(dice).astype("f4")
    rows = dice.permutation(np.r_[:400, dice.integers(40, size=200 * is_oversampled)])
    val, train = ([(table[row], int(row < 40)) for row in part] for part in (rows[:100], rows[100:]))
    assert leaked(val, train) == np.flatnonzero(np.isin(rows[:100], rows[100:])).tolist()


def test_files_that_were_copied_many_times_before_the_split_are_found_behind_random_crops(tmp_path):
    train, val = photos(tmp_path / "train", [*range(20), *[3] * 9], crop), photos(tmp_path / "val", [40, 3, 42, 3])
    assert leaked(val, train) == [1, 3]


def test_tiles_of_one_colour_are_no_leak():
    white = torch.tensor([2.2, 2.4, 2.6])[:, None, None].expand(3, 8, 8)
    tiles = [noise(i, 3, 8, 8) if i % 3 else white.clone() for i in range(60)]
    assert leaked(tiles[40:], tiles[:40]) == []


def test_one_picture_behind_random_flips():
    def flip(image):
        return image.flip(2) if torch.rand(()) < 0.5 else image

    [finding] = diagnose(DataLoader(Pictures([pixels(0)] * 24, flip), 4)).findings
    assert (finding.check, finding.severity) == ("one_input", "warning")


def test_texts():
    texts = [{"text": f"The review number {i} says that this film was worth it.", "label": i % 2} for i in range(60)]
    assert leaked(texts[48:], texts[:50]) == [0, 1]


def copies(items):
    return [(each.severity, each.indices) for each in diagnose(DataLoader(items, 4)).findings if each.check == "copies"]


def test_copies_within_one_loader():
    images = [noise({20: 3, 30: 4}.get(i, i), 3, 8, 8) for i in range(40)]
    assert copies([(image, {20: 0, 30: 2}.get(i, i % 3)) for i, image in enumerate(images)]) == [
        ("warning", [4, 30]),
        ("note", [20]),
    ]
    assert copies([(image, f"What is in corner {i}?", i % 3) for i, image in enumerate(images)]) == []
    assert copies([(noise(i % 10, 3, 8, 8), i % 3) for i in range(40)]) == []
    assert copies([(noise(i, 3, 8, 8) * (i % 13 > 0), i % 3) for i in range(40)]) == []


def test_the_command_checks_a_delivery_against_a_saved_report(tmp_path, capsys):
    for folder, seeds in ("old", range(4)), ("new", [7, 2]), ("clean", [8, 9]):
        (tmp_path / folder).mkdir()
        for place, seed in enumerate(seeds):
            np.save(tmp_path / folder / f"{folder}{place}.npy", ct(seed))
    saved = str(tmp_path / "old.nbh")
    assert main([str(tmp_path / "old"), "--save", saved]) == 0
    assert main([str(tmp_path / "clean"), "--against", saved]) == 0
    for against in saved, str(tmp_path / "old"):
        assert main([str(tmp_path / "new"), "--against", against]) == 1
        assert "old2.npy" in capsys.readouterr().out
    assert main([str(tmp_path / "new"), "--against", saved, "--save", saved]) == 2


def test_a_report_in_format_1_says_what_it_cannot_serve(request):
    old = nbh.Report.load(request.config.rootpath / "tests/interface/format-1/wrong-hu.nbh")
    assert "format 1" in old.checks.loc["copies", "reason"]
    assert "format 1" in diagnose(DataLoader([ct(90), ct(91)]), against=old).checks.loc["leaks", "reason"]
    assert len(old.fields)
