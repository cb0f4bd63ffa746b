"""One rank's share of an epoch, as that rank finds it, and the plan that reads the shares of several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nbhelpers.loaders import distributed
from nbhelpers.loaders.adapters import layers_of
from nbhelpers.loaders.filenames import files_in
from nbhelpers.loaders.keys import keys_of
from nbhelpers.loaders.spec import LoaderSpec, length_of
from nbhelpers.measure.hashes import digest, digests_of
from nbhelpers.model.records import RankShare, Setup
from nbhelpers.process.jobs import Slot
from nbhelpers.process.randomness import RandomState
from nbhelpers.scan.fetch import Fetcher
from nbhelpers.scan.origin import hops_to, innermost
from nbhelpers.scan.plan import Plan, Planning, is_stock
from nbhelpers.scan.reader import Key, Reader, WorkerContext, attempt
from nbhelpers.scan.reading import Reading

EPOCHS, EPOCHS_IF_LARGE, LARGE = 8, 3, 100_000
PROBED_RANKS = 4
"""Only the first ranks read samples to compare their data and their draws. The others are taken to be like them."""
DRAWS, ROUTES = 6, 256


@dataclass(frozen=True)
class Share:
    setup: Setup
    plan: Plan
    """Of this rank's next epoch alone. A stream's is empty."""
    counts: list[int] = field(default_factory=list)
    """The batches in each epoch. Empty where they are not known."""
    items: dict[str, np.ndarray] = field(default_factory=dict)
    """For each draw, a number that is the same on every rank that draws that sample. By how it is told."""
    routes: int = 0
    """A hash of where the dataset's indices lead, through `Subset` and `ConcatDataset`."""
    contents: Any = None
    """What the innermost dataset holds at some of its indices."""
    draws: dict[int, int] = field(default_factory=dict)
    """For each generator that a random transform draws from, a hash of its state at the first sample."""
    shuffles: bool = False
    draws_each_once: bool = False
    repeats_on_purpose: bool = False
    is_dispatched: bool = False


def share_of(loader: Any, spec: LoaderSpec, limit: int, slot: Slot, fetcher: Fetcher | None, known: set[int]) -> Share:
    """It uses the sampler up. `known` are the ids of the generators that the ranks have only inherited."""
    layers, samplers = [layer for _, layer in layers_of(loader)], distributed.samplers_in(spec.source)
    distributed.agree_on_the_shuffle(layers)
    [plan] = Planning(limit, other_epochs=False)(spec, slot)
    share = Share(spec.setup, plan, is_dispatched=distributed.is_dispatched(layers))
    if spec.setup.stream:
        return share
    counts = [] if plan.cut or plan.fault else [plan.epoch_batches]
    for _ in range((EPOCHS if (spec.setup.length or 0) < LARGE else EPOCHS_IF_LARGE) - 1 if counts else 0):
        if not is_stock(spec):  # torch's own samplers keep their length
            distributed.next_epoch(*samplers)
            counts.append(sum(1 for _ in spec.source))
    spread = np.unique(np.linspace(0, max((spec.setup.length or 1) - 1, 0), ROUTES).astype(np.int64))
    is_numbered = plan.keys.kind != "other"
    share = replace(
        share,
        counts=counts,
        items={"index": innermost(spec.dataset, plan.keys.indices)[plan.epoch_draws]},
        routes=digest(innermost(spec.dataset, spread)) if is_numbered else 0,
        shuffles=int(np.count_nonzero(np.diff(plan.epoch_draws) < 0)) > 1,
        draws_each_once=distributed.draws_each_once(samplers),
        repeats_on_purpose=distributed.repeats_on_purpose(samplers),
    )
    if fetcher is None or not len(plan.draws):
        return share
    key = Key(0, *plan.keys.to_read(plan.draws[:1]))
    job = Reading(WorkerContext.of(plan), lambda reader, look: look(reader, key, known), [_draws, _contents])
    draws, contents, *_ = *fetcher.run_harmlessly(job), None, None
    return replace(
        share, draws=draws if type(draws) is dict else {}, contents=contents if type(contents) is list else None
    )


