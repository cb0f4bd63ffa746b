"""`why` after an error in the model or the loss."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader
from tqdm import tqdm

import nbhelpers as nbh
from tests.checks.labels.data import blobs
from tests.loaders import Made, flat, loader_of, needs_fork, noise

pytestmark = needs_fork


def explained(loader, step):
    with pytest.raises(Exception) as raised:
        for batch in loader:
            step(batch)
    return nbh.why(raised.value, progress=False)


def classes(label_of, **settings):
    return loader_of(lambda i: (noise(i, 6), label_of(i)), **settings)


def images(make, **settings):
    return loader_of(lambda i: (make(i), i % 3), **settings)


def classify(batch):
    return F.cross_entropy(nn.Linear(6, 3)(batch[0]), batch[1])


def convolve(batch, channels=3):
    return nn.Conv2d(channels, 4, 3)(batch[0])


def texts(lengths):
    def make(index):
        return (noise(index, lengths.get(index, 5 + index % 20)) * 900).long()

    return loader_of(make, collate_fn=lambda rows: nn.utils.rnn.pad_sequence(rows, batch_first=True))


class Positions(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.positions = nn.Embedding(900, 4), nn.Parameter(torch.zeros(32, 4))

    def forward(self, ids):
        return self.words(ids) + self.positions[: ids.shape[1]]


def one_hot(batch, names=("cat", "dog", "bird")):
    return F.one_hot(batch[1], num_classes=len(names))


def weigh(batch):
    weights = torch.ones(3)
    return weights[batch[1]]


def segment(batch):
    return F.cross_entropy(nn.Conv2d(3, 3, 1)(batch["image"]), batch["mask"], ignore_index=255)


def binary(batch, shape=(-1,), loss=F.binary_cross_entropy):
    return loss(nn.Linear(6, 1)(batch[0]).sigmoid().reshape(shape), batch[1])


def in_bfloat16(batch):
    model = nn.Linear(6, 3).bfloat16()
    return model(batch[0])


def under_autocast(batch):
    with torch.autocast("cpu"):
        return nn.Linear(6, 3)(batch[0])


def truths(odd):
    return classes(lambda i: torch.tensor(odd if i == 9 else i % 5 / 4))


STRAY = classes(lambda i: {7: 3, 30: 41}.get(i, i % 3), shuffle=True)
MASKS = loader_of(lambda i: {"image": noise(i, 3, 48, 48), "mask": blobs(i, [9 if i == 7 else 2, 255])})
# (loader, step, culprits, field, a part of the remedy, whether fix() then passes)
CAUSES = {
    "class too high": (STRAY, classify, [7, 30], "1", "Correct the label", True),
    "class of -1": (classes(lambda i: -1 if i == 9 else i % 3, num_workers=2), classify, [9], "1", "Correct", True),
    "classes from 1": (classes(lambda i: 1 + i % 3), classify, [*range(2, 40, 3)], "1", "Subtract 1", False),
    "one-hot": (STRAY, one_hot, [7, 30], "1", "Correct the label", True),
    "class weights": (STRAY, weigh, [7, 30], "1", "Correct the label", True),
    "below the ignore label": (MASKS, segment, [7], "mask", "Correct", True),
    "token": (loader_of(lambda i: torch.arange(9) * 5 + 70 * (i == 4)), nn.Embedding(99, 2), [4], None, "111", True),
    "too long": (texts({6: 40, 21: 33, 22: 32}), Positions(), [6, 21], None, "Truncate to 32", True),
    "channels last": (images(lambda i: noise(i, 9, 9, 3)), convolve, [], "0", "movedim", True),
    "numpy's channels": (images(lambda i: noise(i, 9, 9, 3).numpy()), convolve, [], "0", "movedim", True),
    "no channel axis": (images(lambda i: noise(i, 9, 9)), lambda b: convolve(b, 1), [], "0", "unsqueeze", True),
    "one grey": (images(lambda i: noise(i, 3 - 2 * (i == 5), 9, 9), batch_size=1), convolve, [5], "0", "RGB", True),
    "float64": (images(lambda i: noise(i, 6).double().numpy()), classify, [], "0", "float32", True),
    "uint8": (images(lambda i: (noise(i, 3, 9, 9) * 255).byte()), convolve, [], "0", "/ 255", False),
    "int32 target": (classes(lambda i: torch.tensor(i % 3).int()), classify, [], "1", "int64", True),
    "float target": (classes(lambda i: float(i % 3)), classify, [], "1", "int64", True),
    "batch of one": (classes(int, length=41), lambda b: nn.BatchNorm1d(6)(b[0]), [], None, "drop_last", True),
    "NaN label": (truths(torch.nan), binary, [9], "1", "missing value", True),
    "NaN cast to a class": (
        classes(lambda i: torch.nan if i == 9 else i % 3 / 1),
        lambda batch: classify((batch[0], batch[1].long())),
        [9],
        "1",
        "missing value",
        True,
    ),
    "soft label above 1": (truths(1.25), binary, [9], "1", "scale the target", True),
    "target lacks an axis": (truths(1.0), lambda batch: binary(batch, (-1, 1)), [], "1", "unsqueeze(1)", False),
    "class has an axis": (classes(lambda i: torch.tensor([i % 3])), classify, [], "1", "target.squeeze(1)", False),
    "mask has an axis": (
        loader_of(lambda i: {"image": noise(i, 3, 48, 48), "mask": blobs(i)[None]}),
        segment,
        [],
        "mask",
        "target.squeeze(1)",
        False,
    ),
    "squeezed batch of one": (
        classes(lambda i: torch.tensor(i % 2 / 1), length=41),
        lambda batch: F.binary_cross_entropy_with_logits(nn.Linear(6, 1)(batch[0]).squeeze(), batch[1]),
        [],
        None,
        "squeeze(1)",
        False,
    ),
    "no kernel": (images(lambda i: (noise(i, 3, 8, 8) * 9).int()), lambda b: F.gelu(b[0]), [], "0", "float32", False),
    "mean of bytes": (images(lambda i: (noise(i, 3, 8, 8) * 9).byte()), lambda b: b[0].mean(), [], "0", "255", False),
    "bfloat16 model": (images(lambda i: noise(i, 6).double()), in_bfloat16, [], "0", "bfloat16", True),
    "autocast": (images(lambda i: noise(i, 6).double()), under_autocast, [], "0", "float32", True),
    "NaN": (
        images(lambda i: noise(i, 6) / (i != 8) * (i != 8)),
        lambda batch: F.binary_cross_entropy(batch[0].sigmoid(), torch.ones_like(batch[0])),
        [8],
        "0",
        "division",
        True,
    ),
}


@pytest.mark.parametrize("name", CAUSES)
def test_it_names_the_field_and_every_sample(name):
    loader, step, culprits, field, remedy, repairs = CAUSES[name]
    report = explained(loader, step)
    [finding] = [each for each in report.findings if each.severity != "note"]
    assert (finding.kind, finding.field, report.culprits) == ("step", field, culprits)
    assert remedy in finding.remedy
    assert finding.headline in report.verdict
    if repairs:
        assert len([step(batch) for batch in report.fix(quiet=True)]) >= 9
    else:
        with pytest.raises(nbh.NoFix):
            report.fix()


HEALTHY = classes(lambda i: i % 3)
NOT_THE_DATA = {
    "the loop adds 1": (HEALTHY, lambda batch: classify((batch[0], batch[1] + 1))),
    "a running number holds the value": (
        loader_of(lambda i: (noise(i, 6), i % 3, i + 20)),
        lambda batch: classify((batch[0], batch[1] + 20 * (batch[1] == 2))),
    ),
    "layers do not fit": (HEALTHY, lambda batch: nn.Linear(5, 3)(batch[0])),
    "an inner convolution": (
        images(lambda i: noise(i, 3, 9, 9)),
        lambda batch: nn.Conv2d(8, 2, 1)(nn.Conv2d(3, 3, 1)(batch[0])),
    ),
    "the model is float64": (HEALTHY, lambda batch: nn.Linear(6, 3).double()(batch[0])),
    "the loop makes a float64": (HEALTHY, lambda batch: nn.Linear(6, 3)(batch[0].double())),
    "a short batch is indexed": (classes(lambda i: i % 5, length=39), lambda batch: batch[1][3]),
    "a skip connection": (texts({}), lambda ids: torch.ones(4, 12) + torch.ones(4, 9)),
    "the loop makes bytes": (HEALTHY, lambda batch: F.gelu(batch[0].byte())),
    "swapped arguments": (HEALTHY, lambda batch: F.log_softmax(batch[1], 0)),
    "the output is too wide": (classes(lambda i: noise(i, 2)), lambda b: F.binary_cross_entropy(b[0], b[1])),
    "a bug": (HEALTHY, lambda batch: batch[2]),
}


@pytest.mark.parametrize("name", NOT_THE_DATA)
def test_it_gives_no_answer_where_the_data_is_not_the_cause(name, capsys):
    assert explained(*NOT_THE_DATA[name]) is None
    assert "no sample was found to cause it" in capsys.readouterr().out


def test_of_two_loaders_it_takes_the_one_that_the_failed_loop_goes_over():
    loaders = {"train": classes(lambda i: 9 if i == 3 else i % 3), "val": classes(lambda i: 9 if i == 20 else i % 3)}
    with pytest.raises(IndexError) as raised:
        for phase in loaders:
            for _, batch in enumerate(tqdm(loaders[phase], disable=True)):
                classify((batch[0], batch[1] % 3) if phase == "train" else batch)
    assert nbh.why(raised.value, progress=False).culprits == [20]


def test_a_loader_that_only_a_generator_holds_is_found():
    def forever(loader):
        while True:
            yield from loader

    batches = forever(classes(lambda i: 9 if i == 20 else i % 3))
    with pytest.raises(IndexError) as raised:
        for batch in batches:
            classify(batch)
    assert nbh.why(raised.value, progress=False).culprits == [20]


def test_a_loader_that_was_made_in_the_for_line_is_made_again(tmp_path):
    for index in range(24):
        (tmp_path / f"{index}.txt").write_text(str(7 if index == 13 else index % 3))
    data = Made(lambda i: (noise(i, 6), int((tmp_path / f"{i}.txt").read_text())), 24)
    with pytest.raises(IndexError) as raised:
        for batch in DataLoader(data, batch_size=4):
            classify(batch)
    report = nbh.why(raised.value, progress=False)
    assert (report.first_failure.batch, report.first_failure.index) == (3, 13)
    assert "13.txt" in flat(report)


@pytest.mark.parametrize(("loader", "culprits"), [(STRAY, [7, 30]), (HEALTHY, None)])
def test_a_device_side_assert_is_answered_from_the_model_and_the_samples(loader, culprits):
    model = nn.Sequential(nn.Linear(6, 64), nn.Linear(64, 3))

    def step(batch):
        model(batch[0])
        raise RuntimeError("CUDA error: device-side assert triggered")

    report = explained(loader, step)
    assert (report and report.culprits) == culprits


@pytest.mark.parametrize(("last", "culprits"), [(950, [4]), (899, None)])
def test_an_error_of_cublas_is_answered_only_where_a_token_is_out_of_range(last, culprits):
    model = Positions()

    def step(ids):
        model(ids.clamp(max=899))
        raise RuntimeError("CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`")

    report = explained(loader_of(lambda i: torch.arange(12) * 50 + (last - 550 if i == 4 else i)), step)
    assert (report and report.culprits) == culprits


def test_a_dataset_that_takes_long_is_searched_whole_only_when_asked(monkeypatch):
    monkeypatch.setattr("nbhelpers.scan.stages.indexed.QUICK_SECONDS", 0)
    monkeypatch.setattr("nbhelpers.scan.stages.indexed.SPREAD_SECONDS", 0)
    loader = classes(lambda index: 7 if index == 1 else index % 3, length=2000)
    with pytest.raises(IndexError) as raised:
        for batch in loader:
            classify(batch)
    report = nbh.why(raised.value, progress=False)
    assert report.partial and "nbh.why(read_all=True)" in report.verdict
    assert nbh.why(raised.value, progress=False, read_all=True).culprits == [1]
