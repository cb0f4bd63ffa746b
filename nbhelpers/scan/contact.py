"""Runs the probe, in two of the loader's seats where they could differ, and past samples that kill it."""

from collections import deque
from dataclasses import dataclass, replace

from nbhelpers.model.records import Fault, Probe, Setup
from nbhelpers.process.child import Phase
from nbhelpers.process.executors import Executor
from nbhelpers.scan.plan import Plan
from nbhelpers.scan.probe import SAMPLES, FirstRead, Probed, Probing, cloned_fields, rows_to_probe
from nbhelpers.scan.reader import WorkerContext

MAX_PROBE_DEATHS = 3


@dataclass
class ProbeResult:
    """How the first few reads went."""

    probe: Probe
    faults: dict[int, Fault]
    readable: bool

    @property
    def deaths(self) -> dict[int, Fault]:
        return {row: fault for row, fault in self.faults.items() if fault.kind != "raise"}


def run_probe(executor: Executor, setup: Setup, plan: Plan, timeout: float) -> ProbeResult:
    rows = list(range(SAMPLES)) if setup.stream else rows_to_probe(plan)
    keys = dict(zip(rows, rows if setup.stream else plan.keys.to_read(rows), strict=True))
    # The second context is another worker, or the only worker in another epoch.
    compares = not setup.stream and (setup.num_workers > 1 or (setup.num_workers == 1 and not setup.persistent))
    first = Probing(WorkerContext.of(plan), keys, compares)
    other = (
        WorkerContext.of(plan, 1) if setup.num_workers > 1 else replace(first.context, base_seed=plan.base_seed // 2)
    )
    jobs = deque([first, replace(first, context=other)] if compares else [first]) if keys else deque()
    contact, probed = ProbeResult(Probe(), {}, False), {}
    for job, message in executor.run(jobs, timeout):
        if isinstance(message, Probed):
            probed[job.context] = message
        elif isinstance(message, FirstRead):
            contact.readable |= message.fault is None
            contact.faults.update({message.row: message.fault} if message.fault else {})
        elif message.phase == Phase.BOOT:
            contact.faults[-1] = message.fault._replace(kind="raise")
        elif message.phase == Phase.READ and not setup.stream:
            contact.faults[message.task] = message.fault
            if len(contact.deaths) < MAX_PROBE_DEATHS:
                jobs.append(replace(job, keys={row: key for row, key in job.keys.items() if row != message.task}))
    if first.context in probed:
        cloned = cloned_fields(*probed.values()) if len(probed) == 2 else ()
        contact.probe = replace(probed[first.context].probe, cloned=cloned)
    return contact