def _draws(reader: Reader, key: Key, known: set[int]) -> dict[int, int]:
    before = RandomState.capture(reader.generators)
    samples = {repr(attempt(digests_of, reader.read(key)[0])[0]) for _ in range(DRAWS)}
    states = zip(before.states, RandomState.capture(reader.generators).states, strict=True)
    moved = {number: digest(old) for number, (old, new) in enumerate(states) if old != new}
    # How an inherited generator was seeded cannot be told, and in a real run each rank may get another state.
    inherited = {number for number, each in enumerate(reader.generators, 3) if id(each) in known}
    return moved if len(samples) > 1 and inherited.isdisjoint(moved) else {}


def _contents(reader: Reader, key: Key, _known: set[int]) -> list[Any]:
    """The files that the dataset lists, or else hashes of the fields that are the same in two equally seeded reads."""
    dataset, index = hops_to(reader.spec.dataset, key.value)[-1]
    size = length_of(dataset) if isinstance(index, int | np.integer) else None
    indices = [0, size // 2, size - 1] if size else []
    if any(listed := files_in(dataset, indices)):
        return listed

    def read(index: int) -> set[Any]:
        reader.reseed(index)
        return set((attempt(lambda: digests_of(dataset[index]))[0] or {}).items())

    return [read(index) & read(index) for index in indices]


def hold_the_same_data(shares: Sequence[Share]) -> bool:
    """Whether the innermost datasets are alike, as far as they were looked at."""
    seen = [share.contents for share in shares if share.contents is not None]
    return not shares[0].setup.stream and all(contents == seen[0] for contents in seen)


def have_the_same_indices(shares: Sequence[Share]) -> bool:
    """Whether an index is the same sample on every rank."""
    return hold_the_same_data(shares) and len({(share.setup.length, share.routes) for share in shares}) == 1


def joint_plan(shares: Sequence[Share]) -> tuple[Plan, tuple[RankShare, ...]]:
    """The ranks' batches in turns, without those whose samples a lower rank has too, and where each batch went."""
    first, plans = shares[0].plan, [share.plan for share in shares]
    drawn = [key for plan in plans for key in plan.keys.to_read(np.arange(len(plan.keys)))]
    rest = range(shares[0].setup.length or 0) if shares[0].draws_each_once and not first.cut else ()
    keys, rows = keys_of([*drawn, *rest])
    seen, batches = np.zeros(len(keys), bool), list[tuple[int, int, np.ndarray]]()
    for rank, (plan, own) in enumerate(
        zip(plans, np.split(rows, np.cumsum([len(plan.keys) for plan in plans])), strict=False)
    ):
        each = np.split(own[plan.epoch_draws], plan.starts[1 : plan.epoch_batches]) if plan.epoch_batches else []
        batches += [(step, rank, batch) for step, batch in enumerate(each) if not rank or not seen[batch].all()]
        seen[own] = True
    batches.sort(key=lambda batch: batch[:2])
    numbers = [[-1] * plan.epoch_batches for plan in plans]
    for number, (step, rank, _) in enumerate(batches):
        numbers[rank][step] = number
    left, size = np.flatnonzero(~seen), int(first.sizes.max(initial=1))
    pieces = [batch for *_, batch in batches] + [left[start : start + size] for start in range(0, len(left), size)]
    plan = replace(
        first,
        keys=keys,
        draws=np.concatenate([rows[:0], *pieces]).astype(np.int32),
        starts=np.cumsum([0, *map(len, pieces)]),
        epoch_batches=len(batches),
        cut=any(plan.cut for plan in plans),
        fault=next((plan.fault for plan in plans if plan.fault), None),
        claimed_batches=None,
    )
    return plan, tuple(RankShare(tuple(own)) for own in numbers)


def later_counts(loader: Any, spec: LoaderSpec, has_time: Callable[[], bool]) -> list[int]:
    """The batches of a stream in its next epochs, by the real loader."""
    counts: list[int] = []
    while len(counts) < EPOCHS - 1 and has_time():
        if hasattr(spec.dataset, "set_epoch"):
            spec.dataset.set_epoch(len(counts) + 1)
        counts.append(sum(1 for _ in loader))
    return counts
