import copy
import dataclasses
import itertools
import pickle
from collections import OrderedDict, defaultdict, namedtuple
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, default_collate

from nbhelpers import fixes
from nbhelpers.fixes import Collate, Crop, Drop, Keep, Pad, Stack

Pair = namedtuple("Pair", "x y")


@dataclasses.dataclass(frozen=True, slots=True)
class Event:
    features: object
    energy: float

    def __post_init__(self):
        assert isinstance(self.energy, float)


def head(depth):
    y, x = np.ogrid[-8:8, -8:8]
    noise = np.random.default_rng(depth).normal(0, 8, (depth, 16, 16))
    return (np.where(x * x + y * y < 40, 40, -1000) + noise).astype(np.int16)


def test_healthy_samples_collate_as_torch_does():
    samples = [
        (np.full((2, 3), i, np.float32), {"n": i, "f": i / 2, "b": i > 0, "pair": Pair(i, 1.0), "size": (i, 2)})
        for i in range(3)
    ]
    ours = Collate()(samples)
    torch.testing.assert_close(ours, default_collate(samples))
    assert type(ours) is list and type(ours[1]["pair"]) is Pair


@pytest.mark.parametrize(
    "odd",
    [
        np.arange(3).astype(">i2"),
        np.array([2, 1, 0])[::-1],
        np.array([(0, 9), (1, 9), (2, 9)], dtype="i4,i1")["f0"],
        np.frombuffer(bytes([0, 1, 2]), np.uint8),
        np.arange(3, dtype=np.uint16),
        np.arange(3, dtype=np.ulonglong),
        np.arange(3).astype(object),
        np.ma.array([0, 1, 2]),
        torch.arange(3.0, requires_grad=True) * 1,
        [0, 1, 2],
        (0, 1.0, 2),
    ],
)
def test_awkward_arrays_are_converted_in_either_order(odd):
    for samples in itertools.permutations([{"x": odd}, {"x": torch.arange(3)}]):
        batch = Collate()(samples)["x"]
        assert batch.tolist() == [[0, 1, 2]] * 2 and not batch.requires_grad


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "I;16", "I;16B", "F"])
def test_pictures_become_channel_first_with_their_values(mode):
    picture = Image.new(mode, (5, 4), 1 if mode == "1" else 200)
    batch = Collate(default=Stack(torch.float64))([picture, picture])
    assert batch.shape == (2, len(picture.getbands()), 4, 5)
    assert batch[0, 0, 0, 0] == (1 if mode == "1" else 200)


def test_paths_lists_and_records():
    samples = [{"path": Path("a"), "ids": [1, 2], "tags": ["x"]}, {"path": "b", "ids": [3, 4], "tags": []}]
    batch = Collate()(samples)
    assert (batch["path"], batch["ids"].tolist(), batch["tags"]) == (["a", "b"], [[1, 2], [3, 4]], [["x"], []])
    event = Collate()([Event([1], 1.0), Event([2], 2.0)])
    assert type(event) is Event and event.energy.tolist() == [1, 2]
    assert type(Collate()([OrderedDict(a=1)])) is OrderedDict


@pytest.mark.parametrize("workers", [0, 1])
def test_mixed_dtypes_never_wrap(workers):
    pairs = [
        (torch.tensor(1, dtype=torch.uint8), torch.tensor(300)),
        (np.int16(-1), np.uint16(40000)),
        (torch.tensor(1, dtype=torch.float16), torch.tensor(100_000)),
        (torch.tensor(1, dtype=torch.int8), 200),
        (16777217, torch.tensor(0.5)),
        (torch.tensor(2), 0.5),
        (True, 7),
    ]
    values = [value for pair in pairs for value in pair]
    batches = DataLoader(values, batch_size=2, num_workers=workers, collate_fn=Collate())
    assert [value for batch in batches for value in batch.tolist()] == [float(value) for value in values]


def test_python_numbers_follow_the_arrays_beside_them():
    assert Collate()([0.1, torch.tensor(0.5), 3]).dtype == torch.float32


