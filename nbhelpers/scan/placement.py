"""Where a loader's samples are read, and by how many processes at once.

Reading starts in read-only children, which are harmless in any number. If one tries to write, the scan starts again
and reads as the user's loop would: in the loader's number of processes, and only while no notebook cell is running.
"""

import contextlib
import copy
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from torch.utils.data import IterDataPipe, MapDataPipe

from nbhelpers.loaders.resources import Resources, resources_of
from nbhelpers.loaders.spec import LoaderSpec
from nbhelpers.model.records import Fault
from nbhelpers.process import files, foreground, randomness, seccomp
from nbhelpers.process.cluster import Cluster, ClusterData
from nbhelpers.process.executors import Children, Executor, Heartbeat, InProcess, can_time_out
from nbhelpers.process.jobs import Access, Environment, Write, WriteAttempt
from nbhelpers.process.journal import Journal
from nbhelpers.process.launcher import Launcher, Pickled
from nbhelpers.process.machine import usable_cores
from nbhelpers.process.sending import pickled_dataset

_WRITES = {
    Write.FILE: "writes files, or opens one for writing",
    Write.PROGRAM: "starts another program, which may write files",
    Write.NATIVE: "writes from native code, or to a file that was already open",
    Write.OPEN_PIPE: "uses a pipe, a queue or a socket",
    Write.SHARED_MEMORY: "may write to memory that processes share, since the dataset holds a multiprocessing lock",
    Write.SERVER: "may take its items from a queue or a server",
    Write.LARGE_FILE: "changes a file that is too large to put back",
}
_TAKES_ITEMS = Write.OPEN_PIPE, Write.SERVER, Write.LARGE_FILE
NO_WORKERS = "the dataset writes and keeps track of that in memory, and the loader has no workers"
_REFUSES_FORK = re.compile(r"\bforked\b|\bfork\(\)|after (a )?fork|fork.safe|CUDA.*initiali[sz]", re.IGNORECASE)


@dataclass(frozen=True)
class Placement:
    """For an indexed dataset. `StreamPlacement` has what differs for a stream."""

    spec: LoaderSpec
    resources: Resources
    workers: int | None
    """The user's `workers=`."""
    forks: bool
    cluster: ClusterData | None = None
    in_process: str = ""
    """Why samples are read in the user's process, if they are."""
    write: WriteAttempt | None = None
    spawned: str = ""
    """Why children are spawned where they could be forked."""
    fills_cache: bool = False
    """Whether reading fills a cache that breaks the next epoch if it is left part-filled."""

    @staticmethod
    def choose(spec: LoaderSpec, workers: int | None, client: Any, launcher: Launcher) -> "Placement":
        kind = StreamPlacement if spec.setup.stream else Placement
        placement = kind(spec, resources_of(spec.dataset, spec.collate_fn), workers, launcher.forks)
        if client is not None:
            return replace(placement, cluster=ClusterData(client, _pickled_for_cluster(spec)))
        placement = replace(placement, in_process=placement.why_no_child_can_read(launcher))
        if spec.consume:
            return placement.after(WriteAttempt(Write.SERVER))
        if placement.resources.process_locks and not placement.in_process:
            return placement.after(WriteAttempt(Write.SHARED_MEMORY))
        return placement

    def why_no_child_can_read(self, launcher: Launcher) -> str:
        if self.workers == 0:
            return "workers=0"
        if self.resources.on_accelerator:
            return "the dataset holds tensors on a GPU"
        if self.forks and self.resources.live_threads:
            return "the dataset holds running threads"
        return launcher.refusal and f"the dataset cannot be pickled ({launcher.refusal})"

    def after(self, attempt: WriteAttempt) -> "Placement":
        """Where to read a dataset that writes: in children, or in this process if a child's writes would differ."""
        resources, setup, reason = self.resources, self.spec.setup, self.in_process
        if resources.open_for_writing and not setup.num_workers:
            reason = "the dataset changes a file that this process has open"
        elif resources.shared_memory and (self.cluster or not self.forks):
            reason = "a child would write to its own copy of the dataset's memory map"
        elif not setup.num_workers and self._needs_this_process(attempt.write):
            reason = reason or NO_WORKERS
        return replace(self, write=attempt, in_process=reason)

    def _needs_this_process(self, write: Write) -> bool:
        """A child exits without closing its files, and whatever the dataset has noted in its memory is lost."""
        return write != Write.SHARED_MEMORY

    @property
    def refusal(self) -> str:
        """Why the dataset may not be read at all. Empty if it may."""
        return ""

    @property
    def _where(self) -> str:
        return f" (in {self.write.where})" if self.write and self.write.where else ""

    @property
    def starts_as_the_loop_does(self) -> bool:
        """Whether we read in the same kind of process as the loop. If not, a fault may be our own."""
        setup = self.spec.setup
        return bool(self.in_process or (setup.num_workers and self.forks == (setup.start_method == "fork")))

    def without_fork(self, faults: Iterable[Fault], launcher: Launcher) -> "Placement | None":
        """Where to read instead, if a fault may be due to our forking where the user's loop does not fork."""
        if self.starts_as_the_loop_does or self.cluster or not self.forks:
            return None
        for fault in faults:
            reason = f"a forked process cannot read the dataset ({fault})"
            refuses = fault.kind == "raise" and _REFUSES_FORK.search(fault.message)
            waits = fault.kind == "hang" and (fault.type == "wait" or self.resources.thread_locks)
            hangs = waits or fault.type == "deadlock"
            if (hangs or (refuses and self.spec.setup.num_workers)) and not launcher.pickling_error:
                spawned = replace(self, forks=False, spawned=reason)
                return spawned.after(self.write) if self.write else spawned
            if refuses or (waits and foreground.call(can_time_out)):
                return replace(self, in_process=reason)
        return None

    @property
    def may_write(self) -> bool:
        return bool(self.write or self.in_process)

    @property
    def loader_processes(self) -> int:
        return max(self.spec.setup.num_workers, 1)

    @property
    def width(self) -> int:
        """How many processes may read at once."""
        if self.in_process:
            return 1
        return min(self._free_width, self.loader_processes) if self.write else self._free_width

    @property
    def _free_width(self) -> int:
        if self.cluster:
            return self.cluster.width
        cores = usable_cores()
        return self.workers or (cores if seccomp.is_available() else min(cores, self.loader_processes))

    @property
    def _is_slowed(self) -> bool:
        return bool(self.write) and self.width < self._free_width

    def executor(
        self, launcher: Launcher, heartbeat: Heartbeat, width: int = 1, journal: Journal | None = None
    ) -> Executor:
        access = Access.WRITE if self.write else Access.READ_ONLY
        if self.in_process:
            return in_this_process(self.spec, self.resources, heartbeat)
        if self.cluster:
            return Cluster(self.cluster, access, width, heartbeat)
        return Children(launcher, access, width, heartbeat, journal, leaves_to_launcher=True)

    def notes(self) -> Iterator[str]:
        """For the report's coverage."""
        if self.write:
            yield f"Reading {_WRITES[self.write.write]}{self._where}. That went through, as in a real epoch."
        if self._is_slowed:
            yield (
                f"Since reading may write, samples were read only {self.width} at a time, as in your "
                "loop. That made the scan slower."
            )
        if self.fills_cache:
            yield (
                "The dataset's cache serves other types than it was filled with, so cached and fresh samples may not "
                "make a batch. The scan therefore fills it whole, whatever limit=, spread= or a first interrupt say."
            )
        if self.spawned and not self.in_process:
            yield f"Samples were read in new Python processes, because {self.spawned}. Forked workers would fail too."
        if self.in_process:
            yield (
                f"Samples were read in this process, because {self.in_process}. "
                "A crash would have ended it, and whatever a read changes in the dataset has changed."
            )


