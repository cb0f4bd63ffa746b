import pytest
import torch
from torch.utils.data import DataLoader

import nbhelpers as nbh
from tests.checks.labels.data import blobs
from tests.loaders import Made, alarms, ct, diagnose, loader_of, needs_fork, noise
from tests.splits.data import crop, pixels, to_float

pytestmark = needs_fork


def photo(index):
    return to_float(pixels(index))


def warm(index):
    return photo(index) * torch.tensor([1, 0.8, 0.6])[:, None, None]


def jittered(index):
    return crop(photo(index)) * (0.5 + torch.rand(())) + 0.1 * torch.randn(3, 16, 16)


def drifts(train, val):
    training = loader_of(lambda i: {"image": train(i), "label": i % 3}, 48, shuffle=True)
    report = diagnose(loader_of(lambda i: {"image": val(100 + i), "label": i % 3}, 20), against=training)
    return [(each.check, each.indices) for each in report.findings if each.kind == "drift" and each.severity != "note"]


SCALE, FORM = [("scale_drift", [])], [("form_drift", [])]
CASES = {
    "not divided": (photo, lambda i: photo(i) * 255, SCALE),
    "not centred": (lambda i: photo(i) * 2 - 1, photo, SCALE),
    "other constants": (lambda i: (photo(i) - 0.45) / 0.225, lambda i: photo(i) * 2 - 1, SCALE),
    "not rescaled": (lambda i: ct(i).astype("f4"), lambda i: ct(i).astype("f4") + 1024, SCALE),
    "another window": (lambda i: ct(i).clip(-160, 240), lambda i: ct(i).clip(-1000, 400), SCALE),
    "table": (lambda i: noise(i, 8) * 4 - 2, lambda i: noise(i, 8) * 90, [("column_drift", [])]),
    "BGR": (warm, lambda i: warm(i).flip(0), SCALE),
    "dtype": (photo, lambda i: photo(i).double(), FORM),
    "grey": (photo, lambda i: photo(i)[:1], FORM),
    "channels last": (photo, lambda i: photo(i).permute(1, 2, 0), FORM),
    "size": (photo, lambda i: photo(i)[:, :16, :16], FORM),
    "ten crops, not divided": (photo, lambda i: photo(i).expand(10, -1, -1, -1) * 255, SCALE),
    "ten grey crops": (photo, lambda i: photo(i)[:1].expand(10, -1, -1, -1), FORM),
    "healthy ten crops": (photo, lambda i: photo(i).expand(10, -1, -1, -1), []),
    "healthy list of crops": (photo, lambda i: [photo(i + 100 * place) for place in range(5)], []),
    "healthy stacked views": (lambda i: torch.stack([jittered(i), jittered(i)]), photo, []),
    "healthy list of views": (lambda i: [jittered(i), jittered(i)], photo, []),
    "healthy augmentation": (jittered, photo, []),
    "healthy erasing": (lambda i: (warm(i) - 0.5) * (torch.rand(24, 24) > 0.3), lambda i: warm(i) - 0.5, []),
    "healthy loudness": (*[lambda i: (noise(i, 2000) - 0.5) * 0.9 ** (i % 40)] * 2, []),
    "healthy long tail": (*[lambda i: (noise(i, 5) * 3).exp() ** 2] * 2, []),
}


@pytest.mark.parametrize("name", CASES)
def test_drift(name):
    train, val, expected = CASES[name]
    assert drifts(train, val) == expected


def test_views_in_a_tuple_do_not_hide_the_other_fields():
    training = loader_of(lambda i: (jittered(i), jittered(i), i % 3), shuffle=True)
    report = diagnose(loader_of(lambda i: (photo(100 + i), i % 4), 20), against=training)
    assert [(each.check, each.field) for each in alarms(report)] == [("unseen_classes", "1")]


def test_the_ranges_are_those_of_the_whole_splits():
    def ramps(scale):
        return loader_of(lambda i: torch.linspace(i, 100 + i, 64).reshape(8, 8) * scale, 5, 5)

    [finding] = diagnose(ramps(10), against=ramps(1)).findings
    assert "holds 0 to 1040 here, and 0 to 104 in the other split" in finding.message


