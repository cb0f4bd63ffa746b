"""The loaders of Lightning, accelerate and transformers' Trainer, in one process."""

import pytest
import torch
from torch.utils.data import DataLoader, random_split

pytest.importorskip("lightning")
pytest.importorskip("accelerate")

from accelerate import Accelerator
from accelerate.utils import DataLoaderConfiguration
from lightning import Fabric, LightningDataModule, LightningModule, Trainer
from lightning.pytorch.utilities import CombinedLoader

import nbhelpers as nbh
from tests.libraries.checking import assert_healthy, assert_traced, diagnosed, with_and_without_workers
from tests.loaders import Made, Streamed, fail, flat, noise, odd_at, plain_epoch

UNREADABLE = fail(OSError("truncated"))


def sample(index):
    return {"x": noise(index, 3), "id": index}


def plain(odd=sample, workers=0, size=24):
    return DataLoader(Made(odd_at({7}, odd, sample), size), 4, shuffle=True, num_workers=workers)


def prepared(loader, **settings):
    return Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**settings)).prepare(loader)


WRAPPERS = {
    "accelerate": prepared,
    "accelerate, seedable": lambda loader: prepared(loader, use_seedable_sampler=True),
    "accelerate, dispatching": lambda loader: prepared(loader, dispatch_batches=True),
    "fabric": lambda loader: Fabric(accelerator="cpu").setup_dataloaders(loader),
}


@with_and_without_workers
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_a_prepared_loader(wrap, workers):
    assert_healthy(lambda: wrap(plain(workers=workers)))
    fixed = assert_traced(lambda: wrap(plain(UNREADABLE, workers)), 7)
    assert type(fixed) is type(wrap(plain()))
    watched = nbh.watch(fixed)
    pairs = [(watched.last_indices, batch["id"].tolist()) for batch in watched]
    assert all(named == real for named, real in pairs) and sum(len(real) for _, real in pairs) == 23


def test_a_prepared_stream():
    assert_healthy(lambda: prepared(DataLoader(Streamed(lambda: map(sample, range(22))), 4)))


def test_the_loader_of_a_transformers_trainer(tmp_path):
    transformers = pytest.importorskip("transformers")

    class Model(torch.nn.Linear):
        def forward(self, x):
            return {"loss": super().forward(x).sum()}

    def make(odd):
        settings = {"per_device_train_batch_size": 4, "use_cpu": True, "report_to": []}
        arguments = transformers.TrainingArguments(str(tmp_path), **settings)
        return transformers.Trainer(Model(3, 1), arguments, train_dataset=plain(odd).dataset).get_train_dataloader()

    assert_healthy(lambda: make(sample))
    fixed = assert_traced(lambda: make(lambda _: {"x": torch.ones(2), "id": 7}), 7)
    assert sum(len(batch["x"]) for batch in fixed) == 23


class Model(LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.batches = torch.nn.Parameter(torch.ones(())), []

    def training_step(self, batch):
        self.batches.append(batch)
        return self.weight * 0

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(data):
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    model = Model()
    Trainer(accelerator="cpu", max_epochs=1, **quiet).fit(model, data)
    return model.batches


def combined(odd):
    return CombinedLoader({"small": plain(size=8), "large": [plain(odd)]}, "max_size_cycle")


def test_a_combined_loader():
    assert assert_healthy(lambda: combined(sample)).verdict.startswith("CombinedLoader.flattened[0]: No fault")
    report = diagnosed(combined(UNREADABLE))
    assert report.verdict.startswith("CombinedLoader.flattened[1]: ") and report.culprits == [7]
    assert sum(len(batch["large"][0]["id"]) for batch in fit(report.fix(quiet=True))) == 23
    with pytest.raises(OSError) as raised:
        fit(nbh.watch(combined(UNREADABLE)))
    assert raised.value.failure.index == nbh.why(raised.value, progress=False).first_failure.index == 7


def test_why_after_fit_repairs_the_loader_that_was_passed():
    with pytest.raises(OSError) as raised:
        fit(plain(UNREADABLE))
    assert type(nbh.why(raised.value, progress=False).fix(quiet=True)) is DataLoader


class Module(LightningDataModule):
    def __init__(self, train=sample, val=sample):
        super().__init__()
        self.odd = train, val

    def setup(self, stage):
        self.train, self.val = random_split(plain(self.odd[0]).dataset, [24, 0])[0], plain(self.odd[1]).dataset

    def train_dataloader(self):
        return DataLoader(self.train, 4, shuffle=True)

    def val_dataloader(self):
        return [DataLoader(self.val, 4)]


def test_a_data_module():
    module = Module()
    report = diagnosed(module)
    assert report.ok and "Module.val_dataloader()[0]: No fault" in flat(report) and not hasattr(module, "train")
    report = diagnosed(Module(train=UNREADABLE))
    assert report.origin(report.culprits[0]).hops[-1] == ("Made", 7)
    assert plain_epoch(report.fix(quiet=True))[1] is None
    with pytest.raises(nbh.NoFix, match=r"module\.val_dataloader\(\)\[0\]"):
        diagnosed(Module(val=UNREADABLE)).fix()
