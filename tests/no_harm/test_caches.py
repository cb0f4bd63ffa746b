"""After a diagnosis of a dataset that writes while it is read, training gets the data it would have got without one."""

import contextlib
import ctypes
import dbm
import logging
import multiprocessing
import os
import pickle
import shelve
import signal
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
from nbhelpers.process.sending import pickled_dataset
from tests.loaders import Made, diagnose, flat, loader_of, needs_fork, odd_at, segfault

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


@pytest.mark.parametrize("options", [{}, {"limit": 4}, {"spread": 4}, {"workers": 0, "limit": 4}, "interrupt"], ids=str)
def test_a_cache_that_serves_another_type_is_not_left_part_filled(options):
    here = os.getpid()

    def read(index):
        if os.path.exists(f"{index}.npy"):
            return torch.from_numpy(np.load(f"{index}.npy"))
        np.save(f"{index}.npy", value(index))
        if options == "interrupt" and index == 10:
            os.kill(here, signal.SIGINT)
            time.sleep(0.2)
        return value(index)

    report = diagnose(loader_of(read, SIZE), **{} if options == "interrupt" else options)
    assert (report.findings, len(os.listdir())) == ([], SIZE)
    assert "fills it whole" in flat(report)


def test_a_limit_holds_for_a_cache_that_may_be_part_filled():
    assert len(diagnose(loader_of(one_scratch_file(), SIZE), limit=4).samples) == 4


@pytest.mark.parametrize("cache", [one_scratch_file, hdf5_opened_on_first_read, sqlite_opened_on_first_read])
def test_children_stay_where_the_kernel_refuses_the_filter(cache, monkeypatch):
    monkeypatch.setattr("nbhelpers.process.seccomp._library", lambda: None)
    loader = loader_of(cache(), SIZE)
    assert diagnose(loader).findings == []
    assert_trains_rightly(loader)
    assert diagnose(loader_of(odd_at({9}, segfault, 1.0))).culprits == [9]


@pytest.mark.parametrize("view", [lambda rows: rows, lambda rows: rows[3:, ::-2], lambda rows: np.asarray(rows).T])
def test_a_memory_map_is_sent_by_name(view):
    np.save("rows.npy", np.arange(100_000.0).reshape(100, -1))
    rows = view(np.load("rows.npy", mmap_mode="r+"))
    sent = pickled_dataset({"rows": rows})
    arrived = pickle.loads(sent)["rows"]
    assert len(sent) < 1000 and type(arrived) is type(rows) and np.array_equal(arrived, rows)
    arrived[:] = -1
    assert rows.min() >= 0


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


class Workspace:
    def close(self):
        Path("closed").touch()

    __del__ = close


@pytest.mark.parametrize("workers", [0, 2])
def test_nothing_that_the_dataset_makes_is_closed(workers):
    held, read = [], one_scratch_file() if not workers else value
    dataset = Made(
        lambda index: (held or held.append(Workspace()), Path(f"{index}.seen").touch(), read(index))[2], SIZE
    )
    report = diagnose(DataLoader(dataset, 4, num_workers=workers))
    assert report.ok and not os.path.exists("closed")
    assert ("in this process" in flat(report)) == (not workers)
    held.clear()


def test_a_counter_in_memory_stays_in_step_with_the_files():
    class Appending(Made):
        rows = 0

        def __getitem__(self, index):
            with open("rows.bin", "ab") as file:
                file.write(value(index).tobytes())
            self.rows += 1
            return np.fromfile("rows.bin", np.float32).reshape(-1, 4)[self.rows - 1]

    loader = DataLoader(Appending(None, SIZE), 4)
    assert diagnose(loader).ok
    assert_trains_rightly(loader)


def test_a_crash_is_survived_where_the_writes_are_whole_by_themselves():
    read = one_scratch_file()
    report = diagnose(loader_of(lambda index: segfault() if index == 9 else read(index), SIZE))
    assert [(each.kind, each.indices) for each in report.findings] == [("crash", [9])]


def test_what_the_parent_had_buffered_is_written_once():
    with open("log.txt", "w") as log:
        log.write("before the diagnosis\n")
        diagnose(loader_of(lambda index: print("read", index, file=log, flush=True) or index, SIZE))
    assert Path("log.txt").read_text().count("before the diagnosis") == 1


def test_logging_does_not_count_as_a_write():
    logger = logging.getLogger("dataset")
    with contextlib.closing(logging.FileHandler("train.log")) as handler:
        logger.addHandler(handler)
        report = diagnose(loader_of(lambda index: logger.warning("read %d", index) or index, SIZE), workers=2)
        logger.removeHandler(handler)
    assert "writes" not in flat(report)
    assert "read 23" in Path("train.log").read_text()