def test_one_odd_scan_among_a_few_new_ones_is_blamed():
    training = loader_of(lambda i: noise(i, 12, 12, 12))
    assert diagnose(
        DataLoader([noise(50 + i, 12, 12, 12) * 255 ** (i == 2) for i in range(5)]), against=training
    ).culprits == [2]


def organs(labels):
    tiles = torch.tensor(labels)[torch.arange(64) % len(labels)].reshape(8, 8)
    return tiles.repeat_interleave(6, 0).repeat_interleave(6, 1)


@pytest.mark.parametrize(
    ("train", "val", "severities"),
    [
        (lambda i: i % 3, lambda i: i % 4, ["warning"]),
        (lambda i: "ab"[i % 2], lambda i: "abc"[i % 3], ["warning"]),
        (lambda i: blobs(i, [1]), lambda i: blobs(i, [1, 2]), ["warning"]),
        (lambda i: blobs(i, [1]).roll(int(torch.randint(4, ())), 0), lambda i: blobs(i, [1, 2]), ["note"]),
        (lambda i: organs(range(60)), lambda i: organs([0, 45, 46]), []),
        (lambda i: i % 3, lambda i: -1, []),
        (lambda i: i % 8, lambda i: 8 + i % 4, ["note"]),
        (lambda i: i % 2 if i > 20 else i, lambda i: 30 if i == 3 else i % 2, ["note"]),
    ],
)
def test_classes_that_training_never_sees(train, val, severities):
    training = loader_of(lambda i: {"x": noise(i, 3, 48, 48), "label": train(i)}, shuffle=True)
    report = diagnose(loader_of(lambda i: {"x": noise(100 + i, 3, 48, 48), "label": val(i)}, 20), against=training)
    assert [each.severity for each in report.findings if each.check == "unseen_classes"] == severities


def test_a_test_set_without_labels_gets_a_note_and_another_input_a_warning():
    training = loader_of(lambda i: {"image": photo(i), "label": i % 3})
    assert diagnose(loader_of(lambda i: {"image": photo(100 + i)}), against=training).ok
    assert not diagnose(loader_of(lambda i: {"img": photo(100 + i), "label": i % 3}), against=training).ok


def test_the_profile_gives_what_a_normalisation_needs(tmp_path):
    def sample(i):
        return {"image": warm(i).repeat(1, 2, 2), "mask": blobs(i), "label": int(i < 10), "site": ["$a$", "<b>"][i % 2]}

    samples = [sample(index) for index in range(60)]
    diagnose(DataLoader(Made(sample, 60), 4)).save(tmp_path / "profile.nbh")
    report = nbh.Report.load(tmp_path / "profile.nbh")
    fields, images = report.fields, torch.stack([each["image"] for each in samples])
    assert fields["role"].to_dict() == {"image": "image", "mask": "mask", "label": "class", "site": "class"}
    assert fields.loc["image", "channel_mean"] == pytest.approx(images.mean((0, 2, 3)).tolist(), abs=0.01)
    assert fields.loc["image", "channel_std"] == pytest.approx(images.std((0, 2, 3)).tolist(), abs=0.01)
    assert fields.loc["image", "std"] == pytest.approx(float(images.std()), abs=0.01)
    assert (fields.loc["label", "counts"], fields.loc["site", "counts"]) == ({0: 50, 1: 10}, {"$a$": 30, "<b>": 30})
    share = torch.stack([each["mask"] == 2 for each in samples]).float().mean()
    assert fields.loc["mask", "shares"][2] == pytest.approx(float(share), rel=0.01)
    figure = nbh.plots.profile(report, by="site")
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["$a$ (30)", "<b> (30)"]
    assert "mask: share of each label" in [ax.get_title() for ax in figure.axes]
    assert "<h2>Profile</h2>" in (page := report.to_html()) and "<b>" not in page
    with pytest.raises(ValueError, match="one name or number"):
        nbh.plots.profile(report, by="image")
