"""Makes this child one rank of a distributed run, as torchrun would. It lasts until the process ends."""

import os
import socket
import sys
from datetime import timedelta
from typing import NamedTuple

import torch.distributed as dist

from nbhelpers.process.randomness import reseed

RUN_ID = "nbhelpers"


def is_our_rank() -> bool:
    return os.environ.get("TORCHELASTIC_RUN_ID") == RUN_ID


class Group(NamedTuple):
    size: int
    folder: str
    """Through which the ranks find one another."""
    port: int

    @classmethod
    def in_folder(cls, size: int, folder: str) -> "Group":
        if not dist.is_available() or not dist.is_gloo_available():
            raise ValueError("ranks= needs torch.distributed with gloo, which this build of torch lacks.")
        if dist.is_initialized():
            raise ValueError("This process is a rank already. Pass its own loader, and leave out ranks=.")
        with socket.create_server(("127.0.0.1", 0)) as free:
            return cls(size, folder, free.getsockname()[1])

    def join(self, rank: int) -> None:
        numbers = {"RANK": rank, "LOCAL_RANK": rank, "ROLE_RANK": rank, "GROUP_RANK": 0, "GROUP_WORLD_SIZE": 1}
        numbers |= dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"), self.size)
        os.environ.update({name: str(number) for name, number in numbers.items()})
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(self.port), TORCHELASTIC_RUN_ID=RUN_ID)
        if sys.platform == "linux":
            os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        store = dist.FileStore(os.path.join(self.folder, "store"), self.size)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=self.size, timeout=timedelta(days=1))
        # A script's own call, often for NCCL, then finds its group ready.
        dist.init_process_group = lambda *_arguments, **_settings: None
        # Forks share their random state, but torchrun's processes each start with another.
        reseed(2**31 + rank)
