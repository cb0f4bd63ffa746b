"""Loaders for a distributed run. Run as a script under torchrun, it writes what its rank is really served."""

import json
import os
import random
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, get_worker_info


def shared_out(rows, batch_size=4, **settings):
    return DataLoader(rows, batch_size, sampler=DistributedSampler(rows, **settings))


class Shards(IterableDataset):
    def __init__(self, sizes, by_rank=True, seed=0):
        self.sizes, self.by_rank, self.seed, self.epoch = sizes, by_rank, seed, 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        shards, worker = list(range(len(self.sizes))), get_worker_info()
        if self.epoch or self.seed:
            random.Random(self.seed + self.epoch).shuffle(shards)
        shards = shards[dist.get_rank() :: dist.get_world_size()] if self.by_rank else shards
        for shard in shards[worker.id :: worker.num_workers] if worker else shards:
            yield from (torch.tensor(1000.0 * shard + place) for place in range(self.sizes[shard]))


REAL = {
    "sampler": lambda: shared_out(torch.arange(37.0), seed=5),
    "stream": lambda: DataLoader(Shards([9, 14, 6, 21, 7]), 4, num_workers=2),
}

if __name__ == "__main__":
    dist.init_process_group("gloo")
    served = {name: [batch.tolist() for batch in make()] for name, make in REAL.items()}
    Path(sys.argv[1], f"{os.environ['RANK']}.json").write_text(json.dumps(served))
    dist.barrier()