@pytest.mark.parametrize(
    ("rule", "odd", "message"),
    [
        (Stack(), [1, 2], r"has shape \(2,\), but position 1 has \(1,\)"),
        (Stack(), None, "is None"),
        (Stack(), {3}, "is a set"),
        (Stack(), {"a": 1}, "is a dict"),
        (Stack(), [2**70], "no tensor can"),
        (Stack(), np.ma.array([1], mask=[True]), "masked"),
        (Stack(torch.uint8), np.array([-1], np.int8), "do not fit"),
        (Stack(torch.int64), [0.5], "do not fit"),
        (Stack(torch.int64), [float("nan")], "do not fit"),
        (Stack(torch.int64), [2**63], "do not fit"),
        (Stack(torch.float16), [1e5], "do not fit"),
        (Pad(), [[1], [2]], "cannot add an axis"),
        (Pad(), [[1], [2, 3]], "differ in shape"),
        (Pad(to=2), [1, 2, 3], "more than to=2"),
    ],
)
def test_errors_name_the_field_and_the_odd_position(rule, odd, message):
    samples = [({"x": value},) for value in (odd, [1], [1])]
    with pytest.raises(ValueError, match=f"position 0 of the batch, field '0/x' .*{message}"):
        Collate({"0/x": rule})(samples)


def test_none_does_not_slip_through_among_text():
    with pytest.raises(ValueError, match=r"position 1 .* field '1' is None"):
        Collate()([(1, "a"), (2, None)])


def test_optional_keys_are_never_dropped_silently():
    samples = [defaultdict(int, a=1), defaultdict(int, a=2, extra=5)]
    with pytest.raises(ValueError, match=r"position 0 .* 'extra' is missing"):
        Collate()(samples)
    keep = Collate({"extra": Keep()})
    assert keep(samples)["extra"] == [None, 5]
    assert keep(samples[:1])["extra"] == [None]
    assert list(Collate({"extra": Drop()})(samples)) == ["a"]
    assert samples[0] == {"a": 1}


def test_drop_and_keep_in_other_containers():
    assert Collate({1: Drop(), 2: Keep()})([("a", 1, {"k": 2})]) == [["a"], [{"k": 2}]]
    assert Collate({"y": Drop()})([Pair("a", 2)]) == Pair(["a"], None)
    assert Collate(default=Keep())([(1, [{"a": 1}]), (2, [])]) == [[1, 2], [[{"a": 1}], []]]


@pytest.mark.parametrize("rules", [{"token": Pad()}, {"tokens/ids": Pad()}, {"meta/2": Keep()}, {"a/b": Drop()}])
def test_a_rule_for_no_field_is_an_error(rules):
    with pytest.raises(ValueError, match=f"rule for '{next(iter(rules))}', but no such field"):
        Collate(rules)([{"meta": (1, 2), "tokens": torch.ones(n)} for n in (1, 2)])


def test_a_misspelt_optional_key_warns():
    with pytest.warns(UserWarning, match="Did you mean 'caption'"):
        Collate({"captoin": Keep()})([{"caption": "a"}])


def test_a_sample_that_contains_itself_is_refused():
    sample = {}
    sample["me"] = sample
    with pytest.raises(ValueError, match="nested more than"):
        Collate()([sample])


def test_masks_and_lengths_keep_the_structure():
    rule = Pad(mask=True, lengths=True, multiple=4)
    batch = Collate({"a/b": rule})([{"a/b": [1, 2]}, {"a/b": []}])
    assert batch["a/b"].tolist() == [[1, 2, 0, 0], [0] * 4] and batch["a/b"].dtype == torch.int64
    assert batch["a/b_mask"].sum(1).tolist() == batch["a/b_lengths"].tolist() == [2, 0]
    (tokens, mask), label = Collate({0: Pad(mask=True)})([([1], 0), ([1, 2], 1)])
    assert tokens.shape == mask.shape == (2, 2) and label.tolist() == [0, 1]
    with pytest.raises(ValueError, match="overwrite field 'x_mask'"):
        Collate({"x": rule})([{"x": [1], "x_mask": [1]}])


