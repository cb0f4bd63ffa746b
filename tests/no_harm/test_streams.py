"""A pass over a stream is finished, undone or declined."""

import contextlib
import http.server
import itertools
import multiprocessing
import os
import queue
import threading
import urllib.request
from pathlib import Path

import pytest
from torch.utils.data import DataLoader, get_worker_info

import nbhelpers as nbh
from tests.loaders import Streamed, diagnose, flat, needs_fork, only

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
    assert "put back" not in flat(report)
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


def test_a_pass_that_a_limit_cuts_short_leaves_no_half_cache():
    loader = DataLoader(Streamed(caching), 4)
    assert "was put back" in flat(diagnose(loader, limit=20))
    assert os.listdir() == [] and epoch_of(loader) == list(range(100))


def test_a_limit_runs_the_streams_finally_block():
    def endless():
        Path("open").touch()
        try:
            yield from itertools.count()
        finally:
            os.system("touch cleaned")

    assert len(diagnose(DataLoader(Streamed(endless), 4), limit=20).samples) == 20
    assert os.listdir() == ["cleaned"]


def spooled():
    for path in sorted(Path("spool").iterdir()):
        path.unlink()
        yield int(path.name)


@pytest.mark.parametrize("generate", [resuming, spooled])
def test_a_pass_that_uses_its_files_up_is_undone(generate):
    os.mkdir("spool")
    for number in range(40):
        Path("spool", str(number)).touch()
    loader = DataLoader(Streamed(generate), 4)
    report = diagnose(loader)
    assert (len(report.samples), only(report).check) == (40, "empty_epoch")
    assert epoch_of(loader) == list(range(40))


def from_a_pipe(stack):
    reading, writing = os.pipe()
    os.write(writing, bytes(range(40)))
    os.close(writing)
    stack.callback(os.close, reading)
    return lambda: map(ord, iter(lambda: os.read(reading, 1), b""))


def from_a_process_queue(stack):
    waiting = multiprocessing.SimpleQueue()
    for number in [*range(40), None]:
        waiting.put(number)
    return lambda: iter(waiting.get, None)


def served(stack, answer):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(answer())

    server = stack.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    stack.callback(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}"


def download(address):
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address).read()


def from_a_server(stack):
    waiting = list(range(40))
    address = served(stack, lambda: bytes([waiting.pop(0)] if waiting else []))
    return lambda: map(ord, iter(lambda: download(f"{address}/next"), b""))


@pytest.mark.parametrize("source", [from_a_pipe, from_a_process_queue, from_a_server])
def test_a_queue_is_read_only_when_asked(source):
    with contextlib.ExitStack() as stack:
        loader = DataLoader(Streamed(source(stack)), 4)
        report = diagnose(loader)
        assert report.partial and "training would lose" in report.verdict and "consume=True" in flat(report)
        assert len(nbh.diagnose(loader, consume=True, progress=False).samples) == 40


def test_a_stream_that_downloads_files_is_read():
    with contextlib.ExitStack() as stack:
        address = served(stack, lambda: bytes(range(40)))
        assert len(diagnose(DataLoader(Streamed(lambda: download(f"{address}/shard.bin?v=2")), 4)).samples) == 40


def test_a_source_in_memory_is_not_used_up():
    waiting = queue.SimpleQueue()
    for number in [*range(40), None]:
        waiting.put(number)
    loader = DataLoader(Streamed(lambda: iter(waiting.get_nowait, None)), 4)
    assert len(diagnose(loader).samples) == 40
    assert epoch_of(loader) == list(range(40))
