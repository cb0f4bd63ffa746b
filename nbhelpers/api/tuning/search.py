"""Decides which worker settings keep the data as it is, and measures the promising ones."""

import contextlib
import math
import time
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from nbhelpers.api.diagnosis import Diagnosis
from nbhelpers.api.progress import Bar
from nbhelpers.fixes import rebuild
from nbhelpers.loaders.adapters import spec_of, torch_loader
from nbhelpers.loaders.resources import attributes, reachable
from nbhelpers.process.executors import Children, run_alone
from nbhelpers.process.jobs import Aborted, Access, WriteAttempt
from nbhelpers.report.results import Results
from nbhelpers.scan.placement import launcher_for
from nbhelpers.scan.scanner import Options
from nbhelpers.scan.workers.throughput import Setting, Throughput, Timing

CHECKED_SAMPLES = 16
MAX_WORKERS, MAX_BYTES, MAX_BATCHES = 32, 2**33, 2000
GAIN = 1.1
"""A smaller gain may be noise."""
TRIALS = 12
"""Each gets this share of the time."""


class Measured(NamedTuple):
    setting: Setting
    samples_per_second: float
    """Over an epoch, with the workers' start."""
    bytes: float
    """The workers' own memory, and the batches that they hold ready."""


class Search:
    def __init__(self, loader: Any, seconds: float) -> None:
        self._loader, self._seconds, self._deadline = loader, seconds, time.monotonic() + seconds
        self._spec, inner = spec_of(loader), torch_loader(loader)
        self._launcher = launcher_for(self._spec)
        self.current = Setting(inner.num_workers, inner.prefetch_factor, inner.persistent_workers)
        self.notes: list[str] = []
        self._timed: dict[Setting, Throughput] = {}
        self._next_batch = 1

    def run(self, progress: bool) -> list[Measured]:
        """An interrupt keeps what has been measured."""
        self._checked = self._diagnosed(self._loader)
        if errors := [finding for finding in self._checked.findings if finding.severity == "error"]:
            raise ValueError(
                f"This loader fails: {errors[0].headline}. Run nbh.diagnose(loader), and tune it afterwards."
            )
        if reason := self._why_nothing_may_change():
            self.notes.append(reason)
            return []
        with contextlib.suppress(KeyboardInterrupt):
            for setting in Bar(self._settings(), "tuning", disable=not progress, unit=" settings"):
                if len(self._timed) > 1 and time.monotonic() > self._deadline:
                    self.notes.append("The time ran out before every setting was tried; seconds= gives it more.")
                    break
                if setting not in self._timed and not self._time(setting):
                    break
        return [self._measured(setting) for setting in sorted(self._timed, key=lambda each: each.num_workers)]

    def _diagnosed(self, loader: Any) -> Results:
        size = (self._spec.setup.batch_size or 1) * max(torch_loader(loader).num_workers, 1)
        options = Options(limit=2 * size) if self._spec.setup.stream else Options(spread=CHECKED_SAMPLES)
        return Diagnosis(loader, options).run(progress=False)

    def _why_nothing_may_change(self) -> str:
        assert self._checked.source
        placement = self._checked.source.fetcher.placement
        if reason := placement.in_process or placement.spawned:
            return f"Workers cannot be tried, because {reason}."
        if placement.write:
            return (
                "Reading may write, as to a cache, and other numbers of workers could damage what it writes. "
                "If it is a cache, fill it with one epoch and tune again."
            )
        if self._checked.scan.side_effects.changes_data:
            return "Reading changes the dataset, so the data depends on the workers. Run nbh.diagnose(loader)."
        return ""

    def _settings(self) -> Iterator[Setting]:
        """Each depends on how the earlier ones did."""
        yield self.current
        if self._spec.setup.stream:
            self.notes.append("The number of workers stays, since it decides which batches a stream gives.")
        else:
            yield from self._worker_counts()
        if (best := self._best_with_workers()) is None:
            return
        yield best._replace(prefetch_factor=2 * (best.prefetch_factor or 2))
        if not best.persistent_workers and self._may_persist():
            yield (self._best_with_workers() or best)._replace(persistent_workers=True)

    def _worker_counts(self) -> Iterator[Setting]:
        if self._spec.worker_init_fn is None:
            yield Setting(0)
        like = self.current if self.current.num_workers else Setting(2, 2)
        if self.current.num_workers < 2 and not self._is_safe(like._replace(num_workers=2)):
            return
        before = None
        for count in (2**power for power in range(1, MAX_WORKERS.bit_length())):
            yield (setting := like._replace(num_workers=count))
            now = self._measured(setting)
            no_gain = before and now.samples_per_second < GAIN * before.samples_per_second
            if no_gain or 2 * now.bytes > MAX_BYTES or count >= self._checked.plan.epoch_batches:
                return
            before = now

    def _is_safe(self, setting: Setting) -> bool:
        known = {finding.check for finding in self._checked.findings}
        found = self._diagnosed(with_setting(self._loader, **setting._asdict())).findings
        new = [finding for finding in found if finding.check not in known and finding.severity != "note"]
        if new:
            self.notes.append(f"More workers were not tried, because with them {new[0].headline}. {new[0].remedy}")
        return not new

    def _may_persist(self) -> bool:
        """Persistent workers keep their copy of the dataset, and run `worker_init_fn` only once."""
        names = [name for _, held in reachable(self._spec.dataset) for name in (*attributes(held), *dir(type(held)))]
        knows_the_epoch = any("epoch" in name.lower() for name in names)
        return not (knows_the_epoch or self._spec.setup.stream or self._spec.worker_init_fn)

    def _time(self, setting: Setting) -> bool:
        """Return whether it worked. Each setting gets samples of its own, since a second read comes from a cache."""
        plan, access = self._checked.plan, Access.WORKERS if setting.num_workers else Access.READ_ONLY
        later = range(self._next_batch, self._next_batch + min(MAX_BATCHES, plan.epoch_batches - 1))
        batches = [plan.keys.to_read(plan.rows_of(number % plan.epoch_batches)) for number in (0, *later)]
        job = Timing(setting, batches, self._seconds / TRIALS / 2)
        try:
            timed = run_alone(Children(self._launcher, access, 1, lambda: None), job, Options.timeout)[0]
        except WriteAttempt:
            timed = None
        if timed is None or isinstance(timed, Aborted) or self._changes_the_data(timed):
            what = f"failed ({timed.fault})" if isinstance(timed, Aborted) else "wrote, or gave other data"
            self.notes.append(f"With num_workers={setting.num_workers} the loader {what}, so its settings stay.")
            self._timed = {each: self._timed[each] for each in self._timed if each == self.current}
            return False
        self._timed[setting] = timed
        self._next_batch += timed.batches + setting.num_workers * (setting.prefetch_factor or 0)
        return True

    def _changes_the_data(self, timed: Throughput) -> bool:
        first, randomness = self._timed.get(self.current, timed).first_batch, self._checked.scan.randomness
        if randomness.is_random or self._spec.setup.collate or self._spec.setup.stream:  # these may draw at random
            return first.keys() != timed.first_batch.keys()
        return first != timed.first_batch

    def _measured(self, setting: Setting) -> Measured:
        timed, scan = self._timed[setting], self._checked.scan
        size, processes = float(scan.plan.sizes.mean()), max(setting.num_workers, 1)
        batches = (scan.setup.length or math.inf) / size if scan.plan.cut else scan.plan.epoch_batches
        start = 0 if setting.persistent_workers else timed.start_seconds
        each = timed.batch_seconds * max(processes / batches, 1) + start / batches
        ready = setting.num_workers * (setting.prefetch_factor or 0) * size * scan.cost.sample_bytes
        return Measured(setting, size / each, timed.worker_bytes + ready)

    def _best_with_workers(self) -> Setting | None:
        settings = [setting for setting in self._timed if setting.num_workers]
        return max(settings, key=lambda setting: self._measured(setting).samples_per_second, default=None)


def with_setting(loader: Any, **setting: Any) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This DataLoader will create")  # more workers than cores is what we measure
        return rebuild(loader, **setting)
