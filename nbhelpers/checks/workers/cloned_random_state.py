"""Workers start from the same random state as each other, or as in the last epoch, so augmentations repeat."""

import contextlib
from collections.abc import Iterator
from typing import Any

from nbhelpers.checks.base import Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.loaders.pipelines import self_seeded
from nbhelpers.measure.base import Draw, DrawMeasure, Observer
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.scan.needs import Draws


class _Seeders(Observer[str]):
    """Notes the call that seeds each of the dataset's pipelines that has a generator of its own."""

    name, record_type = "seeders", str

    @contextlib.contextmanager
    def recording(self, dataset: Any) -> Iterator[list[Any]]:
        # A closure or a global has no expression that leads to it from the dataset.
        owners = [
            ("transform" if " (" in path else f"info.dataset{path}", method) for path, _, method in self_seeded(dataset)
        ]
        yield [f"{owner}.{method}(info.seed % 2**32)" for owner, method in owners]


class _SeedingCalls(DrawMeasure[tuple[str, ...]]):
    name, observer = "seeding calls", _Seeders()

    def of(self, draws: list[Draw]) -> tuple[str, ...] | None:
        return draws[0].observed or None


SEEDING_CALLS = _SeedingCalls()


def draws(evidence: Evidence) -> Iterator[Draws]:
    if evidence.scan.randomness.cloned or evidence.scan.randomness.repeated:
        yield Draws(SEEDING_CALLS, evidence.scan.fine.nonzero()[0][:1].tolist())


def find(evidence: Evidence) -> Iterator[Finding]:
    evidence.require(evidence.setup.num_workers, "The loader has no workers.")
    drawn, drifting, setup = evidence.scan.randomness, evidence.scan.side_effects.drifting, evidence.setup
    fields = [field for field in (*drawn.cloned, *drawn.repeated) if field not in drifting]
    if not fields:
        return
    repeats = ["in every worker"] * (fields[0] in drawn.cloned) + ["in every epoch"] * (fields[0] in drawn.repeated)
    cause = (
        "A generator that the dataset holds is copied into each worker with its state, and so is a fixed seed in "
        "worker_init_fn"
        if fields[0] in drawn.cloned or setup.num_workers == 1
        else "Each epoch starts new workers, so a seed such as 42 + worker_id starts the same draws again"
    )
    remedy = (
        "Draw from torch's, numpy's or Python's global generator, which torch seeds for each worker, or seed yours "
        "with get_worker_info().seed in worker_init_fn. Or use no workers, which is slower."
    )
    if calls := next(iter(evidence.drawn(SEEDING_CALLS).values()), ()):
        cause = "The transforms draw from a generator of their own, which torch does not seed in a worker"
        remedy = (
            "Seed them in worker_init_fn, with info = torch.utils.data.get_worker_info() and then "
            f"{words.listed(calls)}."
        )
    yield Finding(
        "duplicates",
        "warning",
        words.sentence(
            f"{words.named(fields[0])} is random, but the draws are the same {words.listed(repeats)}. {cause}"
        ),
        remedy,
        field=fields[0],
        headline="the workers repeat the same random draws",
        repair=actions.SeedTransforms() if calls else actions.SetWorkers(0),
    )


CHECK = Check(
    "cloned_random_state",
    "workers that repeat the same random draws",
    Stage.REPEATS,
    find,
    draws=draws,
    kinds=("duplicates",),
    only_for="indexed datasets",
)
