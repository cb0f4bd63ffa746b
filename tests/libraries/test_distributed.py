"""`watch` on two CPU ranks. One launch trains in every way, since starting the ranks takes most of the time."""

import json
import os
import socket
import subprocess
import sys

import pytest

pytest.importorskip("lightning")
pytest.importorskip("accelerate")

from tests.libraries import ranks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface is named as on Linux")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([*torchrun, *loopback, ranks.__file__, folder], env=environment, check=True, timeout=300)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("way", ranks.WAYS)
def test_each_rank_trains_as_without_watch_and_names_its_bad_sample(results, way, workers):
    outcomes = [rank[f"{way}, {workers}"] for rank in results]
    for outcome in outcomes:
        assert outcome["watched"] == outcome["plain"]
        assert outcome["faulty"]["failed on"] == outcome["plain"]["seen"][ranks.BAD_PLACE][0]
    served = [index for outcome in outcomes for index, _ in outcome["watched"]["seen"]]
    assert sorted(served) == sorted(2 * list(range(ranks.SIZE)))