class StreamPlacement(Placement):
    _is_slowed = False  # a stream is never read by more processes than the loader has

    def _needs_this_process(self, write: Write) -> bool:
        """A child's other writes can be undone. An iterator that is read here would be used up for training."""
        return write in (Write.NATIVE, Write.OPEN_PIPE) and not self.resources.read_once

    @property
    def refusal(self) -> str:
        """Reading must not take items away from training, unless the user allows it."""
        if self.spec.consume:
            return ""
        unguarded = self.may_write or not seccomp.is_available()
        if self.write and self.write.write in _TAKES_ITEMS:
            return f"it {_WRITES[self.write.write]}{self._where}"
        if (self.resources.pipes and unguarded) or (self.resources.read_once and self.in_process):
            return "it holds a queue, a socket or an iterator"
        return ""


def launcher_for(spec: LoaderSpec) -> Launcher:
    return Launcher(_environment_of(spec), partial(_pickled, spec))


def in_this_process(spec: LoaderSpec, resources: Resources, heartbeat: Heartbeat) -> InProcess:
    @contextlib.contextmanager
    def prepare() -> Iterator[LoaderSpec]:
        sets_attributes = spec.setup.num_workers and spec.worker_init_fn
        if spec.setup.num_workers and isinstance(spec.dataset, IterDataPipe | MapDataPipe):  # each worker shards it
            spec_of_job = replace(spec, dataset=copy.deepcopy(spec.dataset))
        else:
            spec_of_job = replace(spec, dataset=copy.copy(spec.dataset)) if sets_attributes else spec
        with randomness.preserved(resources.generators), files.positions_preserved(resources.files):
            spec.random_state.restore()
            yield spec_of_job

    return InProcess(prepare, heartbeat)


def _environment_of(spec: LoaderSpec) -> Environment:
    return Environment(spec, spec.random_state, spec.default_dtype)


def _pickled(spec: LoaderSpec) -> Pickled:
    environment = _environment_of(spec.portable())
    # The real workers of a script import its classes from the script, so a faithful trial must do the same.
    if spec.setup.num_workers and hasattr(sys.modules["__main__"], "__file__"):
        with contextlib.suppress(Exception):  # the trial reports what pickle refuses
            return Pickled(pickled_dataset(environment, classes_by_name=True), imports_main=True)
    return Pickled(pickled_dataset(environment))


def _pickled_for_cluster(spec: LoaderSpec) -> bytes:
    try:
        return pickled_dataset(_environment_of(spec.portable()))
    except Exception as error:
        raise TypeError(
            f"The dataset or collate function cannot be pickled, so it cannot be sent to a cluster ({error}). "
            "Open files and connections on first use instead of in __init__, or leave out client=."
        ) from error