def test_a_rule_on_a_container_reaches_its_leaves():
    samples = [{"t": {"boxes": torch.ones(n, 4), "id": n, "name": "a"}} for n in (0, 2)]
    target = Collate({"t": Pad(axes=0, mask=True)})(samples)["t"]
    assert list(target) == ["boxes", "boxes_mask", "id", "name"]
    assert target["boxes_mask"].tolist() == [[False, False], [True, True]]


@pytest.mark.parametrize(("rule", "filler"), [(Pad(), -1000), (Pad(value="air"), -1000), (Pad(value=0), 0)])
def test_ct_is_padded_with_air_unless_told_otherwise(rule, filler):
    samples = [(head(depth), (head(depth) > 0).astype(np.uint8)) for depth in (3, 5)]
    scans, masks = Collate({0: rule, 1: Pad()})(samples)
    assert (scans[0, 3:] == filler).all() and (masks[0, 3:] == 0).all()


@pytest.mark.parametrize("shape", [(0, 16, 16), (1, 0, 16), (0, 16), (4, 0)])
def test_empty_images_are_not_padded(shape):
    samples = [np.ones([size or 2 for size in shape]), np.ones(shape)]
    with pytest.raises(ValueError, match=r"position 1 .* blank"):
        Collate(default=Pad())(samples)
    assert len(Collate(default=Pad(empty=True))(samples)) == 2


def test_padding_refuses_what_it_was_not_asked_for():
    pictures = [torch.ones(channels, 4, 4, dtype=torch.uint8) for channels in (3, 1, 3)]
    with pytest.raises(ValueError, match=r"position 1 .* Only axes \(1, 2\)"):
        Collate(default=Pad(axes=(-2, -1)))(pictures)
    with pytest.raises(ValueError, match="cannot hold the padding value 'air'"):
        Collate(default=Pad(value="air"))(pictures)
    with pytest.raises(ValueError, match="Say where it applies"):
        Collate(default=Pad(multiple=8))(pictures)


@pytest.mark.parametrize(("keep", "kept"), [("start", [1, 2, 3]), ("center", [2, 3, 4]), ("end", [3, 4, 5])])
def test_crop_then_pad(keep, kept):
    samples = [[1, 2, 3, 4, 5], [9]]
    before = copy.deepcopy(samples)
    values, lengths = Collate({None: Crop(3, keep=keep, then=Pad(lengths=True))})(samples)
    assert (values.tolist(), lengths.tolist(), samples) == ([kept, [9, 0, 0]], [3, 1], before)


def test_a_batch_shares_no_memory_with_its_samples():
    sample = np.ones(3)
    for rule in (Stack(), Pad(), Crop(2)):
        Collate(default=rule)([sample]).zero_()
    assert sample.all()


def test_repr_is_code_and_pickles():
    rules = {"it's": Pad((1, 2), float("-inf"), mask=True), None: Crop([4], then=Pad(value=np.int16(0))), 0: Keep()}
    collate = Collate(rules, default=Stack(torch.float32))
    for twin in (eval(repr(collate), {"torch": torch, **vars(fixes)}), pickle.loads(pickle.dumps(collate))):
        assert (twin.rules, twin.default) == (collate.rules, collate.default)
    assert repr(Collate()) == "Collate()"


@pytest.mark.parametrize(
    "make",
    [
        lambda: Collate({"x": Pad}),
        lambda: Collate(Pad()),
        lambda: Collate({"t": Keep(), "t/x": Pad()}),
        lambda: Collate()({"x": 1}),
        lambda: Pad(value="water"),
        lambda: Pad(to=0),
        lambda: Stack(np.float32),
        lambda: Crop(2.5),
        lambda: Crop(2, keep="middle"),
    ],
)
def test_bad_arguments_are_refused(make):
    with pytest.raises((TypeError, ValueError), match=r"must|rule|needs"):
        make()
