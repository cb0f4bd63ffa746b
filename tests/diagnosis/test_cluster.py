import importlib
import os
import signal
import threading
import time
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader

from tests.diagnosis.test_isolation import many_faults
from tests.loaders import Made, Streamed, diagnose, loader_of, needs_fork

distributed = pytest.importorskip("distributed")
pytestmark = needs_fork
SETTINGS = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}


@pytest.fixture(scope="module")
def client():
    # Not the default client, so that nothing can rely on there being one.
    with (
        distributed.LocalCluster(n_workers=2, **SETTINGS) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


def test_the_findings_are_those_of_a_local_scan_and_no_worker_dies(client):
    pickled = []

    class Counted(Made):
        def __reduce__(self):
            pickled.append(1)
            return Made, (self.make, self.length)

    loader, pids = DataLoader(Counted(many_faults, 100), 4, shuffle=True), client.run(os.getpid)
    remote, local = diagnose(loader, client=client, timeout=1.5), diagnose(loader, timeout=1.5)
    assert remote.culprits == [3, 14, 25, 30]
    assert (remote.findings, remote.first_failure) == (local.findings, local.first_failure)
    assert (len(pickled), client.run(os.getpid)) == (1, pids)


def test_losing_a_worker_loses_no_result(client, tmp_path):
    pids = set(client.run(os.getpid).values())

    def read(index):
        if index == 150 and not (tmp_path / "killed").exists():
            assert os.getppid() in pids
            (tmp_path / "killed").touch()
            os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(0.002)
        return torch.ones(3 - (index in (9, 151, 290)))

    report = diagnose(loader_of(read, 300), client=client)
    assert (tmp_path / "killed").exists()
    assert (report.culprits, len(report.samples), report.partial) == ([9, 151, 290], 300, False)


def test_a_scan_that_was_interrupted_goes_on_on_a_cluster(client, tmp_path):
    parent, path = os.getpid(), tmp_path / "scan.nbh"

    def read(index):
        if index == 150 and not (tmp_path / "interrupted").exists():
            (tmp_path / "interrupted").touch()
            os.kill(parent, signal.SIGINT)
        time.sleep(0.01)
        return torch.full((3 - (index in (9, 390)),), float(index))

    loader = loader_of(read, 400)
    assert diagnose(loader, client=client, resume=path).partial
    resumed, whole = diagnose(loader, client=client, resume=path), diagnose(loader)
    assert (resumed.culprits, resumed.partial) == ([9, 390], False)
    assert (resumed.findings, resumed.first_failure) == (whole.findings, whole.first_failure)


def test_a_dataset_that_cannot_be_sent_is_refused(client):
    lock = threading.Lock()
    with pytest.raises(TypeError, match="cannot be sent to a cluster"):
        diagnose(loader_of(lambda _: lock.locked()), client=client)


def test_a_module_that_the_workers_lack_gives_one_message_whose_remedy_works(client, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("def read(index):\n    return float(index)\n")
    monkeypatch.syspath_prepend(tmp_path)
    loader = loader_of(importlib.import_module("only_here").read)
    with pytest.raises(OSError, match=r"cannot unpickle.*No module named 'only_here'.*upload_file"):
        diagnose(loader, client=client)
    client.upload_file(str(tmp_path / "only_here.py"))
    assert diagnose(loader, client=client).findings == []


def test_relative_paths_start_from_the_users_folder_and_a_missing_file_is_still_a_culprit(
    client, tmp_path, monkeypatch
):
    folders = client.run(os.getcwd)
    monkeypatch.chdir(tmp_path)
    for index in set(range(40)) - {17}:
        Path(f"{index}.txt").write_text(str(index))
    report = diagnose(loader_of(lambda index: float(Path(f"{index}.txt").read_text())), client=client)
    assert (report.culprits, client.run(os.getcwd)) == ([17], folders)


@pytest.mark.parametrize("lacking", ["every file", "some files", "a stream's file", "a module imported late"])
def test_what_only_the_workers_cannot_read_is_not_blamed_on_the_samples(client, tmp_path, monkeypatch, lacking):
    (tmp_path / "late.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("DATA_FOLDER", str(tmp_path))  # stands for a disk that only this machine has

    def read(index):
        if lacking == "a module imported late":
            importlib.import_module("late")
        elif lacking != "some files" or index in (13, 22):
            Path(os.environ.get("DATA_FOLDER", "absent"), "late.py").read_text()
        return float(index)

    loader = DataLoader(Streamed(lambda: map(read, range(40))), 4) if "stream" in lacking else loader_of(read)
    with pytest.raises(OSError, match=r"workers cannot read a sample that loads on this machine \((File|Module)NotF"):
        diagnose(loader, client=client)


def test_a_cluster_with_no_worker_is_waited_for_but_not_for_ever(monkeypatch):
    loader = loader_of(lambda index: torch.ones(3 - (index == 9)))
    with (
        distributed.LocalCluster(n_workers=0, **SETTINGS) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        with monkeypatch.context() as patch, pytest.raises(TimeoutError, match="no worker for 1 s"):
            patch.setattr("nbhelpers.process.cluster.WORKER_WAIT_SECONDS", 0)
            diagnose(loader, client=client, timeout=1)
        cluster.adapt(minimum=0, maximum=1, interval="200 ms")
        assert diagnose(loader, client=client).culprits == [9]
