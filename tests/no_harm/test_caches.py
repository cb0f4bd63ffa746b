"""After a diagnosis of a dataset that writes while it is read, training gets the data it would have got without one."""

import contextlib
import ctypes
import dbm
import gzip
import logging
import multiprocessing
import os
import shelve
import sqlite3
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import nbhelpers as nbh
from tests.loaders import Made, diagnose, flat, loader_of, needs_fork

pytestmark = needs_fork
SIZE = 24


def value(index):
    return np.full(4, index + 1, np.float32)


def memory_map_with_flag_files():
    cache = np.lib.format.open_memmap("cache.npy", "w+", np.float32, (SIZE, 4))

    def read(index):
        if not os.path.exists(f"{index}.done"):
            cache[index] = value(index)
            Path(f"{index}.done").touch()
        return np.array(cache[index])

    return read


def memory_map_with_a_shared_flag():
    cache = np.lib.format.open_memmap("cache.npy", "w+", np.float32, (SIZE, 4))
    done = torch.zeros(SIZE, dtype=torch.bool).share_memory_()

    def read(index):
        if not done[index]:
            cache[index], done[index] = value(index), True
        return np.array(cache[index])

    return read


def memory_map_with_a_multiprocessing_flag():
    cache, done = np.lib.format.open_memmap("cache.npy", "w+", np.float32, (SIZE, 4)), multiprocessing.Array("b", SIZE)

    def read(index):
        if not done[index]:
            cache[index], done[index] = value(index), 1
        return np.array(cache[index])

    return read


def shared_tensor_with_flag_files():
    cache = torch.zeros(SIZE, 4).share_memory_()

    def read(index):
        if not os.path.exists(f"{index}.done"):
            cache[index] = torch.from_numpy(value(index))
            Path(f"{index}.done").touch()
        return cache[index].numpy().copy()

    return read


def one_scratch_file(filled=0):
    for index in range(filled):
        np.save(f"{index}.npy", value(index))

    def read(index):
        if not os.path.exists(f"{index}.npy"):
            np.save("scratch.npy", value(index))
            time.sleep(0.003)
            os.replace("scratch.npy", f"{index}.npy")
        return np.load(f"{index}.npy")

    return read


def half_filled():
    return one_scratch_file(filled=SIZE - 6)


def written_by_native_code():
    libc = ctypes.CDLL(None)

    def read(index):
        if not os.path.exists(f"{index}.bin"):
            descriptor = libc.creat(b"scratch.bin", 0o600)
            time.sleep(0.003)
            libc.write(descriptor, value(index).tobytes(), 16)
            libc.close(descriptor)
            libc.rename(b"scratch.bin", f"{index}.bin".encode())
        return np.fromfile(f"{index}.bin", np.float32)

    return read


def written_by_another_program():
    def read(index):
        if not os.path.exists(f"{index}.txt"):
            subprocess.run(f"echo {index + 1} > scratch && mv scratch {index}.txt", shell=True, check=True)
        return np.full(4, float(Path(f"{index}.txt").read_text()), np.float32)

    return read


def _key_value_store(open_store, lazily):
    held = [] if lazily else [open_store()]

    def read(index):
        held[:] = held or [open_store()]
        if str(index) not in held[0]:
            held[0][str(index)] = value(index).tobytes() if not isinstance(held[0], h5py.File) else value(index)
        return np.frombuffer(bytes(held[0][str(index)][:]), np.float32).copy()

    return read


def hdf5_opened_on_first_read():
    return _key_value_store(lambda: h5py.File("cache.h5", "a"), lazily=True)


def hdf5_already_open():
    return _key_value_store(lambda: h5py.File("cache.h5", "a"), lazily=False)


# dbm writes its index when it is collected, by which time the test has left its folder: hence the absolute paths.
def dbm_opened_on_first_read():
    return _key_value_store(lambda: dbm.open(os.path.abspath("cache"), "c"), lazily=True)


def shelf_already_open():
    return _key_value_store(lambda: shelve.open(os.path.abspath("cache")), lazily=False)


def _sqlite(lazily, commits):
    def connect():
        connection = sqlite3.connect("cache.db", timeout=0)
        connection.execute("create table if not exists cache (id integer primary key, data blob)")
        return connection

    held = [] if lazily else [connect()]

    def read(index):
        held[:] = held or [connect()]
        held[0].execute("insert or ignore into cache values (?, ?)", (index, value(index).tobytes()))
        if commits:
            held[0].commit()
        [data] = held[0].execute("select data from cache where id = ?", (index,)).fetchone()
        return np.frombuffer(data, np.float32).copy()

    return read


def sqlite_opened_on_first_read():
    return _sqlite(lazily=True, commits=True)


def sqlite_already_open_and_never_committed():
    return _sqlite(lazily=False, commits=False)


