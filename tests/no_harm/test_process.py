"""After any call, the user's process is as if nbhelpers had never been imported."""

import os
import subprocess
import sys
from pathlib import Path

SCRIPT = """
import builtins, cProfile, io, sys
import numpy as np, torch
from torch.utils.data import DataLoader, dataloader

def state():
    kinds = [kind for module in (dataloader, dataloader._utils.fetch) for kind in vars(module).values()]
    owners = [builtins, io, np, torch.nn.Sequential, *(kind for kind in kinds if isinstance(kind, type))]
    functions = [{name: each for name, each in vars(owner).items() if callable(each)} for owner in owners]
    return functions, torch.set_num_threads, sys.gettrace(), sys.getprofile()

hooks = []
sys.addaudithook(lambda event, _: event == "sys.addaudithook" and hooks.append(event))
np.save("row.npy", np.ones(3, "f4"))

class Rows:
    transform = torch.nn.Sequential(torch.nn.Identity())
    def __len__(self): return 8
    def __getitem__(self, index):
        try:
            return self.transform(torch.from_numpy(np.load("row.npy"))[: 3 - (index == 5)])
        except KeyError:
            pass

before = state()
import nbhelpers as nbh
report = nbh.diagnose(DataLoader(Rows(), 2), workers=0, progress=False)
assert report.origin(5).path == "row.npy" and report.trace(5).rows
watched = [nbh.watch(DataLoader(Rows(), 1, num_workers=workers)) for workers in (0, 1)]
assert [len(list(loader)) for loader in watched] == [8, 8]
assert state() == before and not hooks
sys.settrace(lambda *_: None)
with cProfile.Profile():
    before = state()
    nbh.diagnose(DataLoader(Rows(), 2), workers=0, progress=False)
    assert state() == before
"""


def test_no_patch_hook_or_trace_function_is_left():
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run([sys.executable, "-c", SCRIPT], env=environment, check=True)
