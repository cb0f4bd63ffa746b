"""The user's collate function throws samples away, so that training never sees them and nothing says so."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nbhelpers.checks.base import ANY_CHECK, Check, Stage
from nbhelpers.checks.evidence import Evidence
from nbhelpers.model import actions, words
from nbhelpers.model.findings import Finding
from nbhelpers.model.records import Anatomy, State
from nbhelpers.model.unique import unique
from nbhelpers.scan.needs import Pair

MIN_KEPT = 0.5
"""An axis that is usually shorter than this share of the batch size is not the batch axis."""
FEWEST_TRIED, MOST_TRIED, SECONDS = 16, 2000, 5.0
EPOCHS, FAIR_CHANCE = 100, 0.05
"""An empty batch is an error if a training of so many epochs meets one at least this often."""


def shortfall(evidence: Evidence) -> np.ndarray:
    """For each batch, how many rows it seems to lack. A function that packs samples also gives fewer rows."""
    scan, sizes = evidence.scan, np.diff(evidence.plan.starts)
    made = scan.batches.state == State.FINE
    by_anatomy = [_axes_of(anatomy) for anatomy in scan.batches.anatomies]
    keys = dict.fromkeys(key for axes in by_anatomy for key in axes)
    for axis in range(3):
        fitting = []
        for key in (key for key in keys if key[1] == axis):
            lacking = np.where(
                made, sizes - np.array([axes.get(key, 0) for axes in by_anatomy])[scan.batches.anatomy_ids], 0
            )
            if (lacking >= 0).all() and lacking.sum() <= (1 - MIN_KEPT) * sizes[made].sum():
                fitting.append(lacking)
        if fitting:
            return min(fitting, key=np.sum)
    return np.zeros(len(sizes), int)


def _axes_of(anatomy: Anatomy) -> dict[tuple[str | None, int], int]:
    """The sizes that may be the batch size: axis 0 of an array, axis 1 if time comes first, or else a list's length."""
    arrays = [part for part in anatomy if part.form.is_array and (part.depth < 2 or not part.key.isdigit())]
    axes = {(part.field, axis): size for part in arrays for axis, size in enumerate(part.form.shape[:2])}
    return axes | {(part.field, 2): part.form.shape[0] for part in anatomy if part.form.family == "sequence"}


def _rows_in(evidence: Evidence, batches: np.ndarray) -> np.ndarray:
    return unique(evidence.plan.draws[np.repeat(batches, np.diff(evidence.plan.starts))])


def rereads(evidence: Evidence) -> Iterator[Pair]:
    if not evidence.setup.collate or not evidence.samples_meet or not (short := shortfall(evidence) > 0).any():
        return
    scan = evidence.scan
    suspects, kept = _rows_in(evidence, short), _rows_in(evidence, ~short & (scan.batches.state == State.FINE))
    beside = None if evidence.typical in kept or not len(kept) else int(kept[0])
    odd = np.concatenate([suspects[:0], *(each.rows for each in evidence.differences if each.clear)])
    suspects = suspects[np.argsort(~np.isin(suspects, odd), kind="stable")]
    count = np.clip(SECONDS / max(float(scan.seconds[suspects].mean()), 1e-6), FEWEST_TRIED, MOST_TRIED)
    yield from (Pair(row, beside) for row in suspects[: int(count)].tolist())


