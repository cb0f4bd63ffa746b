"""`diagnose(loader, step=...)`."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import nbhelpers as nbh
from nbhelpers.training.index_guard import IndexGuard
from tests.loaders import Streamed, diagnose, flat, loader_of, needs_fork, noise, only, random_state

pytestmark = needs_fork


def amounts(bad=(11, 30), **settings):
    return loader_of(lambda i: (noise(i, 6), torch.tensor(-1.0 if i in bad else 1.0 + i)), **settings)


def regress(batch):
    return F.mse_loss(nn.Linear(6, 1)(batch[0])[:, 0], batch[1].log())


@pytest.mark.parametrize(
    "settings", [{}, {"batch_size": 1}, {"batch_size": 20}, {"num_workers": 2}, {"shuffle": True}], ids=str
)
def test_a_nan_loss_is_narrowed_to_its_samples_and_repaired(settings):
    report = diagnose(amounts(**settings), step=regress)
    assert (only(report).kind, report.culprits) == ("step", [11, 30])
    assert report.first_failure.index in (11, 30)
    assert all(regress(batch).isfinite() for batch in report.fix(quiet=True))


@pytest.mark.parametrize(
    "wrap", [float, lambda loss: {"accuracy": torch.nan, "loss": loss}, lambda loss: (loss, torch.ones(3))]
)
def test_the_loss_may_come_in_a_dict_or_a_tuple(wrap):
    assert diagnose(amounts(), step=lambda batch: wrap(regress(batch).detach())).culprits == [11, 30]


def test_a_stream_is_stepped_through():
    samples = [amounts().dataset[index] for index in range(40)]
    assert diagnose(DataLoader(Streamed(lambda: samples), 4), step=regress).culprits == [11, 30]


def test_a_step_that_needs_different_samples_blames_only_the_bad_one():
    def standardised(batch):
        return regress(((batch[0] - batch[0].mean(0)) / batch[0].std(0), batch[1]))

    assert diagnose(amounts(bad=[0]), step=standardised).culprits == [0]


def test_a_last_batch_of_one_blames_no_sample():
    norm = nn.BatchNorm1d(6)
    report = diagnose(amounts(bad=(), length=41), step=lambda batch: norm(batch[0]).sum())
    assert (report.culprits, report.first_failure.batch) == ([], 10)
    assert len(report.fix(quiet=True)) == 10


@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_step_that_fails_on_everything_blames_no_sample(batch_size):
    report = diagnose(amounts(bad=(), batch_size=batch_size), step=lambda batch: batch["x"])
    assert (report.ok, report.culprits) == (False, [])
    assert "every batch" in report.verdict and "One batch" in flat(report)


def test_a_fault_of_the_whole_field_is_named_and_repaired():
    model = nn.Linear(6, 1)
    report = diagnose(DataLoader(TensorDataset(noise(0, 16, 6).double(), noise(1, 16)), 4), step=lambda b: model(b[0]))
    assert (only(report).field, report.culprits) == ("0", [])
    assert next(iter(report.fix(quiet=True)))[0].dtype == torch.float32


def test_a_fault_that_strikes_at_random_blames_no_sample():
    torch.manual_seed(0)
    loader = loader_of(lambda i: (noise(i, 6), torch.rand(()) - 0.02), 200)
    report = diagnose(loader, step=regress)
    assert (report.ok, report.culprits) == (False, [])


def test_a_model_that_diverges_is_not_blamed_on_the_data():
    model = nn.Linear(6, 1)
    optimiser = torch.optim.SGD(model.parameters(), 1e12)

    def step(batch):
        optimiser.zero_grad()
        (loss := F.mse_loss(model(batch[0])[:, 0], batch[1])).backward()
        optimiser.step()
        return loss

    report = diagnose(amounts(bad=()), step=step)
    assert report.ok and "learning rate" in flat(report)


class Trainer:
    def __init__(self):
        self.model = nn.Sequential(nn.BatchNorm1d(6), nn.Dropout(), nn.Linear(6, 1)).eval()
        self.optimiser = torch.optim.Adam(self.model.parameters())
        self.schedule = torch.optim.lr_scheduler.StepLR(self.optimiser, 1, 0.5)

    def step(self, batch):
        self.optimiser.zero_grad()
        (loss := F.mse_loss(self.model.train()(batch[0])[:, 0], batch[1].log())).backward()
        self.optimiser.step()
        self.schedule.step()
        return loss

    def state(self):
        grads = [each.grad for each in self.model.parameters()]
        parts = self.model.state_dict(), self.optimiser.state_dict(), self.schedule.state_dict(), self.model.training
        return repr((*parts, grads))


@pytest.mark.parametrize("steps_before", [0, 2])
@pytest.mark.parametrize("interrupted", [False, True])
def test_training_is_as_it_was(steps_before, interrupted):
    trainer, loader, calls = Trainer(), amounts(), iter(range(1000))
    for _ in range(steps_before):
        trainer.step(next(iter(loader)))

    def step(batch):
        loss = trainer.step(batch)
        if interrupted and next(calls) == 1:
            raise KeyboardInterrupt
        return loss

    before = trainer.state(), random_state()
    report = diagnose(loader, step=step)
    assert (report.partial, report.culprits) == ((True, []) if interrupted else (False, [11, 30]))
    assert (trainer.state(), random_state()) == before


def test_a_model_that_the_step_looks_up_and_a_lazy_layer_are_as_they_were():
    lazy, hidden = nn.LazyLinear(1), nn.BatchNorm1d(6)
    registry, before = iter(lambda: hidden, None), copy.deepcopy(hidden.state_dict())
    assert diagnose(amounts(bad=()), step=lambda batch: lazy(next(registry)(batch[0])).sum()).ok
    assert repr(hidden.state_dict()) == repr(before)
    assert lazy.has_uninitialized_params()
    assert lazy(torch.ones(2, 3)).shape == (2, 1)


def test_the_result_is_saved_and_listed_among_the_checks(tmp_path):
    report = diagnose(amounts(), step=regress)
    report.save(tmp_path / "step.nbh")
    loaded = nbh.Report.load(tmp_path / "step.nbh")
    assert (str(loaded), loaded.checks.loc["failing_step", "result"]) == (str(report), "found")
    quiet = diagnose(amounts(bad=()))
    assert quiet.checks.loc["failing_step", "reason"] == "No step= was given."
    assert "step=" in flat(quiet) and "against=" in flat(quiet)
    with pytest.raises(TypeError, match="a function of one batch"):
        diagnose(amounts(), step="loss")


CALLS = {
    "cross_entropy": lambda y: nn.CrossEntropyLoss(ignore_index=9)(torch.ones(3, 4), y),
    "nll_loss": lambda y: F.nll_loss(torch.ones(3, 4), y),
    "embedding": nn.Embedding(4, 2),
    "one_hot": lambda y: F.one_hot(y, num_classes=4),
    "gather": lambda y: torch.ones(3, 4).gather(dim=1, index=y[:, None]),
    "scatter_": lambda y: torch.ones(3, 4).scatter_(1, y[:, None], 1),
    "subscript": lambda y: torch.ones(2, 4)[:, y],
    "binary_cross_entropy": lambda y: F.binary_cross_entropy(torch.full((3,), 0.5), y / 3),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_guard_stops_a_bad_index_before_the_kernel_gets_it(name):
    with IndexGuard():
        guarded = CALLS[name](torch.tensor([0, 3, 1]))
        with pytest.raises((IndexError, RuntimeError)) as raised:
            CALLS[name](torch.tensor([0, 4, 1]))
    assert torch.equal(guarded, CALLS[name](torch.tensor([0, 3, 1])))
    assert raised.traceback[-1].path.name == "index_guard.py"


@pytest.mark.parametrize("name", ["cross_entropy", "one_hot", "embedding", "gather"])
def test_behind_the_guard_a_step_names_the_same_samples(name, monkeypatch):
    monkeypatch.setattr("nbhelpers.scan.stages.stepping.guarded", IndexGuard)
    loader = loader_of(lambda i: {"x": noise(i, 6), "label": 5 if i == 7 else i % 4}, 39, 3)
    report = diagnose(loader, step=lambda batch: CALLS[name](batch["label"]))
    assert (report.culprits, only(report).field) == ([7], "label")
