"""Run by torchrun as each of two ranks. It trains in several ways, and writes what the rank got to RANK.json."""

import functools
import json
import os
import sys
from pathlib import Path

import torch
from accelerate import Accelerator
from lightning import LightningModule, Trainer, seed_everything
from torch.utils.data import DataLoader, Dataset, DistributedSampler

import nbhelpers as nbh

SIZE = 16
BAD_PLACE = 5
"""Both ranks fail on the sample at this place in their epoch. A rank that ran on would wait for the other."""


class Numbers(Dataset):
    def __init__(self, bad=()):
        self.bad = bad

    def __len__(self):
        return SIZE

    def __getitem__(self, index):
        if index in self.bad:
            raise OSError(f"no file for {index}")
        return torch.tensor([index, torch.randint(1000, ())])


class Recorder(LightningModule):
    def __init__(self, make, seen):
        super().__init__()
        self.weight, self.make, self.seen = torch.nn.Parameter(torch.ones(())), make, seen

    def train_dataloader(self):
        return self.make()

    def training_step(self, batch):
        self.seen += batch.tolist()
        return self.weight * 0

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def by_hand(make, wrap, seen):
    loader = make()
    sampler = DistributedSampler(loader.dataset)
    loader = wrap(nbh.fixes.rebuild(loader, sampler=sampler))
    for epoch in range(2):
        loader.sampler.set_epoch(epoch)
        for batch in loader:
            seen += batch.tolist()


def lightning(make, wrap, seen, in_hook=False):
    """Lightning rebuilds a loader from its recorded arguments if a hook made it, and else from its attributes."""
    quiet = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    trainer = Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=2, **quiet)
    trainer.fit(Recorder(lambda: wrap(make()), seen), None if in_hook else wrap(make()))


def accelerate(make, wrap, seen, afterwards=False):
    prepared = Accelerator(cpu=True).prepare(make() if afterwards else wrap(make()))
    for _ in range(2):
        for batch in wrap(prepared) if afterwards else prepared:
            seen += batch.tolist()


WAYS = {
    "torchrun": by_hand,
    "lightning": lightning,
    "lightning hook": functools.partial(lightning, in_hook=True),
    "accelerate": accelerate,
    "accelerate first": functools.partial(accelerate, afterwards=True),
}


def outcome(train, workers, wrap, bad=()):
    seed_everything(0, workers=True, verbose=False)
    seen, failed_on = [], None
    try:
        train(lambda: DataLoader(Numbers(bad), 2, shuffle=True, num_workers=workers), wrap, seen)
    except OSError as error:
        failed_on = error.failure.index
    return {"seen": seen, "next draw": torch.rand(()).item(), "failed on": failed_on}


def outcomes(train, workers):
    plain = outcome(train, workers, lambda loader: loader)
    faulty = outcome(train, workers, nbh.watch, bad=[plain["seen"][BAD_PLACE][0]])
    return {"plain": plain, "watched": outcome(train, workers, nbh.watch), "faulty": faulty}


if __name__ == "__main__":
    torch.distributed.init_process_group("gloo")
    results = {f"{name}, {workers}": outcomes(train, workers) for name, train in WAYS.items() for workers in (0, 1)}
    Path(sys.argv[1], f"{os.environ['RANK']}.json").write_text(json.dumps(results))
    torch.distributed.barrier()
