"""A pass over a stream is finished, or closed and reported."""

import itertools
import os
import queue
from pathlib import Path

import pytest
from torch.utils.data import DataLoader, get_worker_info

import nbhelpers as nbh
from tests.loaders import Streamed, diagnose, flat, needs_fork

pytestmark = needs_fork


def caching():
    worker = get_worker_info()
    first, step = (worker.id, worker.num_workers) if worker else (0, 1)
    cache = Path(f"cache-{first}.txt")
    if cache.exists():
        yield from map(int, cache.read_text().split())
        return
    with cache.open("w") as file:
        for number in range(first, 100, step):
            print(number, file=file)
            yield number


def resuming(place=Path("place")):
    for number in range(int(place.read_text()) if place.exists() else 0, 40):
        place.write_text(str(number + 1))
        yield number


def epoch_of(loader):
    return sorted(number for batch in loader for number in batch.tolist())


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stream_that_caches_its_first_pass_gets_a_whole_one(workers):
    loader = DataLoader(Streamed(caching), 4, num_workers=workers)
    report = diagnose(loader)
    assert (report.findings, len(report.samples)) == ([], 100)
    assert "closed before its end" not in flat(report)
    assert epoch_of(loader) == list(range(100))


def test_looking_at_a_sample_does_not_cut_a_pass_short():
    def always_rewriting():
        with open("copy.txt", "w") as file:
            for number in range(100):
                print(number, file=file)
                yield number

    explorer = nbh.explore(DataLoader(Streamed(always_rewriting), 4)).wait()
    explorer.index = 7
    explorer.wait().close()
    assert len(Path("copy.txt").read_text().split()) == 100


def test_a_limit_closes_the_stream_and_says_so():
    def endless():
        Path("open").touch()
        try:
            yield from itertools.count()
        finally:
            os.remove("open")

    assert "closed before its end" in flat(diagnose(DataLoader(Streamed(endless), 4), limit=20))
    assert not os.path.exists("open")


def test_a_pass_that_uses_the_source_up_says_so():
    report = diagnose(DataLoader(Streamed(resuming), 4))
    assert len(report.samples) == 40
    assert "used up the stream's source" in flat(report)


def test_a_pipe_is_read_once_and_said_to_be_used_up():
    reading, writing = os.pipe()
    os.write(writing, bytes(range(40)))
    os.close(writing)
    report = diagnose(DataLoader(Streamed(lambda: map(ord, iter(lambda: os.read(reading, 1), b""))), 4))
    os.close(reading)
    assert len(report.samples) == 40
    assert "it is now used up" in flat(report)


def test_a_source_in_memory_is_not_used_up():
    waiting = queue.SimpleQueue()
    for number in [*range(40), None]:
        waiting.put(number)
    loader = DataLoader(Streamed(lambda: iter(waiting.get_nowait, None)), 4)
    assert len(diagnose(loader).samples) == 40
    assert epoch_of(loader) == list(range(40))