def find(evidence: Evidence) -> Iterator[Finding]:
    scan, name = evidence.scan, evidence.setup.collate
    evidence.require(name and evidence.setup.batched, "The loader uses torch's own collate function.")
    short, pairings = shortfall(evidence), scan.confirmation.pairings
    in_short = _rows_in(evidence, short > 0)
    rows = np.intersect1d([row for row, pairing in pairings.items() if pairing.dropped], in_short).astype(np.intp)
    at_random = rows[:0]
    nones = rows[:0]
    for difference in evidence.differing("type"):
        # No batch can hold None, so the function drops it or serves another sample in its place.
        nothing = difference.variants.get("none", rows[:0])
        seen = nothing[evidence.collated[nothing]]
        is_dropped = len(seen) and (np.isin(seen, in_short).all() or (difference.field is None and _stacks(evidence)))
        if is_dropped or any(pairings[row].dropped for row in nothing.tolist() if row in pairings):
            confirmed, nones = scan.confirmed(difference.topic, nothing), np.union1d(nones, nothing)
            rows, at_random = np.union1d(rows, confirmed), np.union1d(at_random, np.setdiff1d(nothing, confirmed))
    dropped = np.union1d(rows, at_random)
    empty = _empty_batch(evidence, dropped)
    if len(at_random):
        what = f"{name} throws away a sample that holds None"
        finding = evidence.by_chance("collate", "error" if empty else "note", at_random, what)
        yield replace(finding, message=finding.message + empty)
    if not len(rows):
        return
    unnamed = int(short.sum()) - int(np.isin(evidence.plan.draws, dropped).sum())
    is_none = scan.columns[None].where(lambda form: form.family == "none")[rows].all()
    # A dataset that returns None and a function that filters it were written for each other.
    on_purpose = np.isin(rows, nones).all() and len(rows) <= evidence.read / 2
    yield evidence.blame(
        "collate",
        "error" if empty else "note" if on_purpose else "warning",
        rows,
        f"is thrown away by {name}" + ", which can leave a batch empty" * bool(empty),
        f"{name} leaves {words.count(len(rows), 'sample')} out of the batches, so training never sees "
        f"{words.them(rows)}, and nothing says so."
        + f" The dataset returns None for {words.them(rows)}, often from an except block." * bool(is_none)
        + f" The batches lack about {unnamed:,} more, which were not identified." * (unnamed > 0)
        + empty,
        f"Repair {words.these(rows)} if that is not what you want. If it is, leave {words.them(rows)} out of the "
        "loader, which keeps the batches full and len(loader) right.",
        repair=actions.Skip(),
    )


def _empty_batch(evidence: Evidence, dropped: np.ndarray) -> str:
    """A sentence on a batch that holds only dropped samples, in this epoch or by fair chance in a later one."""
    plan, scan = evidence.plan, evidence.scan
    is_dropped = np.isin(plan.epoch_draws, dropped)
    kept = np.bincount(np.repeat(np.arange(plan.epoch_batches), plan.sizes), ~is_dropped, plan.epoch_batches)
    sizes = plan.sizes[: -1 if plan.cut else None]  # a limit may have cut the last batch short
    if len(emptied := np.flatnonzero((kept[: len(sizes)] == 0) & (sizes > 0))):
        return f" Nothing is left of batch {emptied[0]}."
    at_random = any(scan.confirmation.chance.values())
    if not is_dropped.any() or (plan.order == "fixed" and not at_random):
        return ""
    count, total = int(is_dropped.sum()), int(np.count_nonzero(scan.state[plan.epoch_draws]))
    if at_random or len(unique(plan.epoch_draws)) < len(plan.epoch_draws):  # drawn with replacement
        chances = {size: (count / total) ** size for size in set(sizes.tolist())}
    else:
        chances = {size: math.comb(count, size) / max(math.comb(total, size), 1) for size in set(sizes.tolist())}
    per_epoch = 1 - math.prod((1 - chance) ** int((sizes == size).sum()) for size, chance in chances.items() if size)
    if 1 - (1 - per_epoch) ** EPOCHS < FAIR_CHANCE:
        return ""
    return f" About one epoch in {max(round(1 / per_epoch), 2):,} has a batch of which nothing is left."


def _stacks(evidence: Evidence) -> bool:
    """Whether the batches are made of stacked arrays, and are not the list of samples that the function was given."""
    whole = [anatomy[0].form for anatomy in evidence.scan.batches.anatomies if anatomy]
    return not any(form.family == "sequence" and form.shape[0] == evidence.plan.sizes.max() for form in whole)


def _never_served(own: Finding, later: Finding) -> Finding | None:
    """Another fault of these samples is the reason that they are dropped, and never reaches the model."""
    if later.severity == "error" or not later.indices or not own.covers(later):
        return None
    return replace(own, message=f"{own.message} {words.sentence(later.headline)}")


def _emptied(own: Finding, later: Finding) -> Finding | None:
    """The function fails where it is left with no sample."""
    if own.severity != "error" or not own.covers(later) or (later.field and not later.indices):
        return None
    return replace(own, details=(*own.details, *(each for each in later.details if each[0] in ("error", "in"))))


CHECK = Check(
    "dropped_samples",
    "samples that the loader's own collate function throws away",
    Stage.COLLATE_FUNCTION,
    find,
    kinds=("collate",),
    finds_errors=True,
    rereads=rereads,
    explains={ANY_CHECK: _never_served, "failing_collate": _emptied},
)
