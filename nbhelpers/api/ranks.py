"""`diagnose` with `ranks=`: starts the ranks, has them read their samples, and judges what they get together.

Each rank makes its loader and reports its share of an epoch. If an index is the same sample on all of them, rank 0 then
reads every share. Otherwise each rank reads its own.
"""

import contextlib
import math
import numbers
import tempfile
from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from nbhelpers.api.progress import Bar
from nbhelpers.api.rank_job import RankJob, Read, Turn
from nbhelpers.api.rank_report import failure_report, joint_report
from nbhelpers.checks.evidence import Given
from nbhelpers.checks.ranks.run import Run
from nbhelpers.loaders.adapters import is_loader
from nbhelpers.process.executors import Children
from nbhelpers.process.group import Group
from nbhelpers.process.jobs import Aborted, Access, Environment
from nbhelpers.process.launcher import Launcher, Pickled
from nbhelpers.process.machine import usable_cores
from nbhelpers.process.randomness import RandomState
from nbhelpers.process.sending import pickled_dataset
from nbhelpers.report.results import Results
from nbhelpers.report.storage.saved import load
from nbhelpers.scan.scanner import Options
from nbhelpers.scan.shares import Share, have_the_same_indices, joint_plan

MAX_RANKS = 128
"""Each is a process, with a connection to every other."""


def is_factory(target: Any) -> bool:
    return callable(target) and not is_loader(target) and not hasattr(target, "__getitem__")


def diagnose_ranks(make: Any, ranks: int, options: Options, given: Given, against: Any, progress: bool) -> Results:
    if not isinstance(ranks, numbers.Integral) or not 1 <= ranks <= MAX_RANKS:
        raise ValueError(
            f"ranks must be a whole number from 1 to {MAX_RANKS}, not {ranks!r}. Each rank is a process on this "
            "machine. For a larger run, try fewer ranks whose number divides the real one."
        )
    if not is_factory(make):
        raise TypeError(
            "ranks= takes a function that makes the loader, since each rank has to make its own: "
            f"nbh.diagnose(make_loader, ranks={ranks}), with no brackets after make_loader."
        )
    environment = Environment((make, against), RandomState.capture(), torch.get_default_dtype())
    launcher = Launcher(environment, lambda: Pickled(pickled_dataset(environment)))
    with tempfile.TemporaryDirectory(prefix="nbhelpers-ranks-") as folder:
        group, run = Group.in_folder(int(ranks), folder), Run(int(ranks))
        jobs = [RankJob(group, rank, options, given, launcher.forks) for rank in range(ranks)]
        with contextlib.suppress(KeyboardInterrupt):
            _supervise(jobs, launcher, run, options.timeout, progress)
        saved = {job.rank: Results(*load(job.report_path)) for job in jobs if Path(job.report_path).exists()}
    return joint_report(run, saved, given) if saved and not run.failure else failure_report(run)


def _supervise(jobs: list[RankJob], launcher: Launcher, run: Run, timeout: float, progress: bool) -> None:
    cores = usable_cores()
    executor, turns = Children(launcher, Access.WRITE, len(jobs), lambda: None), deque[tuple[RankJob, Turn]]()
    running = executor.run(deque(jobs), timeout * math.ceil(len(jobs) / cores))  # the ranks share the cores
    bar = Bar(total=len(jobs), desc="making the loaders", unit=" ranks", disable=not progress)
    unread = 0
    with bar, contextlib.closing(running):
        for job, message in running:
            if isinstance(message, Aborted):
                run.failure = job.rank, message.fault
                return
            bar.update()
            if isinstance(message, Read):
                run.shares[job.rank] = replace(run.shares[job.rank], **message.found)
                unread -= 1
                run.are_read = not unread
            else:
                run.shares[job.rank], run.other_shares[job.rank] = message
                if len(run.shares) < len(jobs):
                    continue
                turns += _turns(jobs, [run.shares[rank] for rank in range(len(jobs))])
                bar.reset(unread := len(turns))
                bar.set_description_str("reading")
            for _ in range(min(1 if isinstance(message, Read) else cores, len(turns))):
                waiting, turn = turns.popleft()
                waiting.begin(turn)


def _turns(jobs: list[RankJob], shares: list[Share]) -> list[tuple[RankJob, Turn]]:
    """The ranks that have samples to read. The others are sent away."""
    if shares[0].setup.stream:  # if rank 0 dispatches, rank 1 is read only to see whether it holds other data
        turns = [Turn()] * (min(len(jobs), 2) if shares[0].is_dispatched else len(shares))
    elif shares[0].is_dispatched:
        turns = [Turn()]
    elif have_the_same_indices(shares):
        turns = [Turn(*joint_plan(shares))]
    else:
        turns = [Turn(joint_plan([share])[0]) for share in shares]
    for job in jobs[len(turns) :]:
        job.begin(None)
    return list(zip(jobs, turns, strict=False))
