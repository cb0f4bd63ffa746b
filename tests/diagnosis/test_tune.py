import multiprocessing
import random
import tempfile
import time

import pytest
import torch
from torch.utils.data import DataLoader

import nbhelpers as nbh
from tests.checks.catalogue import OwnDice
from tests.loaders import Made, Streamed, flat, loader_of, needs_fork, noise, random_state

pytestmark = needs_fork


def waiting(index):
    time.sleep(0.02)
    return noise(index, 3)


def tuned(loader, seconds=1):
    return nbh.tune(loader, seconds=seconds, progress=False)


def test_waiting_wants_more_workers_than_there_are_cores():
    loader = loader_of(waiting, 400)
    before = random_state()
    tuning = tuned(loader, 12)
    assert (random_state(), loader.num_workers) == (before, 0)
    assert tuning.loader.num_workers >= 4
    assert torch.equal(torch.cat(list(tuning.loader)), torch.stack([noise(index, 3) for index in range(400)]))
    exec(tuning.code, pasted := {"loader": loader})
    [chosen] = tuning.table.query("chosen").itertuples()
    assert pasted["loader"].num_workers == tuning.loader.num_workers == chosen.num_workers
    assert chosen.memory_mb > 0 and 'alt="Samples per second' in tuning._repr_html_()


def test_tiny_samples_want_no_workers():
    assert tuned(DataLoader(torch.zeros(5000, 2), 4, num_workers=2), 2).loader.num_workers == 0


def test_a_stream_keeps_its_workers():
    loader = DataLoader(Streamed(lambda: map(waiting, range(40))), 4)
    tuning = tuned(loader, 1)
    assert tuning.loader is loader and "decides which batches a stream gives" in flat(tuning)


def test_workers_that_would_draw_alike_are_not_offered():
    tuning = tuned(DataLoader(OwnDice(), 4), 1)
    assert tuning.loader.num_workers == 0 and "More workers were not tried" in flat(tuning)


@pytest.mark.parametrize("writers", [range(400), [5]], ids=["from the start", "now and then"])
def test_a_dataset_that_writes_keeps_its_settings(tmp_path, writers):
    loader = loader_of(lambda index: (index in writers and (tmp_path / "cache").touch()) or waiting(index), 400)
    assert tuned(loader, 2).loader is loader


def test_a_dataset_that_knows_the_epoch_gets_no_persistent_workers():
    class Curriculum(Made):
        def set_epoch(self, epoch):
            self.difficulty = epoch

    assert not tuned(DataLoader(Curriculum(lambda _: random.random(), 8), 4), 6).table["persistent_workers"].any()


def test_a_loader_that_fails_is_refused():
    with pytest.raises(ValueError, match=r"Run nbh\.diagnose"):
        tuned(loader_of(lambda index: noise(index, index)))


def test_the_workers_leave_no_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.delitem(multiprocessing.current_process()._config, "tempdir", raising=False)
    tuning = tuned(DataLoader(torch.rand(40, 3), 4, num_workers=2))
    assert "so its settings stay" not in flat(tuning)
    assert not list(tmp_path.glob("pymp-*"))