def appended_to_an_open_file_with_offsets_in_memory():
    file, offsets = open("cache.bin", "w+b"), {}  # noqa: SIM115

    def read(index):
        if index not in offsets:
            offsets[index] = file.seek(0, os.SEEK_END)
            file.write(value(index).tobytes())
        file.seek(offsets[index])
        return np.frombuffer(file.read(16), np.float32).copy()

    return read


CACHES = [
    memory_map_with_flag_files,
    memory_map_with_a_shared_flag,
    memory_map_with_a_multiprocessing_flag,
    shared_tensor_with_flag_files,
    one_scratch_file,
    half_filled,
    written_by_native_code,
    written_by_another_program,
    hdf5_opened_on_first_read,
    hdf5_already_open,
    dbm_opened_on_first_read,
    shelf_already_open,
    sqlite_opened_on_first_read,
    sqlite_already_open_and_never_committed,
    appended_to_an_open_file_with_offsets_in_memory,
]


def assert_trains_rightly(loader):
    for _ in range(2):
        assert torch.cat(list(loader))[:, 0].tolist() == list(range(1, SIZE + 1))


@pytest.mark.parametrize("cache", CACHES)
def test_a_cache_raises_no_alarm_and_is_right_afterwards(cache):
    loader = loader_of(cache(), SIZE)
    report = diagnose(loader, workers=4)
    assert (report.findings, len(report.samples)) == ([], SIZE)
    assert_trains_rightly(loader)


@pytest.mark.parametrize("cache", [memory_map_with_flag_files, shared_tensor_with_flag_files])
def test_a_cache_behind_workers(cache):
    loader = loader_of(cache(), SIZE, num_workers=2)
    assert diagnose(loader).findings == []
    assert_trains_rightly(loader)


def test_a_cache_that_serves_another_type_than_it_was_filled_with():
    def read(index):
        if os.path.exists(f"{index}.npy"):
            return np.load(f"{index}.npy")
        np.save(f"{index}.npy", value(index))
        return torch.from_numpy(value(index)).double()

    assert diagnose(loader_of(read, SIZE)).findings == []


def test_a_memory_map_is_not_filled_in_a_spawned_childs_copy(spawn):
    loader = loader_of(memory_map_with_flag_files(), SIZE)
    assert "its own copy of the dataset's memory map" in flat(diagnose(loader, workers=1))
    assert_trains_rightly(loader)


def test_the_report_says_where_it_writes_and_that_the_scan_was_slower():
    said = flat(diagnose(loader_of(half_filled(), SIZE), workers=4))
    assert 'np.save("scratch.npy", value(index))' in said
    assert "made the scan slower" in said


def test_a_full_cache_is_read_in_parallel():
    assert "slower" not in flat(diagnose(loader_of(one_scratch_file(filled=SIZE), SIZE), workers=4))


@pytest.mark.parametrize("cache", [memory_map_with_flag_files, hdf5_opened_on_first_read])
def test_why_fix_and_the_explorer_leave_the_cache_right(cache):
    read = cache()
    dataset = Made(lambda index: read(index)[: 3 if index == 5 else 4], SIZE)
    loader = DataLoader(dataset, 4)
    explorer = nbh.explore(loader, limit=8).wait()
    explorer.index = 6
    assert explorer.wait().report.culprits == [5]
    repaired = explorer.fix()
    explorer.close()
    with pytest.raises(RuntimeError) as raised:
        list(loader)
    assert nbh.why(raised.value, progress=False).culprits == [5]
    assert all(row[0] == row[2] > 0 for batch in repaired for row in batch)
    assert_trains_rightly(loader_of(read, SIZE))


def test_what_a_child_opened_is_flushed_and_closed():
    held = []

    def read(index):
        held[:] = held or [gzip.open(f"seen-{os.getpid()}.gz", "at")]  # noqa: SIM115
        print(index, file=held[0])
        return index

    diagnose(loader_of(read, SIZE))
    seen = {int(line) for path in Path().glob("*.gz") for line in gzip.decompress(path.read_bytes()).split()}
    assert seen == set(range(SIZE))


@pytest.mark.parametrize("workers", [0, 2])
def test_what_the_parent_had_buffered_is_written_once(workers):
    with open("log.txt", "w") as log:
        log.write("before the diagnosis\n")

        def read(index):
            print("read", index, file=log, flush=True)
            return index

        diagnose(loader_of(read, SIZE, num_workers=workers))
    assert Path("log.txt").read_text().count("before the diagnosis") == 1


def test_logging_does_not_count_as_a_write():
    logger = logging.getLogger("dataset")
    with contextlib.closing(logging.FileHandler("train.log")) as handler:
        logger.addHandler(handler)
        report = diagnose(loader_of(lambda index: logger.warning("read %d", index) or index, SIZE), workers=2)
        logger.removeHandler(handler)
    assert "writes" not in flat(report)
    assert "read 23" in Path("train.log").read_text()
