import os
import signal
import threading
import time

import pytest
import torch
from torch.utils.data import DataLoader

from tests.diagnosis.test_isolation import many_faults
from tests.loaders import Made, diagnose, loader_of, needs_fork

distributed = pytest.importorskip("distributed")
pytestmark = needs_fork


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    # Not the default client, so that nothing can rely on there being one.
    with (
        distributed.LocalCluster(**settings) as cluster,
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


def test_a_dataset_that_cannot_be_sent_is_refused(client):
    lock = threading.Lock()
    with pytest.raises(TypeError, match="cannot be sent to a cluster"):
        diagnose(loader_of(lambda _: lock.locked()), client=client)
